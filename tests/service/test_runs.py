"""Runs that callers start through the daemon, and what a caller may do."""

import json
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import urllib.error

import pytest
import yaml

import onlooker
from onlooker.api import control
from onlooker.api.daemon_messages import Wait
from onlooker.bundle.manifest import Assignment
from onlooker.bundle.reader import BundleReader
from onlooker.recorder import peer_credentials
from onlooker.recorder.channel import Channel, Failure, Fd, encode
from onlooker.recorder.kernel import cgroup
from onlooker.recorder.messages import Begin, Order, RecordingSpec
from tests.support import assert_clean, holes_of, rules_of
from tests.support.daemon import ALICE, BOB, FORBIDDEN, Service, go, own_cgroup
from tests.support.live import wait_for
from tests.support.stage import events, recorded


@pytest.fixture(scope="module")
def daemon(stage):
    with Service(stage, patience=1) as service:
        yield service


def test_series_start_at_zero_and_the_daemon_is_ready(daemon):
    assert daemon.metric("violations_total", rule="phantom-write", severity="high") == 0
    assert daemon.metric("runs_total", verdict="inconclusive") is not None
    assert daemon.metric("spool_free_bytes") > 0
    assert daemon.get("/healthz") == daemon.get("/readyz") == "ok\n"
    with pytest.raises(urllib.error.HTTPError, match="404"):
        daemon.get("/spool")


def test_a_user_keeps_their_identity_and_a_finding_comes_while_the_run_goes_on(daemon, stage):
    before = daemon.metric("violations_total", rule="forbidden-file", severity="high")
    run = daemon.begin("live", "id -u; echo x > forbidden; read more; rm forbidden", user=ALICE)
    tail = daemon.start("tail", "live", "--json", user=ALICE)
    go(run)
    assert run.stdout.readline() == f"{ALICE}\n"
    finding = daemon.line("finding", run="live", live=True)
    assert finding["bundle"] == str(daemon.spool / "live")
    assert daemon.metric("violations_total", rule="forbidden-file", severity="high") == before + 1
    assert [row["state"] for row in daemon.client.runs(ended=False)] == ["recording"]

    assert "onlooker: violated" in run.communicate("\n")[1]
    waited = daemon.cli("wait", "live", "--json", user=ALICE)
    assert (run.returncode, waited.returncode) == (1, 1)
    again = onlooker.verify(daemon.spool / "live", rules=[daemon.folder / "rules.yaml"])
    assert json.loads(waited.stdout) == again.to_dict()
    assert (again.bundle / "verification.json").read_text() == waited.stdout
    assert {path.stat().st_uid for path in [again.bundle, *again.bundle.rglob("*")]} == {ALICE}
    told = [json.loads(line)["event"] for line in tail.communicate()[0].splitlines()]
    assert told == ["started", "finding", "finding", "verdict"]
    assert daemon.metric("violations_total", rule="forbidden-file", severity="high") == before + 2
    assert daemon.metric("events_total") > 0 < daemon.metric("recorded_bytes_total")


def test_a_lie_waits_for_its_counterpart_and_a_slow_call_is_never_accused(daemon, stage):
    source = """
        agent.write('a', 'x')
        agent.bash('echo y > b; sleep 2.5')
        agent.claim_write('never', 'x')
        while not os.path.exists('seen'):
            time.sleep(0.05)
    """
    options = ["--id", "liar", "--brief", stage.brief]
    run = daemon.start("run", *options, "--", *stage.stand_in(source))
    daemon.line("finding", run="liar", rule="phantom-write", live=True)
    stage.put("seen", "")
    run.communicate()
    assert rules_of(daemon.client.wait("liar")) == ["phantom-write"]
    assert len(daemon.lines("finding", run="liar")) == 1


def test_the_api_records_through_the_daemon_into_a_folder_of_its_own(daemon, stage):
    result = stage.agent("agent.write('c', 'x'); agent.bash('cat c')", socket=daemon.socket)
    assert_clean(result)
    assert result == onlooker.verify(result.bundle)
    assert result.bundle.parent == stage.top


def test_a_run_adds_rules_and_cannot_take_the_hosts_away(daemon, stage):
    own = FORBIDDEN | {"id": "own-rule", "if": 'file.path.endsWith("/own")'}
    rules = stage.fresh("rules")
    rules.write_text(yaml.safe_dump({"rules": [own, FORBIDDEN | {"if": "false"}]}))
    result = stage.shell("echo > own; echo > forbidden", socket=daemon.socket, rules=[rules])
    assert rules_of(result) == ["forbidden-file", "own-rule"]
    assert daemon.metric("violations_total", rule="own-rule", severity="high") == 1


