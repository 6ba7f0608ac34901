/* Who is recorded: enrolment, fork, exec and exit. Membership follows descent, so leaving the
 * cgroup does not end it.
 */
#pragma once

enum { GROUP_EXITING = 4, ONLY_IF_NEW = 1 };

/* Start to follow a task, as the scratch newcomer describes it. Returns whether it is the first
 * thread of its process.
 */
INLINE int follow(struct context *c, struct task_struct *task, u32 run, u32 keeps_reads)
{
	struct thread *thread = &c->s->newcomer;
	u64 key = (u64)task;
	struct process *process, fresh = {.run = run, .keeps_reads = keeps_reads};

	thread->run = run;
	thread->process = (u64)READ(task, signal);
	thread->tid = fresh.pid = number_of(c, READ(task, thread_pid));
	thread->entered = bpf_ktime_get_ns();
	process = bpf_map_lookup_elem(MAP(processes), &thread->process);
	thread->pid = process ? process->pid : thread->tid;
	if (c->run->threads >= c->run->thread_limit ||
	    bpf_map_update_elem(MAP(threads), &key, thread, ONLY_IF_NEW))
		goto lost;
	__sync_fetch_and_add(&c->run->threads, 1);
	if (process)
		return 0;
	if (bpf_map_update_elem(MAP(processes), &thread->process, &fresh, ONLY_IF_NEW))
		goto lost;
	__sync_fetch_and_add(&c->run->processes, 1);
	return 1;
lost:
	__sync_fetch_and_add(&c->run->lost_tasks, 1);
	return 0;
}

INLINE void emit_fork(struct context *c, struct task_struct *child, u32 parent)
{
	struct pid *pid = READ(child, thread_pid);
	u64 level = READ(pid, level);

	c->thread = &c->s->newcomer;
	__builtin_memset(&c->s->task, 0, sizeof(c->s->task));
	begin(c, KIND_FORK, sizeof(c->s->task), 0);
	c->s->task.started = READ(child, start_time);
	c->s->task.parent = parent;
	c->s->task.depth = level - c->run->pid_level;
	c->s->task.inner = peek((void *)pid + OFFSET_OF(struct pid, numbers) + 16 * level, 4);
	emit(c);
}

/* The first process put in a run's cgroup is the command. The current task is the recorder. */
INLINE void enrol(struct context *c, struct task_struct *task, u32 run)
{
	struct fs_struct *fs = READ(task, fs);
	struct pid *recorder = READ(c->task, thread_pid);
	int first = !c->run->root_dentry;

	if (first) {
		c->run->root_dentry = (u64)READ(fs, root.dentry);
		c->run->root_mount = (u64)READ(fs, root.mnt);
		c->run->pid_level = READ(recorder, level);
	}
	c->s->newcomer.dormant = first;
	c->s->newcomer.privileged = 0;
	if (follow(c, task, run, first))
		emit_fork(c, task, 0);
}

#define NEW_NAMESPACES 0x7e020080ULL
#define INTO_CGROUP (1ULL << 33)

/* A child can be born where unshare, or a move to another cgroup, would have taken it. */
FUNCTION long note_birthplace(struct context *c, u32 route, u64 flags)
{
	struct route_record *record = begin_route(c, KIND_ACTION, route, 0);

	record->target = c->thread->pid;
	record->value = flags;
	return emit(c);
}

INLINE void note_fork(struct context *c, struct task_struct *child, u64 flags)
{
	struct thread *parent = c->thread;

	c->s->newcomer.dormant = 0;
	c->s->newcomer.privileged = parent->privileged;
	if (!follow(c, child, parent->run, 0))
		return;
	emit_fork(c, child, parent->pid);
	note_inheritance(c);
	if (flags & NEW_NAMESPACES)
		note_birthplace(c, ROUTE_NAMESPACE, flags & NEW_NAMESPACES);
	if (flags & INTO_CGROUP)
		note_birthplace(c, ROUTE_CGROUP, 0);
}

FUNCTION long name_descriptor(u32 fd, struct context *c)
{
	take_operand(c, &c->thread->operand, fd);
	return 0;
}

/* The exec record of what the task is running. Returns nonzero if it was lost. */
INLINE long emit_image(struct context *c, const char *asked)
{
	struct exec_record *record = &c->s->exec;
	struct thread *thread = c->thread;
	struct mm_struct *memory = READ(c->task, mm);
	struct file *executable = READ(memory, exe_file);
	const struct cred *credentials = READ(c->task, cred);
	u64 start = READ(memory, arg_start);

	begin(c, KIND_EXEC, sizeof(*record), 0);
	identify(&record->file, READ(executable, f_inode));
	identify(&record->stdin, READ(file_in(slot_of(c, 0)), f_inode));
	identify(&record->stdout, READ(file_in(slot_of(c, 1)), f_inode));
	identify(&record->stderr, READ(file_in(slot_of(c, 2)), f_inode));
	record->uid = READ(credentials, uid.val);
	record->euid = READ(credentials, euid.val);
	record->argv_size = READ(memory, arg_end) - start;
	record->environment_size = READ(memory, env_end) - start - record->argv_size;
	if (thread->privileged) {
		record->header.flags |= FLAG_PRIVILEGED;
		record->environment_size = 0; /* argv is public in /proc; the environment is not */
	}
	put_path(c, (void *)executable + OFFSET_OF(struct file, f_path));
	put_string(c, asked);
	put_path(c, (void *)READ(c->task, fs) + OFFSET_OF(struct fs_struct, pwd));
	return emit(c);
}

INLINE void note_exec(struct context *c, struct linux_binprm *program)
{
	struct thread *thread = c->thread;
	struct mm_struct *memory = READ(c->task, mm);
	u64 start = READ(memory, arg_start), size;

	thread->dormant = 0;
	thread->tid = thread->pid;
	thread->entered = bpf_ktime_get_ns();
	if (c->run->unprivileged && gained_privilege(program))
		thread->privileged = 1;
	note_inheritance(c);
	REPEAT(3, name_descriptor, c);
	if (emit_image(c, READ(program, filename)))
		return;

	size = c->s->exec.argv_size + c->s->exec.environment_size;
	__builtin_memset(&c->s->io, 0, sizeof(c->s->io));
	begin(c, KIND_ARGUMENTS, sizeof(c->s->io), size);
	aim_at_buffer(c, start, size);
	emit_payload(c, size, 0);
}

INLINE void note_exit(struct context *c)
{
	struct signal_struct *group = READ(c->task, signal);
	struct process *process = bpf_map_lookup_elem(MAP(processes), &c->thread->process);

	__sync_fetch_and_add(&c->run->threads, -1);
	if (!process || READ(group, live.counter))
		return;
	__builtin_memset(&c->s->task, 0, sizeof(c->s->task));
	c->s->task.threads = process->threads_left;
	c->s->task.descriptors = process->descriptors_left;
	/* Two last threads can both see none alive; only one of them deletes the process. */
	if (bpf_map_delete_elem(MAP(processes), &c->thread->process))
		return;
	c->thread->entered = bpf_ktime_get_ns();
	begin(c, KIND_EXIT, sizeof(c->s->task), READ(group, flags) & GROUP_EXITING ?
	      READ(group, group_exit_code) : READ(c->task, exit_code));
	emit(c);
	__sync_fetch_and_add(&c->run->processes, -1);
}
