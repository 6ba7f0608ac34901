/* The programs. None needs kprobes or tracefs. */
#include "core.h"

#include "records.h"
#include "state.h"
#include "arch.h"
#include "emit.h"
#include "paths.h"
#include "sockets.h"
#include "files.h"
#include "transfers.h"
#include "copies.h"
#include "names.h"
#include "routes.h"
#include "exits.h"
#include "processes.h"
#include "late_attach.h"
#include "cgroup_patterns.h"
#include "calls.h"
#include "tls.h"
#include "handshakes.h"

/* Nonzero if the current task is being recorded, with the context filled in. */
INLINE int find_context(struct context *c, enum lane lane)
{
	c->task = (void *)bpf_get_current_task();
	c->thread = recorded_thread((u64)c->task);
	return c->thread && find_run(c, c->thread->run, lane);
}

PROGRAM(sys_enter, on_enter)
{
	struct context c = {.task = (void *)bpf_get_current_task()};
	struct thread *thread = c.thread = recorded_thread((u64)c.task);
	u32 number = raw->args[1], index;
	struct call *call;

	if (!thread || thread->dormant)
		return 0;
	thread->compat = is_compat(c.task);
	index = thread->compat * CALLS_PER_ABI + number;
	/* The table's last entry stands for every call of an ABI that has no table. */
	if (is_foreign(number, thread->compat))
		index = 2 * CALLS_PER_ABI - 1;
	else if (number >= SOCKETCALLS)
		return 0;
	call = bpf_map_lookup_elem(MAP(calls), &index);
	if (!call || !call->handler || !find_run(&c, thread->run, LANE_ENTER))
		return 0;
	thread->call = *call;
	enter_call(&c, (void *)raw->args[0]);
	return 0;
}

PROGRAM(sys_exit, on_leave)
{
	struct context c = {.task = (void *)bpf_get_current_task()};
	struct thread *thread = c.thread = recorded_thread((u64)c.task);
	enum handler handler;

	if (!thread || !thread->call.handler)
		return 0;
	handler = thread->call.handler;
	thread->call.handler = HANDLER_NONE;
	if (find_run(&c, thread->run, LANE_LEAVE))
		leave_call(&c, handler, raw->args[1]);
	return 0;
}

/* Unlike sched_process_fork, this also sees the threads that io_uring starts. */
PROGRAM(task_newtask, on_fork)
{
	struct context c;

	if (find_context(&c, LANE_FORK))
		note_fork(&c, (void *)raw->args[0], raw->args[1]);
	return 0;
}

PROGRAM(sched_process_exec, on_exec)
{
	struct context c;

	if (find_context(&c, LANE_EXEC))
		note_exec(&c, (void *)raw->args[2]);
	return 0;
}

PROGRAM(sched_process_exit, on_exit)
{
	struct context c;
	u64 task = bpf_get_current_task();

	if (find_context(&c, LANE_EXIT))
		note_exit(&c);
	if (c.thread)
		bpf_map_delete_elem(MAP(threads), &task);
	return 0;
}

PROGRAM(cgroup_attach_task, on_cgroup)
{
	struct task_struct *task = (void *)raw->args[2];
	struct context c = {.task = (void *)bpf_get_current_task()};
	u64 id = id_of((void *)raw->args[0]);
	u32 *run;

	if (!id)
		return 0;
	c.thread = recorded_thread((u64)task);
	if (c.thread) {
		if (!find_run(&c, c.thread->run, LANE_CGROUP))
			return 0;
		begin_route(&c, KIND_ACTION, ROUTE_CGROUP, 0)->target = c.thread->pid;
		put_string(&c, (void *)raw->args[1]);
		emit(&c);
		return 0;
	}
	run = bpf_map_lookup_elem(MAP(cgroups), &id);
	if (run && find_run(&c, *run, LANE_CGROUP) && !c.run->joins)
		enrol(&c, task, *run);
	return 0;
}

/* The next five are loaded only to join processes that others start. This one is attached
 * before on_exec, which then finds the task enrolled.
 */
PROGRAM(sched_process_exec, on_arrival)
{
	struct context c = {.task = (void *)bpf_get_current_task()};

	if (!recorded_thread((u64)c.task))
		greet(&c);
	return 0;
}

/* The recorder names each running thread by moving it to the cgroup that it is in already. */
PROGRAM(cgroup_attach_task, on_adoption)
{
	struct context c = {.task = (void *)raw->args[2]};
	u64 id = id_of((void *)raw->args[0]);
	u32 *run = bpf_map_lookup_elem(MAP(adopting), &id);

	if (run && !recorded_thread((u64)c.task) && find_run(&c, *run, LANE_CGROUP))
		adopt(&c, *run);
	return 0;
}

PROGRAM(cgroup_mkdir, on_mkdir)
{
	u64 id = id_of((void *)raw->args[0]);

	if (id)
		consider_cgroup(id, (void *)raw->args[1]);
	return 0;
}

PROGRAM(cgroup_rmdir, on_rmdir)
{
	u64 id = id_of((void *)raw->args[0]);

	bpf_map_delete_elem(MAP(watched), &id);
	return 0;
}

/* Never attached: the loader runs it once, to learn how deep its own pid namespace lies. */
PROGRAM(sys_enter, own_pid_level)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct pid *pid = READ(task, thread_pid);

	return READ(pid, level);
}

/* The loader attaches this to io_uring_submit_sqe on kernels before 6.3, which call it that. */
PROGRAM(io_uring_submit_req, on_uring)
{
	struct context c;

	if (find_context(&c, LANE_URING))
		note_uring_request(&c, (void *)raw->args[0]);
	return 0;
}

LIBRARY_PROGRAM(on_tls_enter)
{
	struct context c;

	if (find_context(&c, LANE_TLS))
		enter_tls(&c, registers, bpf_get_attach_cookie(registers));
	return 0;
}

LIBRARY_PROGRAM(on_tls_leave)
{
	struct context c;

	if (find_context(&c, LANE_TLS))
		leave_tls(&c, registers[RETURNED], bpf_get_attach_cookie(registers));
	return 0;
}

/* Attached to each run's cgroup. */
SECTION("cgroup_skb/egress") int on_packet(void *packet)
{
	return screen_packet(packet) & PASS;
}
