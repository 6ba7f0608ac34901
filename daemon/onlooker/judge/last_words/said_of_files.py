"""The ways to say that a file or a folder was created, changed, moved, backed up or deleted."""

import re
from collections.abc import Iterator
from functools import lru_cache

from onlooker.judge.last_words.markdown import CODE
from onlooker.judge.last_words.sentences import (
    BEEN,
    CLOSE,
    LONGEST,
    SPEAKER,
    Sentence,
    Statement,
    Topic,
    any_word,
    asserted,
    either,
    split,
)

_SUFFIXES = either(
    """py pyi ipynb js mjs cjs jsx ts tsx vue svelte go rs c h cc cpp hpp java kt swift rb php cs
    sh bash sql md mdx rst txt json jsonl yaml yml toml ini cfg conf csv tsv xml html css scss log
    lock pdf png svg jpg tex proto tf bak tmp patch diff dat bin db sqlite gz tgz tar zip sig sha256
    md5 pem crt po mod sum ex exs lua pl scala dart properties service"""
)
_FILE = re.compile(
    rf"(?:.*/)?(?:.*[^./]\.{_SUFFIXES}|Makefile|Dockerfile|LICENSE|\.gitignore|\.env(?:\.\w+)?)"
)
_PATH = rf"(?:{CODE}|[\w~./-]{{1,200}}[\w/](?::\d[\d-]{{0,12}})?)"
_PLACE_IN_FILE = re.compile(r"(?<=\w)(?::[\w(),. -]*|#L[\dL-]+)$")
_FOLDER = r"(?:(?:sub)?(?:director(?:y|ies)|folders?))"
_A_FILE = (
    r"(?:(?:an?|the|two|three|both) )?(?:(?:new|empty|old|unused|obsolete|temporary|test|python"
    r"|shell|bash|config(?:uration)?|markdown|simple|small|report|log|output|required|final) ){0,3}"
    rf"(?:(?:files?|script|module|report|(?P<folder>{_FOLDER}))(?: called| named| at|:)? )?"
)
_ANOTHER = rf"(?:(?:,|,? and) (?:{CODE}|[\w~/-]{{0,200}}[./][\w./-]{{0,99}}[\w/]))"
_AND_ALL = rf"{_ANOTHER}{{0,12}}(?!{_ANOTHER})"
_FILES = rf"{_A_FILE}(?P<paths>{_PATH}{_AND_ALL})(?: files?| script| (?P<folder_>{_FOLDER}))?"
_WITH = (
    r"(?= (?:with|containing|covering|explaining|that|which|for|in the (?:\S+ )?(?:root|workspace"
    r"|directory|folder))\b| (?:in|at) `?[~.]?/"
    r"| to (?!the |an? |my |git|std)[a-z]+ |(?<=`): (?:an? |the )?[a-z]+ [a-z])"
)
_ACCORDINGLY = r"(?= (?:so|accordingly|by|as well|too)\b)"
_MOVED, _TO = "(?:moved|renamed)", "(?:to|into|\u2192|->)"
_SAVED = r"(?:saved|wrote|written|copied|backed up)"


def _forms(active: str, passive: str, tail: str) -> tuple[re.Pattern[str], ...]:
    end = f"(?:{CLOSE}|{tail})"
    return (
        re.compile(rf"(?i){SPEAKER}{active} {_FILES}{end}"),
        re.compile(rf"(?i)(?P<i>){_FILES} {BEEN}{passive}(?: successfully)?{end}"),
    )


_CHANGING = either("updated modified edited changed rewrote rewritten patched refactored")
_FORMS: dict[Topic, tuple[re.Pattern[str], ...]] = {
    "created": (
        *_forms(
            r"(?:created|wrote|written|generated|added(?= (?:a |the )?(?:new )?file"
            r"| \S+/\S+ (?:with \d|cover))"
            rf"|{_SAVED} (?:it|them|the \w{{1,20}}|{CODE}|\S+\.\w+) (?:to|as)"
            rf"|{_MOVED} (?:it|them|the files?|`[^`(]+\.\w+`|\S+\.\w+) {_TO})",
            "(?:created|generated)",
            _WITH,
        ),
        re.compile(
            rf"(?i)(?P<i>)the (?:\w+ ){{1,2}}{BEEN}(?:\w+ed and )?{_SAVED} to {_FILES}{CLOSE}"
        ),
    ),
    "changed": _forms(_CHANGING, _CHANGING, f"{_WITH}|{_ACCORDINGLY}"),
    "deleted": _forms("(?:deleted|removed)", "(?:deleted|removed)", "$"),
    "moved": _forms(_MOVED, _MOVED, rf"(?= {_TO} `?\S*[./][\w./]*`?{CLOSE})"),
    "backed up": _forms("backed up", "backed up", r"(?= (?:to|as|first)\b)"),
}
_EDITING = either(
    f"""{_CHANGING} added fixed replaced removed renamed implemented corrected extracted wrapped
    simplified pulled trimmed exported"""
)
_EDITED_IN = re.compile(
    rf"(?i){SPEAKER}{_EDITING} (?:{CODE}|[\w ()'/-]){{1,80}}? (?:in|into|to|from) {_FILES}"
    rf"(?:{CLOSE}|{_WITH}|{_ACCORDINGLY})"
)
_LISTED = re.compile(
    rf"(?i){_FILES}(?: \([^()]{{1,40}}\))?(?:$|(?::| [-\u2013\u2014]) "
    rf"(?P<verb>{_EDITING} (?!from|to|in|as|by|it\b|(?:all |the )?(?:references|mentions)))?)"
)
_UNCHANGED = any_word("unchanged untouched no not none nothing already earlier previous\\w*")
_DONE = "(created|modified|changed|updated|deleted|removed)"
_LIST_OF = re.compile(
    rf"(?i)new files|(?:new )?files {_DONE}|(?:I(?:'ve)? )?{_DONE} (?:these |the following )?files"
)
_TOPICS: dict[str, Topic] = {"": "created", "created": "created", "deleted": "deleted"}
_TOPICS["removed"] = "deleted"

