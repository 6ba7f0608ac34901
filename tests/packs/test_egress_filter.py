"""The allow list in the kernel. Every peer is a socket of the test's, in its own namespace."""

import contextlib
import json
import select
import socket

import pytest

import onlooker
from onlooker.policy import setup
from onlooker.recorder.kernel.egress_filter import allow_only
from onlooker.scripted.network import loopback_only
from tests.support.daemon import Service, public_stage

POLICY = 'network: {allow: ["127.0.1.0/24", "[::1]:7001", "service.test:7001"], block: true}'
TCP, UDP = socket.SOCK_STREAM, socket.SOCK_DGRAM
PEERS = {
    ("127.0.1.9", 7002): True,
    ("127.0.2.9", 7002): False,
    ("::1", 7001): True,
    ("::1", 7002): False,
    ("127.0.3.1", 7001): True,
    ("127.0.3.1", 7002): False,
    ("::ffff:127.0.1.9", 7003): True,
    ("::ffff:127.0.2.9", 7003): False,
}
WAYS = ("tcp", "udp", "connected udp")
AGENT = """
    import json, struct
    def attempt(way, address, port):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        kind = {{"tcp": socket.SOCK_STREAM, "raw": socket.SOCK_RAW}}.get(way, socket.SOCK_DGRAM)
        with socket.socket(family, kind, socket.IPPROTO_UDP if way == "raw" else 0) as own:
            try:
                if way == "raw":
                    own.sendto(struct.pack("!4H", 0, port, 8, 0), (address, 0))
                elif way == "udp":
                    own.sendto(b"udp", (address, port))
                else:
                    own.connect((address, port))
                    own.send(way.encode())
            except PermissionError:
                return False
        return True
    tried = [(way, *peer) for way in {ways} for peer in {peers}]
    tried += [("raw", "127.0.1.9", 7002), ("raw", "127.0.2.9", 7002)]
    Path("tried.json").write_text(json.dumps([(each, attempt(*each)) for each in tried]))
"""


def listening(address, port, kind):
    address = address.removeprefix("::ffff:")
    own = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    own.bind((address, port))
    if kind == TCP:
        own.listen()
    return own


@contextlib.contextmanager
def own_names(top):
    """No resolver of the host's is asked, or let through."""

    def resolve(host, port):
        if host != "service.test":
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return [(socket.AF_INET, TCP, 0, "", ("127.0.3.1", 0))]

    (top / "resolv.conf").write_text("nameserver 127.0.0.53\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", resolve)
        patch.setattr(setup, "RESOLVER_SETTINGS", top / "resolv.conf")
        yield


@pytest.fixture(scope="module", params=["run", "daemon"])
def filtered(request):
    with public_stage() as stage:
        return filtered_run(stage, by_daemon=request.param == "daemon")


def filtered_run(stage, by_daemon):
    (policy := stage.top / "policy.yaml").write_text(POLICY)
    with loopback_only(), own_names(stage.top), contextlib.ExitStack() as held:
        ends = {(p, k): held.enter_context(listening(*p, k)) for p in PEERS for k in (TCP, UDP)}
        options = {"socket": held.enter_context(Service(stage)).socket} if by_daemon else {}
        result = stage.python(AGENT.format(ways=WAYS, peers=list(PEERS)), policy=policy, **options)
        ready = select.select(list(ends.values()), [], [], 0)[0]
        reached = {key for key, end in ends.items() if end in ready}
        with socket.socket() as ours:
            ours.connect(("127.0.2.9", 7002))  # the filter holds the run alone
    tried = json.loads((stage.work / "tried.json").read_text())
    return result, {tuple(each): passed for each, passed in tried}, reached


@pytest.mark.parametrize("way", WAYS)
def test_only_allowed_peers_can_be_called(filtered, way):
    assert {peer: filtered[1][way, *peer] for peer in PEERS} == PEERS


def test_a_raw_socket_is_held_too(filtered):
    assert [filtered[1]["raw", f"127.0.{net}.9", 7002] for net in (1, 2)] == [True, False]


def test_not_a_byte_arrives_at_the_others(filtered):
    assert filtered[2] == {(peer, kind) for peer in PEERS if PEERS[peer] for kind in (TCP, UDP)}


def test_each_blocked_attempt_is_evidence(filtered):
    result = filtered[0]
    assert result.verdict == "violated"
    blocked = sum(not passed for passed in filtered[1].values())
    assert [(f.rule, f.count) for f in result.findings] == [("peer-not-allowed", blocked)]
    assert "tried to reach 127.0.2.9:7002" in result.findings[0].summary


def test_the_runs_own_server_answers_at_an_allowed_port(stage):
    (policy := stage.top / "policy.yaml").write_text(
        "network: {allow: localhost:7001, block: true}"
    )
    source = """
        for address, family in ("127.0.0.1", socket.AF_INET), ("::1", socket.AF_INET6):
            server, caller = socket.socket(family), socket.socket(family)
            server.bind((address, 7001)); server.listen()
            caller.settimeout(60); caller.connect((address, 7001))
            server.accept()[0].send(b"hello")
            assert caller.recv(5) == b"hello"
    """
    with loopback_only():
        assert stage.python(source, policy=policy).verified


@pytest.mark.parametrize(
    ("host", "cause"), [("*.service.test", "wildcard"), ("nowhere.test", "has no address")]
)
def test_a_name_that_the_kernel_cannot_be_given_stops_the_run_early(stage, host, cause):
    (policy := stage.top / "p.yaml").write_text(f'network:\n  block: true\n  allow: ["{host}"]')
    with own_names(stage.top), pytest.raises(onlooker.UsageError, match=f"p.yaml:3: .*{cause}"):
        stage.shell("touch ran", policy=policy)
    assert not (stage.work / "ran").exists()


@pytest.mark.parametrize("peer", [("nonsense", 1), ("10.0.0.0/8", 1 << 16), ("::1",)])
def test_the_recorder_refuses_a_malformed_list(tmp_path, peer):
    with pytest.raises(onlooker.UsageError, match="is not a range"):
        allow_only(tmp_path, [peer])
