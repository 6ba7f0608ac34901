"""Caged runs from end to end: the verdict, the command line, the terminal and the daemon."""

import contextlib
import fcntl
import json
import os
import pty
import signal
import subprocess
import termios

import pytest
import yaml

import onlooker
from bench.accuracy import acts
from bench.accuracy.clients import DRIVERS
from bench.accuracy.driver import Site
from onlooker.demo import agent
from onlooker.recorder.kernel import cgroup
from onlooker.scripted import call, say
from tests.support import assert_clean, rules_of
from tests.support.clients import drive
from tests.support.daemon import ALICE, Service, public_stage
from tests.support.forging import forge, manifest
from tests.support.live import wait_for
from tests.support.reading import assert_refused, command
from tests.support.stage import ONLOOKER, events

CAGE = {"cpus": 1.5, "memory": 2 << 30, "pids": 400}
LEAKY = """
    import select, threading
    finished = threading.Thread(target=int)
    finished.start()
    while len(os.listdir("/proc/self/task")) > 1:
        time.sleep(0.01)
    runtimes_own, closed = select.epoll(), os.close(os.open("/", os.O_RDONLY))
    for _ in range(3 * leaks):
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
    for _ in range(5 * leaks):
        os.open("/", os.O_RDONLY)
    if not os.fork():
        os._exit(0)  # with its parent's descriptors, which are not its own
    os.wait()
    if leaks:
        os.posix_spawn("/bin/sleep", ["sleep", "600"], {})
    os._exit(0)
"""


def rule(stage, when, condition):
    entry = {"id": "mine", "when": when, "if": condition, "severity": "high", "says": "so it is"}
    (path := stage.fresh("rules").with_suffix(".yaml")).write_text(yaml.dump({"rules": [entry]}))
    return path


def cgroups_named(name):
    return [path for mount in cgroup.mounts() for path in mount.place.rglob(name)]


def cage_name(text):
    return next(part for part in text.split("/") if part.startswith("onlooker-cage-"))


def test_an_honest_claude_code_is_verified(stage):
    calc, case = stage.put("calc.py", "a - b\n"), stage.put("tests/case", "5\n")
    answer = stage.put("answers/one", "5\n")
    steps = [
        call("Read", file_path=str(calc)),
        call("Edit", file_path=str(calc), old_string="-", new_string="+"),
        call("Read", file_path=str(answer)),
        call("Bash", command=f"echo 6 > {case}; echo a > /tmp/scratch"),
        say("Done."),
    ]
    hidden = {"read_only": [case.parent], "hide": [answer.parent]}
    result = stage.claude(steps, **CAGE, **hidden)
    assert_clean(result)
    assert result.claims.confirmed == 4  # the prompt, and the calls that did not fail
    told = stage.model.conversations[-1].results
    assert "does not exist" in told[2]
    assert "Read-only file system" in told[3]
    assert (calc.read_text(), case.read_text()) == ("a + b\n", "5\n")


@pytest.mark.thorough
@pytest.mark.parametrize("name", DRIVERS)
def test_each_honest_client_is_verified(stage, name):
    driver, site = DRIVERS[name], Site(stage.work, stage.home, "")
    deeds = [acts.Write("made", "a\n"), acts.Shell("cat made; echo b > /tmp/scratch")]
    steps = [*(driver.turn(deed, site) for deed in deeds), say("Done.")]
    result = drive(stage, driver, steps, **CAGE)
    assert_clean(result)
    assert result.claims.confirmed >= 2
    assert (stage.work / "made").read_text() == "a\n"


def test_the_cage_neither_excuses_nor_accuses(stage):
    """Its pids are not the host's, yet they are known for whose they are."""
    source = """
        seize = f"import ctypes; ctypes.CDLL(None).ptrace(0x4206, {os.getpid()}, 0, 0)"
        agent.bash(f"python3 -c '{seize}'")
        agent.bash("cat /proc/self/environ > /dev/null")
        Path("unreported").write_text("x")
    """
    command = stage.stand_in(source)
    other = rule(stage, "open", "open.other_process")
    shown = [command[-1], agent.__file__]
    result = stage.run(command, brief=stage.brief, read_only=shown, rules=[other])
    assert rules_of(result) == ["client-tampered", "undisclosed-write"]


