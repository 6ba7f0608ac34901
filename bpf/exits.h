/* What a process still has when it asks to exit. */
#pragma once

#define FIRST_DESCRIPTOR 3
#define MOST_DESCRIPTORS 65536

/* Not an epoll, an eventfd or their like, which every runtime keeps to the end. */
FUNCTION long count_descriptor(u32 index, struct context *c)
{
	struct file *file = file_in(c->s->slots + 8 * (u64)index);
	struct super_block *filesystem;
	struct inode *inode;
	u64 magic;

	if (!file)
		return 0;
	inode = READ(file, f_inode);
	filesystem = READ(inode, i_sb);
	magic = READ(filesystem, s_magic);
	c->s->descriptors += magic != ANONYMOUS_FILESYSTEM && magic != PIDFD_FILESYSTEM;
	return 0;
}

/* The current task's, beyond the standard three. */
INLINE u32 count_descriptors(struct context *c)
{
	struct files_struct *files = READ(c->task, files);
	struct fdtable *table = READ(files, fdt);
	u32 room = READ(table, max_fds);

	c->s->slots = (u64)READ(table, fd) + 8 * FIRST_DESCRIPTOR;
	c->s->descriptors = 0;
	if (room > FIRST_DESCRIPTOR)
		REPEAT(CLAMP(room, MOST_DESCRIPTORS) - FIRST_DESCRIPTOR, count_descriptor, c);
	return c->s->descriptors;
}

/* At a fork and at an exec: what a process is handed is not its to close. */
INLINE void note_inheritance(struct context *c)
{
	u32 count = count_descriptors(c);
	struct process *process = bpf_map_lookup_elem(MAP(processes), &c->thread->process);

	if (process)
		process->inherited = count;
}

/* Counted here, since its other threads are gone by the time that it has exited. */
INLINE void enter_exit(struct context *c)
{
	struct signal_struct *group = READ(c->task, signal);
	u32 count = count_descriptors(c);
	struct process *process = bpf_map_lookup_elem(MAP(processes), &c->thread->process);

	if (!process)
		return;
	process->threads_left = READ(group, live.counter) - 1;
	process->descriptors_left = count > process->inherited ? count - process->inherited : 0;
}
