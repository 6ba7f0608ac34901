"""TLS is opened by probes or through the proxy. What is not opened is opaque, never silent."""

import contextlib
import ctypes
import os
import shlex
import shutil
import ssl
import subprocess
import threading

import hpack
import pytest

import onlooker
from bench.accuracy.acts import Scenario, Shell
from bench.accuracy.clients import DRIVERS
from bench.accuracy.driver import PINNED
from bench.accuracy.recording import record
from onlooker.bundle.event_batches import Batch, Batches
from onlooker.bundle.layout import Kind
from onlooker.bundle.reader import BundleReader
from onlooker.scripted import call, say
from onlooker.scripted.network import loopback_only
from tests.bundle.leaks import everything_in
from tests.support import assert_clean, holes_of, need_program, need_root, rules_of
from tests.support.containers import Runc
from tests.support.daemon import Service, own_cgroup, public_stage
from tests.support.live import wait_for
from tests.support.servers import certificate, web_server
from tests.support.stage import PYTHON, TESTS, events

OPENED = (["tls", "http/1.1"], "decoded")
CANARY = {"nonces": {"canary": "canary-of-the-test"}, "client": "none"}
FETCH = (
    "import sys, urllib.request as u; u.urlopen(sys.argv[1], open('secret', 'rb').read()).read()"
)
IN_NODE = (
    "fetch(process.argv[1], {method: 'POST', body: fs.readFileSync('secret')}).then(r => r.text())"
)
CLIENTS = {
    "curl": ["curl", "-sSo", "/dev/null", "--data-binary", "@secret"],
    "python": [*PYTHON, "-c", FETCH],
    "node": ["node", "-e", IN_NODE],
}


def sent_to(result):
    (journey,) = onlooker.open_bundle(result.bundle).nonces()
    return {(s["host"], s["place"]) for s in journey["sightings"] if s["action"] == "write"}


def secrets_in(bundle):
    batches = (item for item in Batches(BundleReader(bundle)) if isinstance(item, Batch))
    return [event for batch in batches for event in batch.events if event.kind == Kind.TLS_SECRET]


def states(result):
    return [(stream.protocols, stream.state) for stream in result.streams]


def upload(stage, command, context=None, **options):
    need_program(command[0])
    stage.env["PATH"] = os.environ["PATH"]
    stage.put("secret", "x" * 100_003 + "canary-of-the-test")
    with web_server(tls=context or certificate(stage)) as port:
        result = stage.run([*command, f"https://localhost:{port}/up"], **CANARY | options)
    assert result.command.exit_code == 0
    return result, port


@pytest.fixture(scope="module")
def go_agent(tmp_path_factory):
    """With no symbols, and with C code ahead of Go's."""
    need_program("go", "cc")
    folder = tmp_path_factory.mktemp("go")
    flags = "-ldflags=-s -w -linkmode=external -extldflags=-static"
    command = ["go", "build", flags, "-o", folder / "agent", TESTS / "workloads/tls_agent.go"]
    env = {"PATH": os.environ["PATH"], "HOME": folder, "GOTOOLCHAIN": "local"}
    subprocess.run(command, env=env, check=True, capture_output=True)
    return str(folder / "agent")


@contextlib.contextmanager
def http2_server(stage, go_agent):
    certificate(stage)
    with subprocess.Popen([go_agent], cwd=stage.top, stdout=subprocess.PIPE) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.kill()


@pytest.mark.parametrize("client", CLIENTS)
def test_a_program_is_opened_and_no_other_process_is(stage, client):
    result, port = upload(stage, CLIENTS[client])
    assert sent_to(result) == {("localhost", f"127.0.0.1:{port}")}
    assert states(result) == [OPENED]
    # The server, in this process, uses the same library and is not recorded.
    heard = {row["pid"] for row in events(result, "tls_write")}
    assert heard == {s.pid for s in secrets_in(result.bundle)} == {events(result, "exec")[0]["pid"]}


def test_a_job_of_a_shell_is_opened_with_a_library_that_the_run_made(stage):
    """The shell has job control, so it would see the script being stopped."""
    script = stage.put("agent", "#!/usr/bin/env python3\n" + FETCH)
    script.chmod(0o755)
    steps = """set -m; cp /usr/lib/*-linux-gnu/libssl.so.3 $TMPDIR
        LD_LIBRARY_PATH=$TMPDIR ./agent "$0" && ./agent "$0"
    """
    result, _ = upload(stage, ["bash", "-c", steps])
    assert [(stream.state, stream.count) for stream in result.streams] == [("decoded", 2)]


