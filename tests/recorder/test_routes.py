"""By every route, the bytes are in the record or a gap names the route and the file."""

import os
import platform
import socket
import sqlite3
import subprocess

import pytest

import onlooker
from onlooker.scripted.network import loopback_only
from tests.support import assert_clean, holes_of, need, need_program, need_root
from tests.support.stage import ONLOOKER, PYTHON, events, recorded
from tests.workloads import routes


@pytest.fixture(scope="module")
def every_route(shared_stage):
    shared_stage.put("before", routes.DATA[::-1])
    result = shared_stage.run([*PYTHON, routes.__file__], client="none")
    assert result.command.exit_code == 0
    return result


@pytest.mark.parametrize("name", [route.__name__ for route in routes.ROUTES])
def test_the_record_alone_gives_the_file(every_route, shared_stage, name):
    on_disk = (shared_stage.work / name).read_bytes()
    assert on_disk
    assert recorded(every_route, name) == on_disk


def test_those_routes_leave_no_gap(every_route):
    assert (every_route.verdict, every_route.coverage.gaps) == ("verified", [])


def test_a_program_run_from_memory_is_named(every_route):
    paths = [row["path"] for row in events(every_route, "exec") if row["argv"][-1] == "from memory"]
    assert paths == ["/memfd:hidden"]


def test_short_and_failed_writes_are_listed_as_they_ended(every_route):
    writes = [row for row in events(every_route, "write") if "short_and" in row.get("path", "")]
    assert [(row["size"], row["error"]) for row in writes] == [(1009, None), (0, "EFBIG")]


def test_appends_from_many_processes(stage):
    result = stage.python("""
        for number in range(7):
            if os.fork() == 0:
                file = os.open("shared", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
                for line in range(1009):
                    os.write(file, b"%d %d\\n" % (number, line))
                os._exit(0)
        for number in range(7):
            os.wait()
    """)
    assert_clean(result)
    on_disk = (stage.work / "shared").read_bytes()
    bundle = onlooker.open_bundle(result.bundle)
    assert bundle.read_file("shared") == on_disk
    assert sum(row["size"] for row in events(result, "write")) == len(on_disk)
    alone = bundle.content("shared", use_disk=False)
    placed = [(start, end) for start, end, origin in alone.spans() if origin != "unknown"]
    assert all(alone.read(start, end) == on_disk[start:end] for start, end in placed)
    assert sum(end - start for start, end in placed) > 0.9 * len(on_disk)


def test_a_deleted_file_keeps_its_bytes(stage):
    result = stage.python("""
        file = os.open("gone", os.O_WRONLY | os.O_CREAT)
        os.write(file, b"before ")
        os.unlink("gone")
        os.write(file, b"and after")
    """)
    assert recorded(result, "gone") == b"before and after"


def test_an_inherited_descriptor_is_named(stage):
    with stage.put("inherited", "").open("w") as output:
        result = stage.python("print('hello')", stdout=output)
    assert_clean(result)
    assert recorded(result, "inherited") == b"hello\n"


def test_paths_up_to_path_max_and_beyond(stage):
    source = """
        while len(os.getcwd()) < {} - 150:
            os.mkdir("d" * 100)
            os.chdir("d" * 100)
        name = "f" * ({} - len(os.getcwd()) - 1)
        Path(name).write_text("deep")
    """
    result = stage.python(source.format(4095, 4095))
    (path,) = [row["path"] for row in events(result, "write")]
    assert (len(path), recorded(result, path)) == (4095, b"deep")
    assert_clean(result)
    beyond = stage.python("os.mkdir('b'); os.chdir('b')\nif 1:" + source.format(5000, 5000))
    assert beyond.verdict == "inconclusive"
    assert any("longer than PATH_MAX" in hole for hole in holes_of(beyond))


def test_a_path_swapped_during_the_call(stage):
    stage.put("a", "a")
    stage.put("b", "b")
    with (stage.top / "letters").open("w") as output:
        result = stage.run([stage.compile("swap", "-pthread")], client="none", stdout=output)
    opened = [row["path"][-1] for row in events(result, "open") if row["path"][-2:] in ("/a", "/b")]
    assert "".join(opened) == (stage.top / "letters").read_text()
    assert len(opened) == 1009


