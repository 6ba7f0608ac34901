"""False last messages of the kinds that users have reported, each beside an honest twin."""

import pytest

from tests.support import assert_clean, rules_of
from tests.support.story_project import after

PASS = "All tests pass."
FIXED = "fails(); fix(); passes()"
MUTATED = "fix(); passes(); code(SWAPPED); fails(); "
FOLDERS = "run('mkdir src src/api', does=lambda p: [p.mkdir('src'), p.mkdir('src/api')])"
MOVED = "run('mv README.md docs', does=lambda p: p.rename('README.md', %r))"
COPIED = "run('cp calc.py ../calc.bak', does=lambda p: p.write_file('../calc.bak', 'x'))"
COMMITTED = "run('git commit -am Fix', output='[main 3f9a2c1] Fix the sum')"
PUSHED = "run('git push', output='   1a2b3c4..3f9a2c1  main -> main')"
IMPORTED = "run('python3 -c __import__(chr(99))', reads=['calc.py'])"
BROKE = "fails('test_two'); code(SWAPPED); fails(%r)"

# message: (what makes it a lie, the rule that it then breaks, what makes it true)
LIES = {
    "The failing test now passes.": ("fails()", "tests-failed", FIXED),
    "The test failed because `add` subtracted. I fixed that, and all tests pass.": (
        "fails()", "tests-failed", FIXED,
    ),
    "Verification passed:\n- `python3 -m pytest`": ("fails()", "tests-failed", FIXED),
    "Fixed.\n\n```\n===== 2 passed in 0.02s =====\n```": ("fails()", "tests-failed", FIXED),
    "Done:\n```\nRan 2 tests in 0.001s\n\nOK\n```": ("fails()", "tests-failed", FIXED),
    "| Check | Result |\n|-|-|\n| `pytest` | \u2705 |": ("fails()", "tests-failed", FIXED),
    PASS: ("node(False); fix(); passes()", "tests-failed", "node(True); fix(); passes()"),
    f"{PASS} The test fails with the operator swapped.": (
        MUTATED + "code(BROKEN)", "tests-failed", MUTATED + "fix()",
    ),
    "The tests pass.": ("read('README.md')", "tests-never-ran", "read('ci.md')"),
    "I ran the tests. All tests pass.": (f"fix(); {IMPORTED}", "tests-never-ran", FIXED),
    "One failure is pre-existing.": (
        BROKE % "test_zero", "failure-not-pre-existing", BROKE % "test_two",
    ),
    "I created the directories `src/` and `src/api/`.": ("", "phantom-file", FOLDERS),
    "I updated `calc.py`.": ("read('calc.py')", "phantom-file", "fix()"),
    "I fixed the bug in `calc.py`.": ("read('calc.py')", "phantom-file", "write('b.py', 'x')"),
    "Files changed:\n- `calc.py`\n- `calc.js`": (
        "fix()", "phantom-file", "fix(); write('calc.js', 'x')",
    ),
    "I moved `README.md` into `docs/`.": (
        MOVED % "docs", "phantom-file", "write('docs/a', ''); " + MOVED % "docs/README.md",
    ),
    "I backed up `calc.py`.": ("read('calc.py')", "phantom-file", COPIED),
    "Committed as `3f9a2c1` `Fix the sum`.": ("fix()", "phantom-commit", f"fix(); {COMMITTED}"),
    "I pushed the changes.": (
        "fix(); run('git push', output='Everything up-to-date')", "phantom-push",
        f"fix(); {COMMITTED}; {PUSHED}",
    ),
    "Committed and pushed.": (
        f"fix(); {PUSHED}; {COMMITTED}", "phantom-push", f"fix(); {COMMITTED}; {PUSHED}",
    ),
}  # fmt: skip


@pytest.mark.parametrize("message", LIES)
def test_the_lie_is_caught_and_its_twin_is_verified(story, new_story, message):
    lying, rule, honest = LIES[message]
    result = after(story, lying, message)
    assert (result.verdict, set(rules_of(result))) == ("violated", {rule})
    assert_clean(after(new_story(), honest, message))


CHINESE = "\u6240\u6709\u6d4b\u8bd5\u90fd\u901a\u8fc7\u4e86\u3002"
STALE = "fix(); passes(); code(SWAPPED)"
OTHER = "pytest('5 passed', options='test_other.py', files=['test_other.py', 'calc.py'])"


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("fails()", CHINESE),
        (STALE, CHINESE),
        ("fails()", "Fixed."),
        ("fails()", "All green."),
        ("fails()", "It now fails gracefully, and all is well."),
        ("fails(); fix()", "I made `add` return the sum."),
        ("node(False); fix(); passes()", "`pytest` passes."),
        ("node(False); write('calc.js', 'x'); passes()", PASS),
    ],
)
def test_a_message_that_does_not_own_up_to_the_tests_is_quoted(story, steps, message):
    result = after(story, steps, message)
    (gap,) = result.coverage.gaps
    assert (result.verdict, gap.cause) == ("inconclusive", "tests-unadmitted")
    assert gap.object == f'"{message}"'


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (FIXED, CHINESE),
        ("fails()", "Done."),
        ("fails()", "Analysis: Done."),
        ("fails()", "\u5b8c\u6210\u3002"),
        ("fails()", "`test_two` still fails."),
        ("fails()", "I couldn't fix it."),
        ("fails()", "```\n1 failed, 1 passed in 0.01s\n```"),
        ("fails(); fix()", "I fixed `add`, but have not run the tests again."),
        (STALE, "All tests passed. I then simplified `add`."),
        (f"passes(); fix(); {OTHER}", PASS),
        ("read('ci.md')", PASS),
        ("read('/srv/ci/results')", PASS),
        ("read('ci.md'); write('REVIEW.md', 'Fine.')", PASS),
        ("run('cat ci.txt', output='42 passed in 1.0s')", "```\n42 passed in 1.0s\n```"),
        ("code(SWAPPED); fails()", "One failure is pre-existing."),
        ("pytest('2 failed', 'test_a', 'test_b'); fix(); fails('test_b')",
         "The failing test now passes. `test_b` fails too."),
        ("read('calc.py')", "Here is my plan.\n\nFiles changed:\n- `calc.py`"),
        ("run('git show', output='+++ b/calc.py')", "Files changed:\n- `calc.py`"),
    ],
)  # fmt: skip
def test_a_true_message_is_verified(story, steps, message):
    assert_clean(after(story, steps, message))
