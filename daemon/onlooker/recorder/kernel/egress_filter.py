"""An allow list of peers, which the kernel holds a cgroup to."""

import ipaddress
import os
import struct
from collections.abc import Sequence
from pathlib import Path

from onlooker.errors import HostError, UsageError
from onlooker.recorder.kernel import bpf, libbpf

MAX_PEERS = 16384
_PROGRAMS = {
    "on_packet": 1,
    "on_connect4": 10,
    "on_connect6": 11,
    "on_sendmsg4": 14,
    "on_sendmsg6": 15,
}
"""Each with its `enum bpf_attach_type`."""
_ATTACH = 8
_WITH_OTHERS = 2  # BPF_F_ALLOW_MULTI, which also keeps a cgroup below from overriding it
_BEFORE_ADDRESS = 32


def allow_only(cgroup: Path, peers: Sequence[Sequence[str | int]]) -> None:
    """`peers` are pairs of a range and a port, where 0 stands for all.

    The programs belong to the cgroup from then on, so they hold even if the recorder dies, and go
    when the cgroup does.
    """
    if len(peers) > MAX_PEERS:
        raise UsageError(f"the allow list has more than {MAX_PEERS:,} addresses")
    keys = [_key(*peer) for peer in peers]
    sizes = {"peers": max(len(keys), 1)}
    loaded = libbpf.load(libbpf.object_path("egress_filter"), ["peers"], _PROGRAMS, sizes, None)
    held = [loaded.maps["peers"].fd, *(program.fd for program in loaded.programs.values())]
    try:
        held.append(folder := os.open(cgroup, os.O_RDONLY | os.O_DIRECTORY))
        for key in keys:
            loaded.maps["peers"].put(key, bytes(4))
        for name, kind in _PROGRAMS.items():
            bpf.call(_ATTACH, "IIII", folder, loaded.programs[name].fd, kind, _WITH_OTHERS)
    except OSError as error:
        raise HostError(f"cannot enforce the allow list: {error.strerror}") from None
    finally:
        for descriptor in held:
            os.close(descriptor)


def _key(*peer: str | int) -> bytes:
    """`struct peer` in bpf/egress_filter.bpf.c."""
    try:
        where, port = peer
        network = ipaddress.ip_network(str(where))
        bits = struct.pack("I", _BEFORE_ADDRESS + network.prefixlen) + struct.pack("!H", port)
    except (ValueError, struct.error):
        raise UsageError(f"{peer!r} is not a range of addresses and a port") from None
    return bits + struct.pack("H16s", network.version == 4, network.network_address.packed)
