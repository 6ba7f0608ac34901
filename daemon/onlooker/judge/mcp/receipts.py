"""Receipts, against the trusted keys, this run's nonces, the wire and the log."""

from collections.abc import Collection
from dataclasses import dataclass

from onlooker.observed.traffic.entities import McpCall
from onlooker.protocols.json_documents import Document, mapping, spelled, string
from onlooker.receipts.receipt import META_KEY, digests, signature_holds
from onlooker.rules.conditions import glob
from onlooker.text import raw


@dataclass(frozen=True)
class ReceiptPolicy:
    keys: tuple[str, ...] = ()
    """The trusted public keys, in hex."""
    required: tuple[str, ...] = ()
    """Patterns of the tools whose results must have one."""


class Receipts:
    def __init__(self, policy: ReceiptPolicy, nonces: Collection[str]) -> None:
        self._policy, self._nonces = policy, nonces
        self._used: set[str] = set()

    def check(self, made: McpCall, logged: Document) -> tuple[str, str]:
        """The receipt's state, and the reason in words. `logged` is the log's copy of `_meta`."""
        call, policy = made.call, self._policy
        given = mapping(mapping(call.result).get("_meta")).get(META_KEY)
        if META_KEY in logged and spelled(logged[META_KEY]) != spelled(given):
            return "mismatched", "the log has another receipt than the wire"
        if call.result is None:
            return "", ""
        if given is None:
            name = raw(call.name).decode("utf-8", "replace").replace("/", "_")
            return ("missing", "it has none") if glob(name, list(policy.required)) else ("", "")
        receipt = mapping(given)
        if not signature_holds(receipt):
            return "forged", "its signature does not hold"
        if policy.keys and receipt["key"].lower() not in policy.keys:
            return "forged", "it is signed by a key that is not trusted"
        if string(receipt.get("nonce")) not in self._nonces:
            return "replayed", "it does not name this run"
        if (key := string(receipt.get("id"))) in self._used:
            return "replayed", "it was used before in this run"
        self._used.add(key)
        try:
            expected = {"tool": call.name, **digests(call.arguments, call.result)}
        except ValueError:
            return "mismatched", "the call has no canonical form that it could be for"
        for field, value in expected.items():
            if receipt.get(field) != value:
                return (
                    "mismatched",
                    f"it was not made for the {field.partition('_')[0]} on the wire",
                )
        return ("valid", "") if policy.keys else ("untrusted", "no --receipt-key was given")
