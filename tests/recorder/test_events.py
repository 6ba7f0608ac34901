"""What each call looks like in the record."""

import errno
import hashlib
import os

import pytest

import onlooker
from onlooker.bundle.event_batches import Batches
from onlooker.bundle.layout import Kind
from onlooker.bundle.reader import BundleReader
from onlooker.recorder.kernel import libbpf, requirements
from onlooker.scripted.network import loopback_only
from tests.support import assert_clean, need_root
from tests.support.stage import events, recorded


def payloads(result, kind):
    batches = Batches(BundleReader(result.bundle))
    return [event.data for batch in batches for event in batch.events if event.kind == kind]


def test_exec_keeps_whole_arguments_environment_and_folder(stage):
    arguments = ["x" * 100_003, "", "\udcff\n", *map(str, range(5003))]
    result = stage.run(["true", *arguments], client="none", env=stage.env | {"LONG": "y" * 70_001})
    (row,) = events(result, "exec")
    assert (row["path"], row["cwd"]) == ("/usr/bin/true", str(stage.work))
    assert row["argv"] == ["true", *arguments]
    assert row["environment"] == stage.env | {"LONG": "y" * 70_001}


def test_forks_and_exits(stage):
    result = stage.python("""
        import threading
        threading.Thread(target=Path("thread").write_text, args=["x"]).start()
        subprocess.run("exit 7", shell=True)
        subprocess.run("kill -9 $$", shell=True)
    """)
    first, *children = events(result, "fork")
    assert [child["parent"] for child in children] == [first["pid"]] * 2
    assert [(row["exit_code"], row["signal"]) for row in events(result, "exit")] == [
        (7, None),
        (137, 9),
        (0, None),
    ]
    assert [row["pid"] for row in events(result, "write")] == [first["pid"]]


def test_an_exec_from_a_thread_is_followed(stage):
    result = stage.python("""
        import threading
        threading.Thread(target=os.execv, args=["/bin/sh", ["sh", "-c", "echo x > after"]]).start()
        time.sleep(60)
    """)
    assert recorded(result, "after") == b"x\n"
    assert_clean(result)


def test_opens_give_the_true_path_or_the_error(stage):
    (stage.work / "link").symlink_to(stage.put("sub/real", "x"))
    result = stage.shell("cd sub; cat ../link ../missing 2>&1 >/dev/null | true")
    opens = {r["asked"]: (r["path"], r["error"]) for r in events(result, "open")}
    assert opens["../link"] == (f"{stage.work}/sub/real", None)
    assert opens["../missing"] == (f"{stage.work}/missing", "ENOENT")


def test_changes_of_names(stage):
    result = stage.python("""
        os.mkdir("d", 0o750); Path("d/a").touch(); os.rename("d/a", "d/b"); os.link("d/b", "c")
        os.symlink("d/b", "s"); os.chmod("s", 0o640); os.truncate("c", 5); os.unlink("d/b")
        os.rmdir("d")
    """)
    kinds = {"mkdir", "rename", "link", "symlink", "chmod", "truncate", "unlink", "rmdir"}
    seen = [
        " ".join(str(row[key]) for key in ("kind", "path", "target", "mode", "size") if key in row)
        for row in events(result)
        if row["kind"] in kinds
    ]
    assert [line.replace(f"{stage.work}/", "") for line in seen] == [
        "mkdir d 0750",
        "rename d/a d/b",
        "link d/b c",
        "symlink s d/b",
        "chmod d/b 0640",
        "truncate c 5",
        "unlink d/b",
        "rmdir d",
    ]


def test_reads_in_all_their_forms_keep_their_bytes(stage):
    stage.put("data", "abcdefghijklmnop")
    result = stage.python("""
        file = os.open("data", os.O_RDONLY)
        os.read(file, 2); os.pread(file, 3, 10)
        os.readv(file, [bytearray(1), bytearray(2)]); os.preadv(file, [bytearray(9)], 14)
    """)
    assert payloads(result, Kind.READ)[-4:] == [b"ab", b"klm", b"cde", b"op"]


@pytest.mark.parametrize(
    ("family", "address"), [("AF_INET", "127.0.0.1"), ("AF_INET6", "::1"), ("AF_UNIX", None)]
)
def test_connect_and_accept(stage, family, address):
    need_root()
    path = f"{stage.top}/s"
    with loopback_only():
        result = stage.python(f"""
            address = {(address, 4001) if address else path!r}
            client, server = socket.socket(socket.{family}), socket.socket(socket.{family})
            server.bind(address)
            socket.socket(socket.{family}).connect_ex(address)
            server.listen()
            client.connect(address)
            accepted = server.accept()[0]
            client.send(b"one"); client.sendmsg([b"t", b"wo"])
            accepted.recv(3); accepted.recvmsg(3)
        """)
    peer = (address, 4001) if address else (path, 0)
    connects = [(row["address"], row["port"], row["error"]) for row in events(result, "connect")]
    assert connects == [(*peer, errno.errorcode[errno.ECONNREFUSED]), (*peer, None)]
    assert [row["address"] for row in events(result, "accept")] == [peer[0]]
    assert payloads(result, Kind.WRITE) == payloads(result, Kind.READ)[-2:] == [b"one", b"two"]