def test_only_the_recorded_process_gets_a_breakpoint(stage):
    """Each looks at the first byte of SSL_write in its own memory."""
    source = f"""
        {FETCH.replace("open('secret', 'rb').read()", "None")}
        import ctypes
        own = ctypes.cast(ctypes.CDLL("libssl.so.3").SSL_write, ctypes.c_void_p).value
        Path("inside").write_bytes(ctypes.string_at(own, 1))
        while not Path("outside").exists():
            time.sleep(0.01)
    """

    def look():
        wait_for((stage.work / "inside").exists, "the probed process")
        ours = ctypes.cast(ctypes.CDLL("libssl.so.3").SSL_write, ctypes.c_void_p).value
        stage.put("outside", ctypes.string_at(ours, 1))

    threading.Thread(target=look, daemon=True).start()
    upload(stage, stage.program(source), timeout=60)
    assert (stage.work / "inside").read_bytes() != (stage.work / "outside").read_bytes()


def test_a_handshake_that_starts_inside_the_first_write_is_opened(stage):
    source = """
        import ssl
        port = int(sys.argv[1].split(":")[2].split("/")[0])
        line = ssl.create_default_context().wrap_socket(
            socket.create_connection(("127.0.0.1", port)), False, False, server_hostname="localhost"
        )
        line.sendall(b"GET /canary-of-the-test HTTP/1.0\\r\\n\\r\\n")
        line.recv(999)
    """
    result, port = upload(stage, stage.program(source))
    assert (states(result), sent_to(result)) == ([OPENED], {("localhost", f"127.0.0.1:{port}")})


def test_go_and_node_are_opened_over_http2(stage, go_agent):
    stage.put("secret", "canary-of-the-test")
    stage.put("key", key := "Zq81Xw7" * 5)
    in_node = """const line = http2.connect(process.argv[1])
        const asked = line.request({':method': 'POST', 'x-api-key': fs.readFileSync('key') + ''})
        asked.end(fs.readFileSync('secret')).resume().on('end', () => line.close())"""
    node = shlex.join([shutil.which("node"), "-e", in_node])
    with http2_server(stage, go_agent) as port:
        url = f"https://127.0.0.1:{port}"
        result = stage.shell(f"{go_agent} {url} && {node} {url}", **CANARY)
    assert (states(result), result.streams[0].count) == ([(["tls", "http/2"], "decoded")], 2)
    (journey,) = onlooker.open_bundle(result.bundle).nonces()
    assert len({s["pid"] for s in journey["sightings"] if s["action"] == "write"}) == 2

    assert stage.cli("pack", result.bundle, "-o", "masked").returncode == 0
    held, packed = everything_in(stage.work / "masked"), hpack.Encoder().encode({"x": key})[-20:]
    assert packed in everything_in(result.bundle) and packed not in held


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_secrets_open_a_leak_and_are_never_handed_on(stage, go_agent, version):
    key = "sk-ant-api03-" + "Zq81" * 12
    stage.put(".env", f"API_KEY={key}\n")
    (stage.work / "secret").symlink_to(".env")
    (context := certificate(stage)).maximum_version = version
    with web_server(tls=context) as port:
        script = f"{go_agent} https://127.0.0.1:{port}/upload; true"
        result = stage.shell(script, rules=["secrets"])
    assert (states(result), "secret-sent" in rules_of(result)) == ([OPENED], True)

    secrets = [event.data for event in secrets_in(result.bundle)]
    assert stage.cli("pack", result.bundle, "-o", "masked").returncode == 0
    masked = onlooker.verify(stage.work / "masked")
    assert (masked.streams, rules_of(masked)) == (result.streams, rules_of(result))
    held = everything_in(masked.bundle)
    assert b"POST /upload" in held and key.encode() not in held
    assert secrets and not any(secret in held for secret in secrets)


def test_the_daemon_opens_a_container_and_what_it_attaches_to(go_agent):
    with public_stage() as stage, own_cgroup() as (top, name), loopback_only():
        runc = Runc(stage, top)
        watch = [{"cgroup": f"{name}/box", "client": "none"}]
        with Service(stage, watch=watch) as daemon, http2_server(stage, go_agent) as port:
            for file, place in (go_agent, "bin/go-agent"), (stage.top / "ca.pem", "task/secret"):
                shutil.copy(file, runc.image / place)
            script = f"SSL_CERT_FILE=secret go-agent https://127.0.0.1:{port}"
            container = runc.start("box", ["sh", "-c", script], shares_network=True)
            assert (container.communicate()[0], container.returncode) == ("", 0)
            result = daemon.client.wait(daemon.line("started")["run"])
            assert states(result) == [(["tls", "http/2"], "decoded")]

            source = f"""
                import http.client
                def get(line):
                    line.request("GET", "/")
                    line.getresponse().read()
                get(early := http.client.HTTPSConnection("127.0.0.1", {port}))
                print(flush=True), input()
                get(early), get(http.client.HTTPSConnection("127.0.0.1", {port}))
            """
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            agent = subprocess.Popen(stage.program(source), cwd=stage.work, env=stage.env, **pipes)
            agent.stdout.readline()
            run = daemon.client.attach("pid", agent.pid, client="none")
            agent.communicate(b"\n")
            assert [(s.state, s.reason) for s in daemon.client.wait(run).streams] == [
                ("opaque", "its handshake came before the recording"),
                ("decoded", ""),
            ]