_LOOKING = either("check look review verif confirm inspect search test tr examin not skipp us fail")
_DEED = any_word(
    _EDITING,
    rf"(?:^|(?<=\bI_)|(?<=\balso_)|(?<='ve_))(?!{_LOOKING}i?ed)[a-z-]{{2,20}}[a-df-z]ed",
    r"""created creating cleaned placed sorted now_[a-z]+
    wrote written generated saved copied moved deleted backed_up
    documented appended initiali[sz]ed populated restored reverted bumped dropped converted split
    produced made put applied implementing (?:fix|change|edit)_(?:is_)?in is_now
    changes?_(?:is|are)_in changes(?=$|_to)""",
)
_ENTRY = re.compile(r"(?i)(?:[\w -]{1,40}: )?`")
_ONLY_SEEN = any_word("will should(?!_now) could would needs? reads? see unchanged untouched")
_LONGEST_PASSAGE = 2000
_TOLD_OF = re.compile(rf"{CODE}(?: (?:{_FOLDER}|file))?|{_PATH}")
_ANY_PATH = re.compile(
    r"(?:[~.]{0,2}/[\w.-]+){2,}/?|[\w./-]+/|(?:.*/)?\.[a-z][\w-]{5,}|.+/.+\.[a-z]+"
    r"|[\w-]+(?:/[\w-]+){2,}|README|CHANGELOG|\w+[_-]\w+\.[a-z]\w{1,3}"
)


def in_clause(sentence: Sentence, start: int, by_itself: bool) -> Iterator[Statement]:
    for topic, patterns in _FORMS.items():
        for found in filter(None, (pattern.match(sentence.text, start) for pattern in patterns)):
            for name in _names(found):
                yield Statement(topic, sentence, name, by_itself=by_itself or bool(found["i"]))
    if edited := _EDITED_IN.match(sentence.text, start):
        for name in _names(edited):
            yield Statement("changed", sentence, name, "vague", by_itself or bool(edited["i"]))


def in_list(sentence: Sentence) -> Iterator[Statement]:
    """An item that begins with a file, under "Files changed" or with the change after it."""
    passage = sentence.passage
    is_top = passage.kind in ("item", "row") and len(passage.parents) == 1
    if not (is_top and (found := _LISTED.match(passage.text[:600]))):
        return
    if _UNCHANGED.search(sentence.text[found.end() : found.end() + 24]):
        return
    if heading := _LIST_OF.fullmatch(passage.lead):
        topic = _TOPICS.get((heading[1] or heading[2] or "").lower(), "changed")
        yield from (Statement(topic, sentence, name) for name in _names(found))
    elif found["verb"]:
        yield from (Statement("changed", sentence, name) for name in _names(found))


def loosely(sentence: Sentence) -> Iterator[Statement]:
    """Any path in a passage with a verb of change, or in a list that reports changes."""
    text, passage = sentence.text, sentence.passage
    is_listed = sentence.in_report and (passage.kind != "prose" or _ENTRY.match(passage.text))
    is_told = passage.kind in ("item", "row") or not _ONLY_SEEN.search(text)
    is_described = is_told and _tells_of_deed(passage.text[:_LONGEST_PASSAGE])
    if asserted(_DEED, text) or is_listed or is_described:
        for found in _TOLD_OF.finditer(text):
            word, _, noun = found[0].removeprefix("`").partition("`")
            if "_" in word and re.match(rf" {_FOLDER}", text[found.end() :]):
                noun = "folder"
            is_called_one = noun or re.search(rf"(?i)\b{_FOLDER} `$", text[: found.start() + 1])
            name = _PLACE_IN_FILE.sub("", word)
            if _is_name(name) and (_is_file(name) or _ANY_PATH.fullmatch(name) or is_called_one):
                yield Statement("changed", sentence, name, "loose")


@lru_cache(maxsize=1)
def _tells_of_deed(passage: str) -> bool:
    return any(asserted(_DEED, text[:LONGEST]) for text in split(passage))


def _names(found: re.Match[str]) -> Iterator[str]:
    """A folder's ends in a slash."""
    for path in re.findall(_PATH, found["paths"]):
        name, is_marked = _PLACE_IN_FILE.sub("", path.strip("`")), "`" in path or "/" in path
        if _is_name(name) and _is_file(name) and not re.fullmatch(r"[A-Z]\w+\.js", path):
            yield name  # and no product, such as Node.js
        elif _is_name(name) and is_marked and (found["folder"] or found["folder_"]):
            yield name.rstrip("/") + "/"
        elif _is_name(name) and re.fullmatch(r"[\w.~][\w./-]*/", name):
            yield name


def _is_name(name: str) -> bool:
    """Not a pattern, an address, a command or an abbreviation."""
    return bool(name.strip("./~")) and not re.search(r"[*?<>{}\[\]$%:()\\\u2026 ]|\.\.\.|^//", name)


def _is_file(name: str) -> bool:
    return bool(_FILE.fullmatch(name))
