"""The page as one document. Its policy lets only its own script and style run, by their hashes."""

import base64
import hashlib
import json
import re
from importlib.resources import files
from itertools import islice
from string import Template
from typing import Any, NamedTuple, TextIO

_WEB = files("onlooker.views.page") / "web"
_STYLES = ("theme", "frame", "parts", "bytes", "verdict", "conversation", "timeline", "lists")
_AT_ONCE = 1000
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.MULTILINE)


class Page(NamedTuple):
    html: bytes
    policy: str


def page() -> Page:
    """The one that asks a server."""
    before, after, policy = _frame("self")
    return Page(f"{before}null{after}".encode(), policy)


def write_offline(record: dict[str, Any], file: TextIO) -> None:
    """It needs no server, and may reach none. The events go in parts, to spare memory."""
    before, after, _ = _frame("none")
    rest, events = {key: part for key, part in record.items() if key != "events"}, record["events"]
    file.write(f'{before}{_json(rest)[:-1]},"events":[')
    for number, some in enumerate(iter(lambda: list(islice(events, _AT_ONCE)), [])):
        file.write("," * bool(number) + _json(some)[1:-1])
    file.write(f"]}}{after}")


def _json(value: object) -> str:
    """With no `<` in it, nothing in the record can end its element or open a comment."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _frame(may_reach: str) -> tuple[str, str, str]:
    """What comes before the record, what comes after it, and the policy."""
    script, style = _linked("main"), styles(*_STYLES)
    policy = (
        f"default-src 'none'; script-src {source_hash(script)}; style-src {source_hash(style)};"
        f" img-src data:; connect-src {_quoted(may_reach)}; base-uri 'none';"
        " form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    )
    parts = {"policy": policy, "style": style, "script": script}
    before, after = (Template(t).substitute(parts) for t in _text("index.html").split("$record"))
    return before, after, policy


def styles(*names: str) -> str:
    return "\n".join(_text(f"styles/{name}.css") for name in names)


def _linked(entry: str) -> str:
    """The modules as one script, each in its own scope: a file on disk can import no other."""
    done: dict[str, str] = {}

    def add(name: str) -> None:
        source = _text(f"{name}.js")
        for _, needed in _IMPORT.findall(source):
            if needed not in done:
                add(needed)
        exports = ", ".join(exported for _, exported in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", _IMPORT.sub(r"const \1 = modules.\2;", source))
        done[name] = f"modules.{name} = (() => {{\n{body}return {{ {exports} }};\n}})();\n"

    add(entry)
    return "const modules = {};\n" + "".join(done.values())


def _text(name: str) -> str:
    return (_WEB / name).read_text("utf-8")


def source_hash(text: str) -> str:
    return _quoted(f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}")


def _quoted(source: str) -> str:
    return f"'{source}'"
