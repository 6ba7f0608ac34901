/* Holding a TLS hello in its socket until the recorder has put probes in the process that sent it.
 *
 * The packet is refused on its way out, so TCP keeps it and tries again. The process notices
 * nothing but a slow network, and nothing stays held if the recorder dies.
 */
#pragma once

#define LONGEST_HOLD 60000000000ULL /* as long as the search of a new program may take */

enum { REFUSE = 0, PASS = 1, PROTOCOL_TCP = 6, LEAST_RECENT_HASH = 9 };

/* What the recorder is told, as onlooker/recorder/tls/handshakes.py reads it. */
struct handshake {
	u64 socket; /* its cookie */
	u64 process;
	u32 run;
	u32 pid;
	s32 fd;
	u32 spare;
};

/* Until when each socket is held. The recorder lets one go by setting that to zero. */
DEFINE_MAP(held, LEAST_RECENT_HASH, u64, u64, 4096, 0);
DEFINE_RING(handshakes, 1 << 16);

INLINE int is_hello(void *packet)
{
	u8 ip[10] = {}, words = 0, record[6] = {};
	u32 tcp;

	bpf_skb_load_bytes(packet, 0, ip, sizeof(ip));
	if ((ip[0] >> 4 == 4 ? ip[9] : ip[6]) != PROTOCOL_TCP)
		return 0;
	tcp = ip[0] >> 4 == 4 ? 4 * (ip[0] & 15) : 40;
	bpf_skb_load_bytes(packet, tcp + 12, &words, 1);
	bpf_skb_load_bytes(packet, tcp + 4 * (words >> 4), record, sizeof(record));
	/* A handshake record that starts with a ClientHello or a ServerHello. */
	return record[0] == 22 && record[1] == 3 && (record[5] == 1 || record[5] == 2);
}

INLINE int screen_packet(void *packet)
{
	struct handshake handshake = {};
	struct thread *thread;
	u64 *held_until, until;

	if (!is_hello(packet))
		return PASS;
	handshake.socket = bpf_get_socket_cookie(packet);
	held_until = bpf_map_lookup_elem(MAP(held), &handshake.socket);
	if (held_until)
		return bpf_ktime_get_ns() < *held_until ? REFUSE : PASS;
	thread = recorded_thread(bpf_get_current_task());
	if (!thread || thread->privileged)
		return PASS;
	handshake.process = thread->process;
	handshake.run = thread->run;
	handshake.pid = thread->pid;
	handshake.fd = thread->operand.fd;
	until = bpf_ktime_get_ns() + LONGEST_HOLD;
	if (bpf_map_update_elem(MAP(held), &handshake.socket, &until, 0))
		return PASS;
	if (!bpf_ringbuf_output(MAP(handshakes), &handshake, sizeof(handshake), FORCE_WAKEUP))
		return REFUSE;
	bpf_map_delete_elem(MAP(held), &handshake.socket);
	return PASS;
}
