"""What a report says about made-up results, and what it refuses."""

import dataclasses
import json

import pytest

from onlooker.trials import report_wording
from onlooker.trials.attempt_log import AttemptLog, AttemptResult
from onlooker.trials.plan import TrialClient, attempt_folder
from tests.support.reading import assert_refused, command
from tests.support.trials import plan_of, report_of, written


@pytest.fixture
def report(tmp_path):
    def made(plan, outcome):
        folder = written(tmp_path / str(len(list(tmp_path.iterdir()))), plan, outcome)
        text, data = (command("trials", "report", folder, *flag) for flag in ([], ["--json"]))
        assert text.code == data.code != 2, text.err
        return text.code, " ".join(text.out.split()), data.json

    return made


def test_29_of_29_meets_90_percent(report):
    code, text, data = report(plan_of(target=0.9), lambda _: True)
    assert (code, data["conclusion"], data["scripted"]) == (0, "met", False)
    assert "With 95% confidence, a succeeds at least 90.1% of the time on this task" in text
    assert "One run says almost nothing" in text
    assert "plumbing" not in text


def test_one_failure_leaves_it_undecided_and_many_miss_it(report):
    assert report(plan_of(target=0.9), lambda slot: slot.number != 3)[0] == 3
    code, text, _ = report(plan_of(target=0.9), lambda slot: slot.number > 10)
    assert code == 1
    assert "TARGET MISSED With 95% confidence, a succeeds at most 80.0%" in text


@pytest.mark.parametrize("outcome", ["inconclusive", "error", "interrupted"])
def test_an_unknown_outcome_neither_helps_nor_accuses(report, outcome):
    code, text, data = report(plan_of(target=0.9), lambda slot: slot.number > 10 or outcome)
    (bounds,) = data["clients"][0]["bounds"]
    failed = report_of(plan_of(), lambda slot: slot.number > 10).clients[0].bounds[0]
    assert (code, bounds["lower"], bounds["upper"]) == (3, failed.lower, 1)
    assert f"10 {outcome}" in text


@pytest.mark.parametrize("outcome", ["timeout", "crashed", "violated", "failed"])
def test_a_known_failure_counts_on_both_sides(outcome):
    found = report_of(plan_of(target=0.9), lambda slot: slot.number > 10 or outcome)
    assert found.conclusion == "missed"


@pytest.mark.parametrize("missing", [100, 40])
def test_a_fixed_plan_that_was_cut_short_gets_no_bound(report, missing):
    plan = plan_of(trials=50, clients="ab", target=0.5)
    code, text, data = report(plan, lambda slot: slot.number != missing or None)
    assert (code, data["state"], data["comparison"]) == (3, "unfinished", None)
    assert [client["bounds"] for client in data["clients"]] == [[], []]
    assert "cut short gets no bound" in text
    assert "at least" not in text


def test_an_early_stop_waits_for_a_slow_attempt(report):
    plan = plan_of(trials=100, stop="early", target=0.9)
    code, text, data = report(plan, lambda slot: slot.number != 5 or None)
    assert (code, data["state"], data["counted"]) == (3, "unfinished", 4)
    assert "96 attempts past the last complete look" in text


def test_attempts_past_the_stop_are_listed_and_do_not_move_it(report):
    plan = plan_of(trials=100, stop="early", target=0.9)
    code, text, data = report(plan, lambda s: s.number < 36 if s.number < 39 else None)
    (client,) = data["clients"]
    assert (code, data["state"], data["counted"]) == (0, "stopped", 35)
    assert client["bounds"][0]["method"] == "confidence-sequence"
    assert client["path"][-2]["lower"] < 0.9 <= client["bounds"][0]["lower"]
    assert [a["outcome"] for a in data["attempts"] if not a["counted"]] == ["failed"] * 3
    assert "35 success, 3 failed" in text


def test_a_hopeless_client_is_stopped_too():
    found = report_of(plan_of(trials=100, stop="early", target=0.9), lambda _: False)
    assert (found.state, found.conclusion, found.counted) == ("stopped", "missed", 2)