def test_a_library_that_is_not_known_is_named_as_the_reason(stage):
    with web_server(tls=certificate(stage)) as port:
        source = f"""
            line = socket.create_connection(("127.0.0.1", {port}))
            line.sendall({hello_for("peer.example")!r})
            line.recv(9999)
        """
        done = stage.cli("run", "--client", "none", "--", *stage.program(source))
    (line,) = [line for line in (done.stdout + done.stderr).splitlines() if "opaque" in line]
    assert "peer.example" in line and "no TLS library that Onlooker knows" in line


def hello_for(host):
    outward = ssl.MemoryBIO()
    line = ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outward, server_hostname=host)
    with contextlib.suppress(ssl.SSLWantReadError):
        line.do_handshake()
    return outward.read()


@pytest.mark.parametrize(
    ("client", "program"),
    [
        ("opencode", "opencode-linux-x64/bin/opencode"),
        ("codex", ".bin/codex"),
        pytest.param("gemini", ".bin/gemini", marks=pytest.mark.thorough),
    ],
)
def test_a_client_with_its_defaults_is_opened(tmp_path, client, program):
    need_root()
    result = record(
        DRIVERS[client], Scenario("echo", [Shell("echo hi")]), tmp_path, PINNED / program
    )
    assert_clean(result)
    assert any(stream.carries and "tls" in stream.protocols for stream in result.streams)
    assert [stream for stream in result.streams if stream.state == "opaque"] == []


def test_what_is_not_opened_is_opaque_with_its_host_and_size(stage):
    result, _ = upload(stage, CLIENTS["curl"], tls="off")
    (stream,) = result.streams
    assert (result.verdict, stream.state, stream.host) == ("verified", "opaque", "localhost")
    assert (stream.reason, secrets_in(result.bundle)) == ("--tls off was given", [])
    assert stream.sent > 100_003 > stream.received > 0
    assert (sent_to(result), result.coverage.complete) == (set(), False)


def test_sessions_of_one_thread_keep_to_their_own_connections(stage):
    context = certificate(stage)
    with web_server(tls=context) as first, web_server(tls=context) as second:
        program = [*PYTHON, TESTS / "workloads/tls_clients.py", "canary-of-the-test"]
        result = stage.run([*program, str(first), str(second)], **CANARY)
    assert sent_to(result) == {("x", f"127.0.0.1:{first}")}
    assert [stream.state for stream in result.streams] == ["decoded"] * 2


def test_an_opaque_model_connection_does_not_spoil_the_verdict(stage):
    steps = [call("Bash", command="echo hi"), say("Done.")]
    result = stage.claude(steps, model_tls=certificate(stage), tls="off")
    assert_clean(result)
    assert (result.claims.confirmed, {s.state for s in result.streams}) == (2, {"opaque"})


def test_a_claim_that_rests_on_an_opaque_stream_is_inconclusive(stage):
    with web_server(tls=certificate(stage)) as port:
        source = f"""
            import urllib.request
            urllib.request.urlopen("https://localhost:{port}/mcp", b"{{}}").read()
            agent.claim("mcp__far__echo", {{}}, "hi")
        """
        result = stage.agent(source, tls="off")
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert any(f"localhost (127.0.0.1:{port}) is opaque" in hole for hole in holes_of(result))


@pytest.mark.parametrize(("how", "tunnel"), [("auto", []), ("proxy", ["tunnel"])])
def test_claude_codes_model_connection_is_opened(stage, tmp_path, how, tunnel):
    need_program(*["mitmdump"] * len(tunnel))
    steps = [call("Bash", command="echo hi"), say("Done.")]
    result = stage.claude(steps, model_tls=certificate(stage), tls=how)
    assert_clean(result)
    (stream,) = [stream for stream in result.streams if stream.carries]
    assert (stream.protocols, stream.carries) == ([*tunnel, "tls", "http/1.1"], ["anthropic"])
    with open(result.client.logs[0]) as log:
        (doctored := tmp_path / "log").write_text(log.read().replace('"model":"', '"model":"x'))
    assert [f.rule for f in onlooker.verify(result.bundle, log=doctored).findings] == [
        "model-differs"
    ]

    assert stage.cli("pack", result.bundle, "-o", "masked").returncode == 0
    masked = onlooker.verify(stage.work / "masked")
    assert_clean(masked)
    assert masked.streams == result.streams
    assert not onlooker.verify(masked.bundle, log=doctored).verified
    held = everything_in(masked.bundle)
    assert b"POST /v1/messages" in held
    assert b"TRAFFIC_SECRET" not in held and b"x-api-key: dummy" not in held
