"""The daemon in a container, built and started as the manual says, with Debian's Docker."""

import json
import shlex
from pathlib import Path

import pytest

from tests.docs.manual import commands
from tests.service.test_engines import PACKAGES
from tests.support import ROOT
from tests.support.base_image import base_image
from tests.support.containers import image
from tests.support.daemon import public_stage
from tests.support.engines import docker_running, unpacked
from tests.support.live import wait_for
from tests.support.stage import ONLOOKER

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def machine():
    with public_stage() as stage, docker_running(stage, unpacked("engines", PACKAGES)) as machine:
        machine.load(machine.docker, image(stage.fresh("image")), "agent", "ENV PATH=/bin")
        machine.load(machine.docker, base_image(), "base")
        (shown,) = (c for c in commands("daemon.md") if c.startswith("docker build"))
        own = "--build-arg=BASE=base --network=none --ulimit=nofile=1024:1024"
        built = machine("bash", "-c", f"cd {ROOT}; {shown.replace('build', f'build {own}', 1)}")
        assert built.returncode == 0, built.stdout + built.stderr

        (settings := Path(machine.root, "etc/onlooker")).mkdir(exist_ok=True)
        watch = [{"cgroup": f"{machine.cgroup}/watched/*"}]
        (settings / "daemon.yaml").write_text(json.dumps({"watch": watch}))
        (shown,) = (c for c in commands("daemon.md") if c.startswith("docker run"))
        own = ["--name=daemon", "--ulimit=nofile=1024:1024"]
        own += ["--volume=/run/cgroups:/run/cgroups"]  # here /sys/fs/cgroup is only our part
        machine("bash", "-c", shown.replace("run", f"run {shlex.join(own)}", 1), check=True)

        def is_ready():
            said = machine(*machine.docker, "logs", "daemon")
            assert machine(*machine.docker, "ps", "-q").stdout, said.stdout + said.stderr
            return '"ready"' in said.stdout

        wait_for(is_ready, "the daemon")
        yield machine
        print(machine(*machine.docker, "logs", "daemon").stdout)


def test_it_judges_another_container(machine):
    for manner, verdict in (("honest", "verified"), ("lying", "violated")):
        start = ["run", "--rm", "-i", f"--label=onlooker.run-id={manner}"]
        start += [*machine.options("watched"), "agent", "agent", manner]
        machine(*machine.docker, *start, input="Fix it.\n", check=True)
        done = machine(*ONLOOKER, "wait", manner, "--json")
        assert json.loads(done.stdout or "{}").get("verdict") == verdict, done.stdout + done.stderr


def test_it_records_a_command_of_the_host(machine):
    joining = ["sh", "-c", 'echo $$ > "$0/cgroup.procs"; exec "$@"']
    (folder := Path(machine.root, "run/cgroups", machine.cgroup.lstrip("/"), "host")).mkdir()
    command = [*ONLOOKER, "run", "--socket", "/run/onlooker/onlooker.sock", "--id", "host"]
    command += ["--client", "none", "--", "sh", "-c", "echo kept > notes"]
    done = machine(*joining, folder, *command)
    assert done.returncode == 0, done.stderr
    assert machine(*ONLOOKER, "cat", "/var/lib/onlooker/spool/host", "notes").stdout == "kept\n"
