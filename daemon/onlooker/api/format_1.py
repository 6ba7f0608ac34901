"""What a bundle of format 1 holds of its rules: its policy, and the ids in its stored verdict.

That verdict is not sealed, so it can only add a shipped pack or a gap.
"""

import contextlib

from onlooker.evidence.manifest import Assignment
from onlooker.evidence.reader import Evidence
from onlooker.judge import verdict
from onlooker.judge.packs import Rulebook
from onlooker.judge.terms import with_terms
from onlooker.wire.documents import mapping, mappings, parsed, string

_LARGEST = 64 << 20


def rules_named_by(evidence: Evidence) -> set[str]:
    if evidence.seal and evidence.seal.redaction:
        return set(evidence.seal.redaction.rules)
    path, text = evidence.path / verdict.FILE_NAME, b""
    with contextlib.suppress(OSError):
        text = path.read_bytes() if path.is_file() and path.stat().st_size < _LARGEST else b""
    return {string(found.get("rule")) for found in mappings(mapping(parsed(text)).get("findings"))}


def with_packs(evidence: Evidence, book: Rulebook) -> Assignment:
    given = evidence.manifest.assignment
    selection = book.select(given)
    held = (pack.ids for pack in (*selection.packs, *selection.replaced))
    names = book.homes_of(rules_named_by(evidence).difference(*held))
    return with_terms(given, rules=[[name, f"packs: [{name}]"] for name in names])
