"""One adapter for each client: where its log is, and how to read it."""

import os
from collections.abc import Iterator, Mapping, Sequence

from onlooker.clients import install_info
from onlooker.clients.adapter import Adapter
from onlooker.clients.atif import Atif
from onlooker.clients.claude_code import ClaudeCode
from onlooker.clients.codex import Codex
from onlooker.clients.gemini import EarlyGemini, Gemini
from onlooker.clients.generic import Generic
from onlooker.clients.inspect_ai import Inspect
from onlooker.clients.opencode import OpenCode
from onlooker.clients.plugins import installed
from onlooker.errors import UsageError

NONE = "none"
"""The name that asks for the rules alone, with no log."""

_ADAPTERS: tuple[Adapter, ...] = (Codex(), Gemini(), EarlyGemini(), OpenCode(), ClaudeCode())


def adapters(client: str | None) -> tuple[Adapter, ...]:
    """The adapters to try: the one named, as `NAME` or `NAME:SETTING`, or all of them."""
    own = (Atif(), Generic(), Inspect(), *_ADAPTERS)
    added = installed(frozenset([NONE, *(adapter.name for adapter in own)]))
    # The last knows its log by the loosest test.
    every = (*own[:-1], *(each for each in added.values() if not isinstance(each, str)), own[-1])
    if client is None or client == NONE:
        return () if client else every
    name, has_setting, setting = client.partition(":")
    chosen = added.get(name.lower()) or next((a for a in own if a.name == name.lower()), None)
    if not isinstance(chosen, Adapter):
        listed = sorted(every, key=lambda adapter: (adapter.is_neutral, adapter.name))
        known = ", ".join(dict.fromkeys([*(adapter.name for adapter in listed), NONE]))
        unknown = f"there is no adapter for the client {name!r}; choose from: {known}"
        raise UsageError(chosen or unknown)
    chosen = chosen.with_setting(setting) if has_setting else chosen
    # A document may be made from the log of a known client, whose housekeeping then still counts.
    return (chosen, *_ADAPTERS) if chosen.is_document else tuple(_like(chosen, every))


def _like(chosen: Adapter, every: Sequence[Adapter]) -> Iterator[Adapter]:
    """It, and those for the same client's other formats."""
    yield chosen
    yield from (each for each in every if each.brand == chosen.brand != "" and each is not chosen)


def pinned(client: str | None) -> str | None:
    """The same choice, in words that no longer depend on any file."""
    if client is None or client.lower() == NONE:
        return client and NONE
    chosen = adapters(client)[0]
    return f"{chosen.name}:{chosen.setting}" if chosen.setting else chosen.name


def installs(since: float) -> install_info.Installs:
    return install_info.Installs((adapter.brand for adapter in _ADAPTERS), since)


def extracts(
    environment: Mapping[str, str], folders: Sequence[str], since: float
) -> Iterator[tuple[bytes, bytes]]:
    """What each shared store logged from these folders since then, which the probes do not see."""
    for adapter in adapters(None):
        if adapter.store and (found := adapter.store.extract(environment, folders, since)):
            yield os.fsencode(found[0]), found[1]
