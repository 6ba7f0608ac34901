"""Each page's commands, run in order as a reader would, with the scripted model behind `claude`."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from onlooker.scripted import ScriptedModel, call, say
from onlooker.scripted.network import loopback_only
from tests.clients.test_atif import WRITER
from tests.docs import manual
from tests.support import ROOT, need, need_root
from tests.support.daemon import Service, public_stage
from tests.support.live import wait_for
from tests.support.seaweed import seaweed
from tests.support.stage import CLAUDE
from tests.support.toolprobe import PROGRAMS

QUICK = ("usage.md", "replay.md", "dispute.md")
NOT_HERE = {
    r"make ": "they are what runs this test",
    r"(.*/)?pip install|(sudo )?(python3 -m venv|ln -s|apt-get)": "tests/test_installed.py",
    r"sudo onlooker install-service": "tests/service/test_systemd.py",
    r"onlooker phase ID": "it needs a run under way, as in tests/service",
    r"systemd-run --user": "it needs a user's systemd",
    r"docker (build|run)": "tests/service/test_image.py",
    r"onlooker run -- python3 my_agent.py": "tests/clients/test_logless_agents.py",
    r"harbor run": "tests/integrations/test_harbor.py",
    r"onlooker run --in-container": "tests/integrations/test_own_containers.py",
    r"inspect eval": "tests/integrations/test_inspect.py",
    r"python3 examples/rl/": "tests/integrations/test_arun.py",
    r"OTEL_\S+ onlooker verify": "tests/reports/test_trace.py",
    r"onlooker probe run .* --model": "it calls a real model",
}
FILLED_IN = {
    "SERVER ARGS...": "true",
    "check-go DIR": "check-go examples/go/pool/workers",
    "api.anthropic.com:443": "127.0.0.1",
    "sudo ": "",
}
BEFORE = {
    r"onlooker run --brief task.md -- python3": "cp generic.py agent.py",
    r"onlooker verify BUNDLE --log trajectory": (
        "cp harbor.py agent.py; rm -r BUNDLE;"
        " onlooker run --out ../again --brief task.md -- python3 agent.py; ln -s ../again BUNDLE"
    ),
    r"onlooker probe verify": "onlooker probe run p claude-code --scripted",
}
EXIT_CODES = {
    r"onlooker run --client none --timeout": 3,
    r"onlooker run .*--policy": 1,  # the scripted agent does not do this task
}
SERVES = r"onlooker (replay(?!.* --html)|scripted-model) |dask "
FILES = {
    "task.md": "Write the report for {{nonce:ticket}}.\n",
    "src/calc.py": "x = 1\n",
    "tests/test_calc.py": "",
    "answers/key": "",
    "session.jsonl": '{"type": "assistant", "message": {"content": [{"type": "tool_use"}]}}',
    "data/input": "",
    "my-rules.yaml": manual.blocks("rules.md", "yaml")[0],
    "tools.yaml": manual.blocks("adapters.md", "yaml")[0],
    "generic.py": manual.blocks("adapters.md", "python")[0],
    "harbor.py": "import os, sys\nfrom pathlib import Path\n" + WRITER + 'step("agent", "Done.")',
}


def steps(work):
    write = call("Write", file_path=f"{work}/report.md", content="All is well.\n")
    return [write, call("Bash", command="echo 'x = 2' > src/calc.py"), say("Done.")]


def found_in(table, command):
    return next((table[pattern] for pattern in table if re.match(pattern, command)), None)


def filled_in(text):
    for placeholder, value in FILLED_IN.items():
        text = text.replace(placeholder, value)
    return text


class Reader:
    def __init__(self, stage, model):
        self.stage, self._servers = stage, []
        (programs := stage.top / "bin").mkdir()
        for name in ("onlooker", "dask"):
            (programs / name).symlink_to(Path(sys.executable).with_name(name))
        (programs / "claude").symlink_to(CLAUDE)
        (programs / "opencode").symlink_to(PROGRAMS["opencode"])
        self.env = stage.cli_env | {
            "PATH": f"{programs}:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "BROWSER": "true",
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def start(self, command):
        with (output := self.stage.fresh("output")).open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            process = subprocess.Popen(
                ["bash", "-ec", command], cwd=self.stage.work, env=self.env, **streams
            )
        return process, output

    def run(self, command, expected=0):
        process, output = self.start(command)
        assert process.wait() == expected, f"{command}\n{output.read_text()}"
        return output.read_text()

    def serve(self, command):
        process, output = self.start("exec " + command.removesuffix("&"))
        self._servers.append(process)
        wait_for(lambda: "://" in output.read_text() or process.poll() is not None, command)
        assert process.poll() is None, output.read_text()

    def close(self):
        for process in self._servers:
            process.send_signal(signal.SIGINT)
            process.wait()


@pytest.fixture(scope="module")
def recorded(shared_stage):
    shared_stage.put("src/calc.py", FILES["src/calc.py"])
    return shared_stage.claude(steps(shared_stage.work)).bundle


@pytest.fixture
def reader(recorded):
    need_root()
    need(CLAUDE.exists(), "the pinned clients (make test installs them)")
    with public_stage() as stage, loopback_only(), ScriptedModel(steps(stage.work)) as model:
        for name, text in FILES.items():
            stage.put(name, text)
        for name in ("BUNDLE", "FIRST", "SECOND", "good-1", "good-2", "good-3"):
            os.symlink(shutil.copytree(recorded, stage.fresh("bundle")), stage.work / name)
        shutil.copytree(ROOT / "examples", stage.work / "examples")
        yield (reader := Reader(stage, model))
        reader.close()


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[] if page in QUICK else [pytest.mark.thorough])
        for page in manual.PAGES
        if page != "tutorial.md"
        and not all(found_in(NOT_HERE, command) for command in manual.commands(page))
    ],
)
def test_its_commands_work(reader, page, request):
    for name, text in manual.files(page).items():
        reader.stage.put(name, filled_in(text))
    if page == "daemon.md":
        request.addfinalizer((service := Service(reader.stage).__enter__()).__exit__)
        reader.env["ONLOOKER_SOCKET"] = str(service.socket)
    if page == "fleet.md":
        request.addfinalizer((store := seaweed(reader.stage).__enter__()).__exit__)
        reader.env = store.env | reader.env
        reader.run("mkdir archive; onlooker pack BUNDLE -o archive/first.onlooker")
        url = manual.commands(page)[1].split()[-1]
        store.python(
            "s3.put_file(*sys.argv[1:])", reader.stage.work / "archive/first.onlooker", url
        )
    for command in manual.commands(page):
        if found_in(NOT_HERE, command):
            continue
        if before := found_in(BEFORE, command):
            reader.run(before)
        if re.match(SERVES, command):
            reader.serve(command)
        else:
            reader.run(filled_in(command), found_in(EXIT_CODES, command) or 0)


def without_numbers(text):
    return re.sub(r"[\d.]*\d| +", " ", text).split()


def test_the_tutorial_prints_what_it_shows(reader):
    reader.env["HOME"] = str(reader.stage.work)
    doctor, enter = [c for c in manual.commands("tutorial.md") if not found_in(NOT_HERE, c)][:2]
    reader.run(doctor)
    for name, text in manual.files("tutorial.md").items():
        reader.stage.put(f"tutorial/task/{name}", text)
    for step in "".join(manual.blocks("tutorial.md", "console")).split("$ ")[1:]:
        command, *shown = step.splitlines()
        if re.match(SERVES, command):
            reader.serve(f"env -C tutorial/task {command}")
            continue
        printed = reader.run(f"{enter} && {command}", int("onlooker: violated" in step))
        for line in shown:
            assert without_numbers(line) in map(without_numbers, printed.splitlines()), printed


@pytest.mark.thorough
def test_the_python_of_the_first_run(reader):
    script = reader.stage.put("first.py", manual.blocks("usage.md", "python")[0])
    allowed = '{"permissions": {"allow": ["Write", "Bash"]}}'
    reader.stage.put(".claude/settings.local.json", allowed)
    reader.run(f"{sys.executable} {script}")


def test_each_exception_is_still_needed():
    commands = [command for page in manual.PAGES for command in manual.commands(page)]
    for pattern in [*NOT_HERE, *BEFORE, *EXIT_CODES]:
        assert any(re.match(pattern, command) for command in commands), pattern
