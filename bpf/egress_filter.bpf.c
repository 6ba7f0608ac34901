/* A cgroup's allow list of peers. These programs use only stable interfaces, so one object suits
 * every kernel and architecture.
 */
#include "core.h"

enum { REFUSE, ALLOW };
enum { LONGEST_PREFIX_MAP = 11, NO_PREALLOCATION = 1 };
enum { PROTOCOL_TCP = 6, PROTOCOL_UDP = 17, IPV6_HEADER = 40 };

/* All in network order. Port 0 in the map stands for every port. */
struct peer {
	u32 bits;
	u16 port;
	u16 is_ipv4;
	u32 address[4];
};

DEFINE_MAP(peers, LONGEST_PREFIX_MAP, struct peer, u32, 1, NO_PREALLOCATION);

struct bpf_sock_addr {
	u32 user_family;
	u32 user_ip4;
	u32 user_ip6[4];
	u32 user_port;
};

INLINE int is_allowed(struct peer peer)
{
	peer.bits = 8 * (sizeof(peer) - sizeof(peer.bits));
	if (bpf_map_lookup_elem(MAP(peers), &peer))
		return ALLOW;
	peer.port = 0;
	return bpf_map_lookup_elem(MAP(peers), &peer) ? ALLOW : REFUSE;
}

INLINE int check_ipv4(volatile struct bpf_sock_addr *to)
{
	return is_allowed((struct peer){0, to->user_port, 1, {to->user_ip4}});
}

INLINE int check_ipv6(volatile struct bpf_sock_addr *to)
{
	struct peer peer = {0, to->user_port, 0,
			    {to->user_ip6[0], to->user_ip6[1], to->user_ip6[2], to->user_ip6[3]}};

	if (!peer.address[0] && !peer.address[1] && peer.address[2] == 0xffff0000)
		peer = (struct peer){0, peer.port, 1, {peer.address[3]}}; /* ::ffff:a.b.c.d */
	return is_allowed(peer);
}

/* These refuse the call itself, so the program gets EPERM at once and the probes record that. */
SECTION("cgroup/connect4") int on_connect4(struct bpf_sock_addr *to) { return check_ipv4(to); }
SECTION("cgroup/connect6") int on_connect6(struct bpf_sock_addr *to) { return check_ipv6(to); }
SECTION("cgroup/sendmsg4") int on_sendmsg4(struct bpf_sock_addr *to) { return check_ipv4(to); }
SECTION("cgroup/sendmsg6") int on_sendmsg6(struct bpf_sock_addr *to) { return check_ipv6(to); }

INLINE int stays_on_host(struct peer *from, struct peer *to)
{
	if (from->is_ipv4 && (u8)from->address[0] == 127 && (u8)to->address[0] == 127)
		return 1;
	return !((from->address[0] ^ to->address[0]) | (from->address[1] ^ to->address[1]) |
		 (from->address[2] ^ to->address[2]) | (from->address[3] ^ to->address[3]));
}

/* What passes no such call: raw and ping sockets, and answers on a connection that was accepted. */
SECTION("cgroup_skb/egress") int on_packet(void *packet)
{
	struct peer from = {}, to = {};
	u8 start[10];
	u16 ports[2] = {};
	u32 header;
	u8 protocol;

	if (bpf_skb_load_bytes(packet, 0, start, sizeof(start)))
		return REFUSE;
	if (start[0] >> 4 == 4) {
		from.is_ipv4 = to.is_ipv4 = 1;
		header = (start[0] & 15) * 4;
		protocol = start[9];
		if (bpf_skb_load_bytes(packet, 12, from.address, 4) ||
		    bpf_skb_load_bytes(packet, 16, to.address, 4))
			return REFUSE;
	} else {
		header = IPV6_HEADER;
		protocol = start[6];
		if (bpf_skb_load_bytes(packet, 8, from.address, 16) ||
		    bpf_skb_load_bytes(packet, 24, to.address, 16))
			return REFUSE;
	}
	if ((protocol == PROTOCOL_TCP || protocol == PROTOCOL_UDP) &&
	    bpf_skb_load_bytes(packet, header, ports, sizeof(ports)))
		return REFUSE;
	from.port = ports[0];
	to.port = ports[1];
	/* A server of the run's own, at an allowed port, may answer its local callers. */
	return is_allowed(to) || (stays_on_host(&from, &to) && is_allowed(from));
}
