"""mitmproxy beside the run, for clients whose TLS cannot be probed.

Only its key log is kept. The bytes are still the kernel's, and the verifier opens them.
"""

import contextlib
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from onlooker.errors import HostError
from onlooker.recorder.agent_user import Identity
from onlooker.text import printable

_TRUST = (
    "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
)  # fmt: skip
_PROXY = ("HTTPS_PROXY", "https_proxy")
_START_TIMEOUT = 60


@dataclass(frozen=True)
class Proxy:
    environment: dict[str, str]
    """What sends the agent through it, and makes the agent trust it."""
    key_log: bytes


@contextlib.contextmanager
def running(environment: Mapping[str, str], user: Identity | None) -> Iterator[Proxy]:
    """It runs as the agent's user, and trusts and goes through what the agent would have."""
    program = shutil.which("mitmdump")
    if program is None:
        raise HostError("--tls proxy needs mitmdump on PATH: install mitmproxy")
    with tempfile.TemporaryDirectory(prefix="onlooker-proxy-") as name:
        folder, port = Path(name).resolve(), _free_port()
        upstream = _certificates(environment)
        (folder / "upstream.pem").write_bytes(upstream)
        settings = {"confdir": folder, "flow_detail": 0, "upstream_cert": "false"}
        settings |= {"ssl_verify_upstream_trusted_ca": folder / "upstream.pem"}
        # As plain TCP, so that it neither buffers nor rewrites what it passes on.
        command = [program, "--listen-host", "127.0.0.1", "-p", str(port), "--tcp-hosts", "."]
        command += [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
        if outer := next(filter(None, map(environment.get, _PROXY)), None):
            command += ["--mode", f"upstream:{outer}"]
        if user:
            os.chown(folder, user.uid, user.gid)
        with (
            tempfile.TemporaryFile() as messages,
            subprocess.Popen(
                command,
                env={"PATH": os.defpath, "HOME": name, "SSLKEYLOGFILE": str(folder / "keys")},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=messages,
                stderr=messages,
                start_new_session=True,
                user=user.uid if user else None,
                group=user.gid if user else None,
                extra_groups=user.groups if user else None,
            ) as process,
        ):
            try:
                if not _comes_up(process, port, folder / "mitmproxy-ca-cert.pem"):
                    messages.seek(0)
                    cause = b"".join(messages.read().strip().splitlines()[-1:])
                    raise HostError(f"mitmdump did not start: {printable(cause, 300)}")
                own = (folder / "mitmproxy-ca-cert.pem").read_bytes()
                with (folder / "trusted.pem").open("xb") as trusted:
                    trusted.write(own + upstream)
                variables = dict.fromkeys(_TRUST, str(folder / "trusted.pem"))
                variables |= dict.fromkeys(_PROXY, f"http://127.0.0.1:{port}")
                yield Proxy(variables, bytes(folder / "keys"))
            finally:
                process.kill()


def _certificates(environment: Mapping[str, str]) -> bytes:
    system = ssl.get_default_verify_paths().openssl_cafile
    paths = dict.fromkeys([*filter(None, map(environment.get, _TRUST)), system])
    return b"\n".join(Path(path).read_bytes() for path in paths if os.path.isfile(path))


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _comes_up(process: "subprocess.Popen[bytes]", port: int, certificate: Path) -> bool:
    deadline = time.monotonic() + _START_TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if certificate.exists() and probe.connect_ex(("127.0.0.1", port)) == 0:
                return True
        time.sleep(0.05)
    return False
