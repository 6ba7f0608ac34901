/* Where each architecture keeps a system call's arguments. */
#pragma once

#if defined(TARGET_X86_64)

enum { BP = 4, BX = 5, R10 = 7, R9 = 8, R8 = 9, CX = 11, DX = 12, SI = 13, DI = 14 };
/* Of a function in user space. */
enum { FIRST_ARGUMENT = DI, SECOND_ARGUMENT = SI, THIRD_ARGUMENT = DX, FOURTH_ARGUMENT = CX };
enum { RETURNED = 10, GO_SEVENTH_WORD = R9, GO_EIGHTH_WORD = R10 };

INLINE int is_compat(struct task_struct *task)
{
	return READ(task, thread_info.status) >> 1 & 1; /* TS_COMPAT, which int 0x80 sets too */
}

/* The x32 ABI has no table. */
INLINE int is_foreign(u64 number, int compat)
{
	return (u32)number >> 30 == 1;
}

INLINE void read_arguments(struct scratch *s, void *registers, int compat)
{
	u64 *r = s->registers, *a = s->arguments;

#ifdef DIRECT_LOADS
#pragma unroll
	for (int i = BP; i <= DI; i++)
		r[i] = peek(registers + 8 * i, 8);
#else
	bpf_probe_read_kernel(r, 8 * (DI + 1), registers);
#endif
	if (compat) {
		a[0] = (u32)r[BX], a[1] = (u32)r[CX], a[2] = (u32)r[DX];
		a[3] = (u32)r[SI], a[4] = (u32)r[DI], a[5] = (u32)r[BP];
	} else {
		a[0] = r[DI], a[1] = r[SI], a[2] = r[DX];
		a[3] = r[R10], a[4] = r[R8], a[5] = r[R9];
	}
}

#elif defined(TARGET_AARCH64)

enum { FIRST_ARGUMENT, SECOND_ARGUMENT, THIRD_ARGUMENT, FOURTH_ARGUMENT };
enum { RETURNED = 0, GO_SEVENTH_WORD = 6, GO_EIGHTH_WORD = 7 };

INLINE int is_compat(struct task_struct *task)
{
	return READ(task, thread_info.flags) >> 22 & 1; /* TIF_32BIT */
}

/* 32-bit Arm has no table. */
INLINE int is_foreign(u64 number, int compat)
{
	return compat;
}

INLINE void read_arguments(struct scratch *s, void *registers, int compat)
{
	bpf_probe_read_kernel(s->arguments, 8 * 6, registers);
}

#else
#error "define TARGET_X86_64 or TARGET_AARCH64"
#endif
