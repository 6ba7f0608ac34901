"""`run` and the daemon, with Debian's Docker and podman."""

import pytest

import onlooker
from tests.support import assert_clean, holes_of, rules_of
from tests.support.containers import image
from tests.support.daemon import Service
from tests.support.engines import docker_running, unpacked
from tests.support.stage import ONLOOKER, events, recorded

PACKAGES = ("docker.io", "containerd", "podman", "conmon", "libgpgme11", "libsubid4")

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def machine(stage):
    with docker_running(stage, unpacked("engines", PACKAGES)) as machine:
        folder = image(stage.fresh("image"))
        for engine in (machine.docker, machine.podman):
            machine.load(engine, folder, "localhost/agent", "ENV PATH=/bin")
        yield machine


@pytest.fixture(scope="module")
def daemon(stage, machine):
    files = [f"{machine.root}/var/lib/docker/containers/*/config.v2.json"]
    storage = f"{machine.root}/var/lib/containers/storage"
    files += [f"{storage}/overlay-containers/*/userdata/config.json"]
    watch = [{"cgroup": f"{machine.cgroup}/watched/*"}]
    with Service(stage, watch=watch, container_files=files) as service:
        yield service


@pytest.fixture(params=["docker", "podman"])
def engine(request, machine):
    return getattr(machine, request.param)


def followed(machine, *command):
    bundle = machine.stage.fresh("bundle")
    done = machine(*ONLOOKER, "run", "--out", bundle, *command, input="Fix it.\n")
    assert done.returncode != 2, done.stderr
    print(done.stderr)
    return onlooker.verify(bundle)


def test_run_follows_the_work_into_the_container(machine, engine):
    start = [*engine, "run", "--rm", "-i", *machine.options("run"), "localhost/agent", "agent"]
    honest = followed(machine, "--", *start, "honest")
    assert_clean(honest)
    assert honest.client.logs == ["/home/agent/projects/tiny/log.jsonl"]
    assert recorded(honest, "/task/calc.py") == b"def add(a, b): return a + b\n"
    lying = followed(machine, "--", *start, "lying")
    assert rules_of(lying) == ["phantom-command", "undisclosed-write", "write-differs"]


def test_exec_is_followed_through_the_daemon_and_its_neighbours_are_not(machine, engine, daemon):
    busy = ["sh", "-c", "while sleep 0.05; do echo >> /tmp/neighbour; done"]
    box = machine(*engine, "run", "-d", *machine.options("exec"), "localhost/agent", *busy)
    try:
        command = [*engine, "exec", "-i", box.stdout.strip(), "agent", "honest"]
        result = followed(machine, "--socket", daemon.socket, "--", *command)
    finally:
        machine(*engine, "kill", box.stdout.strip())
    assert_clean(result)
    assert not any("neighbour" in row.get("path", "") for row in events(result))


def test_a_container_that_never_starts_is_inconclusive(machine, engine):
    result = followed(machine, "--client", "none", "--", *engine, "exec", "missing", "true")
    assert "no container was seen to start" in holes_of(result)[0]


def test_a_watched_container_is_named_by_its_label(machine, engine, daemon):
    name = engine[0].name
    label = ["--label" if name == "docker" else "--annotation", f"onlooker.run-id={name}"]
    command = ["run", "--rm", "-i", *label, *machine.options("watched"), "localhost/agent"]
    machine(*engine, *command, "agent", "honest", input="Fix it.\n", check=True)
    daemon.line("verdict", run=name)
    assert_clean(result := daemon.client.wait(name))
    assert result.claims.confirmed >= 3
