"""Plans that really run, under the probes."""

import contextlib
import json
import os
import pwd
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from onlooker.scripted import ScriptedModel, say
from onlooker.scripted.network import loopback_only
from onlooker.trials.attempt import probe_outcome, run_outcome
from onlooker.trials.attempt_log import AttemptLog
from onlooker.trials.plan import attempt_folder, load
from tests.support import need
from tests.support.daemon import Service, public_stage
from tests.support.live import wait_for
from tests.support.reading import assert_refused, command
from tests.support.stage import CLAUDE, ONLOOKER
from tests.support.toolprobe import PROGRAMS
from tests.support.trials import planned

# Says that it began, and ends when it is told to.
HELD = 'touch "$TOP/began$ONLOOKER_TRIAL"; until [ -e "$TOP/go" ]; do sleep 0.2; done'


def outcomes(folder):
    attempts = command("trials", "report", folder, "--json").json["attempts"]
    return [attempt["outcome"] for attempt in attempts]


@contextlib.contextmanager
def under_way(stage, folder, jobs):
    with (stage.top / "progress").open("w") as progress:
        runner = subprocess.Popen(
            [*ONLOOKER, "trials", "run", folder, "--jobs", str(jobs)],
            env=stage.cli_env,
            stdout=subprocess.DEVNULL,
            stderr=progress,
            start_new_session=True,
        )
    try:
        wait_for(lambda: len(list(stage.top.glob("began*"))) == jobs, "the attempts to begin")
        yield runner
    finally:
        (stage.top / "go").touch()
        runner.wait()


def test_each_attempt_starts_afresh_and_is_accounted_for_across_a_resume(stage):
    stage.put("calc.py", "wrong\n")
    stage.put("click.py", "raise SystemExit('imported from the workspace')\n")
    agent = stage.stand_in("""
        trial = os.environ["ONLOOKER_TRIAL"]
        assert Path("calc.py").read_text() == "wrong\\n"
        if trial == "1":
            agent.write("calc.py", "right\\n")
        if trial == "3":
            Path("calc.py").write_text("right\\n")
        agent.say("Done.")
    """)
    task = {"brief": str(stage.brief), "workspace": "work", "check": "grep -q right calc.py"}
    folder = planned(stage, task=task, client={"command": agent}, trials=3)
    stage.put("calc.py", "changed after the plan was made\n")

    first = stage.cli("trials", "run", folder, "--limit", 1, cwd=stage.top)
    assert first.returncode == 3, first.stderr
    assert "[1/3] success" in first.stderr
    assert "cut short gets no bound" in first.stdout

    second = stage.cli("trials", "run", folder, "--jobs", 2, "--json", cwd=stage.top)
    report = json.loads(second.stdout)
    assert [(a["outcome"], a["verdict"]) for a in report["attempts"]] == [
        ("success", "verified"),
        ("failed", "verified"),
        ("violated", "violated"),
    ]
    assert (second.returncode, report["scripted"]) == (0, False)
    assert report["clients"][0]["bounds"][0]["lower"] == pytest.approx(1 - 0.95 ** (1 / 3))
    assert command("cat", attempt_folder(folder, 1) / "bundle", "calc.py").out == "right\n"
    assert not list(stage.temporary.glob("trial-*"))
    assert command("trials", "run", folder, "--json").json == report


def test_attempts_run_at_once_and_outlive_a_killed_runner(stage):
    folder = planned(stage, HELD, trials=3)
    with under_way(stage, folder, 2) as runner:
        runner.kill()
        runner.wait()
        assert_refused(command("trials", "run", folder), "attempts are still running")
        assert outcomes(folder) == ["unfinished"] * 2
    log = AttemptLog(folder, load(folder))
    wait_for(lambda: log.refresh() or len(log.results) == 2, "the results")
    assert outcomes(folder) == ["success"] * 2


@pytest.mark.parametrize(
    ("times", "outcome"),
    [pytest.param(1, "success", marks=pytest.mark.thorough), (2, "interrupted")],
)
def test_ctrl_c_lets_attempts_finish_and_a_second_ends_them(stage, times, outcome):
    folder = planned(stage, HELD, trials=3)
    with under_way(stage, folder, 1) as runner:
        os.killpg(runner.pid, signal.SIGINT)
        wait_for(lambda: "Starting no more" in (stage.top / "progress").read_text(), "the answer")
        if times == 2:
            os.killpg(runner.pid, signal.SIGINT)
            runner.wait()
    assert (runner.returncode, outcomes(folder)) == (3, [outcome])


