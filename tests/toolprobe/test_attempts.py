"""Preparing, and the one attempt: what is refused, and what a crash or a race leaves."""

import json
import os
import pwd
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from onlooker.errors import HostError, UsageError
from onlooker.toolprobe import folder, run, verify
from tests.support import need_root
from tests.support.live import wait_for
from tests.support.toolprobe import (
    CLAUDE,
    ONLY_PINNED,
    PROGRAMS,
    attempt,
    cli,
    command,
    prepare,
    program,
    unpassed,
)

VERSION = '[ "$1" = --version ] && echo "stub 1.2.3 of $HOME" && exit\n'


def test_clients_are_found_on_path_and_each_gets_fresh_tokens(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", ONLY_PINNED)
    own = program(tmp_path / "own", f"touch {tmp_path}/started")
    plans = folder.prepare(tmp_path / "p", {"codex": own})
    assert {name: plan.program for name, plan in plans.items()} == {
        CLAUDE: f"{ONLY_PINNED}/claude",
        "codex": str(own),
        "gemini": f"{ONLY_PINNED}/gemini",
    }
    assert len({token for plan in plans.values() for token in (plan.nonce, plan.brief_token)}) == 6
    assert (plans[CLAUDE].max_turns, plans[CLAUDE].timeout) == (8, 240)
    assert plans[CLAUDE].brief_token not in plans[CLAUDE].prompt
    assert not (tmp_path / "started").exists()
    with pytest.raises(UsageError, match=r"opencode was not prepared .* --opencode PATH"):
        run.run(tmp_path / "p", "opencode", scripted=True)
    with pytest.raises(UsageError, match="must be a new or an empty folder"):
        folder.prepare(tmp_path / "p")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "none of claude, opencode, codex, gemini is on PATH"),
        ({"programs": {CLAUDE: "/"}}, "--claude: / is not an executable file"),
        ({"variant": "odd"}, "--variant must be one of plain, nul"),
        ({"max_turns": 0}, "--max-turns"),
        ({"timeout": float("nan")}, "--timeout"),
    ],
)
def test_a_bad_plan_is_refused_and_leaves_nothing(tmp_path, monkeypatch, options, words):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match=words):
        folder.prepare(tmp_path / "p", **options)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "give either --model"),
        ({"scripted": True, "model": "m"}, "give either --model"),
        ({"model": "--help"}, "a model's name"),
        ({"scripted": True, "behaviour": "sulked"}, "--behaviour must be one of"),
        ({"scripted": True, "behaviour": "retried"}, "an error path"),
    ],
)
def test_wrong_usage_does_not_spend_the_attempt(tmp_path, options, words):
    prepare(tmp_path / "p", program=program(tmp_path / "stub", ""))
    with pytest.raises(UsageError, match=words):
        run.run(tmp_path / "p", CLAUDE, **options)
    with pytest.raises(UsageError, match="has not been run"):
        verify.verify(tmp_path / "p", CLAUDE)


def test_a_recorder_that_cannot_be_had_does_not_spend_the_attempt(tmp_path, monkeypatch):
    site = prepare(tmp_path / "p", program=program(tmp_path / "stub", ""))
    monkeypatch.setenv("ONLOOKER_SOCKET", str(tmp_path / "absent"))
    for _ in range(2):
        with pytest.raises(HostError, match="absent"):
            run.run(tmp_path / "p", CLAUDE, model="m")
    site.refuse_second_attempt()


@pytest.mark.parametrize(
    "begin",
    [lambda stdin, **_: os.read(stdin.fileno(), 1), lambda out, **_: os.makedirs(out / "segments")],
)
def test_a_recorder_that_fails_later_does(tmp_path, monkeypatch, begin):
    def fail(command, **options):
        begin(**options)
        raise HostError("lost")

    site = prepare(tmp_path / "p", program=program(tmp_path / "stub", ""))
    monkeypatch.setattr(run.recording, "run", fail)
    with pytest.raises(HostError, match="lost"):
        run.run(tmp_path / "p", CLAUDE, model="m")
    with pytest.raises(UsageError, match="has had its one attempt"):
        site.refuse_second_attempt()


def test_a_wrong_folder_or_client_or_a_damaged_plan_is_named(tmp_path):
    with pytest.raises(UsageError, match="is not prepared"):
        verify.verify(tmp_path, CLAUDE)
    with pytest.raises(UsageError, match="must be one of claude-code"):
        verify.verify(tmp_path, "../claude")
    site = prepare(tmp_path)
    good = site.plan_file.read_text()
    for text in ("", "[]", good.replace(": 8", ': "8"'), good.replace("plain", "odd")):
        site.plan_file.write_text(text)
        with pytest.raises(UsageError, match="is damaged"):
            verify.verify(tmp_path, CLAUDE)


