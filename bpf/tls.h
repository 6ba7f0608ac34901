/* The plaintext that OpenSSL is given and gives back. The library's address for a session stands
 * where a file's inode would, and a record of no length says that the session was freed.
 */
#pragma once

/* The attachment's cookie, as onlooker/recorder/tls/openssl.py sets it. */
enum { TLS_WRITES = 1, TLS_COUNTS_APART = 2, TLS_FREES = 4 };

/* Unlike a tracepoint's, these programs can be preempted by another run of themselves. */
INLINE void emit_plaintext(struct context *c, u64 size)
{
	struct thread *thread = c->thread;
	struct io_record *record = &c->s->io;

	__sync_fetch_and_add(&c->turn->users, 1);
	if (*(volatile u64 *)&c->turn->users > 1) {
		__sync_fetch_and_add(&c->run->lost_events, 1);
	} else {
		__builtin_memset(record, 0, sizeof(*record));
		begin(c, thread->tls.how & TLS_WRITES ? KIND_TLS_WRITE : KIND_TLS_READ,
		      sizeof(*record), size);
		record->header.entered = thread->tls.entered;
		record->file.inode = thread->tls.session;
		record->position = -1;
		aim_at_buffer(c, thread->tls.buffer, size);
		emit_payload(c, size, thread->privileged ? FLAG_PRIVILEGED : 0);
	}
	__sync_fetch_and_add(&c->turn->users, -1);
}

INLINE void enter_tls(struct context *c, u64 *registers, u64 how)
{
	struct tls_call *call = &c->thread->tls;

	call->how = how;
	call->session = registers[FIRST_ARGUMENT];
	call->buffer = registers[SECOND_ARGUMENT];
	call->count = registers[FOURTH_ARGUMENT];
	call->entered = bpf_ktime_get_ns();
	if (how & TLS_FREES)
		emit_plaintext(c, 0);
}

INLINE void leave_tls(struct context *c, s32 result)
{
	struct tls_call *call = &c->thread->tls;
	u64 size = result;

	if (result <= 0 || !call->session)
		return;
	if (call->how & TLS_COUNTS_APART && bpf_probe_read_user(&size, 8, (void *)call->count))
		__sync_fetch_and_add(&c->run->lost_events, 1);
	else if (size)
		emit_plaintext(c, size);
	call->session = 0;
}