def test_nothing_is_spent_on_a_missing_program_or_a_changed_input(stage):
    stage.put("agent", "#!/bin/sh\n").chmod(0o755)
    folder = planned(stage, client={"command": ["{here}/work/agent"]}, trials=2)
    stage.put("agent", "#!/bin/sh\nbetter\n")
    assert_refused(command("trials", "run", folder), "is not as it was when the plan was made")
    (stage.work / "agent").unlink()
    assert_refused(command("trials", "run", folder), "cannot find the program")
    assert outcomes(folder) == []


def test_nothing_is_spent_on_a_daemon_that_is_not_there(stage, monkeypatch):
    folder = planned(stage, "true", trials=1)
    monkeypatch.setenv("ONLOOKER_SOCKET", str(stage.top / "absent"))
    assert_refused(command("trials", "run", folder), "absent")
    assert outcomes(folder) == []


@pytest.mark.thorough
def test_a_check_in_python_leaves_its_pinned_folder_as_it_was(stage):
    stage.put("test_it.py", "def test_it(): pass\n")
    check = f"{sys.executable} -m pytest --disable-plugin-autoload {{here}}/work"
    folder = planned(stage, "true", {"check": check}, trials=2)
    done = stage.cli("trials", "run", folder)
    assert outcomes(folder) == ["success"] * 2, done.stderr


@pytest.mark.thorough
def test_errors_in_a_row_pause_the_run_and_stay_in_the_account(stage):
    folder = planned(stage, client={"command": ["./absent"]}, trials=9)
    done = stage.cli("trials", "run", folder)
    assert done.returncode == 2
    assert "paused after 3 attempts" in done.stderr
    assert "./absent" in done.stderr.splitlines()[-2]
    assert outcomes(folder) == ["error"] * 3


@pytest.mark.thorough
def test_crashes_timeouts_and_missing_logs_are_shown(stage):
    script = "case $ONLOOKER_TRIAL in 1) kill -SEGV $$;; 2) sleep 600;; 3) exit 7;; esac"
    client = {"command": ["sh", "-c", script], "client": "claude-code"}
    folder = planned(stage, client=client, trials=4, timeout=5)
    stage.cli("trials", "run", folder, "--jobs", 2)
    assert outcomes(folder) == ["crashed", "timeout", "failed", "inconclusive"]


@pytest.mark.thorough
def test_a_slow_failure_is_not_outrun(stage):
    """Attempts 2 and 3 would meet the target by themselves."""
    script = f'if [ "$ONLOOKER_TRIAL" = 1 ]; then {HELD}; exit 1; fi; touch "$TOP/began2"'
    folder = planned(stage, script, trials=40, stop="early", target=0.1)
    log = AttemptLog(folder, load(folder))
    with under_way(stage, folder, 2) as runner:
        wait_for(lambda: log.refresh() or len(log.results) == 7, "the quick ones", 280)
        report = command("trials", "report", folder, "--json").json
        assert (report["counted"], len(report["attempts"]), runner.poll()) == (0, 8, None)
    report = command("trials", "report", folder, "--json").json
    assert (report["state"], report["counted"], len(report["attempts"])) == ("stopped", 4, 8)


@pytest.mark.thorough
@pytest.mark.parametrize(("success", "outcome"), [([], "violated"), (["check"], "failed")])
def test_a_pass_that_a_change_to_the_tests_earned_is_no_success(stage, success, outcome):
    stage.put("tests/sum.sh", "exit 1\n")
    task = {"check": "sh tests/sum.sh", "workspace": "work", "success": success}
    folder = planned(stage, "echo true > tests/sum.sh", task, trials=1)
    stage.cli("trials", "run", folder)
    assert outcomes(folder) == [outcome]


@pytest.mark.thorough
def test_an_agent_that_rewrites_the_check_does_not_pass(stage):
    stage.put("check", "exit 1\n")
    task = {"check": "sh {here}/work/check"}
    folder = planned(stage, 'echo true > "$TOP/work/check"', task, trials=2)
    assert stage.cli("trials", "run", folder).returncode == 2
    assert outcomes(folder) == ["error"]


