"""Looking for a secret as the receiver of an export or a page could."""

import base64
import contextlib
import json
import re
import zlib
from collections import defaultdict
from urllib.parse import quote

from ahocorasick_rs import BytesAhoCorasick

from tests.bundle import checker

PIECE = 16


def everything_in(bundle):
    """Read with none of the product's code: frames, streams, files by position, and inflated."""
    seal, manifest, frames = checker.check(bundle)
    streams, placed = defaultdict(bytes), defaultdict(dict)
    for piece in checker.transfers(manifest, frames):
        streams[piece["file"], piece["kind"]] += piece["data"]
        placed[piece["file"]][piece["position"] + piece["at"]] = piece["data"]
    texts = [json.dumps([seal, manifest]).encode(), *(body for _, body in frames)]
    texts += [*streams.values(), *(b"".join(map(at.get, sorted(at))) for at in placed.values())]
    return searchable(texts)


def searchable(texts):
    for text in list(texts):
        for start in re.finditer(rb"\x1f\x8b\x08|\A\x78", text):
            with contextlib.suppress(zlib.error):
                texts.append(zlib.decompressobj(47).decompress(text[start.start() :]))
    return re.sub(rb"\\\\*n", b"", b"\xff".join(texts)).translate(None, b"\r\n")


def traces(secret, text):
    """The encodings in which any 16 characters of the secret are in the text."""
    names = {}
    for start in range(len(secret) - PIECE + 1):
        piece = secret[start : start + PIECE]
        forms = {
            "plain": piece.encode(),
            "hex": piece.encode().hex().encode(),
            "url": quote(piece, safe="").encode(),
            "utf-16": piece.encode("utf-16-le"),
            "base64": base64.b64encode(piece.encode()[:15]),
        }
        for name, form in forms.items():
            names.setdefault(form, set()).add(name)
    needles = list(names)
    hits = BytesAhoCorasick(needles).find_matches_as_indexes(text, overlapping=True)
    return set().union(*(names[needles[number]] for number, _, _ in hits))


def joined_in(page):
    """What each file or peer was sent, as a reader of the HTML file could put it together."""
    embedded = json.loads(re.search(rb'id="record"[^>]*>(.*?)</script>', page, re.DOTALL)[1])
    streams, placed = defaultdict(str), defaultdict(dict)
    for event in (event for event in embedded["events"] if event.get("data")):
        streams[event["path"], event["kind"]] += event["data"]
        placed[event["path"]][event["details"].get("position") or 0] = event["data"]
    texts = [*streams.values(), *("".join(map(at.get, sorted(at))) for at in placed.values())]
    texts += (content["data"] or "" for content in embedded["contents"].values())
    return searchable([text.encode("utf-8", "surrogateescape") for text in texts])
