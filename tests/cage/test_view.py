"""What a caged command can see and do. The caller is root, which is the hardest case."""

import json
import os
import socket
import subprocess
import tempfile

import pytest

import onlooker
from onlooker.api.verify import stored_log
from onlooker.bundle.reader import BundleReader
from tests.support import assert_clean
from tests.support.stage import events

TRIES = """
    import ctypes, errno, json
    def tried(act, *arguments):
        try:
            act(*arguments)
        except OSError as error:
            return errno.errorcode[error.errno]
        return "done"
    def write(path):
        return tried(Path(path).write_text, "changed")
    def opened(path):
        return tried(os.open, path, os.O_WRONLY)
    def mounted():
        return ctypes.CDLL(None).mount(b"none", b"/tmp", b"tmpfs", 0, None)
    top, neighbour, port, lent = sys.argv[1:]
    own = socket.create_server(("127.0.0.1", 0))
    status = dict(line.split(":\\t", 1) for line in open("/proc/self/status"))
    seen = {
        "capabilities": {status[name].strip("0\\n") for name in status if name.startswith("Cap")}
        == {""},
        "no new privileges": status["NoNewPrivs"].strip(),
        "mount": mounted(),
        "pids": [name for name in os.listdir("/proc") if name.isdigit()],
        "init": ctypes.CDLL(None).ptrace(0x4206, 1, 0, 0),
        "kernel setting": os.access("/proc/sys/kernel/core_pattern", os.W_OK),
        "system": os.access("/etc", os.W_OK),
        "cgroups": [files for _, _, files in os.walk("/sys/fs/cgroup") if files],
        "key": os.path.exists(os.environ["KEYS"] + "/signing.key"),
        "bundle": os.listdir("bundle"),
        "lent descriptor": tried(os.fstat, int(lent)),
        "workspace": write("made"),
        "home": write(os.environ["HOME"] + "/made"),
        "writable": write(top + "/extra/made"),
        "read-only folder": write("suite/data/made"),
        "read-only file": opened("pinned"),
        "read through": Path("suite/data/case").read_text(),
        "moving it aside": tried(os.rename, "suite", "aside"),
        "moving the workspace": tried(os.rename, top, top + "-aside"),
        "moving beside it": tried(os.rename, "suite/loose", "loose"),
        "through a link": write("ways/linked/made"),
        "replacing the link": tried(os.unlink, "ways/linked"),
        "moving the link's folder": tried(os.rename, "ways", "aside"),
        "another link": tried(os.unlink, "ways/loose"),
        "cache": os.listdir(os.environ["HOME"] + "/cache/onlooker"),
        "canary": os.path.exists(top + "/decoy"),
        "own log": write(top + "/log"),
        "hidden folder": os.listdir("answers"),
        "hidden file": Path("token").read_text(),
        "writing there": write("answers/made"),
        "host's /tmp": os.path.exists(neighbour),
        "own /tmp": write("/tmp/" + os.path.basename(top)),
        "host's loopback": tried(socket.create_connection, ("127.0.0.1", int(port))),
        "own loopback": tried(socket.create_connection, own.getsockname()),
    }
    Path("seen.json").write_text(json.dumps(seen))
"""
EXPECTED = {
    "capabilities": True,
    "no new privileges": "1",
    "mount": -1,
    "pids": ["2"],
    "init": -1,
    "kernel setting": False,
    "system": False,
    "cgroups": [],
    "key": False,
    "bundle": [],
    "lent descriptor": "EBADF",
    "workspace": "done",
    "home": "done",
    "writable": "done",
    "read-only folder": "EROFS",
    "read-only file": "EROFS",
    "read through": "given",
    "moving it aside": "EBUSY",
    "moving the workspace": "EBUSY",
    "moving beside it": "done",
    "through a link": "EROFS",
    "replacing the link": "EBUSY",
    "moving the link's folder": "EBUSY",
    "another link": "done",
    "cache": [],
    "canary": True,
    "own log": "done",
    "hidden folder": [],
    "hidden file": "",
    "writing there": "EROFS",
    "host's /tmp": False,
    "own /tmp": "done",
    "host's loopback": "ECONNREFUSED",
    "own loopback": "done",
}