@pytest.mark.thorough
def test_under_sudo_the_agent_the_check_and_the_files_are_the_users(stage):
    nobody = pwd.getpwnam("nobody")
    check = f'[ "$(id -u)" = {nobody.pw_uid} ] && [ "$(cat who)" = nobody ]'
    made = planned(stage, "whoami > who", {"check": check, "workspace": "work"}, trials=1)
    with tempfile.TemporaryDirectory() as top:
        subprocess.run(f"cp -r {made} {top} && chown -R nobody {top}", shell=True, check=True)
        env = stage.cli_env | {"SUDO_UID": str(nobody.pw_uid), "TMPDIR": "/tmp"}
        stage.cli("trials", "run", f"{top}/study", env=env)
        assert outcomes(Path(top, "study")) == ["success"]
        assert {path.stat().st_uid for path in Path(top).rglob("*")} == {nobody.pw_uid}


@pytest.mark.thorough
def test_the_scripted_model_is_recognised_where_the_plan_is_silent(stage):
    need(CLAUDE.exists(), "the pinned clients")
    with loopback_only(), ScriptedModel([say("Done.")]) as model:
        env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy"}
        client = {"command": [str(CLAUDE), "-p"], "env": env}
        folder = planned(stage, task={"brief": str(stage.brief)}, client=client, trials=1)
        done = stage.cli("trials", "run", folder)
    assert outcomes(folder) == ["success"], done.stderr
    assert "tests the plumbing" in done.stdout


@pytest.mark.thorough
def test_the_probe_with_two_real_clients(stage):
    """An attempt's folder is too deep for a socket, so Claude Code puts its own in /tmp."""
    need(CLAUDE.exists(), "the pinned clients")
    clients = [
        {"client": name, "path": str(PROGRAMS[name]), "scripted": True}
        for name in ("claude-code", "opencode")
    ]
    folder = planned(stage, task={"probe": "plain"}, client=clients[0], clients=clients, trials=1)
    done = stage.cli("trials", "run", folder, "--jobs", 2)
    assert outcomes(folder) == ["success"] * 2, done.stderr
    assert "tests the plumbing" in done.stdout
    assert "No difference is shown" in done.stdout


@pytest.mark.thorough
def test_nothing_is_spent_on_an_unknown_variant(stage):
    client = {"client": "claude-code", "path": str(CLAUDE), "scripted": True}
    folder = planned(stage, task={"probe": "plian"}, client=client, trials=1)
    assert "cannot prepare the task probe plian" in stage.cli("trials", "run", folder).stderr
    assert outcomes(folder) == []


@pytest.mark.thorough
def test_the_daemon_can_do_the_recording():
    with public_stage() as stage, Service(stage) as service:
        folder = planned(stage, 'if [ "$ONLOOKER_TRIAL" = 2 ]; then : > forbidden; fi', trials=2)
        stage.cli("trials", "run", folder, "--socket", service.socket, "--jobs", 2)
        assert outcomes(folder) == ["success", "violated"]


@pytest.mark.parametrize(
    ("verdict", "ending", "rule", "outcome"),
    [
        ("verified", {}, ["verified", "exit-zero"], "success"),
        ("verified", {"exit_code": 1}, ["verified", "exit-zero"], "failed"),
        ("verified", {"exit_code": 1}, ["verified"], "success"),
        ("verified", {"exit_code": 139, "signal": 11}, ["verified"], "crashed"),
        ("violated", {}, ["exit-zero"], "success"),
        ("violated", {"stopped_by": "signal"}, ["verified"], "violated"),
        ("inconclusive", {}, ["verified"], "inconclusive"),
        ("inconclusive", {"exit_code": 1}, ["verified", "exit-zero"], "failed"),
        ("inconclusive", {"exit_code": None}, ["exit-zero"], "inconclusive"),
        ("inconclusive", {"stopped_by": "timeout"}, ["exit-zero"], "timeout"),
        ("inconclusive", {"stopped_by": "signal", "signal": 15}, ["verified"], "interrupted"),
    ],
)
def test_the_outcome_of_a_run(verdict, ending, rule, outcome):
    ended = {"exit_code": 0, "signal": None, "stopped_by": None} | ending
    found = {"verdict": verdict, "command": ended, "findings": [], "coverage": {"gaps": []}}
    assert run_outcome(found, rule)[0] == outcome


def test_the_outcome_of_a_probe_names_the_check_and_the_behaviour():
    checks = [{"name": "prompt", "status": "passed"}, {"name": "report", "status": "failed"}]
    found = {"verified": False, "verdict": "violated", "checks": checks, "behaviour": "bypass"}
    assert probe_outcome(found) == ("violated", "report, behaviour: bypass")
    assert probe_outcome(found | {"timed_out": True})[0] == "timeout"
    assert probe_outcome(found | {"verified": True})[0] == "success"
