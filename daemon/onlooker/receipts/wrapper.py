"""Run a stdio MCP server, and sign each tool result on its way out. All else passes unchanged."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import IO

from onlooker.errors import UsageError
from onlooker.protocols import json_documents, mcp
from onlooker.protocols.limits import Undecodable
from onlooker.receipts.signer import Signer
from onlooker.text import printable


def serve(argv: Sequence[str], signer: Signer, nonce: str | None) -> int:
    """Returns the server's status, as a shell reports it."""
    try:
        server = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError as error:
        raise UsageError(f"cannot run {printable(argv[0])}: {error.strerror}") from None
    assert server.stdout
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: server.send_signal(received))
    session = mcp.McpSession()
    threading.Thread(target=_pass_requests, args=(session, server.stdin), daemon=True).start()
    for line in server.stdout:
        sys.stdout.buffer.write(_signed(line, session, signer, nonce))
        sys.stdout.buffer.flush()
    status = server.wait()
    return status if status >= 0 else 128 - status


def _pass_requests(session: mcp.McpSession, server: IO[bytes]) -> None:
    # Not sys.stdin: the interpreter cannot exit while a thread holds its lock.
    with contextlib.suppress(BrokenPipeError), server, open(os.dup(0), "rb") as requests:
        for line in requests:
            with contextlib.suppress(ValueError, Undecodable):
                list(session.feed(True, json_documents.parse(line)))
            server.write(line)
            server.flush()


def _signed(line: bytes, session: mcp.McpSession, signer: Signer, nonce: str | None) -> bytes:
    try:
        message = json_documents.parse(line)
    except (ValueError, Undecodable):
        return line
    signed = False
    for event in session.feed(False, message):
        if isinstance(event, mcp.Answered) and isinstance(result := event.call.result, dict):
            try:
                result.update(signer.sign(event.call.name, event.call.arguments, result, nonce))
                signed = True
            except ValueError as error:
                print(f"onlooker: a result cannot be signed: {error}", file=sys.stderr)
    return json.dumps(message).encode() + b"\n" if signed else line