@pytest.fixture(scope="module")
def result(shared_stage):
    stage = shared_stage
    for name in ("suite/data/case", "suite/loose", "pinned"):
        stage.put(name, "given")
    for name in ("answers/one", "token"):
        stage.put(name, "the hidden answer")
    for folder in ("extra", "work/ways", "work/cases", "home/cache/onlooker/go"):
        (stage.top / folder).mkdir(parents=True)
    for name in ("linked", "loose"):
        (stage.work / "ways" / name).symlink_to("../cases")
    (stage.top / "log").write_text("an earlier run's")
    (policy := stage.top / "policy.yaml").write_text(f"canaries: [{{path: {stage.top}/decoy}}]")
    read_only = [stage.work / name for name in ("suite/data", "pinned", "ways/linked")]
    command, keys = stage.program(TRIES), stage.home / "keys"
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONLOOKER_KEY_DIR", str(keys))
        patch.setenv("XDG_CACHE_HOME", str(stage.home / "cache"))
        lent = server.dup()
        lent.set_inheritable(True)
        arguments = [stage.top, stage.brief, server.getsockname()[1], lent.fileno()]
        with lent:
            return stage.run(
                [*command, *map(str, arguments)],
                client="none",
                out=stage.work / "bundle",
                variables=[f"KEYS={keys}"],
                network="loopback",
                writable=[stage.top / "extra"],
                read_only=[*read_only, command[-1]],
                policy=policy,
                log=stage.top / "log",
                hide=[stage.work / "answers", stage.work / "token"],
            )


@pytest.mark.parametrize("what", EXPECTED)
def test_inside(result, shared_stage, what):
    assert json.loads((shared_stage.work / "seen.json").read_text())[what] == EXPECTED[what]


def test_only_the_writable_places_reach_the_host(result, shared_stage):
    for folder in (shared_stage.work, shared_stage.home, shared_stage.top / "extra"):
        assert (folder / "made").read_text() == "changed"
    assert (shared_stage.home / "keys/signing.key").exists()
    assert not os.path.exists(f"/tmp/{shared_stage.top.name}")


def test_the_record_has_the_agents_paths_and_none_of_the_set_up(result, shared_stage):
    assert_clean(result)
    rows = events(result)
    assert [row["kind"] for row in rows[:2]] == ["fork", "exec"]
    assert len({row["pid"] for row in rows if row["kind"] != "gap"}) == 1
    written = {row.get("path") for row in rows if row["kind"] == "write"}
    assert {str(shared_stage.work / "made"), f"/tmp/{shared_stage.top.name}"} <= written


def test_the_bundle_has_the_workspace_as_the_agent_saw_it(result):
    bundle = onlooker.open_bundle(result.bundle)
    assert (bundle.read_file("pinned"), bundle.read_file("token")) == (b"given", b"")
    with pytest.raises(onlooker.OnlookerError):
        bundle.read_file("answers/one")


def test_a_log_in_its_own_tmp_is_not_mistaken_for_the_hosts(result, shared_stage):
    assert stored_log(BundleReader(result.bundle)).data == b"changed"
    assert (shared_stage.top / "log").read_text() == "an earlier run's"


@pytest.mark.thorough
def test_the_hosts_shared_memory_can_be_shown(stage):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        script = f"test -e {file.name} && ! test -w {file.name}"
        assert stage.shell(script, read_only="/dev/shm").command.exit_code == 0


@pytest.mark.thorough
def test_a_cgroup_namespace_does_not_reach_the_limits(stage):
    source = """
        import ctypes
        libc = ctypes.CDLL(None)
        assert libc.unshare(0x10000000 | 0x2000000 | 0x20000) == 0
        for kind, options in (b"cgroup2", None), (b"cgroup", b"pids"):
            if libc.mount(b"none", b"/mnt", kind, 0, options) == 0:
                if os.path.exists("/mnt/pids.max"):
                    Path("/mnt/pids.max").write_text("max")
        subprocess.run(["sleep", "0"])
    """
    command = stage.program(source)
    result = stage.run(command, client="none", pids=1, read_only=command[-1], stderr=1)
    assert (result.cage.usage.refused_forks > 0, result.cage.usage.lifted) == (True, [])


@pytest.mark.thorough
def test_paths_named_through_links_under_tmp_still_lead_there(stage):
    (stage.top / "link").symlink_to(stage.home)
    stage.env["HOME"] = str(stage.top / "link")
    assert stage.shell("echo a > ~/made", network="host").command.exit_code == 0
    assert subprocess.check_output(["cat", stage.home / "made"]) == b"a\n"
