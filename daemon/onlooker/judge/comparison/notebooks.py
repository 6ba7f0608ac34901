"""What a read shows of a notebook, and what an edit of one cell does to it."""

import re

from onlooker.clients.claims import Difference, Undecidable
from onlooker.protocols.json_documents import Document, mapping, mappings, parsed, spelled, string
from onlooker.text import raw

_CELL = re.compile(
    r'(?s)<cell id="([^"]*)">(?:<cell_type>\w+</cell_type>)?(?:<language>[^<]*</language>)?'
    r'(.*?)</cell id="\1">'
)


def read_differs(text: str, data: bytes) -> Difference | None:
    """The cells' sources. Their outputs are shortened and encoded anew."""
    actual = [_source(cell) for cell in mappings(mapping(parsed(data)).get("cells"))]
    if any("</cell" in source for source in actual):
        raise Undecidable("the notebook holds the marks that the client puts around a cell")
    claimed = [source for _, source in _CELL.findall(text)]
    return (
        None if claimed == actual else Difference(*(raw("\n".join(c)) for c in (claimed, actual)))
    )


def edit_differs(asked: Document, earlier: bytes, after: bytes) -> Difference | None:
    old, new = (mapping(parsed(data)) for data in (earlier, after))
    expected = {**old, "cells": _edited(mappings(old.get("cells")), asked, new)}
    return (
        None if spelled(expected) == spelled(new) else Difference(spelled(expected), spelled(new))
    )


def _edited(cells: list[Document], asked: Document, result: Document) -> list[Document]:
    mode, key = asked.get("edit_mode") or "replace", string(asked.get("cell_id"))
    ids = [cell.get("id") for cell in cells]
    numbered = re.fullmatch(r"cell-(\d{1,9})", key)
    at = ids.index(key) if key in ids else int(numbered[1]) if numbered else 0
    if mode == "delete":
        return cells[:at] + cells[at + 1 :]
    source = {"source": asked.get("new_source")}
    fresh: Document = {"execution_count": None, "outputs": []}
    if mode == "replace" and at < len(cells):
        kind = asked.get("cell_type") or cells[at].get("cell_type")
        cell = {**cells[at], **source, "cell_type": kind}
        cell |= fresh if "code" in (kind, cells[at].get("cell_type")) else {}
        made = mappings(result.get("cells"))[at : at + 1]
        if kind != "code" and made and "outputs" not in made[0]:
            cell = {name: value for name, value in cell.items() if name not in fresh}
        return [*cells[:at], cell, *cells[at + 1 :]]
    at += bool(key) and mode == "insert"
    kind = asked.get("cell_type") or "code"
    cell = {"cell_type": kind, "metadata": {}, **source, **(fresh if kind == "code" else {})}
    for made_up in mappings(result.get("cells"))[at : at + 1]:
        cell |= {"id": made_up["id"]} if "id" in made_up else {}
    return [*cells[:at], cell, *cells[at:]]


def _source(cell: Document) -> str:
    source = cell.get("source")
    return "".join(map(string, source)) if isinstance(source, list) else string(source)
