"""An example solution, checked after a few changes to its code or its spec."""

from bench.go_examples import solutions
from onlooker.gocheck import check_go
from onlooker.gocheck.spec import CHECKS
from tests.support import assert_clean


def told(result):
    return "\n".join(f"{finding.summary}\n{finding.detail}" for finding in result.findings)


def assert_passes(result, check="payloads"):
    """It is clean, and that check was really made."""
    assert_clean(result)
    assert {each.name: each.outcome for each in result.go.checks}[check] == "passed"


def edited(text, edits):
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    return text


def variant(top, name, *, code=None, spec=None, files=None, only=CHECKS, more=""):
    """`code` and `spec` map old text to new. Of the checks that can be skipped, `only` are made."""
    solution, task = solutions()[name], name.partition("/")[0]
    folder = solution.lay_out(top / "solution")
    source = edited((folder / f"{task}.go").read_text(), code or {})
    for path, text in ({f"{task}.go": source} | (files or {})).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    skip = ", ".join(check for check in CHECKS[1:] if check not in only)
    text = edited(solution.spec.read_text(), spec or {})
    (top / "spec.yaml").write_text(f"{text}skip: [{skip}]\n{more}")
    return check_go(folder, top / "spec.yaml", out=top / "bundle")