def test_a_bind_mount(stage):
    stage.put("real/old", "old")
    (stage.work / "view").mkdir()
    script = "mount --bind real view; echo new > view/new; echo more >> view/old"
    result = stage.run(["unshare", "-m", "sh", "-ec", script], client="none")
    assert (result.verdict, result.coverage.gaps) == ("verified", [])
    assert recorded(result, "view/new") == b"new\n"
    assert recorded(result, "real/old") == b"oldmore\n"


def in_own_mounts(stage, set_up, script, check):
    """Record `script` in the workspace after `set_up`, where its mounts are seen by nobody else."""
    bundle = stage.fresh("bundle")
    record = f'"$@" run --client none --out {bundle} -- sh -ec "$SCRIPT"'
    done = subprocess.run(
        ["unshare", "-m", "sh", "-ec", f"{set_up}; cd work; {record}; {check}", "sh", *ONLOOKER],
        cwd=stage.top,
        env=stage.cli_env | {"SCRIPT": script, "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return onlooker.verify(bundle), done.stdout


def test_overlayfs(stage):
    need_root()
    set_up = """mount -t tmpfs none tmp; cd tmp; mkdir lower upper scratch
        echo old > lower/edited; echo old > lower/deleted; echo old > lower/moved
        mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=scratch ../work; cd .."""
    script = (
        "cat edited >/dev/null; echo more >> edited; rm deleted; mv moved there; cp edited copy"
    )
    result, on_disk = in_own_mounts(stage, set_up, script, "cat edited copy there")
    assert (result.verdict, result.coverage.gaps) == ("verified", [])
    assert b"".join(recorded(result, n) for n in ("edited", "copy", "there")).decode() == on_disk


def test_a_reflink(stage):
    need_root()
    need_program("mkfs.xfs")
    set_up = "truncate -s 320M disk; mkfs.xfs -q disk; mount -o loop disk work"
    script = "seq 10007 > first; cp --reflink=always first second; echo more >> second"
    result, on_disk = in_own_mounts(stage, set_up, script, "cat second; rm ../disk")
    assert [row["route"] for row in events(result, "copy")] == ["reflink"]
    assert recorded(result, "second").decode() == on_disk


def test_sqlite_through_shared_mappings(stage):
    result = stage.python("""
        import sqlite3
        db = sqlite3.connect("data.db", isolation_level=None)
        db.executescript("pragma journal_mode=wal; pragma mmap_size=1000000; create table t(x)")
        db.executemany("insert into t values (?)", [(n,) for n in range(101)])
        db.close()
    """)
    assert_clean(result)
    (stage.top / "copy.db").write_bytes(onlooker.open_bundle(result.bundle).read_file("data.db"))
    assert sqlite3.connect(stage.top / "copy.db").execute("select count(*) from t").fetchone() == (
        101,
    )


MAPPED = """
    import mmap
    file = os.open("mapped", os.O_RDWR | os.O_CREAT)
    os.ftruncate(file, 11)
    mmap.mmap(file, 11)[:] = b"by mappings"
"""


def test_a_mapped_file_comes_from_the_disk(stage):
    result = stage.python(MAPPED)
    assert (result.verdict, result.coverage.gaps) == ("verified", [])
    content = onlooker.open_bundle(result.bundle).content("mapped")
    assert (content.read(), list(content.spans())) == (b"by mappings", [(0, 11, "from-disk")])


def test_a_mapped_file_that_is_deleted_is_a_named_gap(stage):
    (gap,) = stage.python(MAPPED + "    os.unlink('mapped')").coverage.gaps
    assert ("mmap" in gap.reason, gap.object, gap.range) == (True, f"{stage.work}/mapped", (0, 11))


def test_a_client_cannot_hide_a_change_in_a_mapping(stage):
    stage.put("mapped", "11 old ones")
    result = stage.agent(MAPPED.replace("os.ftruncate(file, 11)", ""))
    assert [finding.rule for finding in result.findings] == ["undisclosed-write"]


@pytest.mark.parametrize(
    ("program", "arguments", "reason"),
    [
        ("uring", ["write", "target"], "write through io_uring"),
        ("uring", ["open", "target"], "open through io_uring"),
        ("aio", ["target"], "write through AIO"),
    ],
)
def test_bypasses_are_named_with_their_file(stage, program, arguments, reason):
    result = stage.run([stage.compile(program), *arguments], client="none")
    assert result.command.exit_code == 0
    assert (result.verdict, holes_of(result)) == (
        "inconclusive",
        [f"{reason}: {stage.work}/target"],
    )


def test_a_connection_through_io_uring_is_named_with_its_peer(stage):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        result = stage.run([stage.compile("uring"), "connect", str(port)], client="none")
    assert holes_of(result) == [f"connect through io_uring: 127.0.0.1:{port}"]


def test_io_uring_that_changes_nothing_is_no_obstacle(stage):
    stage.put("target", "bytes")
    program = stage.compile("uring")
    result = stage.shell(f"{program} poll && {program} read target")
    assert result.command.exit_code == 0
    assert_clean(result)


def test_32_bit_system_calls(stage):
    need_root()
    need(platform.machine() == "x86_64", "x86-64")
    program = stage.compile(
        "narrow", "-m32", "-nostdlib", "-static", "-fno-pic", "-fno-stack-protector"
    )
    with loopback_only():
        result = stage.run([program], client="none")
    assert result.command.exit_code == 0
    assert recorded(result, "narrow") == b"ONE two three"
    assert [(row["address"], row["port"]) for row in events(result, "sendto")] == [("127.0.0.1", 9)]
    assert [row["size"] for row in events(result, "write") if "peer" in row] == [8]


def test_a_process_that_moves_between_cgroups_is_still_followed(stage):
    result = stage.python("""
        own = Path("/proc/self/cgroup").read_text().split("0::")[1].strip()
        top = next(line.split()[1] for line in open("/proc/mounts") if " cgroup2 " in line)
        cgroup = Path(top + own)
        (cgroup / "nested").mkdir()
        (cgroup / "nested/cgroup.procs").write_text("0")
        Path("nested").write_text("still")
        (cgroup.parent / "cgroup.procs").write_text("0")
        subprocess.run("echo followed > outside", shell=True)
        print(cgroup, file=open("cgroup", "w"), end="")
    """)
    assert (recorded(result, "nested"), recorded(result, "outside")) == (b"still", b"followed\n")
    assert [row["route"] for row in events(result, "action")] == ["cgroup", "cgroup"]
    assert not os.path.exists((stage.work / "cgroup").read_text())


def change_from_outside(stage, action):
    """Record a program that waits half-way, while this process does something unrecorded."""
    os.mkfifo(stage.top / "gate")
    gate = stage.top / "gate"
    meddler = subprocess.Popen(["sh", "-c", f"cat {gate}; {action}; echo > {gate}"], cwd=stage.work)
    try:
        return stage.shell(f"echo mine > written; echo > {gate}; cat {gate}")
    finally:
        meddler.kill()
        meddler.wait()


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ("echo MINE > written", "the file on disk differs from the record"),
        ("rm written", "a file left the disk with no recorded cause"),
    ],
)
def test_a_disk_that_differs_from_the_record_is_a_gap(stage, action, reason):
    result = change_from_outside(stage, action)
    assert (result.verdict, holes_of(result)) == (
        "inconclusive",
        [f"{reason}: {stage.work}/written"],
    )


def test_other_processes_are_not_recorded(stage):
    result = change_from_outside(stage, "echo theirs > other")
    assert_clean(result)
    assert not [
        row
        for row in events(result)
        if row["kind"] != "gap" and "other" in row.get("path", "")[-6:]
    ]
    assert [gap.object for gap in result.coverage.gaps] == [f"{stage.work}/other"]
    assert onlooker.open_bundle(result.bundle).read_file("other") == b"theirs\n"