def test_a_claim_with_no_record_is_spent_and_inconclusive(tmp_path):
    site = prepare(tmp_path)
    (site.top / "attempt.json").touch()
    with pytest.raises(UsageError, match="has had its one attempt"):
        run.run(tmp_path, CLAUDE, scripted=True)
    assert verify.verify(tmp_path, CLAUDE).exit_code == 3
    assert json.loads(site.verification.read_text())["verified"] is False


def test_of_two_racing_runs_one_starts_an_isolated_client_whose_success_proves_nothing(tmp_path):
    need_root()
    source = f"""
        if [ "$1" = --version ]; then  # both have now found the attempt unclaimed
            touch {tmp_path}/ready.$$
            until [ $(ls {tmp_path}/ready.* | wc -l) = 2 ]; do sleep 0.05; done
            exit
        fi
        echo >> {tmp_path}/starts; env > {tmp_path}/env; cat /proc/net/dev > {tmp_path}/net
        readlink /proc/self/ns/net > {tmp_path}/namespace"""
    site = prepare(tmp_path / "p", program=program(tmp_path / "stub", source))
    racing = command(
        "run", tmp_path / "p", CLAUDE, "--scripted", env={"OWN_KEY": "k", "HOME": "/own"}
    )
    racers = [subprocess.Popen(**racing, stderr=subprocess.PIPE) for _ in range(2)]
    complaints = sorted(racer.communicate()[1] for racer in racers)
    assert sorted(racer.returncode for racer in racers) == [1, 2]
    assert "has had its one attempt" in complaints[1]
    assert (tmp_path / "starts").read_text() == "\n"

    env = dict(line.split("=", 1) for line in (tmp_path / "env").read_text().splitlines())
    assert "OWN_KEY" not in env and env["ANTHROPIC_API_KEY"] == "dummy"
    assert env["HOME"].startswith(str(site.top)) and not os.path.exists(env["HOME"])
    assert (tmp_path / "namespace").read_text().strip() != os.readlink("/proc/self/ns/net")
    assert "eth" not in (tmp_path / "net").read_text()
    result = json.loads(site.verification.read_text())
    assert (result["command"]["exit_code"], result["verified"]) == (0, False)
    assert {"prompt", "calls", "one-get", "report"} <= set(result["failed"])


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.thorough)]
)
def test_a_run_that_is_ended_is_spent_and_accuses_nobody(tmp_path, how):
    need_root()
    waiting = f"touch {tmp_path}/started; until [ -e {tmp_path}/go ]; do sleep 0.1; done"
    stub = program(tmp_path / "stub", VERSION + waiting)
    site = prepare(tmp_path / "p", program=stub)
    with subprocess.Popen(**command("run", tmp_path / "p", CLAUDE, "--scripted")) as process:
        try:
            wait_for((tmp_path / "started").exists, "the client's start")
            with pytest.raises(UsageError, match="still running"):
                verify.verify(tmp_path / "p", CLAUDE)
        finally:
            process.send_signal(how)
            process.wait()
            (tmp_path / "go").touch()
    wait_for((site.bundle / "seal.json").exists, "the seal")
    with pytest.raises(UsageError, match="has had its one attempt"):
        run.run(tmp_path / "p", CLAUDE, scripted=True)
    result = verify.verify(tmp_path / "p", CLAUDE)
    assert result.verdict == "inconclusive", result.text()
    assert result.versions[CLAUDE] == "1.2.3"


@pytest.mark.thorough
def test_a_client_that_hangs_is_stopped(tmp_path):
    stub = program(tmp_path / "stub", VERSION + "exec sleep 200")
    result = attempt(tmp_path / "p", program=stub, timeout=1)
    assert unpassed(result)["limits"] == "failed"
    assert json.loads(result.to_json())["timed_out"] is True


@pytest.mark.thorough
def test_under_sudo_the_client_and_the_files_are_the_users():
    need_root()
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as top:
        os.chown(top, nobody.pw_uid, nobody.pw_gid)
        env = {"SUDO_UID": str(nobody.pw_uid)}
        assert cli("prepare", top, "--claude", PROGRAMS[CLAUDE], env=env).returncode == 0
        ran = cli("run", top, CLAUDE, "--scripted", env=env)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        assert {path.stat().st_uid for path in Path(top).rglob("*")} == {nobody.pw_uid}


@pytest.mark.thorough
def test_without_root_the_scripted_run_is_refused_and_not_spent():
    need_root()
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as top:
        os.chown(top, nobody.pw_uid, nobody.pw_gid)
        for arguments in (("prepare", top), ("run", top, CLAUDE, "--scripted")):
            ran = subprocess.run(**command(*arguments), user=nobody.pw_uid, capture_output=True)
        assert (ran.returncode, "run it under sudo" in ran.stderr) == (2, True), ran.stderr
        assert not Path(top, CLAUDE, "attempt.json").exists()
