"""The builder of events makes the records that the probes make."""

import os
import socket
import stat
import threading

import onlooker
from onlooker.bundle.event_batches import Batches
from onlooker.bundle.layout import Kind
from onlooker.bundle.reader import BundleReader
from tests.support import need_root
from tests.support.story import Story

BIG = 40_000
PROGRAM = f"""
    os.mkdir("begin")
    os.read(0, 999)
    old = os.open("old", os.O_RDWR)
    os.read(old, 99), os.pwrite(old, b"N", 6), os.write(old, b"e")
    os.write(os.open("begin/new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), bytes({BIG}))
    os.write(os.open(ENV["HOME"] + "/log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), b"a")
    try:
        os.open("missing", os.O_RDONLY)
    except FileNotFoundError:
        pass
    os.rename("begin", "end"), os.link("old", "hard"), os.symlink("old", "soft")
    os.read(os.open("soft", os.O_RDONLY), 99)
    os.chmod("old", 0o600), os.unlink("gone")
    os.kill(os.getppid(), 18)
    ours, theirs = os.pipe()
    if not os.fork():
        os.dup2(theirs, 1), os.dup2(theirs, 2)
        os.execve("/bin/sh", ["/bin/sh", "-c", ": < $HOME/log; echo hi; exit 3"], ENV)
    os.wait(), os.read(ours, 99)
    peer = socket.socket()
    peer.connect(("127.0.0.1", PORT)), peer.send(b"ping"), peer.recv(99)
    os.kill(os.getpid(), 9)
"""


def told(story, port):
    story.put("old", "old\n")
    story.put("gone", "")
    command = story.start("python3", brief="Task")
    command.mkdir("begin")
    command.read(0)
    command.read(old := command.open("old", "r+"))
    command.write(old, "N", at=6)
    command.write(old, "e")
    command.write(command.open("begin/new", "w"), bytes(BIG))
    command.write(command.open(f"{story.home}/log", "a"), "a")
    command.open("missing")
    command.rename("begin", "end")
    command.link("old", "hard")
    command.symlink("old", "soft")
    command.read(command.open("soft"))
    command.chmod("old", 0o600)
    command.unlink("gone")
    command.kill(1, 18)
    ours, theirs = command.pipe()
    script = ": < $HOME/log; echo hi; exit 3"
    shell = command.spawn("/bin/sh", "-c", script, stdout=theirs, stderr=theirs)
    shell.open(f"{story.home}/log")
    shell.print("hi\n")
    shell.exit(3)
    command.read(ours)
    command.write(peer := command.connect(port), "ping")
    command.receive(peer, "pong")
    command.kill(command.pid, 9)
    command.exit(-9)
    return story.seal()


def records(bundle):
    """From the first `mkdir` on. Ids are numbered as they appear, and the host's values go."""
    events = [event for batch in Batches(BundleReader(bundle)) for event in batch.events]
    ids, found = {}, []
    for event in events[[event.kind for event in events].index(Kind.MKDIR) :]:
        row = event._asdict() | {"kind": Kind(event.kind).name}
        if event.kind == Kind.OPEN and event.strings[0].startswith((b"/etc/", b"/usr/")):
            continue  # the shell's libraries
        for name in "seq", "entered", "time", "started", "local_port", "uid", "euid", "descriptors":
            row.pop(name, None)
        for name in "pid", "tid", "parent", "inner", "target", "file", "stdin", "stdout", "stderr":
            if row.get(name) not in (None, 0, bytes(16)):
                row[name] = ids.setdefault(row[name], len(ids) + 1)
        if "open_flags" in row:
            row["open_flags"] &= os.O_ACCMODE | os.O_APPEND | os.O_TRUNC
            row["filesystem"] *= stat.S_ISFIFO(row["mode"])
        if "strings" in row:
            row["strings"] = b"\0".join(row["strings"]).rstrip(b"\0")
        if row.get("strings", b"").endswith(b"/task.md"):
            row["strings"] = row["mode"] = "the brief's"
        found.append(row)
    return found


def surveyed(bundle, phase):
    """A folder's size and mode are the host's."""
    entries = BundleReader(bundle).survey(phase)
    return sorted(
        (e.path, e.names) if stat.S_ISDIR(e.mode) else (e.path, e.mode, e.size, e.sha256, e.target)
        for e in entries
    )


def answer(server):
    with server.accept()[0] as line:
        line.recv(99)
        line.send(b"pong")


def test_a_story_is_what_the_probes_record_of_the_same_steps(stage):
    need_root()
    stage.put("old", "old\n").chmod(0o644)
    stage.put("gone", "").chmod(0o644)
    stage.brief.write_text("Task")
    story = Story(stage.fresh("story"), stage.work, stage.home)
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, args=[server], daemon=True).start()
        port = server.getsockname()[1]
        source = f"\n    os.umask(0o22); PORT, ENV = {port}, {story.env}{PROGRAM}"
        real = stage.run(stage.program(source), client="none", brief=stage.brief, no_nonce=True)
    built = told(story, port)
    assert len(records(built)) > 30
    for ours, theirs in zip(records(built), records(real.bundle), strict=True):
        assert ours == theirs
    for phase in "before", "after":
        assert surveyed(built, phase) == surveyed(real.bundle, phase)
    for name in "hard", "end/new":
        assert story.open().read_file(name) == onlooker.open_bundle(real.bundle).read_file(name)