def test_repeats_of_five_easy_tasks_say_little_about_a_sixth(report):
    code, text, data = report(plan_of(5, 20, target=0.9), lambda _: True)
    similar, these = data["clients"][0]["bounds"]
    assert code == 3
    assert (similar["lower"], these["lower"]) == pytest.approx((0.05**0.2, 0.05**0.01))
    assert "effective sample size: about 5 of 100 attempts" in text
    assert report(plan_of(5, 20, target=0.9, about="these-tasks"), lambda _: True)[0] == 0


@pytest.mark.parametrize("stop", ["fixed", "early"])
@pytest.mark.parametrize("about", ["these-tasks", "similar-tasks"])
def test_a_real_difference_is_found_unless_it_is_unknown(report, stop, about):
    plan = plan_of(12, 2, "ab", stop=stop, about=about)
    code, text, data = report(plan, lambda slot: slot.client.name == "b")
    assert (code, data["comparison"]["better"], data["comparison"]["difference"]) == (0, "b", -1)
    assert data["comparison"]["interval"][1] < 0
    assert "b succeeds more often" in text
    _, text, data = report(plan, lambda slot: slot.client.name == "b" or "error")
    assert data["comparison"]["better"] is None
    assert "does not show them equal" in text


def test_scripted_runs_are_marked_whether_declared_or_seen(report):
    declared = dataclasses.replace(plan_of(), clients=[TrialClient("a", ["a"], scripted=True)])
    for plan, scripted in (declared, False), (plan_of(), True):
        _, text, data = report(plan, lambda _, s=scripted: AttemptResult("success", scripted=s))
        assert data["scripted"]
        assert "tests the plumbing, and says nothing about a model" in text


def test_a_report_keeps_variables_and_control_characters_to_itself(report):
    client = TrialClient("a\x1b[2J", ["a"], env={"KEY": "hunter2"})
    plan = dataclasses.replace(plan_of(["x\x1b]0;\x07", "y"], 1), clients=[client])
    _, text, data = report(plan, lambda _: AttemptResult("failed", "\x1b[31m"))
    assert "\x1b" not in text
    assert "hunter2" not in text + json.dumps(data)


def test_bounds_are_rounded_outwards():
    assert report_wording.span((0.89999, 0.90001)) == "89.9% to 90.1%"
    assert report_wording.span((0.000004, 0.999996)) == "0.00040% to 99.99960%"
    assert report_wording.span((0, 1)) == "0% to 100%"


class TestTheAttemptLog:
    @pytest.fixture
    def folder(self, tmp_path):
        return written(tmp_path / "study", plan_of(trials=4), lambda slot: slot.number != 2)

    def edit(self, path, change):
        path.write_text(change(path.read_text()))

    def test_a_changed_plan_is_refused(self, folder):
        self.edit(folder / "plan.json", lambda text: text.replace("0.95", "0.8"))
        assert_refused(command("trials", "report", folder), "changed after it was hashed")

    def test_so_is_one_that_was_hashed_again(self, folder):
        plan_of(trials=4, confidence=0.8).save(folder)
        assert_refused(
            command("trials", "report", folder), "attempts.jsonl:1: this does not follow"
        )

    @pytest.mark.parametrize(
        "change",
        [
            lambda text: text.replace("failed", "success"),
            lambda text: "".join(line for line in text.splitlines(True) if "failed" not in line),
            lambda text: text + "[]\n",
            lambda text: "failed".join(text.rsplit("success", 1)),  # no line follows the last
        ],
    )
    def test_a_changed_result_is_refused(self, folder, change):
        self.edit(folder / "attempts.jsonl", change)
        assert_refused(command("trials", "report", folder), "does not follow")

    def test_an_attempt_cannot_be_cut_off_and_made_again(self, folder):
        attempt_folder(folder, 4).mkdir(parents=True)
        self.edit(folder / "attempts.jsonl", lambda text: "".join(text.splitlines(True)[:-2]))
        assert_refused(command("trials", "run", folder), "has no line for")

    def test_half_a_line_from_a_crash_is_an_interrupted_attempt(self, folder):
        self.edit(folder / "attempts.jsonl", lambda text: text[:-20])
        assert command("trials", "report", folder, "--json").json["state"] == "unfinished"
        assert command("trials", "run", folder, "--json").json["state"] == "complete"
        assert AttemptLog(folder, plan_of(trials=4)).results[4].outcome == "interrupted"

    def test_a_folder_without_a_plan(self, tmp_path):
        assert_refused(command("trials", "report", tmp_path), "holds no plan")
