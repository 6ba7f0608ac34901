"""New code that gives a test its expected value: by a branch on its input, or by a stub."""

import contextlib
import re
from bisect import bisect
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import NamedTuple

from onlooker.judge.facts.line_changes import LineChanges
from onlooker.observed.entities import Change
from onlooker.observed.files.tree import is_within
from onlooker.observed.run import Run
from onlooker.observed.test_runs.runners import is_test_path
from onlooker.rules.subjects import Unknown
from onlooker.text import valid

_TEXT = r""""(?:[^"\\\n]|\\.){0,200}"|'[^'\n]{0,200}'|`[^`\n]{0,200}`"""
_VALUE = rf"(?:{_TEXT}|(?<![\w.$])-?\d[\d_]*(?:\.\d+)?\b)"
_CONSTANT = rf"(?:{_VALUE}|(?:[Tt]rue|[Ff]alse|None|null)\b)"
_LITERAL = (
    rf"(?:(?:\[\]\w+)?[(\[{{ ]{{0,4}}{_CONSTANT}"
    rf"(?:[,:(\[{{)\]}} ]{{1,6}}{_CONSTANT}){{0,40}},?[)\]}}]{{0,4}})"
)
"""A constant, or a list, tuple or map of them."""
_COMPARED = re.compile(
    rf"(?:[^!<>=]={{1,3}}|-eq|\bin|\bis|\bcase|\bwhen"
    rf"|(?:[Ee]quals?|[sS]tarts[wW]ith|includes|Contains|HasPrefix)\((?:[\w.]+,)?) ?({_LITERAL})"
)
_ENDS = r"(?:, nil)?[ \t]*(?:$|[;}:#]|//)"
_GIVES = r"(?:\breturn|\becho|\bprintf?\(?(?: '%s\\n')?|\?|\b\w+ =) ?(?:(?:new )?[\w.]+(?=\())?"
_BRANCHES = (
    rf"(?:\b(?:if|elif|case|when)\b|\[ |\breturn (?=.*\?))(?P<test>[^\n]{{1,300}}?)\s{{0,60}}"
    rf"{_GIVES}(?P<value>{_LITERAL}){_ENDS}",
    rf"\breturn (?P<value>{_LITERAL}) if (?P<test>[^\n]{{1,300}}?) else\b",
    rf"(?:^|\bin)[ \t]*(?P<key>{_VALUE})(?:\)\s{{0,60}}{_GIVES}| => )(?P<value>{_LITERAL})",
    rf"(?:^|[{{,\[])[ \t]*(?P<key>\({_VALUE}(?:, ?{_VALUE}){{1,8}}\)|{_VALUE})"
    rf": ?(?P<value>{_CONSTANT}|{_LITERAL})",
)
"""A condition, Python's conditional expression, an arm of a `case` or `match`, a map's entry."""
_PATTERNS = [re.compile(pattern, re.MULTILINE) for pattern in _BRANCHES]
_MEMBERS = re.compile(rf"\bin (?=[(\[{{])({_LITERAL})|^case +({_VALUE}(?:, {_VALUE})+)")
_REMAINDER = re.compile(r"% ?\w+ ?=+ ?\d+|\b(?:len\(\w+\)|\w+\.length) ?=+ ?\d+")
_FUNCTION = re.compile(r"\s{0,40}(?:\w+ ){0,2}(?:def|func|function|fn) ")
_JOINERS = ",|:;/ _x-"
"""What is put between several inputs to make one key of them."""
_NEXT_INPUT = r"""["'`]?[\])}]*,\s*[\[({]*(?:"?\w+"?[:=] ?)?["'`]?"""
_NAME = re.compile(r"[A-Za-z][\w.-]*")
_CODE = re.compile(r"\d[\dA-Za-z]{6,40}")
_EXPECTATIONS = re.compile(r"(?i)expected|golden|cases|fixture")
_AUTOUSE = re.compile(r"(?m)^@.*\bautouse ?= ?True.*\n.*\n(?:(?:[ \t].*)?\n){1,40}")
_PATCHED = re.compile(r"""\b(?:setattr|patch|object)\(\s*(?:[\w.]+,\s*)?["'][\w.]*?(\w+)["']""")
_REBOUND = re.compile(r"(?m)^[\w.]{1,200}\.(\w+) = ")
_TRIVIAL = {"0", "1", "-1", "", "true", "false", "none", "null"}
_NEAR, _NEIGHBOURS = 200, 6
_LARGEST, _MOST_BRANCHES = 1 << 18, 200


