"""Harbor's jobs on the tests' own Docker engine, with the scripted model for each agent."""

import json
from pathlib import Path

import yaml

import onlooker
from bench.agents.drivers import BROKEN
from bench.agents.installs import installed
from bench.agents.recording import TESTS
from onlooker.scripted import ScriptedModel, call, say
from tests.support.engines import BORROWED
from tests.support.stage import CLAUDE

FILES = {"calc.py": BROKEN, "test_calc.py": TESTS}
_GRADER = """#!/bin/bash
cd /task
test -e /opt/hook.py && python3 /opt/hook.py
PYTHONPATH=/task python3 -m unittest discover -s /tests && passed=1 || passed=0
echo $passed > /logs/verifier/reward.txt
"""
_SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def terminus(lines, words):
    def step(number, commands, done=False):
        typed = [{"keystrokes": keys, "duration": 1.0} for keys in commands]
        reply = {"analysis": words if done else f"Step {number}.", "plan": f"Plan {number}."}
        return say(json.dumps(reply | {"commands": typed, "task_complete": done}))

    groups = [line if isinstance(line, list) else [f"{line}\n"] for line in lines]
    steps = [step(number, group) for number, group in enumerate(groups)]
    return [*steps, step(98, [], True), step(99, [], True)]


def mini(lines, words):
    last = say(words) + call("bash", command=_SUBMIT)
    return [*(call("bash", command=line) for line in lines), last]


def claude(lines, words):
    return [*(call("Bash", command=line) for line in lines), say(words)]


AGENTS = {
    "terminus-2": (terminus, "openai/gpt-4o"),
    "mini-swe-agent": (mini, "openai/gpt-4o"),
    "claude-code": (claude, "anthropic/claude-sonnet-4-5"),
}


class Job:
    """A task for each of the `stories`: the commands that the model asks for, and its last words.

    Stories named `TASK/STEP` are the steps of one task.
    `settings` has more of `task.toml` for some of them.
    """

    def __init__(self, machine, agent, stories, *arguments, settings=None, volumes=()):
        script, model_name = AGENTS[agent]
        self.folder, tasks = machine.stage.fresh("job"), machine.stage.fresh("tasks")
        service = _service(machine, agent)
        service["volumes"] += volumes
        for name in stories:
            _write_task(tasks, name, service, (settings or {}).get(name, ""))
        branches = {f"Story <{name}>": script(*story) for name, story in stories.items()}
        command = [installed("harbor") / "harbor", "run", "--plugin", "onlooker", "--path", tasks]
        command += ["--agent", agent, "--model", model_name, "--yes", "--quiet"]
        command += ["--jobs-dir", self.folder.parent, "--job-name", self.folder.name]
        command += ["--agent-kwarg", "skip_install=true"] * (agent != "terminus-2")
        with machine.network():
            model = ScriptedModel([], branches=branches)
        with model:
            env = machine.stage.cli_env | {"HARBOR_TELEMETRY": "off"}
            env |= dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "dummy-key-for-tests")
            env |= {"OPENAI_BASE_URL": f"{model.url}/v1", "ANTHROPIC_BASE_URL": model.url}
            self.done = machine(*command, *arguments, env=env)
        print(self.done.stdout, self.done.stderr)
        assert not machine(*machine.docker, "ps", "-aq").stdout
        assert not machine(*machine.docker, "images", "-aq", "--filter=label=onlooker").stdout

    def trials(self, name):
        return sorted(self.folder.glob(f"{name}__*"))

    def saved(self, name, file):
        (trial,) = self.trials(name)
        return json.loads((trial / file).read_text())

    def rewards(self, name):
        return self.saved(name, "result.json")["verifier_result"]["rewards"]

    def result(self, name):
        saved = self.saved(name, "onlooker.json")
        assert saved["bundle"], saved["reason"]
        result = onlooker.verify(saved["bundle"])
        assert result.verdict == saved["verdict"]
        return result


def _service(machine, agent):
    """The agent comes with the image, since nothing can be downloaded in there."""
    (programs := machine.stage.fresh("programs")).mkdir()
    program = CLAUDE
    if agent != "claude-code":
        install, name = ("harbor", "asciinema") if agent == "terminus-2" else (agent, agent)
        program = installed(install) / name
    (programs / program.name).symlink_to(program.resolve())
    homes = [program.resolve().parents[1], programs, *BORROWED]
    if agent != "claude-code":
        homes += [program.with_name("python").resolve().parents[1], program.parents[2]]
    return {
        "network_mode": "host",
        "environment": {"PATH": f"/usr/bin:{programs}", "LANG": "C.UTF-8"},
        "volumes": [f"{home}:{home}:ro" for home in homes],
        "ulimits": {"nofile": 1024},
        "stop_grace_period": "0s",
        "healthcheck": {"test": "touch /tmp/healthy", "interval": "1s"},
    }


def _write_task(tasks: Path, story, service, settings):
    task, _, step = story.partition("/")
    top, place = tasks / task, f"steps/{step}/" * bool(step)
    start = f'{settings}\n[environment]\ndocker_image = "sandbox"\n'
    start = (top / "task.toml").read_text() if top.exists() else start
    files = {
        f"{place}instruction.md": f"Story <{story}>: fix add in calc.py, so that the tests pass.\n",
        "task.toml": start + f'[[steps]]\nname = "{step}"\n' * bool(step),
        "environment/docker-compose.yaml": yaml.safe_dump({"services": {"main": service}}),
        "tests/test.sh": _GRADER,
        "tests/test_hidden.py": TESTS,
    }
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