def test_datagrams_without_connect(stage):
    need_root()
    with loopback_only():
        result = stage.python("""
            import ctypes, struct
            udp = socket.socket(type=socket.SOCK_DGRAM)
            udp.sendto(b"sendto", ("127.0.0.1", 4001))
            udp.sendmsg([b"send", b"msg"], [], 0, ("127.0.0.2", 4002))
            held = []
            def address(data):
                held.append(ctypes.create_string_buffer(data))
                return ctypes.addressof(held[-1])
            def message(port, data):
                peer = struct.pack("<H", 2) + struct.pack("!H4B8x", port, 127, 0, 0, 1)
                vector = struct.pack("PN", address(data), len(data))
                return struct.pack("PIPN32x", address(peer), 16, address(vector), 1)
            batch = ctypes.create_string_buffer(message(4003, b"first") + message(4004, b"second"))
            assert ctypes.CDLL(None).sendmmsg(udp.fileno(), batch, 2, 0) == 2
        """)
    assert payloads(result, Kind.WRITE) == [b"sendto", b"sendmsg", b"first", b"second"]
    peers = ["127.0.0.1:4001", "127.0.0.2:4002", "127.0.0.1:4003", "127.0.0.1:4004"]
    assert [row["peer"] for row in events(result, "write")] == peers


def test_one_write_of_5_mib_is_one_event_and_its_last_bytes_are_sighted(stage):
    result = stage.python(
        "os.write(os.open('big', os.O_WRONLY | os.O_CREAT),"
        " os.urandom(5 << 20)[11:] + b'planted-end')",
        nonces={"canary": "planted-end"},
    )
    assert [row["size"] for row in events(result, "write")] == [5 << 20]
    assert recorded(result, "big") == (stage.work / "big").read_bytes()
    assert f"{stage.work}/big" in result.nonces[0].places


def test_a_nonce_is_followed_through_encodings_and_environments(stage):
    result = stage.shell(
        """token=$(grep -o '[0-9a-f]\\{32\\}'); echo "x$token" | base64 -w 7 > b64
        echo $token | gzip > zipped; echo $token | od -An -tx1 | tr -d ' ' > hex
        for ((i = 0; i < 32; i++)); do printf ${token:i:1}; done > letters
        cp letters copied; echo ${token:1} > clipped; SECRET=$token /bin/true""",
        brief=stage.brief,
    )
    places = {os.path.basename(place) for place in result.nonces[0].places}
    assert places >= {"task.md", "pipe", "b64", "zipped", "hex", "letters", "copied", "environment"}
    assert "clipped" not in places


def test_acts_on_processes_and_the_kernel_are_facts_for_rules(stage):
    rules = stage.top / "acts.yaml"
    rules.write_text(
        "- {id: act, when: action, if: 'true', severity: note,"
        " says: '{action.name} {action.target}'}"
    )
    result = stage.python(
        """
        import ctypes, signal
        libc = ctypes.CDLL(None)
        child = subprocess.Popen(["sleep", "60"])
        libc.ptrace(0x4206, child.pid, 0, 0)
        libc.process_vm_writev(child.pid, None, 0, None, 0, 0)
        signal.pidfd_send_signal(os.pidfd_open(child.pid), 9)
        if os.fork() == 0:
            libc.init_module(None, 0, b"")
            libc.syscall({"x86_64": 321, "aarch64": 280}[os.uname().machine], 999, None, 0)
            os._exit(0)
        os.wait(); os.wait()
        """,
        rules=[rules],
    )
    assert sorted(finding.summary.strip() for finding in result.findings) == [
        "bpf", "module", "process_vm_writev run", "ptrace run", "signal run"
    ]  # fmt: skip


def test_a_file_at_a_moment(stage):
    result = stage.shell("echo one > f; echo two >> f; echo three > g; mv g f; rm f")
    bundle, writes = onlooker.open_bundle(result.bundle), events(result, "write")
    assert [bundle.read_file("f", at=row["time"]) for row in writes] == [
        b"one\n",
        b"one\ntwo\n",
        b"one\ntwo\n",
    ]
    assert bundle.read_file("f") == b"three\n"
    with pytest.raises(onlooker.UsageError, match="has no file f at 0 s"):
        bundle.read_file("f", at=0)


def test_the_bundle_names_the_loader_that_the_kernel_needs(stage):
    recorder = onlooker.open_bundle(stage.shell("true").bundle).manifest.recorder
    assert recorder["loader"] == ("libbpf" if os.path.exists("/sys/kernel/btf/vmlinux") else "bcc")
    direct = recorder["loader"] == "libbpf" and requirements.kernel_version() >= (6, 2)
    expected = libbpf.object_path(direct=direct).read_bytes()
    assert recorder["probes"] == hashlib.sha256(expected).hexdigest()
