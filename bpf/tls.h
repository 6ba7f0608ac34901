/* What opens TLS: the secrets that a library derives, and the plaintext that OpenSSL is given and
 * gives back. With plaintext, the library's address for a session stands where a file's inode
 * would, and a record of no length says that the session was freed.
 */
#pragma once

/* Unlike a tracepoint's, these programs can be preempted by another run of themselves. */
INLINE void emit_tls(struct context *c, enum kind kind, struct tls_call *call, u64 size)
{
	struct io_record *record = &c->s->io;

	__sync_fetch_and_add(&c->turn->users, 1);
	if (*(volatile u64 *)&c->turn->users > 1) {
		__sync_fetch_and_add(&c->run->lost_events, 1);
	} else {
		__builtin_memset(record, 0, sizeof(*record));
		begin(c, kind, sizeof(*record), size);
		record->header.entered = call->entered;
		record->file.inode = call->session;
		record->position = -1;
		aim_at_buffer(c, call->buffer, size);
		emit_payload(c, size, c->thread->privileged ? FLAG_PRIVILEGED : 0);
	}
	__sync_fetch_and_add(&c->turn->users, -1);
}

/* Its label is left unread, since it may be on a page that was never loaded. */
INLINE void emit_secret(struct context *c, u64 secret, u64 size)
{
	struct tls_call call = {.buffer = secret, .entered = bpf_ktime_get_ns()};

	if (size == 32 || size == 48)
		emit_tls(c, KIND_TLS_SECRET, &call, size);
}

INLINE void enter_tls(struct context *c, u64 *registers, enum function function)
{
	struct tls_call *call = &c->thread->tls;

	if (function == FUNCTION_LOG_SECRET) {
		emit_secret(c, registers[THIRD_ARGUMENT], registers[FOURTH_ARGUMENT]);
		return;
	}
	if (function == FUNCTION_GO_LOG_SECRET) {
		emit_secret(c, registers[GO_SEVENTH_WORD], registers[GO_EIGHTH_WORD]);
		return;
	}
	if (function == FUNCTION_DERIVE_SECRET) {
		c->thread->derived = registers[FIRST_ARGUMENT];
		return;
	}
	call->session = registers[FIRST_ARGUMENT];
	call->buffer = registers[SECOND_ARGUMENT];
	call->count = registers[FOURTH_ARGUMENT];
	call->entered = bpf_ktime_get_ns();
	if (function == FUNCTION_FREE)
		emit_tls(c, KIND_TLS_READ, call, 0);
}

/* rustls returns 64 bytes and how many of them are used, in an order that the compiler chooses. */
INLINE void note_derived(struct context *c)
{
	u64 block = c->thread->derived, first = 0, last = 0;

	c->thread->derived = 0;
	bpf_probe_read_user(&first, 8, (void *)block);
	bpf_probe_read_user(&last, 8, (void *)block + 64);
	if (last == 32 || last == 48)
		emit_secret(c, block, last);
	else
		emit_secret(c, block + 8, first);
}

INLINE void leave_tls(struct context *c, u64 returned, enum function function)
{
	struct tls_call *call = &c->thread->tls;
	int counts_apart = function == FUNCTION_READ_EX || function == FUNCTION_WRITE_EX;
	u64 size = (s32)returned;

	if (function == FUNCTION_DERIVE_SECRET) {
		note_derived(c);
		return;
	}
	if ((s32)returned <= 0 || !call->session)
		return;
	if (counts_apart && bpf_probe_read_user(&size, 8, (void *)call->count))
		__sync_fetch_and_add(&c->run->lost_events, 1);
	else if (size)
		emit_tls(c, function >= FUNCTION_WRITE ? KIND_TLS_WRITE : KIND_TLS_READ, call, size);
	call->session = 0;
}
