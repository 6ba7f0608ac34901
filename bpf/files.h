/* Opens, and naming each descriptor once so that reads and writes need only its identity. */
#pragma once

enum {
	TYPE_MASK = 0170000,
	TYPE_REGULAR = 0100000,
	TYPE_SOCKET = 0140000,
	TYPE_PIPE = 0010000,
	OPEN_CREAT = 01101, /* O_WRONLY | O_CREAT | O_TRUNC */
	OPEN_TRUNCATE = 01000,
	OPEN_APPEND = 02000,
	MODE_WRITE = 2,
	MODE_CREATED = 1 << 20,
	ANONYMOUS_FILESYSTEM = 0x09041934,
	PTY_FILESYSTEM = 0x1cd1,
	FIRST_PTY_INODE = 3,
};

/* Whether a pty is one that the run made, through which an agent types into a shell. The user's own
 * terminal, where a password may be typed, is the controlling one of a session that was inherited.
 */
INLINE int is_own_pty(struct context *c, u64 inode)
{
	struct signal_struct *group = READ(c->task, signal);
	struct tty_struct *controlling = READ(group, tty);

	return READ(group, leader) || !controlling ||
	       READ(controlling, index) + FIRST_PTY_INODE != inode;
}

INLINE int keeps_reads(struct context *c, struct handle *handle)
{
	struct process *process;

	if (handle->policy)
		return handle->policy == FLAG_KEPT;
	process = bpf_map_lookup_elem(MAP(processes), &c->thread->process);
	return process && process->keeps_reads;
}

INLINE struct handle *handle_for(struct context *c, s32 fd)
{
	return &c->thread->known[CLAMP((u32)fd % KNOWN_FILES, KNOWN_FILES - 1)];
}

/* Remember a descriptor, and fill in the file record that the caller has begun, up to its path. */
FUNCTION long put_file(struct context *c, struct file *file, s32 fd)
{
	struct file_record *record = &c->s->file;
	struct handle *handle = handle_for(c, fd);
	struct inode *inode = READ(file, f_inode);
	struct super_block *filesystem = READ(inode, i_sb);
	struct dentry *dentry = READ(file, f_path.dentry);
	u32 type;

	identify(&record->file, inode);
	record->size = READ(inode, i_size);
	record->mode = READ(inode, i_mode);
	record->filesystem = READ(filesystem, s_magic);
	record->open_flags = READ(file, f_flags);
	record->fd = fd;
	put_path(c, (void *)file + OFFSET_OF(struct file, f_path));

	type = record->mode & TYPE_MASK;
	if (type == TYPE_REGULAR && !READ(dentry, d_hash.pprev))
		record->header.flags |= FLAG_DELETED;
	handle->file = (u64)file;
	handle->inode = (u64)inode;
	handle->id = record->file;
	handle->mode = type;
	handle->anonymous = record->filesystem == ANONYMOUS_FILESYSTEM;
	handle->policy = type == TYPE_SOCKET || type == TYPE_PIPE ? FLAG_KEPT : policy_of_path(c);
	if (fd == 0 && record->filesystem == PTY_FILESYSTEM && is_own_pty(c, record->file.inode))
		handle->policy = FLAG_KEPT;
	record->header.flags |= keeps_reads(c, handle) ? FLAG_KEPT : handle->policy;
	return 0;
}

/* Name a descriptor that is new to the thread. Returns nonzero if the record was lost. */
FUNCTION long introduce(struct context *c, struct file *file, s32 fd)
{
	struct handle *handle = handle_for(c, fd);

	begin(c, KIND_FILE, sizeof(struct file_record), 0);
	put_file(c, file, fd);
	if (handle->mode != TYPE_SOCKET)
		return handle->anonymous ? 0 : emit(c);
	begin_socket(c, KIND_SOCKET, 0, 0, 0);
	return emit_socket(c, file, fd);
}

/* Note a descriptor's file and position. Returns zero for a bad descriptor, and for eventfd and
 * its kin, which hold no data.
 */
INLINE long note_operand(struct context *c, struct operand *operand, s32 fd)
{
	struct handle *handle = handle_for(c, fd);
	struct inode *inode;
	struct file *file;
	long lost = 0;

	operand->fd = fd;
	operand->slot = slot_of(c, fd);
	file = file_in(operand->slot);
	if (!file)
		return 0;
	inode = READ(file, f_inode);
	if (handle->file != (u64)file || handle->inode != (u64)inode ||
	    handle->id.inode != READ(inode, i_ino) ||
	    handle->id.generation != READ(inode, i_generation))
		lost = introduce(c, file, fd);
	operand->handle = *handle;
	if (lost)
		handle->file = 0;
	if (handle->mode == TYPE_REGULAR) {
		operand->appends = READ(file, f_flags) & OPEN_APPEND;
		operand->before = READ(file, f_pos);
	}
	return !handle->anonymous;
}

FUNCTION long take_operand(struct context *c, struct operand *operand, s32 fd)
{
	return note_operand(c, operand, fd);
}

INLINE void leave_open(struct context *c, s32 result)
{
	struct file_record *record = &c->s->file;
	struct thread *thread = c->thread;
	u64 asked = thread->argument[ROLE_OPTIONS];
	struct file *file = result < 0 ? 0 : file_in(slot_of(c, result));

	if (thread->call.form == FORM_HOW)
		bpf_probe_read_user(&asked, sizeof(asked), (void *)asked);
	else if (thread->call.form == FORM_CREAT)
		asked = OPEN_CREAT;
	__builtin_memset(record, 0, sizeof(*record));
	begin(c, KIND_OPEN, sizeof(*record), result);
	if (file) {
		put_file(c, file, result);
		record->open_flags |= asked & OPEN_TRUNCATE; /* the kernel has cleared it by now */
		if (READ(file, f_mode) & MODE_CREATED)
			record->header.flags |= FLAG_CREATED;
		read_name(c, thread->argument[ROLE_DATA]);
		put_string(c, c->s->text);
	} else {
		/* It failed, or another thread has closed the descriptor already. */
		record->fd = -1;
		record->open_flags = asked;
		put_name(c, thread->argument[ROLE_FD], thread->argument[ROLE_DATA]);
	}
	if (emit(c) && file)
		handle_for(c, result)->file = 0;
}
