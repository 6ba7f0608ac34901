"""What rules match with: globs, regular expressions and lists of peers. All take linear time."""

import ipaddress
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

import re2

from onlooker.errors import RuleError

_GLOB_PARTS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_NOTHING = r"[^\s\S]"
_PEER = re.compile(r"(?:\[(?P<inside>[^]]+)\](?P<bits>/\d+)?|(?P<bare>[^:]+)):(?P<port>\d{1,5})")
_HOST = re.compile(r"(\*\.)?[\w-]+(\.[\w-]+)*")
_LOOPBACK = ("127.0.0.0/8", "::1", "0.0.0.0", "::")  # Linux takes the last two for the first

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
Matcher = Callable[[str], list[int] | None]
"""Gives the numbers of the expressions that match."""


class PatternError(RuleError):
    """An item of a list is not what its function needs."""


class GlobRoots(NamedTuple):
    """What `./` and `~/` stand for in a glob. Neither ends with a slash."""

    workspace: str = "/work"
    home: str = "/home/agent"

    def expanded(self, pattern: str) -> str:
        top = {"./": self.workspace, "~/": self.home}.get(pattern[:2])
        return pattern if top is None else top + pattern[1:]


def _compiled(expressions: Iterable[str]) -> Matcher:
    options = re2.Options()
    options.log_errors = False
    either = re2.Set.SearchSet(options)
    for expression in expressions:
        try:
            either.Add(expression)
        except re2.error:
            raise PatternError(f"{expression!r} is not a regular expression of RE2") from None
    try:
        either.Compile()
    except re2.error:
        raise PatternError("the patterns are too large for RE2") from None
    return either.Match  # type: ignore[no-any-return]


def _expression(patterns: tuple[str, ...], roots: GlobRoots) -> str:
    """Globs that begin alike share that part, which keeps the automaton small."""
    rests: dict[str, list[str]] = {}
    for pattern in patterns:
        top = {"./": roots.workspace, "~/": roots.home}.get(pattern[:2])
        path = pattern if top is None else pattern[1:]
        start, rest = re.escape(top or "") + "/", path[1:]
        if path[:1] != "/":
            start, rest = _GLOB_PARTS["**/"], path
        elif rest.startswith("**/"):
            start, rest = start + _GLOB_PARTS["**/"], rest[3:]
        parts = re.split(r"(\*\*/|\*\*|\*|\?)", rest)
        rests.setdefault(start, []).append(
            "".join(_GLOB_PARTS.get(p) or re.escape(p) for p in parts)
        )
    either = "|".join(f"{start}(?:{'|'.join(some)})" for start, some in rests.items())
    return f"(?s)^(?:{either or _NOTHING})$"


@lru_cache(maxsize=512)
def globber(patterns: tuple[str, ...], roots: GlobRoots) -> Matcher:
    return _compiled([_expression(patterns, roots)])


@lru_cache(maxsize=16)
def globbers(lists: tuple[tuple[str, ...], ...], roots: GlobRoots) -> Matcher:
    """Tries a path on many lists at once."""
    return _compiled(_expression(patterns, roots) for patterns in lists)


@lru_cache(maxsize=512)
def searcher(patterns: tuple[str, ...]) -> Matcher:
    """`^` and `$` stand for the ends of a line."""
    return _compiled(f"(?m){pattern}" for pattern in patterns) if patterns else lambda text: None


@lru_cache(maxsize=16)
def prefilter(patterns: tuple[str, ...]) -> Callable[[str], object]:
    """Whether any may match. Lists that RE2 takes one by one may be too large for it together."""
    try:
        return searcher(patterns)
    except PatternError:
        return lambda text: True


class AllowedPeer(NamedTuple):
    """One item of an allow list. Port 0 stands for all."""

    host: str
    networks: tuple[Network, ...]
    port: int

    def has_name(self, host: str) -> bool:
        host = host.lower().removesuffix(".")
        is_below = self.host.startswith("*.") and host.endswith(self.host[1:])
        return bool(host) and (self.host in (host, "*") or is_below)


@lru_cache(maxsize=4096)
def allowed_peer(item: str) -> AllowedPeer:
    parts = _PEER.fullmatch(item)
    where = (parts["bare"] or parts["inside"] + (parts["bits"] or "")) if parts else item
    where, port = where.lower().removesuffix("."), int(parts["port"]) if parts else 0
    if parts and not 0 < port < 65536:
        raise PatternError(f"{item!r} has no valid port")
    if ranges := {"*": ("0.0.0.0/0", "::/0"), "localhost": _LOOPBACK}.get(where):
        return AllowedPeer(where, tuple(map(ipaddress.ip_network, ranges)), port)
    try:
        return AllowedPeer("", (ipaddress.ip_network(where.strip("[]"), strict=False),), port)
    except ValueError:
        if len(where) > 253 or not _HOST.fullmatch(where) or where.replace(".", "").isdigit():
            raise PatternError(
                f"{item!r} is not a host, an address or a range, with or without :PORT"
            ) from None
    return AllowedPeer(where, (), port)


def allowed(where: str, port: int, items: Iterable[str]) -> bool:
    """Whether a list has this name or address. Port 0 asks about the name alone."""
    peers = [each for each in map(allowed_peer, items) if not port or each.port in (0, port)]
    try:
        address = ipaddress.ip_address(where)
    except ValueError:
        return any(each.has_name(where) for each in peers)
    return any(address in network for each in peers for network in each.networks)
