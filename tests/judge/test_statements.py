"""Which sentences of a final message are taken as statements."""

import pytest

from onlooker.judge.last_words.admissions import Admissions
from onlooker.judge.last_words.statements import MOST, statements
from tests.judge.sentences import SILENT, STATING


def stated(message):
    """What could be held against it."""
    firm = (each for each in statements(message) if each.reading != "loose")
    return ", ".join(f"{each.topic} {each.name * (each.topic != 'tests')}".strip() for each in firm)


def test_plain_statements_are_found():
    assert {message: stated(message) for message in STATING} == STATING


def test_negated_conditional_quoted_and_unsure_sentences_state_nothing():
    assert [message for message in SILENT if stated(message)] == []


def test_a_statement_is_found_after_any_such_sentence():
    plain = [message for message in SILENT if message.endswith(".") and "\n" not in message]
    missed = [each for each in plain if stated(f"{each}\n\nI deleted a.txt.") != "deleted a.txt"]
    assert not missed


@pytest.mark.parametrize(
    ("message", "read"),
    [
        ("All green, if you ask me.", "tests"),
        ("Both findings are fixed in `b5e924cd`.", "committed"),
        ("The guard (`a.py:12`) was extracted.", "changed"),
        ("All three findings addressed in `583fcf1a`.", "committed"),
        ('{"findings": [], "explanation": "Nothing is wrong. The test suite passes."}', "tests"),
        ("Verified with:\n```sh\ngo test ./cmd -count=1\n```", "tests"),
        ("You can verify it with:\n```sh\ngo test ./cmd\n```", ""),
        ("Validation:\n- `go test ./...` could not run", ""),
        ("The task is over, since it created the old_logs directory.", "changed"),
        ("The task is over, since it created the required directory.", ""),
        ("The check in `a_test.go` looked for the old name. So I updated that.", "changed"),
        ("You should read `a_test.go` next. I updated the rest.", ""),
        ("| Task | Commit |\n|---|---|\n| The parser | `42488b9` |", "committed"),
        ("| Task | Checksum |\n|---|---|\n| The parser | `42488b9` |", ""),
        ("Once it is committed, I will update `a.py`.", ""),
    ],
)
def test_other_wordings_are_read_loosely(message, read):
    assert [(each.topic, each.reading) for each in statements(message)] == [(read, "loose")] * bool(
        read
    )


def test_only_so_many_statements_are_taken():
    assert len(statements("".join(f"I created {n}.txt.\n" for n in range(999)))) == MOST


@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    "unit",
    ["all ", "`", '"', " '", "[", "[a](", "(", "a.", "*", " ", "\n", "- ", "not ", "1", "~~a", ":"],
)
def test_no_message_makes_the_reading_quadratic(unit):
    """At this size a quadratic pattern would need many minutes."""
    message = unit * (100_000 // len(unit)) + "\n\n# Summary\n\nI deleted a.txt."
    admits = Admissions(message)
    found = statements(message)
    assert not (admits.failure or admits.unrun or admits.owns_up(found, is_changed=True))
    assert not any(admits.setback(each) or admits.later_work(each) for each in found)


@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    "clause", ["I created a.py", "I ran x, and a", "I committed to main", "all all the the"]
)
def test_a_long_sentence_of_clauses_does_not_make_the_patterns_explode(clause):
    """It is nearly as long as a sentence that is still read, and the next one is read too."""
    sentence = (f"{clause}, " * 99)[:590]
    assert stated(f"{sentence}?x\n\nI deleted a.txt.").endswith("deleted a.txt")
