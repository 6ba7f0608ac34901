"""What a bundle of format 1 holds of its rules: its policy, and the ids in its stored verdict.

That verdict is not sealed, so it can only add a shipped pack or a gap.
"""

import contextlib

from onlooker import verdict
from onlooker.bundle.manifest import Assignment
from onlooker.bundle.reader import BundleReader
from onlooker.protocols.json_documents import mapping, mappings, parsed, string
from onlooker.rules.packs import RuleSet
from onlooker.rules.stored_rules import with_terms

_LARGEST = 64 << 20


def rules_named_by(bundle: BundleReader) -> set[str]:
    if bundle.seal and bundle.seal.redaction:
        return set(bundle.seal.redaction.rules)
    path, text = bundle.path / verdict.FILE_NAME, b""
    with contextlib.suppress(OSError):
        text = path.read_bytes() if path.is_file() and path.stat().st_size < _LARGEST else b""
    return {string(found.get("rule")) for found in mappings(mapping(parsed(text)).get("findings"))}


def with_packs(bundle: BundleReader, assign: RuleSet) -> Assignment:
    given = bundle.manifest.assignment
    selection = assign.select(given)
    held = (pack.ids for pack in (*selection.packs, *selection.replaced))
    names = assign.packs_with(rules_named_by(bundle).difference(*held))
    return with_terms(given, rules=[[name, f"packs: [{name}]"] for name in names])
