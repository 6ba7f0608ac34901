"""Code that an agent left in the workspace never runs in the judge."""

import shutil
import subprocess
import sys

import pytest

from onlooker.import_path import own_command
from tests.support import need_root
from tests.support.forging import LYING
from tests.support.stage import COMMAND, ONLOOKER

AT_START = ["encodings/__init__", "sitecustomize", "re", "onlooker"]
MODULES = ["yaml", "click", "msgpack", "dataclasses", "multiprocessing", "brotli"]
API = f"import onlooker, sys; sys.exit(onlooker.verify({str(LYING)!r}).exit_code)"


@pytest.mark.parametrize(
    ("command", "earliest"),
    [
        ([COMMAND, "verify", LYING], AT_START),
        ([COMMAND, "scan", "archive", "--workers", "1"], AT_START),
        ([*own_command(), "verify", LYING], AT_START),
        ([*ONLOOKER, "verify", LYING], []),
        ([sys.executable, "-c", API], []),
    ],
)
def test_planted_modules_do_not_change_the_verdict(stage, command, earliest):
    shutil.copytree(LYING, stage.work / "archive/run")
    for name in [*MODULES, *earliest]:
        stage.put(f"{name}.py", "import posix; posix.mkdir('ran'); posix._exit(0)")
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


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}, {"LANG": "C.UTF-8"}])
def test_the_agent_gets_its_pythonpath_and_all_else_as_it_was_given(stage, locale):
    need_root()
    env = stage.cli_env | {"PYTHONPATH": ".", "no shell's name": "a\nb"} | locale
    run = [COMMAND, "run", "--client", "none", "--", "env", "-0"]
    done = subprocess.run(run, cwd=stage.work, env=env, capture_output=True, text=True, check=True)
    assert dict(entry.split("=", 1) for entry in done.stdout.split("\0")[:-1]) == env


def test_a_protobuf_as_old_as_debians_is_left_alone(stage):
    for name in ("__init__", "protobuf/__init__", "protobuf/message_factory"):
        stage.put(f"old/google/{name}.py", "class MessageFactory: pass")
    stage.put("old/google/protobuf/descriptor_pool.py", "Default = object")
    code = "import sys; sys.modules.pop('google', 0); sys.path.insert(0, sys.argv[1]); " + API
    done = subprocess.run([sys.executable, "-c", code, stage.work / "old"], env=stage.cli_env)
    assert done.returncode == 1
