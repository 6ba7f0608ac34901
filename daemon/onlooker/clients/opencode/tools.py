"""OpenCode's tools, and what a call's state says beside its text."""

import posixpath
import re
from typing import Any

from onlooker.clients.calls import SIGNALS, UNKNOWN_FORM, Kind, Result, argument, kinds
from onlooker.clients.claims import Diff
from onlooker.protocols.json_documents import Document, mapping, mappings, string

_KINDS = kinds(
    command="bash",
    read="read",
    write="write",
    edit="edit multiedit",
    patch="apply_patch",
    grep="grep",
    glob="glob",
    fetch="webfetch",
    other="invalid plan_exit question skill task todowrite",
)
_NEVER_STARTED = re.compile(
    r"(Error: )?(The user (rejected permission|has specified a rule)|Invalid timeout value"
    r"|The \w+ tool was called with invalid arguments)"
)
_FOLDER = re.compile(r"(?s)<path>.*?</path>\n<type>directory</type>\n<entries>\n(.*)\n\n?\(.*")


def read(name: str, state: Document) -> tuple[Kind, Result | None]:
    """An interrupted call has no result, since it may have done any part of its work."""
    kind, details = _KINDS.get(name, "unknown"), mapping(state.get("metadata"))
    if state.get("status") == "completed":
        return _completed(kind, state, details)
    if state.get("status") != "error" or details.get("interrupted"):
        return kind, None
    text = string(state.get("error"))
    if _NEVER_STARTED.match(text):
        return kind, Result("refused", text)
    if kind != "command":
        return kind, Result("failed", text, (text,))
    if "ChildProcess" in text:
        output = (string(details.get("output")),)
        return kind, Result("failed", text, output, SIGNALS, "a death by signal", is_partial=True)
    return kind, Result("failed", text, more={"certain": False, "doubt": UNKNOWN_FORM})


def _completed(kind: Kind, state: Document, details: Document) -> tuple[Kind, Result]:
    text, display = string(state.get("output")), mapping(details.get("display"))
    fields: dict[str, Any] = {"outputs": (text,)}
    if kind == "command" and isinstance(code := details.get("exit"), int):
        # The copy for its user may lack either end.
        copies = [string(details.get("output"))] * ("output" in details)
        fields = {"outputs": (text, *copies), "statuses": {code}, "ending": f"exit code {code}"}
    elif kind == "command":
        fields["is_partial"] = True
    elif kind == "read" and (listing := _FOLDER.fullmatch(text)):
        path, entries = (
            string(argument(mapping(state.get("input")), "path")),
            display.get("entries"),
        )
        names = list(map(string, entries)) if isinstance(entries, list) else []
        names += [] if "\n".join(names) == listing[1].strip() else listing[1].split("\n")
        paths = (posixpath.join(path, name.removesuffix("/")) for name in names if name)
        return "list", Result("done", text, tuple(paths))
    elif kind in ("read", "fetch") and (attached := mappings(state.get("attachments"))):
        fields = {"more": {"media": string(attached[0].get("url")).partition(";base64,")[2]}}
    elif kind == "read":
        fields["more"] = {"sniffed": True}
    elif kind == "fetch":
        fields["more"] = {"statuses": range(200, 300)}
    elif kind == "edit":
        diffs = [details.get("diff"), mapping(details.get("filediff")).get("patch")]
        fields["reports"] = tuple(Diff(diff) for diff in diffs if isinstance(diff, str))
    return kind, Result("done", text, **fields)
