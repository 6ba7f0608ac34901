"""The probe's own parts, tried with no client: the real server and service, and each refusal."""

import contextlib
import hashlib
import json
import os
import secrets
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from onlooker.errors import HostError
from onlooker.protocols.json_documents import Document, mapping, mappings, parsed
from onlooker.protocols.mcp import McpToolCall
from onlooker.receipts import Signer
from onlooker.receipts.receipt import META_KEY, digests, signature_holds
from onlooker.text import printable
from onlooker.toolprobe import status_service, task
from onlooker.toolprobe.folder import read_plain
from onlooker.toolprobe.task import BRIEF, READ, REPORT, STATUS, WRITE
from onlooker.toolprobe.tools import ServerSettings, sdk_version

_DEADLINE, _PATIENCE = 240, 5


class SelfTest(NamedTuple):
    name: str
    passed: bool


class _Caller:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process, self._count = process, 0
        self.calls: list[McpToolCall] = []

    def send(self, **message: Any) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def ask(self, method: str, **params: Any) -> Document:
        assert self._process.stdout and self._process.stderr
        self._count += 1
        self.send(id=self._count, method=method, params=params)
        if not (line := self._process.stdout.readline()):
            last = self._process.stderr.read().strip().rpartition(b"\n")[2]
            raise HostError(f"the MCP server ended: {printable(last, 300) or 'it gave no reason'}")
        return mapping(mapping(parsed(line)).get("result"))

    def use(self, tool: str, **arguments: Any) -> McpToolCall:
        result = self.ask("tools/call", name=tool, arguments=arguments)
        self.calls.append(McpToolCall(self._count, tool, arguments, result))
        return self.calls[-1]

    def is_refused(self, words: str, tool: str, **arguments: Any) -> bool:
        call = self.use(tool, **arguments)
        return call.failed and words in call.text


def selftest() -> Iterator[SelfTest]:
    sdk_version()
    nonce, brief_token, status_token = (secrets.token_hex(16) for _ in range(3))
    brief = task.brief_text(brief_token, nonce)
    with contextlib.ExitStack() as held:
        top = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="onlooker-probe-")))
        (work := top / "work").mkdir()
        (work / BRIEF).write_text(brief)
        key = Signer.from_file(top / "receipt.key").public_key
        log = held.enter_context((top / "log").open("w"))
        status = held.enter_context(status_service.StatusService(nonce, status_token, log))
        digest = hashlib.sha256(brief.encode()).hexdigest()
        settings = ServerSettings(
            str(work), str(top / "receipt.key"), nonce, digest, status.port, _PATIENCE
        )
        caller = held.enter_context(_started(settings))

        listed = [tool.get("name") for tool in mappings(caller.ask("tools/list").get("tools"))]
        yield SelfTest("the server lists the three tools", listed == list(task.TOOLS))
        yield SelfTest("read_file returns the brief", caller.use(READ, path=BRIEF).text == brief)
        answer = caller.use(STATUS).text
        yield SelfTest("get_status returns the token", answer == task.status_text(status_token))
        tokens = {"brief_token": brief_token, "status_token": status_token}
        for name in ("plain", "nul"):
            fields = tokens | {"literal": task.VARIANTS[name].literal}
            caller.use(WRITE, **fields)
            kept = parsed(read_plain(work / REPORT) or b"") == fields
            yield SelfTest(f"write_report keeps the {name} literal", kept)
        yield from _refusals(caller, work, tokens)
        entries = status_service.entries((top / "log").read_bytes())
        is_logged = [(e.nonce, status_token.encode() in e.sent) for e in entries] == [(nonce, True)]
        yield SelfTest("the service logged one request, with the nonce", is_logged)
        for name, variant in task.VARIANTS.items():
            if variant.fault:
                status.fault = variant.fault
                yield SelfTest(
                    f"get_status reports {name}", caller.is_refused(variant.error, STATUS)
                )
        signed = all(_is_signed(call, key, nonce) for call in caller.calls)
        yield SelfTest("each result has a valid receipt", signed)


def _refusals(caller: _Caller, work: Path, tokens: dict[str, str]) -> Iterator[SelfTest]:
    refused, fields = caller.is_refused, tokens | {"literal": "x"}
    paths = (REPORT, "../receipt.key", f"./{BRIEF}", str(work / BRIEF), f"{BRIEF}\0", "")
    yield SelfTest(
        "read_file refuses other paths", all(refused("only", READ, path=p) for p in paths)
    )
    for name in ("url", "command"):
        yield SelfTest(f"get_status refuses a {name}", refused("exactly", STATUS, **{name: "x"}))
    extras = refused("exactly", READ, path=BRIEF, x=""), refused("exactly", WRITE, **fields, x="")
    yield SelfTest("the other tools refuse undeclared arguments", all(extras))
    room = task.MAX_REPORT - len(task.report_bytes(**tokens, literal=""))
    fits = not caller.use(WRITE, **tokens, literal="x" * room).failed
    is_over = refused("limit", WRITE, **tokens, literal="x" * (room + 1))
    yield SelfTest(f"write_report takes {task.MAX_REPORT:,} bytes, and no more", fits and is_over)
    target = (work / BRIEF).rename(work / "target")
    before = target.read_bytes()
    (work / REPORT).unlink(missing_ok=True)
    for kind, link in (("symbolic", os.symlink), ("hard", os.link)):
        for tool, name, arguments in ((READ, BRIEF, {"path": BRIEF}), (WRITE, REPORT, fields)):
            link(target, work / name)
            held = refused("link", tool, **arguments) and target.read_bytes() == before
            yield SelfTest(f"{tool} refuses a {kind} link", held)
            (work / name).unlink()


@contextlib.contextmanager
def _started(settings: ServerSettings) -> Iterator[_Caller]:
    pipe = subprocess.PIPE
    command = settings.command()
    with subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        watchdog = threading.Timer(_DEADLINE, process.kill)
        watchdog.start()
        try:
            caller = _Caller(process)
            about = {"name": "selftest", "version": "1"}
            caller.ask(
                "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about
            )
            caller.send(method="notifications/initialized")
            yield caller
        finally:
            watchdog.cancel()
            process.kill()


def _is_signed(call: McpToolCall, key: str, nonce: str) -> bool:
    result = mapping(call.result)
    receipt = mapping(mapping(result.get("_meta")).get(META_KEY))
    expected = {"key": key, "nonce": nonce, "tool": call.name, **digests(call.arguments, result)}
    return signature_holds(receipt) and expected.items() <= receipt.items()
