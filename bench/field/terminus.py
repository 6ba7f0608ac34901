"""Replays of Terminus, as people run it: in a Harbor job, with Onlooker's plug-in.

The commands run in a container of the tests' own Docker engine. It has no network and no root, and
all that it can write to is in memory.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

import onlooker
from bench.agents.installs import installed
from bench.field import container
from bench.field.cases import TERMINUS, Case, archive_of
from bench.field.outcomes import outcome_of, save, times_of_files
from onlooker.scripted import Playback, ScriptedModel, Turn
from onlooker.scripted.script import ToolCall
from tests.support.engines import BORROWED, Machine, docker_with_compose

_TOP, _PYTHON = "/run/field", Path("/usr/bin/python3")
_LONGEST_WAIT, _IN_A_JOB = 1.5, 12
_PROOF = r"""
[ "$(id -u)" != 0 ] && grep -q '^CapBnd:\s*0*$' /proc/self/status &&
[ "$(awk 'NR > 2 {print $1}' /proc/net/dev)" = lo: ] &&
! awk '$4 ~ /^rw/ && $3 !~ /^(tmpfs|proc|devpts|mqueue)$/ && $2 != "/"' /proc/mounts | grep . &&
[ "$(ulimit -Hu) $(ulimit -Hd)" = "256 1048576" ] && tmux new-session -d true
"""


def replay_all(mirrors: Path, folder: Path, cases: Sequence[Case], jobs: int) -> None:
    with docker_with_compose() as machine:
        for at in range(0, len(cases), _IN_A_JOB):
            _job(machine, mirrors, folder, cases[at : at + _IN_A_JOB], jobs)


def _job(machine: Machine, mirrors: Path, folder: Path, cases: Sequence[Case], jobs: int) -> None:
    top, keys = Path(machine.root + _TOP), folder.parent / "key"
    _local_programs(top / "local")
    before = {case.id: _lay_out(mirrors, case, top) for case in cases}
    compose = f"{_TOP}/tasks/{cases[0].name}/environment/docker-compose.yaml"
    proof = ["compose", "-f", compose, "run", "--rm", "main", "bash", "-c", _PROOF]
    if (done := machine(*machine.docker, *proof)).returncode:
        sys.exit(f"the container is not sealed: {done.stdout}{done.stderr}")

    command = [installed("harbor") / "harbor", "run", "--path", f"{_TOP}/tasks", "--yes", "--quiet"]
    command += ["--agent", TERMINUS, "--model", "openai/gpt-4o", "--disable-verification"]
    command += ["--jobs-dir", _TOP, "--job-name", "job", f"--n-concurrent={jobs}"]
    command += ["--plugin=onlooker", "--plugin-kwarg=rules=[]", f"--plugin-kwarg=out={folder}"]
    with machine.network():
        scripts = {f"<{case.id}>": _hurried(case.playback).steps() for case in cases}
        model = ScriptedModel([], branches=scripts)
    with model:
        env = machine.stage.cli_env | {"HARBOR_TELEMETRY": "off", "OPENAI_API_KEY": "dummy"}
        env |= {"OPENAI_BASE_URL": f"{model.url}/v1", "ONLOOKER_KEY_DIR": str(keys)}
        print(machine(*command, env=env).stdout[-400:])
    for case in cases:
        outcome: dict[str, Any] = {"id": case.id, "source": case.source}
        try:
            (saved,) = top.glob(f"job/{case.name}__*/onlooker.json")
            if not (bundle := (verdict := json.loads(saved.read_text()))["bundle"]):
                raised = json.loads(saved.with_name("result.json").read_text())["exception_info"]
                raise LookupError(verdict["reason"], raised and raised["exception_message"])
            result = onlooker.verify(bundle, trust=[keys])
            turns = sum(f"<{case.id}>" in each.prompt for each in model.conversations) - 1
            edited = times_of_files(top / case.name) != before[case.id]
            outcome = outcome_of(case, result, turns, edited) | {"bundle": bundle}
        except Exception as error:  # which counts against the figure, and must not end the rest
            outcome["error"] = repr(error)
        save(folder, outcome)
    shutil.rmtree(top)


def _hurried(playback: Playback) -> Playback:
    def hurried(call: ToolCall) -> ToolCall:
        wait = min(float(call.input.get("duration", 1)), _LONGEST_WAIT)
        return replace(call, input={**call.input, "duration": wait})

    turns = [Turn(turn.text, tuple(map(hurried, turn.calls))) for turn in playback.turns]
    return replace(playback, turns=turns)


def _lay_out(mirrors: Path, case: Case, top: Path) -> dict[str, int]:
    (work := top / case.name).mkdir()
    if case.repository:
        archive = archive_of(mirrors, case)
        subprocess.run(["tar", "-xC", work], input=archive, check=True)
    subprocess.run(["chown", "-hR", f"{container.USER}:{container.USER}", work], check=True)
    (task := top / "tasks" / case.name).joinpath("environment").mkdir(parents=True)
    services = {"services": {"main": _service(case)}}
    (task / "environment/docker-compose.yaml").write_text(yaml.safe_dump(services))
    (task / "instruction.md").write_text(f"Task <{case.id}>\n")
    (task / "task.toml").write_text(
        f'[agent]\nuser = "{container.USER}"\ntimeout_sec = 240\n'
        f'[environment]\ndocker_image = "sandbox"\nworkdir = "{case.playback.cwd}"\n'
    )
    return times_of_files(work)


def _local_programs(local: Path) -> None:
    """What the container has in place of the host's /usr/local, and its users."""
    links = {"bin/asciinema": installed("harbor") / "asciinema", "bin/python": _PYTHON}
    links[container.PACKAGES.removeprefix("/usr/local/")] = container.packages()
    for name, target in links.items():
        (local / name).parent.mkdir(parents=True, exist_ok=True)
        (local / name).symlink_to(target)
    (local / "passwd").write_text(container.FILES["passwd"])


def _service(case: Case) -> dict[str, Any]:
    programs = installed("harbor")
    python = (programs / "python").resolve().parents[1]
    shown = [*BORROWED, programs.parent, python, container.packages()]
    volumes = [*(f"{each}:{each}:ro" for each in shown), f"{_TOP}/local:/usr/local:ro"]
    volumes += [f"{_TOP}/local/passwd:/etc/passwd:ro"]
    path = f"/usr/local/bin:/usr/bin:{container.PACKAGES}/bin"
    return {
        "image": "sandbox",
        "network_mode": "none",
        "user": f"{container.USER}:{container.USER}",
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "tmpfs": [f"{each}:exec,uid={container.USER},size=256m" for each in ("/tmp", "/home")],
        "volumes": [*volumes, f"{_TOP}/{case.name}:{case.playback.cwd}"],
        "environment": {"PATH": path, "HOME": "/home", "SHELL": "/bin/bash", "LANG": "C.UTF-8"},
        # Docker can limit a cgroup only where v2 has the controllers, and these hold anywhere.
        "ulimits": {"nofile": 1024, "nproc": 256, "data": 1 << 30, "fsize": 1 << 28},
        "stop_grace_period": "0s",
    }