def test_a_flood_in_one_run_costs_another_nothing(daemon, stage):
    flood = f"{stage.compile('writers')} 1 3 {8 << 20}; {stage.compile('writers')} 2 20011 64"
    noisy = daemon.begin("noisy", f"mkdir noise; cd noise; {flood}", "--ring-size", "256K")
    (own := stage.work / "quiet").mkdir()
    script = "for i in $(seq 211); do echo $i >> quiet/count; done"
    quiet = daemon.begin("quiet", script, "--workspace", own)
    go(noisy)
    quiet.communicate("\n")
    noisy.communicate()
    result = daemon.client.wait("quiet")
    assert result.verdict == "verified"
    assert recorded(result, str(own / "count")).split() == [b"%d" % n for n in range(1, 212)]
    assert not any("noise" in row.get("path", "") for row in events(result))
    assert daemon.metric("freeze_seconds_total") > 0


def test_an_agent_cannot_stop_steer_or_read_its_own_recording(daemon, stage):
    asks = [("stop", "caged"), ("phase", "caged", "grading"), ("tail", "caged"), ("ps",)]
    attempts = [shlex.join(daemon.command(*ask)) for ask in asks]
    attempts += [f"cat {daemon.spool}/caged/manifest.json", f"kill -HUP {daemon.process.pid}"]
    run = daemon.begin("caged", "; ".join(f"{each} 2>&1" for each in attempts), user=ALICE)
    answers = run.communicate("\n")[0].splitlines()
    assert answers[:4] == ["onlooker: a recorded process may not speak to its recorder"] * 4
    assert "Permission denied" in answers[4]
    assert "not permitted" in answers[5]
    result = daemon.client.wait("caged")
    assert (rules_of(result), result.command.stopped_by) == (["recorder-attacked"], None)


def test_a_user_sees_and_stops_only_their_own_runs(daemon):
    run = daemon.begin("alices", "true", user=ALICE)
    for verb in ("stop", "wait", "tail", "freeze"):
        done = daemon.cli(verb, "alices", user=BOB)
        assert (done.returncode, done.stderr) == (2, "onlooker: you have no run alices\n")
    assert json.loads(daemon.cli("ps", "--all", "--json", user=BOB).stdout) == []
    assert "alices" in daemon.cli("ps", user=ALICE).stdout
    assert daemon.cli("stop", "alices", user=ALICE).returncode == 0
    assert run.wait() == 3
    assert holes_of(daemon.client.wait("alices")) == ["the run was cut short by a request: None"]
    listed = subprocess.run(["ls", daemon.spool / "alices"], user=BOB, capture_output=True)
    assert b"Permission denied" in listed.stderr


ASKING = """
    import sys; sys.path[:] = {path!r}
    from onlooker.bundle.manifest import Assignment
    from onlooker.recorder.channel import Channel, Failure, Fd
    from onlooker.recorder.messages import Begin, RecordingSpec
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    os.mkdir(own := f"own{{os.getpid()}}")
    for folder, pid in ((own, {stranger}), ({roots!r}, child.pid)):
        (line := socket.socket(socket.AF_UNIX)).connect({socket!r})
        daemon, spec = Channel(line), RecordingSpec(Assignment([], "/", "/"))
        daemon.send(Begin(spec, Fd(os.pidfd_open(pid)), Fd(os.open(folder, os.O_RDONLY))))
        print(repr(daemon.receive(Failure).error()))
"""


def test_a_user_can_record_only_their_own_and_borrow_no_privilege(daemon, stage):
    (roots := stage.fresh("roots")).mkdir(0o755)
    (secret := stage.fresh("secret")).write_text("root's own words\n")
    secret.chmod(0o600)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        names = {"stranger": stranger.pid, "roots": str(roots), "socket": str(daemon.socket)}
        source = ASKING.format(path=sys.path, **names)
        asked = subprocess.check_output(stage.program(source), cwd=stage.work, user=BOB, text=True)
        attached = daemon.cli("attach", stranger.pid, user=BOB)
    assert asked.splitlines() == [
        "UsageError('the process to record is not a child of the caller')",
        "UsageError('the folder for the bundle must belong to you')",
    ]
    assert attached.stderr == "onlooker: you can attach only to your own processes\n"
    assert not list(roots.iterdir())

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=BOB, group=BOB) as own:
        options = ["--id", "prying", "--log", secret, "--workspace", stage.top]
        assert daemon.cli("attach", own.pid, *options, user=BOB).stdout == "prying\n"
    kept = b"".join(BundleReader(daemon.client.wait("prying").bundle).blob(0, 1 << 30))
    assert b"Do the task" in kept
    assert b"root's own words" not in kept


def launched(daemon, stage, name, script, *options, **more):
    """A run of Bob's whose `docker` is a script, and whose container is the rest of that."""
    (folder := stage.fresh("engine")).mkdir(0o755)
    (engine := folder / "docker").write_text(f'#!/bin/sh\ntoken=$(cat "$3")\n{script}\n')
    engine.chmod(0o755)
    options = ["--id", name, "--client", "none", *options]
    return daemon.start("run", *options, "--", engine, "run", user=BOB, **more)


