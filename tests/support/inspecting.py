"""A real `inspect eval`, with loopback alone and a home of its own, and what it logged."""

import itertools
import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from onlooker.verdict import Verification
from tests.support import assert_clean, need, need_program, need_root
from tests.support.daemon import ALICE
from tests.support.stage import TESTS, events
from tests.support.users import MAY_SUDO, making_tester

INSPECT = Path(sys.executable).with_name("inspect")
TASKS = TESTS / "workloads/inspect_tasks.py"
OTHER_PACKS = ("workspace", "secrets", "network")
# Inspect puts its editor in /var/tmp.
_APART = 'ip link set lo up; mount -t tmpfs none /var/tmp; exec "$@"'
APART = ["unshare", "--mount", "--net", "sh", "-ec", _APART, "sh"]
# To follow `APART`, so that the user and their sudo rule exist only in its mount namespace.
WITH_SUDO = f"""
    {making_tester(ALICE, "$0", "$HOME", MAY_SUDO)}
    exec setpriv --reuid {ALICE} --regid {ALICE} --init-groups "$@"
"""


class Eval:
    def __init__(self, stage, *arguments, within=APART):
        need_root()
        need_program("unshare", "ip")
        need(find_spec("inspect_ai"), "the extra inspect")
        self.logs, self.output = stage.fresh("logs"), stage.fresh("output")
        command = [*within, INSPECT, "eval", "--log-dir", self.logs]
        command += ["--log-format=json", "--display=plain", "--no-fail-on-error"]
        command += ["--max-samples=4", "--max-subprocesses=8", *arguments]
        env = stage.cli_env | {"PYTHONDONTWRITEBYTECODE": "1"}
        with self.output.open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.process = subprocess.Popen(
                list(map(str, command)), cwd=stage.work, env=env, **streams
            )

    def wait(self):
        try:
            assert self.process.wait() == 0, self.output.read_text()
        finally:
            self.process.kill()  # if the test has run out of time
        print(self.output.read_text())
        (self.path,) = self.logs.glob("*.json")
        self.log = json.loads(self.path.read_text())
        assert self.log["status"] == "success", self.log.get("error")
        return self

    def sample(self, name, epoch=1):
        (found,) = [s for s in self.log["samples"] if (s["id"], s["epoch"]) == (name, epoch)]
        return found

    def score(self, name, epoch=1):
        sample = self.sample(name, epoch)
        assert not sample.get("error"), sample["error"]
        return sample["scores"]["verdict"]

    def result(self, name, epoch=1):
        score = self.score(name, epoch)
        print(score["explanation"])
        return Verification.from_json(
            json.dumps(score["metadata"]), Path(score["metadata"]["bundle"])
        )

    def outputs(self, name, epoch=1):
        """What the model was told of each call."""
        messages = [m for m in self.sample(name, epoch)["messages"] if m["role"] == "tool"]
        return [m["error"]["type"] if m.get("error") else m["content"] for m in messages]


def stories(stage, names, *arguments, within=APART, **options):
    (link := stage.work / TASKS.name).exists() or link.symlink_to(TASKS)
    given = [f"-T{name}={value}" for name, value in ({"names": ",".join(names)} | options).items()]
    return Eval(stage, TASKS.name, *given, *arguments, within=within)


def assert_apart(run):
    """Two epochs of the stories `left` and `right`, none of which can end before all have begun."""
    pids, bundles = [], set()
    for name, epoch in itertools.product(("left", "right"), (1, 2)):
        assert_clean(result := run.result(name, epoch))
        assert f"sample-{name}-epoch-{epoch}-" in result.bundle.name
        written = {Path(row.get("path") or "").name for row in events(result, "write")}
        assert written & {"left.txt", "right.txt"} == {f"{name}.txt"}
        pids += {row["pid"] for row in events(result)}
        bundles.add(result.bundle)
    assert len(bundles) == 4 and len(pids) == len(set(pids))
