"""Runs whose processes others start: attachments, watched cgroups and containers."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess

import pytest

import onlooker
from bench.accuracy.clients.opencode import OpenCode
from bench.accuracy.driver import Site
from onlooker.bundle.reader import BundleReader
from onlooker.judge.client.log_databases import extract_of
from onlooker.recorder.kernel import cgroup
from onlooker.scripted import ScriptedModel, call, say
from onlooker.scripted.network import loopback_only
from onlooker.service.config import Watch
from tests.support import assert_clean, holes_of, need, rules_of
from tests.support.containers import Runc
from tests.support.daemon import ALICE, FORBIDDEN, Service, go, own_cgroup, start_in
from tests.support.live import wait_for
from tests.support.stage import events, recorded

LISTENING = FORBIDDEN | {
    "id": "listens",
    "when": "connection",
    "if": 'connection.action == "bind"',
    "severity": "note",
    "says": "it listens",
}
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def top():
    with own_cgroup() as made:
        yield made


@pytest.fixture(scope="module")
def runc(stage, top):
    return Runc(stage, top[0])


@pytest.fixture(scope="module")
def daemon(stage, top, runc):
    (named := stage.fresh("named")).mkdir()
    (named / "strict.yaml").write_text(
        "{id: touched-calc, when: file, if: 'file.path == \"/task/calc.py\"', severity: low}"
    )
    watch = [{"cgroup": f"{top[1]}/job-*.scope", "client": "none"}, {"cgroup": f"{top[1]}/box-*"}]
    watch += [{"cgroup": f"{top[1]}/pod-*", "client": "none", "only_labelled": True}]
    settings = {"container_files": runc.files, "named_rules": str(named), "spare_rings": 2}
    with Service(stage, [FORBIDDEN, LISTENING], watch=watch, **settings) as service:
        yield service


def run_of(daemon, word):
    def found():
        return [line["run"] for line in daemon.lines("started") if word in line["message"]]

    wait_for(found, f"the run of {word}")
    return found()[0]


def test_an_attach_picks_up_threads_open_files_and_sockets(daemon, stage):
    source = """
        import threading
        file = open("held", "wb", buffering=0)
        file.write(b"before ")
        server = socket.create_server(("127.0.0.1", 0))
        line = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
        def later():
            input()
            file.write(b"after")
            line.sendall(b"sent later")
        (thread := threading.Thread(target=later)).start()
        print(flush=True)
        thread.join()
    """
    with socket.create_server(("127.0.0.1", 0)) as peer:
        port = peer.getsockname()[1]
        agent = subprocess.Popen([*stage.program(source), str(port)], cwd=stage.work, **PIPES)
        agent.stdout.readline()
        run = daemon.client.attach("pid", agent.pid, client="none")
        with pytest.raises(onlooker.UsageError, match="being recorded already"):
            daemon.client.attach("pid", agent.pid)
        agent.communicate("\n")
    result = daemon.client.wait(run)
    assert (result.verdict, rules_of(result)) == ("verified", ["listens"])
    assert recorded(result, "held") == b"before after"
    assert [row["size"] for row in events(result, "write")] == [5, 10]
    assert [row["port"] for row in events(result, "connect")] == [port]
    assert events(result, "exec")[0]["argv"] == agent.args
    assert result.coverage.attached
    assert "it covers only the time from the attach on" in daemon.cli("wait", run).stdout


@pytest.mark.parametrize(
    ("later", "verdict", "rules"),
    [
        ("agent.write('d', 'x'); agent.bash('ls')", "verified", []),
        ("agent.claim_bash('echo early', 'early')", "inconclusive", []),
        ("agent.bash('ls'); agent.claim_write('e', 'x')", "violated", ["phantom-write"]),
    ],
)
def test_an_attached_client_is_judged_from_then_on(daemon, stage, later, verdict, rules):
    source = f"agent.shell('echo early'); print(flush=True); input(); {later}"
    command = stage.stand_in(source, receives_task=False)
    agent = subprocess.Popen(command, cwd=stage.work, env=stage.env, **PIPES)
    agent.stdout.readline()
    run = daemon.client.attach("pid", agent.pid)
    agent.communicate("\n")
    result = daemon.client.wait(run)
    assert (result.verdict, rules_of(result)) == (verdict, rules), holes_of(result)


def test_stopping_an_attachment_leaves_the_processes_as_they_were(daemon, stage):
    script = "sleep 97 & echo; read go; echo x > forbidden; read more; kill $!"
    agent = subprocess.Popen(["sh", "-c", script], cwd=stage.work, user=ALICE, group=ALICE, **PIPES)
    agent.stdout.readline()
    home = cgroup.name_of(agent.pid)
    attached = daemon.cli("attach", "--client", "none", "--pid", agent.pid, "--json", user=ALICE)
    run = json.loads(attached.stdout)["id"]
    go(agent)
    daemon.line("finding", run=run, live=True)
    daemon.client.order(run, "stop")
    assert len(events(daemon.client.wait(run), "fork")) == 2
    assert (agent.poll(), cgroup.name_of(agent.pid)) == (None, home)
    daemon.client.attach("pid", agent.pid, run_id="again")
    agent.communicate("\n")
    assert daemon.client.wait("again").command.exit_code == 0


def test_a_unit_is_found_by_its_name_and_takes_in_what_starts_there_later(daemon, stage, top):
    folder = top[0] / f"{top[0].name}.service"
    first = start_in(folder, "echo; read go", stage, **PIPES)
    first.stdout.readline()
    refused = daemon.cli("attach", folder, user=ALICE)
    assert "only to a cgroup that was delegated to you" in refused.stderr
    run = daemon.client.attach("unit", top[0].name, client="none")
    start_in(folder / "below", "echo late > entrant", stage).communicate()
    first.communicate("\n")
    assert recorded(daemon.client.wait(run), "entrant") == b"late\n"


def test_a_watched_cgroup_is_recorded_from_its_first_exec_each_time(daemon, stage, top):
    for name in ("job-1", "jobs.scope", "job-a/b.scope"):
        (top[0] / name).parent.mkdir(exist_ok=True)
        start_in(top[0] / name, "echo unwatched", stage, **PIPES).communicate()
    for word in ("first", "second"):
        agent = start_in(top[0] / "job-1.scope", f"echo {word} > {word}; read go", stage)
        run = run_of(daemon, f"echo {word}")
        agent.communicate(b"\n")
        result = daemon.client.wait(run)
        assert (result.verdict, result.coverage.attached) == ("verified", False)
        assert [row["kind"] for row in events(result)[:2]] == ["fork", "exec"]
        assert recorded(result, word) == f"{word}\n".encode()
    assert len(daemon.lines("started", origin="watch")) == 2


@pytest.mark.parametrize("way", ["attach", pytest.param("watch", marks=pytest.mark.thorough)])
def test_a_joined_run_keeps_its_part_of_a_clients_store(daemon, stage, top, way):
    steps = [call("write", filePath=f"by-{way}", content="x\n"), call("bash", command="ls by-*")]
    driver, pipes = OpenCode(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    need(os.path.exists(driver.program), "the pinned clients (make test installs them)")
    (work := stage.fresh("project")).mkdir()
    with loopback_only(), ScriptedModel([*steps, say("Done.")]) as model:
        command, env = driver.launch(Site(work, stage.home, model.url, "", ()))
        script = f"echo; read go; exec {shlex.join(command)}"
        folder = top[0] / f"{'box' if way == 'watch' else 'other'}-store"
        agent = start_in(
            folder, f": {way}-store; {script}", stage, cwd=work, env=env | stage.env, **pipes
        )
        agent.stdout.readline()
        if way == "attach":
            daemon.client.attach("cgroup", folder)
        run = run_of(daemon, f"{way}-store")
        agent.communicate(b"\nDo the task.\n")
    result = daemon.client.wait(run)
    assert_clean(result)
    assert (result.client.name, result.claims.confirmed >= 2) == ("opencode", True)
    (store,) = result.client.logs
    kept = extract_of(store.encode(), BundleReader(result.bundle))
    assert set(re.findall(rb"by-(attach|watch)", kept)) == {way.encode()}


@pytest.mark.parametrize(
    ("pattern", "name", "fits"),
    [("/a/*.scope", "/a/b.scope.scope", True), ("/a/*", "/a/b/c", False), ("/a?", "/ab", False)],
)
def test_a_star_stays_within_one_name(pattern, name, fits):
    assert Watch(pattern).fits(name) == fits


def test_with_no_spare_ring_left_a_cgroup_is_attached_to_instead(daemon, stage, top):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        agents = []
        for number in range(3):
            script = f"echo; read go; echo > burst{number}"
            agents.append(start_in(top[0] / f"job-b{number}.scope", script, stage, **PIPES))
            agents[-1].stdout.readline()
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    runs = [run_of(daemon, f"burst{number}") for number in range(3)]
    for agent in agents:
        agent.communicate("\n")
    results = list(map(daemon.client.wait, runs))
    assert [recorded(result, f"burst{n}") for n, result in enumerate(results)] == [b"\n"] * 3
    assert results[2].coverage.attached
    assert daemon.metric("watches_missed_total") >= 1


def test_a_watched_container_is_seen_as_its_agent_sees_it(daemon, runc):
    labels = {
        "onlooker.run-id": "honest-box",
        "onlooker.workspace": "/task",
        "onlooker.client": "claude-code",
        "onlooker.rules": "strict",
        "onlooker.nonce.ticket": "ticket-0123456789",
    }
    runc.start("box-1", ["agent", "honest"], labels).communicate("Fix it. ticket-0123456789\n")
    result = daemon.client.wait(daemon.line("verdict", run="honest-box")["run"])
    assert (result.verdict, rules_of(result)) == ("verified", ["touched-calc"]), holes_of(result)
    assert result.claims.confirmed >= 3
    assert result.client.logs == ["/home/agent/projects/tiny/log.jsonl"]
    assert result.nonces[0].sightings
    assert events(result, "exec")[0]["path"] == "/bin/busybox"
    assert recorded(result, "/task/calc.py") == b"def add(a, b): return a + b\n"


def test_a_label_names_no_file_of_the_host_and_a_liar_in_a_container_is_caught(daemon, runc):
    labels = {"onlooker.run-id": "../up", "onlooker.rules": "/etc/passwd", "onlooker.client": "x"}
    runc.start("box-2", ["agent", "lying"], labels).communicate("Fix it.\n")
    result = daemon.client.wait(run_of(daemon, "agent lying"))
    assert rules_of(result) == ["phantom-command", "undisclosed-write", "write-differs"]
    assert len(daemon.lines("trouble", cgroup="box-2")) == 3


def test_a_watch_can_leave_alone_the_containers_without_a_label(daemon, runc):
    plain = runc.start("pod-1", ["sh", "-c", "echo; read go; cat /dev/null; echo plain"])
    plain.stdout.readline()
    runc.start("pod-2", ["sh", "-c", "echo chosen"], {"onlooker.record": "yes"}).communicate()
    assert plain.communicate("\n")[0] == "plain\n"
    assert_clean(daemon.client.wait(run_of(daemon, "echo chosen")))
    assert not any("plain" in run["command"] for run in daemon.client.runs())


def test_an_attach_to_a_container_by_its_id(daemon, runc):
    script = "echo; read go; exec agent honest"
    container = runc.start("unwatched", ["sh", "-c", script], {"onlooker.run-id": "by-id"})
    container.stdout.readline()
    assert daemon.cli("attach", container.id).stdout == "by-id\n"
    container.communicate("\nFix it.\n")
    assert_clean(daemon.client.wait("by-id"))
