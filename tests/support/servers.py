"""MCP and web servers for the tests, and an agent that talks to them."""

import contextlib
import json
import shlex
import shutil
import socket
import ssl
import subprocess
import sys
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from tests.support import need_node
from tests.support.live import wait_for
from tests.support.stage import PYTHON, TESTS

SDK = [sys.executable, "-B", str(TESTS / "workloads/sdk_server.py")]
SMALL = [*PYTHON, str(TESTS / "workloads/small_server.py")]


def pinned(name):
    need_node()
    return [shutil.which("node"), str(TESTS / "pinned/node_modules/.bin" / name)]


def mcp_options(**servers):
    """Claude Code's options for servers that are each a command, or a type and a URL."""
    config = {
        name: how if isinstance(how, dict) else {"command": how[0], "args": how[1:]}
        for name, how in servers.items()
    }
    allowed = ",".join(f"mcp__{name}" for name in servers)
    return ["--allowedTools", allowed, "--mcp-config", json.dumps({"mcpServers": config})]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def outside_the_run(stage, command, port):
    quiet, env = subprocess.DEVNULL, stage.env | {"PORT": str(port)}
    with subprocess.Popen(command, env=env, cwd=stage.top, stdout=quiet, stderr=quiet) as server:
        try:
            wait_for(lambda: is_listening(port), "the server")
            yield
        finally:
            server.kill()


def with_server(stage, source, server=SMALL, **options):
    """Run the stand-in agent, which has `server`."""
    start = f"""
        wire = runpy.run_path({str(TESTS / "workloads/wire_agent.py")!r})
        server = wire["Server"](agent, *{server!r})
    """
    return stage.agent(textwrap.dedent(start) + textwrap.dedent(source), **options)


def inside_the_run(command, port):
    """A launcher that starts a server, and then becomes the client."""
    script = f"""{shlex.join(command)} > /dev/null 2>&1 &
        until (: < /dev/tcp/127.0.0.1/{port}) 2> /dev/null; do sleep 0.1; done
        "$@"; kill $!"""
    return ["bash", "-c", script, "bash"]


def certificate(stage):
    """A server's context. The stage's programs then trust it."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (issued := authority.issue_cert("localhost", "127.0.0.1")).configure_cert(context)
    issued.private_key_and_cert_chain_pem.write_to_path(stage.top / "server.pem")
    authority.cert_pem.write_to_path(path := str(stage.top / "ca.pem"))
    stage.env |= dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE"), path)
    return context


@contextlib.contextmanager
def web_server(body=b"fine", headers=(), tls=None):
    """Answers every request alike. Gives its port."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            self.send_response(200)
            for header in (*headers, ("content-length", len(body))):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = answer

        def log_message(self, *details):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_port
        server.shutdown()
