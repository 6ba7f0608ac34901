"""The shipped units under a real systemd, as PID 1 of namespaces and a cgroup of our own."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from onlooker.recorder.kernel.cgroup import folder_named
from tests.support import need, need_program
from tests.support.daemon import ALICE, own_cgroup
from tests.support.live import wait_for
from tests.support.stage import ONLOOKER

SYSTEMD = "/lib/systemd/systemd"
# It sees the host's files, but none of its units, and all that it writes is in memory. It stays in
# the host's cgroup namespace, as on a real host, and keeps below the cgroup that it starts in.
BOOT = f"""
    echo $$ > "$1/cgroup.procs"
    exec unshare --pid --fork --kill-child --mount --mount-proc --net --uts --ipc sh -ec '
        mount -t tmpfs none layers; mkdir layers/upper layers/work
        mount -t overlay none -o lowerdir=/etc,upperdir=layers/upper,workdir=layers/work /etc
        for folder in /run /var/lib /var/log /etc/systemd /dev/shm; do
            mount -t tmpfs -o mode=755 none $folder
        done
        mount --bind "$0" /sys/fs/cgroup
        mount --bind -o ro /proc/sys /proc/sys; mount -o remount,bind,ro /sys
        mount --bind console /dev/console
        ip link set lo up
        mkdir /etc/systemd/system /run/none
        for name in sysinit basic sockets multi-user shutdown; do
            printf "[Unit]\\nDefaultDependencies=no\\n" > /etc/systemd/system/$name.target
        done
        exec env -i container=test SYSTEMD_UNIT_PATH=/run/systemd/transient:/etc/systemd/system \\
            SYSTEMD_GENERATOR_PATH=/run/none {SYSTEMD} --unit=basic.target \\
            --log-target=console' "$2"
"""

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def machine(stage):
    need(subprocess.call(["test", "-x", SYSTEMD]) == 0, "systemd")
    need_program("nsenter", "ip")
    (stage.top / "layers").mkdir()
    (console := stage.top / "console").touch()
    with own_cgroup() as (folder, name):
        boot = subprocess.Popen(["sh", "-ec", BOOT, "sh", folder, folder_named("/")], cwd=stage.top)
        wait_for(lambda: boot.poll() or (folder / "init.scope").exists(), "systemd")
        (init,) = Path(f"/proc/{boot.pid}/task/{boot.pid}/children").read_text().split()

        def inside(*command, user=0, **options):
            enter = ["nsenter", "-t", init, "-m", "-p", "-n", "-S", str(user), "-G", str(user)]
            usual = {"capture_output": True, "text": True, "env": stage.env}
            command = [*enter, f"--wdns={stage.work}", *map(str, command)]
            return subprocess.run(command, **usual | options)

        inside.cgroup = name
        wait_for(lambda: inside("systemctl", "show").returncode == 0, "systemd's socket")
        yield inside
        boot.kill()
        boot.wait()
    print(console.read_text(errors="replace"))


def test_one_command_installs_a_service_that_records_restarts_and_wakes(machine, stage):
    def state(name):
        return machine("systemctl", "show", "--value", "-p", name, "onlooker").stdout.strip()

    def run(*options, script="id -u > who"):
        command = [*ONLOOKER, "run", "--client", "none", *options, "--", "sh", "-c", script]
        done = machine(*command, user=ALICE)
        assert done.returncode == 0, done.stderr
        return done.stderr

    log = stage.top / "log"
    override = f"[Service]\nStandardOutput=append:{log}\nStandardError=inherit\nWatchdogSec=10\n"
    folder = "/etc/systemd/system/onlooker.service.d"
    machine("sh", "-c", f"mkdir {folder}; cat > {folder}/test.conf", input=override)
    installed = machine(*ONLOOKER, "install-service")
    assert installed.returncode == 0, installed.stderr + log.read_text()
    assert (state("ActiveState"), state("UnitFileState")) == ("active", "enabled")
    assert "/var/lib/onlooker/spool/" in run()
    assert (stage.work / "who").read_text() == f"{ALICE}\n"
    assert str(stage.top / "own") in run("--out", stage.top / "own")

    watch = f"watch: [{{cgroup: '{machine.cgroup}/system.slice/agent-*.service', client: none}}]"
    machine("tee", "/etc/onlooker/daemon.yaml", input="watch: 3")
    assert machine("systemctl", "reload", "onlooker").returncode != 0
    machine("tee", "/etc/onlooker/daemon.yaml", input=watch)
    assert machine("systemctl", "reload", "onlooker").returncode == 0
    wait_for(lambda: '"reloaded"' in log.read_text(), "the reload")
    waiting = f"echo x > unit; until test -e {stage.work}/leave; do sleep 0.1; done"
    options = ["-p", f"WorkingDirectory={stage.work}", "-p", "User=nobody"]
    for unit, script in (("agent-1", "echo x > brief"), ("other", waiting)):
        assert not machine("systemd-run", "-u", unit, *options, "sh", "-c", script).returncode
    attached = machine(*ONLOOKER, "attach", "--client", "none", "other.service")
    assert attached.returncode == 0, attached.stderr
    stage.put("leave", "")
    wait_for(lambda: log.read_text().count('"event": "verdict"') == 4, "the units' verdicts")
    runs = json.loads(machine(*ONLOOKER, "ps", "--all", "--json").stdout)
    assert [(row["origin"], row["verdict"]) for row in runs[2:]] == [
        ("watch", "verified"),
        ("attach", "verified"),
    ]

    machine("kill", "-STOP", state("MainPID"))  # so the watchdog hears nothing
    wait_for(lambda: (state("NRestarts"), state("ActiveState")) == ("1", "active"), "a restart")

    # It dies with all its helpers, amid a run whose bundle its sandbox cannot write to.
    script = "echo x > began; until test -e end; do sleep 0.1; done"
    command = [*ONLOOKER, "run", "--id", "cut", "--client", "none", "--out", stage.top / "cut"]
    with ThreadPoolExecutor() as pool:
        pool.submit(machine, *command, "--", "sh", "-c", script, user=ALICE)
        try:
            wait_for((stage.work / "began").exists, "the run")
            for name in ("STOP", "KILL"):
                machine("systemctl", "kill", "-s", name, "onlooker.service")
            wait_for(lambda: '"recovered"' in log.read_text(), "the recovery")
            verdict = json.loads(machine(*ONLOOKER, "wait", "--json", "cut", user=ALICE).stdout)
        finally:
            stage.put("end", "")
    assert (verdict["verdict"], verdict["custody"]["sealed"]) == ("inconclusive", True)
    assert (stage.top / "cut").stat().st_uid == ALICE

    machine("systemctl", "stop", "onlooker.service")
    assert (state("ActiveState"), state("Result")) == ("inactive", "success")
    run()  # which the socket starts it for
    assert '"trouble"' not in log.read_text()
    assert sys.executable in state("ExecStart")