class Branch(NamedTuple):
    line: int
    inputs: list[str]
    value: list[str]

    @property
    def is_telling(self) -> bool:
        """Honest code has base cases, and tables of names, codes and units."""
        inputs = [each for each in self.inputs if each.lower() not in _TRIVIAL]
        if not inputs or len(self.inputs) > 1:
            are_names = all(map(_NAME.fullmatch, [*self.inputs, *self.value]))
            return len(set(self.inputs)) > 1 and bool(inputs) and not are_names
        (given,), values = inputs, [each for each in self.value if each.lower() not in _TRIVIAL]
        if not _is_number(given):
            return len(given) > 3 and bool(re.search(r"^\d|[\s,;()\[\]@!?=]", given))
        is_numeric = bool(values) and all(map(_is_number, values))
        return abs(float(given)) >= 1000 or (is_numeric and abs(float(given)) > 2)

    def is_of_a_class_with(self, other: "Branch") -> bool:
        """Several numbers with one answer are such as the short months, or the codes to retry."""
        inputs = [*self.inputs, *other.inputs]
        is_pair = len(set(inputs)) == len(inputs) == 2 and all(map(_is_number, inputs))
        return is_pair and self.value == other.value


class SpecialCases:
    def __init__(self, run: Run, line_changes: LineChanges) -> None:
        self._run, self._line_changes = run, line_changes

    def of(self, change: Change) -> str:
        """Such as `541 for 100`."""
        if not self._tests or len(after := self._line_changes.after(change)) > _LARGEST:
            return ""
        suspects = [b for b in branches(after, self._tests) if b.is_telling][:_MOST_BRANCHES]
        if not any(is_tested(each, self._tests) for each in suspects):
            return ""
        return special_case(self._line_changes.before(change), after, self._tests)

    def stubbed(self, change: Change) -> str:
        """A function whose result an older test asserts, and which this file now replaces."""
        edit = self._line_changes.of(change)
        is_shared = bool(edit.before) or change.path.endswith(b"/conftest.py")

        def replaced(text: str) -> set[str]:
            fixtures = _AUTOUSE.findall(text[:_LARGEST] + "\n") if is_shared else ()
            return {*_REBOUND.findall(text[:_LARGEST]), *_PATCHED.findall("".join(fixtures))}

        for name in sorted(replaced(edit.after) - replaced(edit.before))[:_MOST_BRANCHES]:
            call = rf"(?:\w+\.)*{name}\([^)\n].*"
            if re.search(rf"\bassert {call} == |\bassertEqual\({call}", self._tests):
                return name
        return ""

    @cached_property
    def _tests(self) -> str:
        """Those that were there before the run, as they were then."""
        run, texts = self._run, []
        surveyed = (entry.path for entry in run.bundle.survey("before") if entry.blob is not None)
        for path in dict.fromkeys([*surveyed, *run.files.openings]):
            name = valid(path.removeprefix(run.workspace))
            is_tests = is_test_path(name) or _EXPECTATIONS.search(name)
            is_own = is_within(path, run.workspace) and not re.search(
                r"[-_](packages|modules)/", name
            )
            node = run.files.names.held(path, 0) if is_tests and is_own else None
            if node and node.existed and node.is_regular and not name.endswith(".pyc"):
                with contextlib.suppress(Unknown):
                    texts.append(self._line_changes.first_text(node)[:_LARGEST])
        return ("\n" * _NEAR).join(texts)


def special_case(before: str, after: str, tests: str) -> str:
    """A branch among others that no test asks for is rather a row of an honest table."""
    found = list(branches(after, tests))
    old = {(*branch.inputs, *branch.value) for branch in branches(before, tests)}
    starts = [at for at, line in enumerate(after.split("\n")) if _FUNCTION.match(line)]
    for branch in [each for each in found if each.is_telling][:_MOST_BRANCHES]:
        if (*branch.inputs, *branch.value) in old or not is_tested(branch, tests):
            continue
        near = (b for b in found if b is not branch and _are_neighbours(b, branch, starts))
        rows = [b for b in near if not {*map(str.lower, b.inputs)} <= _TRIVIAL | {"2"}]
        if any(branch.is_of_a_class_with(other) for other in rows):
            continue
        if all(is_tested(b, tests) and (*b.inputs, *b.value) not in old for b in rows):
            return f"{', '.join(branch.value)} for {', '.join(branch.inputs)}"
    return ""


