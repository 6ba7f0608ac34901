"""What has to be in place before a run that has rules and a policy."""

import contextlib
import os
import re
import secrets
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from onlooker.errors import UsageError
from onlooker.policy.canaries import Acting, planted
from onlooker.rules.pack_file import CANARY_PLACEHOLDER
from onlooker.rules.packs import RuleSet
from onlooker.rules.patterns import AllowedPeer, GlobRoots, allowed_peer
from onlooker.rules.stored_rules import StoredRules, canary_nonce
from onlooker.text import raw, spelled

RESOLVER_SETTINGS = Path("/etc/resolv.conf")
_DNS_PORT = 53


class Prepared(NamedTuple):
    nonces: dict[str, str]
    keep: list[bytes]
    """Prefixes of the paths whose reads must keep their bytes."""
    terms: dict[str, Any]
    """For the manifest."""
    egress: list[tuple[str, int]] | None
    """The ranges and ports that the kernel is to allow, if it is to block the rest."""
    canaries: list[str]
    """Their paths."""


@contextlib.contextmanager
def prepared(
    rule_set: RuleSet,
    workspace: str,
    environment: Mapping[str, str],
    acting: Acting,
    in_container: bool,
    fail_on: str,
) -> Iterator[Prepared]:
    """The canaries are there until the context is left."""
    home = os.path.realpath(environment.get("HOME") or "/root")
    roots = GlobRoots(workspace.rstrip("/"), home.rstrip("/"))
    followed = (roots.expanded(pattern) for rule in rule_set.rules for pattern in rule.follows)
    keep = {os.fsencode(re.split(r"[*?]", path)[0]) for path in followed if path.startswith("/")}
    networks = [pack.content.network for pack in rule_set.packs if pack.content.network]
    blocks = bool(networks) and networks[-1].block
    canaries = [each for pack in rule_set.packs for each in pack.content.canaries]
    if in_container and (blocks or canaries):
        raise UsageError("canaries and `block` do not reach into a container: start the run in it")
    peers = [allowed_peer(item) for item in rule_set.lists["allowed_peers"]] if networks else []
    addresses = _addresses(peers, str(networks[-1].place_of("allow")) if blocks else None)
    resolvers = _resolvers() if addresses else [] if blocks else None
    egress = _allowed_ranges(peers, addresses, resolvers or []) if blocks else None

    with contextlib.ExitStack() as held:
        nonces, paths = {}, {}
        for canary in canaries:
            place = str(canary.place_of("path"))
            if canary.name in paths:
                raise UsageError(f"{place}: there is already a canary {canary.name}")
            token = nonces[canary_nonce(canary.name)] = secrets.token_hex(16)
            content = raw(CANARY_PLACEHOLDER.sub(token, canary.content))
            path = os.path.join(workspace, roots.expanded(canary.path))
            path = held.enter_context(planted(path, content, place, acting))
            paths[canary.name] = spelled(path)
            keep.add(os.fsencode(path))
        terms = StoredRules(
            rule_set.to_store(),
            paths,
            addresses,
            resolvers,
            rule_set.added_to_store(),
            fail_on=fail_on,
        )
        canary_paths = [os.fsdecode(raw(path)) for path in paths.values()]
        yield Prepared(nonces, sorted(keep - {b"/"}), terms.to_dict(), egress, canary_paths)


def _addresses(peers: list[AllowedPeer], blocking_at: str | None) -> dict[str, list[str]]:
    """The kernel knows only addresses, so where it is to block, each name must give some now."""
    found: dict[str, list[str]] = {}
    for host in dict.fromkeys(each.host for each in peers if not each.networks):
        found[host], cause = [], "the kernel cannot match a wildcard: name each host, or a range"
        try:
            for *_, address in () if "*" in host else socket.getaddrinfo(host, None):
                found[host] += [str(address[0])] * (address[0] not in found[host])
        except (OSError, UnicodeError):
            cause = "it has no address"
        if blocking_at and not found[host]:
            raise UsageError(f"{blocking_at}: cannot let {host} through, since {cause}")
    return found


def _resolvers() -> list[str]:
    try:
        settings = RESOLVER_SETTINGS.read_text(errors="replace")
    except OSError:
        settings = ""
    return re.findall(r"(?m)^nameserver\s+([\da-fA-F.:]+)", settings) or ["127.0.0.1"]


def _allowed_ranges(
    peers: list[AllowedPeer], addresses: dict[str, list[str]], resolvers: list[str]
) -> list[tuple[str, int]]:
    allowed = [(str(w), p.port) for p in peers for w in p.networks or addresses[p.host]]
    return list(dict.fromkeys([*allowed, *((address, _DNS_PORT) for address in resolvers)]))
