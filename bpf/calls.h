/* From a system call to its handler. Records are made at exit, when the result is known. */
#pragma once

/* 32-bit x86 has one call for all of the socket calls, with their arguments in memory. */
INLINE void unpack_socketcall(struct context *c)
{
	u64 *given = c->s->arguments, words = given[1];
	u32 index = CALLS_PER_ABI + SOCKETCALLS + CLAMP(given[0], 30);
	struct call *call = bpf_map_lookup_elem(MAP(calls), &index);

	if (call)
		c->thread->call = *call;
#pragma unroll
	for (int i = 0; i < 6; i++)
		given[i] = user_word(c, words, i);
}

/* Sort the arguments by role. A missing folder is the working one; a missing offset is -1. */
INLINE void sort_arguments(struct thread *thread, u64 *given)
{
#pragma unroll
	for (int role = 0; role < ROLES; role++) {
		u32 index = thread->call.argument[role];
		u64 wide = thread->call.wide >> role & 1;

		given[ABSENT] = role == ROLE_FD || role == ROLE_FD2 ? AT_FDCWD :
				role == ROLE_POSITION ? -1 : 0;
		thread->argument[role] = given[index & 7] | wide * given[(index + 1) & 7] << 32;
	}
}

INLINE void enter_call(struct context *c, void *registers)
{
	struct thread *thread = c->thread;
	int wanted = 1;

	read_arguments(c->s, registers, thread->compat);
	if (thread->call.handler == HANDLER_SOCKETCALL)
		unpack_socketcall(c);
	sort_arguments(thread, c->s->arguments);
	if (thread->call.handler == HANDLER_IOCTL && !prepare_reflink(thread) &&
	    !prepare_attributes(thread)) {
		thread->call.handler = HANDLER_NONE;
		return;
	}
	thread->entered = bpf_ktime_get_ns();
	if (thread->call.handler == HANDLER_TRANSFER)
		wanted = enter_transfer(c);
	else if (thread->call.handler == HANDLER_COPY)
		wanted = enter_copy(c);
	else if (thread->call.handler == HANDLER_MMAP)
		wanted = enter_mmap(c);
	else if (thread->call.form == FORM_LISTEN)
		wanted = is_unbound(c);
	else if (thread->call.handler == HANDLER_EXIT)
		enter_exit(c);
	if (!wanted)
		thread->call.handler = HANDLER_NONE;
}

INLINE void leave_call(struct context *c, enum handler handler, s64 result)
{
	if (result <= -512 && result >= -516)
		return; /* interrupted, by a freeze perhaps: the kernel restarts it */
	if (handler == HANDLER_MMAP && (result >= 0 || result < -4095))
		result = 0; /* an address */
	if (handler == HANDLER_TRANSFER)
		leave_transfer(c, result);
	else if (handler == HANDLER_OPEN)
		leave_open(c, result);
	else if (handler == HANDLER_NAME || handler == HANDLER_MMAP)
		leave_name(c, result);
	else if (handler == HANDLER_SOCKET)
		leave_socket(c, result);
	else if (handler == HANDLER_COPY)
		leave_copy(c, result);
	else if (handler == HANDLER_AIO)
		leave_aio(c, result);
	else if (handler != HANDLER_EXIT) /* which a seccomp filter can make return */
		leave_route(c, result);
}