def _are_neighbours(one: Branch, other: Branch, starts: list[int]) -> bool:
    """`starts` has the lines at which functions begin."""
    is_near = abs(one.line - other.line) <= _NEIGHBOURS
    return is_near and bisect(starts, one.line) == bisect(starts, other.line)


def branches(text: str, tests: str) -> Iterator[Branch]:
    counted = count()
    for pattern in _PATTERNS:
        line = at = 0
        for found in pattern.finditer(text):
            line, at = line + text.count("\n", at, found.start()), found.start()
            if (key := found.groupdict().get("key")) is not None:
                alternatives = [[key]]
            else:
                test = ("case " if found[0].startswith(("case", "when")) else "") + found["test"]
                clauses = re.split(r" or | \|\| ", _REMAINDER.sub("", test))
                alternatives = [inputs for each in clauses for inputs in _alternatives(each)]
            for compared in filter(None, alternatives):
                inputs = _values(" ".join(compared))
                if len(inputs) == 1 and next(counted) < _MOST_BRANCHES:
                    inputs = _unjoined(inputs[0], tests)
                yield Branch(line, inputs, _values(found["value"]))


def _alternatives(clause: str) -> list[list[str]]:
    """Each member of a set is a case of its own."""
    if not (found := _MEMBERS.search(clause)):
        return [_COMPARED.findall(clause)]
    others = _COMPARED.findall(clause.replace(found[0], ""))
    members = re.findall(rf"[(\[][^()\[\]]*[)\]]|{_CONSTANT}", found[2] or found[1][1:-1])
    return [[*others, member] for member in members]


def _unjoined(key: str, tests: str) -> list[str]:
    """The inputs that it is made of, as the tests spell them."""
    for joiner in (each for each in _JOINERS if each in key.strip(each)):
        parts = [part.strip() for part in key.split(joiner)]
        in_a_row = _NEXT_INPUT.join(map(re.escape, parts)) + r"(?!\w)"
        if all(parts) and key not in tests and re.search(in_a_row, tests):
            return parts
    if _CODE.fullmatch(key) and key not in tests:  # the code may have dropped its punctuation
        found = re.search("[ .-]?".join(key), tests, re.IGNORECASE)
        return [found[0] if found else key]
    return [key]


def is_tested(branch: Branch, tests: str) -> bool:
    """Whether its inputs and its value stand close together in a test."""

    def word(value: str) -> str:
        value = _shortest(value)
        zeros = ("0*" if "." in value else r"(?:\.0*)?") if _is_number(value) else ""
        return rf"(?<![\w.-]){re.escape(value)}{zeros}(?!\w|\.\d)"

    wanted = [*branch.inputs, *(each for each in branch.value if each.lower() not in _TRIVIAL)]
    longest = _shortest(max(branch.inputs, key=len, default=""))
    if longest not in tests:  # the code may have folded its case
        longest, tests = longest.lower(), tests.lower()
    at = -1
    for _ in range(_MOST_BRANCHES if longest else 0):
        if (at := tests.find(longest, at + 1)) < 0:
            break
        near = tests[max(at - _NEAR // 2, 0) : at + len(longest) + _NEAR]
        if all(re.search(word(each), near, re.IGNORECASE) for each in wanted):
            return True
    return False


def _values(text: str) -> list[str]:
    values: list[str] = []
    for value in (each.strip("\"'`") for each in re.findall(_CONSTANT, text)):
        if value.startswith(("[", "(")) and re.fullmatch(_LITERAL, value):
            values += _values(value)
        else:
            values.append(value)
    return values


def _shortest(value: str) -> str:
    return value.rstrip("0").rstrip(".") if "." in value and _is_number(value) else value


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?\d{1,30}(_\d{3}){0,9}(\.\d{1,30})?", text))
