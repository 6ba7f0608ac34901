import hashlib
import os

import pytest

from onlooker.trials.plan import load
from tests.support.reading import assert_refused, command

USUAL = """\
target: 90%
timeout: 2m
tasks:
  - brief: task.md
    workspace: repo
    check: sh {here}/check.sh
clients:
  - command: agent --say "two words"
"""
PROBE = "target: 0.9\ntasks: [{probe: plain}]\nclients: [{client: opencode, scripted: true}]\n"
TWO = USUAL.replace("clients:", "  - name: other\nclients:")


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/code.py").write_text("pass\n")
    (tmp_path / "task.md").write_text("Do it.\n")
    (tmp_path / "check.sh").write_text("true\n")

    def made(text, out="out", *flags):
        (tmp_path / "study.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return command("trials", "plan", tmp_path / "study.yaml", "--out", tmp_path / out, *flags)

    return made


def test_a_plan_as_json(plan, tmp_path):
    told = plan(USUAL, "out", "--json").json
    assert told["plan_sha256"] == load(tmp_path / "out").digest
    assert told["attempts"] == told["needs"][0]["fixed"] == 29


@pytest.mark.parametrize(
    "saved", [USUAL, USUAL.replace("\n", "\r\n").encode("utf-8-sig"), USUAL.encode("utf-16")]
)
def test_a_plan_is_resolved_and_hashed(plan, tmp_path, saved):
    done = plan(saved)
    made = load(tmp_path / "out")
    assert hashlib.sha256((tmp_path / "out/plan.json").read_bytes()).hexdigest() in done.out
    assert (made.name, made.trials, made.target, made.confidence) == ("study", 29, 0.9, 0.95)
    (task,), (client,) = made.tasks, made.clients
    assert (task.timeout, task.success) == (120, ["verified", "exit-zero", "check"])
    assert task.name == "task"
    assert client.command == ["agent", "--say", "two words"]
    assert set(task.pins) == {task.brief, task.workspace, str(tmp_path / "check.sh")}
    assert (tmp_path / "out" / task.workspace / "code.py").read_text() == "pass\n"
    assert "cannot meet" not in done.out


def test_a_plan_is_never_written_over(plan, tmp_path):
    plan(USUAL)
    before = load(tmp_path / "out")
    assert_refused(plan(PROBE), "a plan is never changed")
    assert load(tmp_path / "out") == before


def test_a_workspace_may_hold_the_plan_and_a_pipe(plan, tmp_path):
    os.mkfifo(tmp_path / "repo/pipe")
    (tmp_path / "repo/link").symlink_to("nowhere")
    assert plan(USUAL, "repo/out").code == 0
    copy = tmp_path / "repo/out" / load(tmp_path / "repo/out").tasks[0].workspace
    assert sorted(os.listdir(copy)) == ["code.py", "link"]


def test_an_absolute_link_into_the_workspace_leads_to_the_copy(plan, tmp_path):
    (tmp_path / "repo/inside").symlink_to(tmp_path / "repo/code.py")
    (tmp_path / "repo/outside").symlink_to(tmp_path / "task.md")
    plan(USUAL)
    copy = tmp_path / "out" / load(tmp_path / "out").tasks[0].workspace
    assert os.readlink(copy / "inside") == "code.py"
    assert (copy / "outside").readlink() == tmp_path / "task.md"


def test_a_plan_that_cannot_meet_its_target_says_so(plan):
    assert "cannot meet its target: it needs more trials" in plan(USUAL + "trials: '28'", "a").out
    assert "cannot meet its target: it needs more tasks" in plan(TWO + "trials: 99", "b").out


def test_the_order_is_shuffled_but_keeps_pairs_and_rounds(plan, tmp_path):
    plan(TWO + "  - command: other\ntrials: 40\nabout: these-tasks\n")
    slots = load(tmp_path / "out").slots
    assert len({(s.task.name, s.repeat, s.client.name) for s in slots}) == len(slots) == 160
    assert [slot.repeat for slot in slots] == [n // 4 for n in range(160)]
    assert [slot.task for slot in slots[::2]] == [slot.task for slot in slots[1::2]]
    assert len({(slot.task.name, slot.client.name) for slot in slots[::4]}) == 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "a plan needs `tasks`"),
        ("- a", "a plan must be a mapping"),
        ("tasks: [", "not valid YAML"),
        (USUAL + "trails: 5", "study.yaml:9: a plan has no key 'trails'; did you mean trials?"),
        (USUAL + "target: 0.5", "`target` is given twice"),
        (USUAL.replace("90%", "90"), "study.yaml:1: `target` must be from"),
        (USUAL.replace("90%", "0,9"), "written as 0.95 or as 95%"),
        (USUAL.replace("90%", "0.999999"), "at most 100,000 attempts"),
        (USUAL.replace("2m", "soon"), "`timeout` must be a time"),
        (USUAL.replace("2m", "0"), "`timeout` must be a time"),
        (USUAL.replace("task.md", "gone.md"), "gone.md does not exist"),
        (USUAL.replace("repo", "task.md"), "is not a folder"),
        (USUAL.replace('words"', "words"), "cannot be split"),
        (USUAL.replace("command: agent", "command: [sleep, 010] #"), "put each in quotes"),
        (USUAL.replace("command:", "name:"), "needs a `command`"),
        (USUAL + "confidence: 0.5", "0.8 or more"),
        (USUAL + "trials: 0", "whole number from 1"),
        (USUAL + "stop: early", "say in `trials` how often at most"),
        (USUAL + "about: similar-tasks", "one task says nothing"),
        (USUAL + "success: [verified]", "does not fit a task that has a `check`"),
        (USUAL + "success: luck", "not 'luck'"),
        (USUAL + "rules: nonesuch", "neither a rule file nor a pack"),
        (USUAL + "options: --tsl off", "No such option"),
        (USUAL + "options: --help", "No such option"),
        (USUAL + "options: --out=x", "--out cannot be an option"),
        (USUAL + "options: -- sh", "and no command"),
        (USUAL + "    client: nobody", "nobody"),
        (USUAL + "    model: big", "`model` is for the probe"),
        (USUAL + "  - command: agent", "two clients are called 'agent'"),
        (USUAL + "  - command: b\n  - command: c", "one, or two to compare"),
        (TWO, "say in `trials`"),
        (USUAL.replace("target: 90%", "stop: early"), "needs a `target` or two clients"),
        (PROBE.replace("true", "false"), "either a `model` or `scripted: true`"),
        (PROBE.replace("opencode", "generic"), "`client` must be one of"),
        (PROBE.replace("plain", "plain, check: x"), "the probe takes no `check`"),
    ],
)
def test_a_bad_plan_is_refused_and_leaves_nothing(plan, tmp_path, text, cause):
    assert_refused(plan(text), cause)
    assert not (tmp_path / "out").exists()
