"""A message as passages of plain text, each with what introduces it."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

Kind = Literal["prose", "heading", "item", "row", "output"]
CODE = "`[^`]{1,300}`"
QUOTED = "\ufffc"
"""Stands for a quotation, or for what is struck out."""

# Left to the parser, emphasis would take `__init__.py` and `src/*.py` apart.
_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("emphasis")
_DOT = re.compile(r"(?m)^( {0,12})\u2022 ")
_EMPHASIS = re.compile(rf"({CODE})|\*\*|(?<!\S)\*(?=\w)|(?<=[\w.])\*(?![\w.])|(?<!\w)__(?=\w+ )")
_QUOTE = re.compile(
    rf"({CODE})|(?<!\w)['\"]([\w~.-]{{0,99}}[/.][\w./-]{{1,200}})['\"]"
    r"|\"[^\"]*\"?|\u201c[^\u201d]*\u201d?|\u00ab[^\u00bb]*\u00bb?|(?<!\w)'(?:[^']|'(?=\w))*'?"
)
_LEAD = re.compile(r"\*\*[^*]{1,200}\*\*|.*:(?:\*\*)?")


class Passage(NamedTuple):
    text: str
    kind: Kind
    line: int
    section: str = ""
    """The heading that it is under."""
    lead: str = ""
    """The heading, or the line with a colon, that announces it."""
    parents: tuple[str, ...] = ()
    """The items that it is within, or its table's head."""


def passages(message: str) -> Iterator[Passage]:
    message = _DOT.sub(r"\1- ", message.replace("\u2019", "'").replace("\u2018", "'"))
    section, lead, was_shown = "", "", False
    for block in SyntaxTreeNode(_PARSER.parse(message)).children:
        for found in _in_block(block, ()):
            is_shown = block.type not in ("heading", "paragraph")
            # What a lead announced is over once prose follows its list, table or output.
            lead, was_shown = "" if was_shown and not is_shown else lead, is_shown
            if block.type == "heading":
                section, lead = found.text, ""
            yield found._replace(section=section, lead=lead)
            lead = found.text if found.kind == "heading" else lead


def _in_block(block: SyntaxTreeNode, parents: tuple[str, ...]) -> Iterator[Passage]:
    line = block.map[0] if block.map else 0
    if block.type in ("fence", "code_block"):
        yield Passage(block.content, "output", line, parents=parents)
    elif block.type == "blockquote":
        quoted = (node.content for node in block.walk() if node.type in ("inline", "fence"))
        yield Passage("\n".join(quoted), "output", line, parents=parents)
    elif block.type in ("heading", "paragraph"):
        for text in _lines(block):
            is_heading = block.type == "heading" or _LEAD.fullmatch(text)
            kind: Kind = "item" if parents else "heading" if is_heading else "prose"
            yield Passage(_plain(text), kind, line, parents=parents)
    elif block.type == "table":
        rows = (node for node in block.walk() if node.type == "tr")
        head, *body = (": ".join(filter(None, map(_flat, row.children))) for row in rows)
        yield from (Passage(text, "row", line, parents=(*parents, head)) for text in body)
    elif block.type in ("bullet_list", "ordered_list"):
        for item in block.children:
            above = parents or ("",)
            for child in item.children:
                yield from _in_block(child, above)
                above = (*above, _flat(child)) if child.type == "paragraph" else above


def _lines(block: SyntaxTreeNode) -> Iterator[str]:
    """A sentence runs on into the next line, unless its own line is a lead."""
    text = _QUOTE.sub(_unquoted, "".join(map(_inline, block.children)))
    held: list[str] = []
    for line in text.split("\n"):
        held.append(line.strip())
        if _LEAD.fullmatch(held[-1]):
            yield " ".join(held)
            held = []
    yield from [" ".join(held)] if held else ()


def _inline(node: SyntaxTreeNode) -> str:
    if node.type == "code_inline":
        return f"`{node.content.replace('`', '')}`"
    if node.type in ("inline", "link"):
        return "".join(map(_inline, node.children))
    return {"softbreak": "\n", "hardbreak": "\n", "s": QUOTED}.get(node.type) or node.content


def _unquoted(found: re.Match[str]) -> str:
    """A path keeps its name in quotes too."""
    return found[1] or (f"`{found[2]}`" if found[2] else QUOTED)


def _flat(block: SyntaxTreeNode) -> str:
    return _plain(" ".join(_lines(block)))


def _plain(text: str) -> str:
    return " ".join(_EMPHASIS.sub(lambda found: found[1] or "", text).split()).removesuffix(":")
