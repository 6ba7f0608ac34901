/* Changes to a file that carry no bytes: its name, size, owner or mode, and shared mappings. */
#pragma once

enum { MAPPING_SHARED = 1, MAPPING_ANONYMOUS = 0x20 };

/* Any shared mapping of a file open for writing counts, since mprotect can make it writable. */
INLINE int enter_mmap(struct context *c)
{
	struct thread *thread = c->thread;
	u64 options = thread->argument[ROLE_OPTIONS];

	if (!(options & MAPPING_SHARED) || options & MAPPING_ANONYMOUS)
		return 0;
	return READ(file_in(slot_of(c, thread->argument[ROLE_FD])), f_mode) & MODE_WRITE;
}

enum { SET_FLAGS = 0x40086602, SET_FLAGS_32 = 0x40046602, SET_ATTRIBUTES = 0x401c5820 };

/* Turn the ioctl of chattr into a change to the descriptor's attributes. */
INLINE int prepare_attributes(struct thread *thread)
{
	u32 request = thread->argument[ROLE_OPTIONS];

	if (request != SET_FLAGS && request != SET_FLAGS_32 && request != SET_ATTRIBUTES)
		return 0;
	thread->call.handler = HANDLER_NAME;
	thread->call.kind = KIND_XATTR;
	thread->argument[ROLE_DATA] = thread->argument[ROLE_OPTIONS] = 0;
	return 1;
}

INLINE void leave_name(struct context *c, s32 result)
{
	struct name_record *record = &c->s->name;
	struct thread *thread = c->thread;
	u64 *argument = thread->argument;
	struct file *base;

	/* A call on a descriptor may be the first that the record hears of its file. */
	if (!argument[ROLE_DATA] && !take_operand(c, &thread->operand, argument[ROLE_FD]))
		return;
	begin(c, thread->call.kind, sizeof(*record), result);
	record->options = argument[ROLE_OPTIONS];
	record->value = argument[ROLE_POSITION];
	record->length = argument[ROLE_COUNT];
	base = (void *)put_name(c, argument[ROLE_FD], argument[ROLE_DATA]);
	identify(&record->file, READ(base, f_inode));
	if (argument[ROLE_DATA2])
		put_name(c, argument[ROLE_FD2], argument[ROLE_DATA2]);
	emit(c);
}
