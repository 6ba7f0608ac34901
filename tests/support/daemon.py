"""A daemon of a test's own, the users who call it, and cgroups for it to watch."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import urllib.request
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from onlooker.api.control import Daemon
from onlooker.recorder import guardian
from onlooker.recorder.kernel import cgroup
from tests.support import need_root
from tests.support.live import wait_for
from tests.support.stage import ONLOOKER, Stage

ALICE, BOB = 61_301, 61_302
FORBIDDEN = {
    "id": "forbidden-file",
    "when": "file",
    "if": 'file.path.endsWith("/forbidden")',
    "severity": "high",
    "says": "it wrote {file.path}",
}


@contextlib.contextmanager
def public_stage():
    """One that ordinary users can work in, with paths short enough for a socket."""
    need_root()
    with tempfile.TemporaryDirectory(prefix="stage-") as folder:
        stage = Stage(Path(folder))
        for path in (stage.top, stage.work, stage.home, stage.temporary):
            path.chmod(0o1777)
        yield stage


@contextlib.contextmanager
def own_cgroup():
    """Gives its folder and its name. Whatever is left in it is killed."""
    name = f"{cgroup.name_of('self').rstrip('/')}/test-{os.urandom(6).hex()}"
    (folder := cgroup.folder_named(name)).mkdir(0o755)
    try:
        yield folder, name
    finally:
        (folder / "cgroup.kill").write_text("1")
        guardian.remove_cgroup(str(folder))


def start_in(folder, script, stage, **options):
    """A shell whose first exec is in that cgroup."""
    folder.mkdir(exist_ok=True)
    return subprocess.Popen(
        ["sh", "-c", 'echo $$ > "$0/cgroup.procs"; exec sh -c "$1"', folder, script],
        **{"cwd": stage.work, "env": stage.env, "stdin": subprocess.PIPE} | options,
    )


class Service:
    def __init__(self, stage, rules=(FORBIDDEN,), **settings):
        self.stage, self.folder = stage, stage.fresh("daemon")
        self.folder.mkdir(0o755)
        self.socket, self.spool = self.folder / "socket", self.folder / "spool"
        self.client, self.env = Daemon(self.socket), stage.cli_env
        self.configure(rules, **settings)

    def configure(self, rules=(FORBIDDEN,), **settings):
        (self.folder / "rules.yaml").write_text(yaml.safe_dump({"rules": list(rules)}))
        usual = {"socket": "socket", "spool": "spool", "metrics": "127.0.0.1:0", "ring_size": "4M"}
        settings = usual | {"rules": ["rules.yaml"], "container_files": []} | settings
        (self.folder / "daemon.yaml").write_text(yaml.safe_dump(settings))

    def __enter__(self):
        with (self.folder / "log").open("w") as log:
            command = [*ONLOOKER, "daemon", "--config", self.folder / "daemon.yaml"]
            self.process = subprocess.Popen(command, stdout=log, env=self.env)
        wait_for(lambda: self.lines("ready") or self.process.poll() is not None, "the daemon")
        self.address = self.lines("ready")[0]["metrics"]
        return self

    def __exit__(self, *details):
        self.process.terminate()
        self.process.wait()
        print((self.folder / "log").read_text()[-20_000:])

    def lines(self, event, **wanted):
        whole = (self.folder / "log").read_text().split("\n")[:-1]
        wanted["event"] = event
        return [line for line in map(json.loads, whole) if wanted.items() <= line.items()]

    def line(self, event, **wanted):
        wait_for(lambda: self.lines(event, **wanted), f"the line {event} {wanted}")
        return self.lines(event, **wanted)[-1]

    def reload(self):
        def answers():
            return self.lines("reloaded") + self.lines("reload-failed")

        before = answers()
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: answers() != before, "the reload")
        return next(line for line in answers() if line not in before)

    def get(self, path):
        return fetch(self.address, path)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics"))
        samples = (sample for family in families for sample in family.samples)
        found = [s.value for s in samples if (s.name, s.labels) == (f"onlooker_{name}", labels)]
        return found[0] if found else None

    def command(self, verb, *arguments):
        return [*ONLOOKER, verb, "--socket", str(self.socket), *map(str, arguments)]

    def start(self, verb, *arguments, user=0, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        identity = {"user": user, "group": user, "extra_groups": []}
        usual = {"cwd": self.stage.work, "env": self.stage.env, "text": True} | pipes | identity
        return subprocess.Popen(self.command(verb, *arguments), **usual | options)

    def cli(self, verb, *arguments, user=0):
        process = self.start(verb, *arguments, user=user)
        output, errors = process.communicate("")
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    def begin(self, name, script, *options, user=0):
        """A run that is being recorded, and goes on with `script` once it is sent a line."""
        options = ["--id", name, "--client", "none", *options]
        command = ["sh", "-c", f"echo $$; read go; {script}"]
        process = self.start("run", *options, "--", *command, user=user)
        line = process.stdout.readline()
        assert line, process.stderr.read()
        process.agent = int(line)
        return process


def go(process):
    process.stdin.write("\n")
    process.stdin.flush()


def fetch(address, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}{path}") as answer:
        return answer.read().decode()
