/* Connections: connect, accept, bind, and datagrams sent to an address. */
#pragma once

enum { FAMILY_UNIX = 1, FAMILY_INET = 2, FAMILY_INET6 = 10 };

INLINE u32 read_address(u8 *to, u64 address, u64 size)
{
	size = CLAMP((u32)size, ADDRESS_SIZE);
	return bpf_probe_read_user(to, size, (void *)address) ? 0 : size;
}

/* A Unix socket is known by the name that its listener bound, whatever link led there. */
INLINE void put_unix_ends(struct socket_record *record, struct unix_sock *own)
{
	struct unix_sock *peer = (void *)READ(own, peer);
	struct socket *peer_socket = READ((struct sock *)peer, sk_socket);
	struct file *peer_file = READ(peer_socket, file);
	struct inode *peer_inode = READ(peer_file, f_inode);
	struct unix_address *name = READ(peer, addr);
	u64 size;

	record->peer_inode = READ(peer_inode, i_ino);
	if (record->header.result < 0 || record->header.kind == KIND_SENDTO)
		return;
	if (!name || record->header.kind == KIND_ACCEPT)
		name = READ(own, addr);
	size = CLAMP(READ(name, len), ADDRESS_SIZE);
	if (!bpf_probe_read_kernel(record->address, size,
				   (void *)name + OFFSET_OF(struct unix_address, name)) && size)
		record->address_size = size;
}

/* The caller has begun the record, and set its address if the call named one. */
FUNCTION long emit_socket(struct context *c, struct file *file, s32 fd)
{
	struct socket_record *record = &c->s->socket;
	struct socket *socket = READ(file, private_data);
	struct sock_common *ends = (void *)READ(socket, sk);
	u16 port = READ(ends, skc_dport);

	identify(&record->file, READ(file, f_inode));
	record->fd = fd;
	record->family = READ(ends, skc_family);
	record->type = READ(socket, type);
	record->local_port = READ(ends, skc_num);
	record->peer_port = port >> 8 | port << 8;
	if (record->family == FAMILY_INET) {
		bpf_probe_read_kernel(record->local, 4, &ends->skc_rcv_saddr);
		bpf_probe_read_kernel(record->peer, 4, &ends->skc_daddr);
	} else if (record->family == FAMILY_INET6 && FIELD_EXISTS(ends->skc_v6_daddr)) {
		bpf_probe_read_kernel(record->local, 16, &ends->skc_v6_rcv_saddr);
		bpf_probe_read_kernel(record->peer, 16, &ends->skc_v6_daddr);
	} else if (record->family == FAMILY_UNIX) {
		put_unix_ends(record, (void *)ends);
	}
	return emit(c);
}

FUNCTION long begin_socket(struct context *c, enum kind kind, s32 result, u64 address, u64 size)
{
	struct socket_record *record = &c->s->socket;

	__builtin_memset(record, 0, sizeof(*record));
	begin(c, kind, sizeof(*record), result);
	if (address)
		record->address_size = read_address(record->address, address, size);
	return 0;
}

INLINE int is_unbound(struct context *c)
{
	struct file *file = file_in(slot_of(c, c->thread->argument[ROLE_FD]));
	struct socket *socket = READ(file, private_data);
	struct sock_common *ends = (void *)READ(socket, sk);
	u16 family = READ(ends, skc_family);

	return (family == FAMILY_INET || family == FAMILY_INET6) && !READ(ends, skc_num);
}

enum { ERROR_BADF = 9, ERROR_NOTSOCK = 88 };

INLINE void leave_socket(struct context *c, s32 result)
{
	struct thread *thread = c->thread;
	s32 fd = thread->call.kind == KIND_ACCEPT ? result : thread->argument[ROLE_FD];
	struct process *process;

	if (fd < 0 || result == -ERROR_BADF || result == -ERROR_NOTSOCK)
		return;
	begin_socket(c, thread->call.kind, result, thread->argument[ROLE_DATA2],
		     thread->argument[ROLE_COUNT2]);
	emit_socket(c, file_in(slot_of(c, fd)), fd);
	/* A client talks to its model before it reports a read, so this finds it behind any
	 * launcher, whatever it is called.
	 */
	if (thread->call.kind != KIND_CONNECT || c->s->socket.family == FAMILY_UNIX)
		return;
	process = bpf_map_lookup_elem(MAP(processes), &thread->process);
	if (process)
		process->keeps_reads = 1;
}