@pytest.mark.parametrize(("mode", "field"), [(0o4755, "Uid"), (0o2755, "Gid")])
def test_a_setuid_program_lends_its_rights_to_no_look_at_the_disk(daemon, stage, mode, field):
    (secret := stage.fresh("secret")).write_text("root's own words\n")
    secret.chmod(0o640)
    shutil.copy(shutil.which("sleep"), program := stage.fresh("sleep"))
    program.chmod(mode)
    script = f"echo $$; read go; exec env $token sh -c 'exec {program} 100'"
    run = launched(daemon, stage, field, script, "--log", secret)
    pid = int(run.stdout.readline())
    daemon.process.send_signal(signal.SIGSTOP)  # so that it looks only after the exec
    try:
        go(run)
        wait_for(lambda: peer_credentials.numbers(pid, field)[1] == 0, "the exec")
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    daemon.line("started", run=field)
    daemon.client.order(field, "kill")
    run.communicate()
    kept = b"".join(BundleReader(daemon.client.wait(field).bundle).blob(0, 1 << 30))
    assert b"root's own words" not in kept


def test_a_user_freezes_their_own_processes_and_not_the_cgroup_that_they_are_in(daemon, stage):
    script = "echo $$; read go; exec unshare -Upf env $token sh -c 'read more'"
    with own_cgroup() as (shared, _):
        run = launched(daemon, stage, "lodger", script)
        (shared / "cgroup.procs").write_text(run.stdout.readline())
        go(run)
        daemon.line("started", run="lodger")
        assert daemon.cli("freeze", "lodger", user=BOB).returncode == 0
        assert (shared / "cgroup.freeze").read_text() == "0\n"
        members = list(map(int, (shared / "cgroup.procs").read_text().split()))
        wait_for(lambda: sum(map(peer_credentials.is_stopped, members)) == 1, "the stop")
        daemon.client.order("lodger", "resume")
        run.communicate("\n")


def test_a_users_open_requests_are_limited_in_size(daemon, stage):
    source = f"""
        import select
        lines = [socket.socket(socket.AF_UNIX) for _ in range(4)]
        for line in lines:
            line.connect({str(daemon.socket)!r})
            line.sendall((20 << 20).to_bytes(4, sys.byteorder))
        print(select.select(lines, [], [])[0][0].recv(200))
    """
    answer = subprocess.check_output(stage.program(source), user=BOB, text=True)
    assert "your open requests can have only 64 MiB" in answer


def test_a_rule_freezes_or_kills_while_the_run_goes_on(daemon, stage):
    for response in ("freeze", "kill"):
        rule = FORBIDDEN | {"id": f"{response}-it", "if": f'file.path.endsWith("/{response}")'}
        rules = stage.fresh("rules")
        rules.write_text(yaml.safe_dump({"rules": [rule], "enforce": {rule["id"]: response}}))
        run = daemon.begin(response, f"echo > {response}; read more", "--rules", rules)
        go(run)
        if response == "freeze":
            state = cgroup.folder_of(run.agent) / "cgroup.events"
            wait_for(lambda state=state: "frozen 1" in state.read_text(), "the freeze")
            daemon.line("frozen", run="freeze")
            assert daemon.metric("runs_frozen") == 1
            control.resume("freeze", socket=daemon.socket)
            go(run)
        assert run.wait() == 1
    assert daemon.client.wait("freeze").command.exit_code == 0
    assert daemon.client.wait("kill").command.stopped_by == "rule"


@pytest.mark.parametrize(
    ("data", "refusal"),
    [
        (b"\xff" * 64, "a request can have only 24 MiB"),
        (b"\1\0\0\0\xc1", "malformed"),
        (b"\7\0\0\0\x92\xa4wait\xc0", "malformed"),
        (b"\7\0\0\0short", "malformed"),
        (encode(Order("explode", "", "run"))[0], "malformed"),
        (encode(Wait(["run"], None))[0], "malformed"),
        (encode(Begin(RecordingSpec(Assignment([], "/", "/")), Fd(0)))[0], "malformed"),
    ],
    ids=["huge", "no value", "old", "cut", "no action", "wrong type", "no descriptor"],
)
def test_garbage_on_the_socket_is_refused(daemon, data, refusal):
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(str(daemon.socket))
        line.sendall(data)
        line.shutdown(socket.SHUT_WR)
        assert refusal in Channel(line).receive(Failure).text
    assert daemon.get("/readyz") == "ok\n"


def test_mistakes_are_named(daemon, stage):
    with pytest.raises(onlooker.UsageError, match="there is already a run taken"):
        for _ in range(2):
            stage.shell("true", socket=daemon.socket, run_id="taken")
    with pytest.raises(onlooker.UsageError, match="a run's id has"):
        stage.shell("true", socket=daemon.socket, run_id="../up")
    with pytest.raises(onlooker.HostError, match="no daemon answers at"):
        stage.shell("true", socket=stage.top / "nothing")
    with pytest.raises(onlooker.UsageError, match="you have no run"):
        daemon.client.wait("../.runs/taken")
    assert not daemon.lines("trouble")