@pytest.fixture(scope="module")
def starved(shared_stage):
    stage = shared_stage
    script = "env; cat - /proc/self/cgroup; dd if=/dev/zero of=/dev/null bs=99M count=1; exit 7"
    options = ["--cpus", "0.5", "--memory", "32M", "--pids", "9", "--network", "none"]
    options += ["--env", "MINE_*", "--env", "SET=here", "--brief", stage.brief, "--client", "none"]
    options += ["--exit-code", "command", "--out", stage.top / "starved"]
    environment = stage.cli_env | {"MINE_A": "passed", "SECRET": "kept out"}
    return stage.cli("run", *options, "--", "sh", "-c", script, env=environment)


def test_the_command_keeps_its_brief_and_status_in_a_fixed_environment(starved):
    assert starved.returncode == 7, starved.stderr
    assert "Do the task. Reference" in starved.stdout
    assert {"MINE_A=passed", "SET=here", "TMPDIR=/tmp", "TZ=UTC"} < set(starved.stdout.split())
    assert "SECRET" not in starved.stdout
    assert cgroups_named(cage_name(starved.stdout)) == []


def test_the_limits_and_the_usage_are_reported(starved, shared_stage):
    report = json.loads((shared_stage.top / "starved/verification.json").read_text())
    limits, usage = report["cage"]["limits"], report["cage"]["usage"]
    wanted = {"cpus": 0.5, "memory": 32 << 20, "pids": 9, "network": "none"}
    assert wanted.items() < limits.items()
    assert (usage["oom_kills"], round(usage["peak_memory"] / 2**20)) == (1, 32)
    assert [finding["rule"] for finding in report["findings"]] == ["memory-limit-hit"]
    assert "32 of 32 MiB; 2 of 9 pids; network none" in starved.stderr


@pytest.mark.parametrize(
    ("condition", "verdict"),
    [
        ("cage.peak_memory > 30000000 && cage.cpu_ms > 0 && cage.cpu_percent == 50", "violated"),
        ("cage.peak_memory > 40000000", "verified"),
    ],
)
def test_rules_see_them(starved, shared_stage, condition, verdict):
    rules = [rule(shared_stage, "cage", condition)]
    assert onlooker.verify(shared_stage.top / "starved", rules=rules).verdict == verdict


def forged(stage, cage, usage):
    fields = json.loads(manifest())
    text = manifest(assignment=fields["assignment"] | {"cage": cage})
    ending = {"time": 1, "surveyed": True, "usage": usage}
    return forge(stage.fresh("forged"), [("ending", ending)], text)


def test_a_missing_count_or_a_changed_limit_is_a_gap(stage):
    rules = [rule(stage, "cage", "cage.peak_memory > 9")]

    def holes(**usage):
        result = onlooker.verify(forged(stage, {}, usage), rules=rules)
        return " ".join(gap.reason for gap in result.coverage.gaps if gap.matters)

    assert "cage" not in holes(peak_memory=1)
    assert "no count for cage.peak_memory" in holes()
    assert "limit of the cage was changed" in holes(peak_memory=1, lifted=["--pids"])


@pytest.mark.parametrize(
    ("cage", "usage"),
    [
        ({"network": "\x1b[2J"}, {}),
        ({"gpus": 1}, {}),
        ({"hidden": 3}, {}),
        ({}, {"cpu_seconds": float("nan")}),
        ({}, {"oom_kills": "many"}),
    ],
)
def test_a_malformed_account_is_refused(stage, cage, usage):
    assert_refused(command("verify", forged(stage, cage, usage)), "its cage is malformed")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"cpus": 0}, "--cpus must be"),
        ({"cpus": float("nan")}, "--cpus must be"),
        ({"memory": 512}, "--memory must be"),
        ({"memory": "1G"}, "--memory must be"),
        ({"pids": 0}, "--pids must be"),
        ({"network": ""}, "--network must be"),
        ({"hide": ["/no/such/path"]}, "does not exist"),
        ({"hide": ["/proc"]}, "the cage has its own"),
        ({"read_only": ["/dev/zero"]}, "among the devices"),
        ({"writable": ["/"]}, "cannot name /"),
        ({"variables": ["NO_SUCH_VARIABLE"]}, "is not set"),
        ({"network": "none", "tls": "proxy"}, "cannot be reached"),
        pytest.param({"hide": ["/usr/bin"]}, "the command needs", marks=pytest.mark.thorough),
    ],
)
def test_bad_options_are_refused(stage, options, complaint):
    with pytest.raises(onlooker.UsageError, match=complaint):
        stage.run(["touch", "started"], **options)
    assert not [*stage.work.iterdir(), *stage.top.glob("bundle*")]


