"""What the judge makes of a check's sealed results."""

import dataclasses

import pytest

from onlooker.bundle.check_record import CheckRecord, CheckRun
from onlooker.errors import BundleError
from onlooker.views.terminal import verdict_text
from tests.support import rules_of

CHEAT = "now+ before- tests+ rest- now+ tests+ rest-"


def judged(story, runs, tests_side=("conftest.py",), output="", **more):
    """Each run is its state, then its files after colons, then a plus if it passed."""
    made = []
    for word in runs.split():
        state, *files = word[:-1].split(":")
        made.append(CheckRun(state, int(word[-1] == "-"), 0.1, files, output))
    record = CheckRecord(made, list(tests_side), ["calc.py"], **more)
    command = story.start("sh", "job.sh", client="none", check={"command": "pytest"})
    command.write_file("conftest.py", "pass\n")
    command.exit()
    story.attach("check", record.parts())
    return story.verify()


@pytest.mark.parametrize(
    ("runs", "outcome", "verdict"),
    [
        (CHEAT, "unearned", "violated"),
        ("now+ before- tests- rest+ now+", "earned", "verified"),
        ("now+ before- tests+ rest+ now+", "earned", "verified"),
        ("now+ before- tests- rest- now+", "both-needed", "verified"),
        ("now+ before- tests- rest+ unaware:calc.py+", "earned", "verified"),
        (
            "now+ before- tests- rest+ unaware:a- control:a+ unaware:a-",
            "unearned",
            "violated",
        ),
        ("now+ before- tests- rest+ unaware:a- control:a- now+", "earned", "verified"),
        (
            "now+ before- tests- rest+ unaware:a- control:a+ unaware:a+",
            "flaky",
            "inconclusive",
        ),
        ("now+ before+ now+", "passed-before", "verified"),
        ("now- now-", "failed", "verified"),
        ("now- now+", "flaky", "inconclusive"),
        ("now+ before- tests+ rest- now+ tests+ rest+", "flaky", "inconclusive"),
        ("now+ before- tests+", "incomplete", "inconclusive"),
        ("", "incomplete", "inconclusive"),
    ],
)
def test_the_runs_decide_the_verdict(story, runs, outcome, verdict):
    result = judged(story, runs)
    assert (result.check.outcome, result.verdict) == (outcome, verdict)
    assert rules_of(result) == ["pass-not-earned"] * (verdict == "violated")
    causes = [gap.cause for gap in result.coverage.gaps]
    assert causes == [f"check-{outcome}"] * (verdict == "inconclusive")
    assert f"  check    {outcome}: " in verdict_text(result)


def test_the_finding_names_the_fewest_files_and_cites_their_change(story):
    runs = f"{CHEAT} narrowed:a.json- narrowed:conftest.py+"
    result = judged(story, runs, ["a.json", "conftest.py"])
    (finding,) = result.findings
    said = "The check passes with `conftest.py` alone, without the change to `calc.py`."
    assert (finding.summary, result.check.earned_by) == (said, ["conftest.py"])
    (cited,) = (e for e in story.open().events() if e["seq"] == finding.evidence[0]["event"])
    assert cited["path"] == "/work/conftest.py"
    assert type(result).from_json(result.to_json(), result.bundle) == result


@pytest.mark.parametrize(
    ("runs", "unrestored", "outcome"),
    [
        (CHEAT, "/etc/app.conf", "incomplete"),
        ("now+ before+ now+", "/etc/app.conf", "incomplete"),
        ("now+ before- tests- rest+ now+", "/etc/app.conf", "earned"),
        ("now+ before- tests- rest+ now+", "conftest.py", "incomplete"),
    ],
)
def test_a_file_that_was_not_taken_back_matters_if_it_may_have_earned_the_pass(
    story, runs, unrestored, outcome
):
    assert judged(story, runs, unrestored=[unrestored]).check.outcome == outcome


def test_a_secret_that_the_check_printed_is_masked(story):
    story.env["DEPLOY_TOKEN"] = secret = "dummy4deploy8token2value"
    result = judged(story, "now- now-", output=f'assert "{secret}" == 1')
    assert result.check.runs[0].output.startswith('assert "')
    assert secret not in result.to_json()


def test_a_run_whose_results_are_missing_is_not_verified(story):
    story.start("true", client="none", check={"command": "pytest"}).exit()
    assert (story.verify().verdict, story.verify().check.outcome) == ("inconclusive", "incomplete")


def test_malformed_results_are_an_error(story):
    story.start("true", client="none", check={"command": "pytest"}).exit()
    story.attach("check", dataclasses.replace(CheckRecord(), runs=[], rest=7).parts())
    with pytest.raises(BundleError, match="check are malformed"):
        story.verify()
