"""The TCP and UDP sockets that a network namespace has, from the kernel's socket diagnostics."""

import ctypes
import os
import socket
from typing import Any

from pyroute2.netlink.diag import SS_ALL, DiagSocket

_NETWORK = 0x40000000
_LISTENING, _UNCONNECTED = 10, 7


def sockets_in(namespace: int) -> list[dict[str, Any]]:
    """This moves the calling thread there. Without the right to, the list is empty."""
    is_ours = os.path.samestat(os.fstat(namespace), os.stat("/proc/thread-self/ns/net"))
    if not is_ours and ctypes.CDLL(None).setns(namespace, _NETWORK):
        return []
    found = []
    for protocol, kind in (
        (socket.IPPROTO_TCP, socket.SOCK_STREAM),
        (socket.IPPROTO_UDP, socket.SOCK_DGRAM),
    ):
        for family in (socket.AF_INET, socket.AF_INET6):
            for entry in _dump(family, protocol):
                found.append(
                    {
                        "inode": entry["idiag_inode"],
                        "family": int(family),
                        "type": int(kind),
                        "listens": entry["idiag_state"] in (_LISTENING, _UNCONNECTED),
                        "local": socket.inet_pton(family, entry["idiag_src"]),
                        "local_port": entry["idiag_sport"],
                        "peer": socket.inet_pton(family, entry["idiag_dst"]),
                        "peer_port": entry["idiag_dport"],
                    }
                )
    return found


def _dump(family: int, protocol: int) -> list[Any]:
    try:
        with DiagSocket() as diagnostics:
            diagnostics.bind()
            return list(diagnostics.get_sock_stats(family, SS_ALL, protocol))
    except Exception:  # a kernel without this protocol's diagnostics answers in several ways
        return []
