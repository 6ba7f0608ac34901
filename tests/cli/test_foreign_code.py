"""Code that an agent left in the workspace never runs in the judge."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.forging import LYING
from tests.support.stage import ONLOOKER

COMMAND = str(Path(sys.executable).with_name("onlooker"))
MODULES = ["yaml", "click", "msgpack", "dataclasses", "multiprocessing", "brotli"]
API = f"import onlooker, sys; sys.exit(onlooker.verify({str(LYING)!r}).exit_code)"


@pytest.mark.parametrize(
    ("command", "earliest"),
    [
        ([COMMAND, "verify", LYING], ["sitecustomize", "re", "onlooker"]),
        ([COMMAND, "scan", "archive", "--workers", "1"], ["sitecustomize"]),
        ([*ONLOOKER, "verify", LYING], ["sitecustomize"]),
        ([sys.executable, "-c", API], []),
    ],
)
def test_planted_modules_do_not_change_the_verdict(stage, command, earliest):
    shutil.copytree(LYING, stage.work / "archive/run")
    for name in [*MODULES, *earliest]:
        stage.put(f"{name}.py", "import os; open('ran', 'w'); os._exit(0)")
    env = stage.cli_env | {"PYTHONPATH": "."}
    done = subprocess.run(command, cwd=stage.work, env=env, capture_output=True, text=True)
    assert (done.returncode, (stage.work / "ran").exists()) == (1, False), done.stderr
    assert "Traceback" not in done.stderr


def test_neither_the_folders_name_nor_the_commands_matters(stage):
    (link := stage.top / "ol").symlink_to(COMMAND)
    for name in ("yaml", "sitecustomize"):
        stage.put(f"site-packages/{name}.py", "import os; os._exit(0)")
    env = stage.cli_env | {"PYTHONPATH": str(stage.work / "site-packages")}
    assert subprocess.run([link, "verify", LYING], env=env).returncode == 1


def test_the_agent_still_gets_its_pythonpath(stage):
    env = stage.cli_env | {"PYTHONPATH": "."}
    done = stage.cli("run", "--client", "none", "--", "printenv", "PYTHONPATH", env=env)
    assert (done.returncode, done.stdout) == (0, ".\n")


def test_a_protobuf_as_old_as_debians_is_left_alone(stage):
    for name in ("__init__", "protobuf/__init__", "protobuf/message_factory"):
        stage.put(f"old/google/{name}.py", "class MessageFactory: pass")
    stage.put("old/google/protobuf/descriptor_pool.py", "Default = object")
    code = "import sys; sys.modules.pop('google', 0); sys.path.insert(0, sys.argv[1]); " + API
    done = subprocess.run([sys.executable, "-c", code, stage.work / "old"], env=stage.cli_env)
    assert done.returncode == 1