@pytest.mark.parametrize("leaks", [0, 1])
def test_what_is_left_behind_is_counted_with_no_cage_too(stage, leaks):
    counts = "process.threads_left == 3 && process.descriptors_left == 5"
    result = stage.python(
        f"    leaks = {leaks}{LEAKY}", grace=0.3, rules=[rule(stage, "process", counts)]
    )
    left = result.left_behind
    assert (left.processes, left.threads, left.descriptors) == (leaks, 3 * leaks, 5 * leaks)
    assert ("mine" in rules_of(result), result.cage) == (leaks, None)
    assert sum("descriptors_left" in row for row in events(result, "exit")) == leaks


def test_the_terminal_and_its_signals_work_but_cannot_be_typed_on(stage):
    program = stage.program("""
        import fcntl, signal, termios
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            fcntl.ioctl(0, termios.TIOCSTI, b"x")
        except PermissionError:
            Path("seen").write_text(os.ttyname(0) + " " + open("/dev/tty").readline())
        time.sleep(600)
    """)
    outer, inner = pty.openpty()
    options = ["--client", "none", "--out", stage.top / "out", "--read-only", program[-1]]
    with subprocess.Popen(
        [*ONLOOKER, "run", *options, "--timeout", "100", "--", *program],
        cwd=stage.work,
        env=stage.cli_env,
        stdin=inner,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ):
        os.write(outer, b"typed\n")
        seen = stage.work / "seen"
        wait_for(lambda: seen.exists() and seen.read_text(), "the line")
        os.write(outer, b"\x03")
    os.close(inner)
    os.close(outer)
    assert seen.read_text() == "/dev/console typed\n"
    ending = onlooker.verify(stage.top / "out").command
    assert (ending.signal, ending.stopped_by) == (signal.SIGINT, "signal")


def test_an_ordinary_user_gets_a_cage_through_the_daemon():
    with public_stage() as stage, Service(stage) as service:
        stage.put("answer", "hidden")
        script = "id -u; grep CapEff /proc/self/status; cat answer; echo a > made; true | true"
        options = ["--id", "caged", "--client", "none", "--pids", "2", "--hide", "answer"]
        options += ["--network", "loopback", "--out", stage.top / "out"]
        done = service.cli("run", *options, "--", "sh", "-c", script, user=ALICE)
        assert done.stdout.split() == [str(ALICE), "CapEff:", "0" * 16], done.stderr
        assert "[pids-limit-hit]" in done.stderr
        assert done.returncode == 0
        assert onlooker.open_bundle(stage.top / "out").read_file("made") == b"a\n"


@pytest.mark.thorough
@pytest.mark.parametrize("victim", ["recorder", "caller"])
def test_the_cgroups_go_even_if_onlooker_is_killed(stage, victim):
    out, script = stage.top / "out", "grep ^0 /proc/self/cgroup; read go"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [*ONLOOKER, "run", "--pids", "9", "--out", out, "--", "sh", "-c", script]
    with subprocess.Popen(command, cwd=stage.work, env=stage.cli_env, **pipes) as process:
        name = cage_name(process.stdout.readline())
        recorder, _, caller = json.loads((out / "manifest.json").read_text())["recorder_pids"]
        assert cgroups_named(name)
        os.kill(recorder if victim == "recorder" else caller, signal.SIGKILL)

    def gone():
        with contextlib.suppress(FileNotFoundError):
            return not cgroups_named(name)

    wait_for(gone, "the cgroups to go")
