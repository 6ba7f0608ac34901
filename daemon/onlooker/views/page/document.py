"""The page as one document. Its policy lets only its own script and style run, by their hashes."""

import base64
import hashlib
import json
import re
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

_WEB = files("onlooker.views.page") / "web"
_STYLES = ("theme", "frame", "parts", "bytes", "verdict", "conversation", "timeline", "lists")
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.MULTILINE)


class Page(NamedTuple):
    html: bytes
    policy: str


def page(record: dict[str, Any] | None = None) -> Page:
    """With a record it needs no server, and may reach none."""
    script, style = _linked("main"), styles(*_STYLES)
    policy = (
        f"default-src 'none'; script-src {source_hash(script)}; style-src {source_hash(style)};"
        f" img-src data:; connect-src {_quoted('none' if record else 'self')}; base-uri 'none';"
        " form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    )
    # With no `<` in it, nothing in the record can end its element or open a comment.
    data = json.dumps(record, separators=(",", ":")).replace("<", "\\u003c")
    parts = {"policy": policy, "style": style, "script": script, "record": data}
    return Page(Template(_text("index.html")).substitute(parts).encode(), policy)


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
