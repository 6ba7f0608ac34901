/* What the probes need from the loader: helpers, maps, and the kernel's structures with just the
 * fields in use. CO-RE finds their offsets in the running kernel's BTF. A structure added here
 * also goes in onlooker/recorder/kernel/kernel_types.c, for kernels that have none.
 */
#pragma once

typedef unsigned char u8;
typedef signed char s8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef int s32;
typedef unsigned long long u64;
typedef long long s64;

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
#define FUNCTION static __attribute__((noinline))

struct bpf_raw_tracepoint_args {
	u64 args[5];
};
#define PROGRAM(tracepoint, name) \
	SECTION("raw_tp/" #tracepoint) int name(struct bpf_raw_tracepoint_args *raw)
#define LIBRARY_PROGRAM(name) SECTION("uprobe") int name(u64 *registers)

static void *(*const bpf_map_lookup_elem)(void *map, const void *key) = (void *)1;
static long (*const bpf_map_update_elem)(void *map, const void *key, const void *value,
					 u64 flags) = (void *)2;
static long (*const bpf_map_delete_elem)(void *map, const void *key) = (void *)3;
static u64 (*const bpf_ktime_get_ns)(void) = (void *)5;
static u32 (*const bpf_get_smp_processor_id)(void) = (void *)8;
static long (*const bpf_skb_load_bytes)(const void *packet, u32 at, void *to, u32 size) = (void *)26;
static u64 (*const bpf_get_current_task)(void) = (void *)35;
static u64 (*const bpf_get_socket_cookie)(void *packet) = (void *)46;
static long (*const bpf_map_push_elem)(void *map, const void *value, u64 flags) = (void *)87;
static long (*const bpf_map_pop_elem)(void *map, void *value) = (void *)88;
static long (*const bpf_send_signal)(u32 number) = (void *)109;
static long (*const bpf_probe_read_user)(void *to, u32 size, const void *from) = (void *)112;
static long (*const bpf_probe_read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*const bpf_probe_read_user_str)(void *to, u32 size, const void *from) = (void *)114;
static long (*const bpf_probe_read_kernel_str)(void *to, u32 size, const void *from) = (void *)115;
static u64 (*const bpf_get_current_ancestor_cgroup_id)(int level) = (void *)123;
static long (*const bpf_ringbuf_output)(void *ring, void *data, u64 size, u64 flags) = (void *)130;
static u64 (*const bpf_ringbuf_query)(void *ring, u64 what) = (void *)134;
static u64 (*const bpf_get_attach_cookie)(void *context) = (void *)174;
static long (*const bpf_loop)(u32 count, void *step, void *context, u64 flags) = (void *)181;

/* Call step(index, context) until it returns nonzero, at most `count` times. */
#define REPEAT(count, step, context) bpf_loop(count, step, context, 0)

#define MAP(name) (&name)
#define NUMBER(field, value) int (*field)[value]
#define DEFINE_MAP(name, kind, key_type, value_type, entries, flags) \
	struct {                                                     \
		NUMBER(type, kind);                                  \
		NUMBER(max_entries, entries);                        \
		NUMBER(map_flags, flags);                            \
		key_type *key;                                       \
		value_type *value;                                   \
	} name SECTION(".maps")
#define DEFINE_QUEUE(name, entries)           \
	struct {                              \
		NUMBER(type, 22);             \
		NUMBER(max_entries, entries); \
		NUMBER(value_size, 4);        \
	} name SECTION(".maps")
#define DEFINE_RING(name, size)            \
	struct {                           \
		NUMBER(type, 27);          \
		NUMBER(max_entries, size); \
	} name SECTION(".maps")
#define DEFINE_RINGS(name, entries)                \
	struct {                                   \
		NUMBER(type, 12);                  \
		NUMBER(max_entries, entries);      \
		NUMBER(key_size, 4);               \
		NUMBER(value_size, 4);             \
		struct {                           \
			NUMBER(type, 27);          \
			NUMBER(max_entries, 65536); \
		} *values[];                       \
	} name SECTION(".maps")

#define FIELD_EXISTS(field) __builtin_preserve_field_info(field, 2)
#define OFFSET_OF(type, field) __builtin_preserve_field_info(((type *)0)->field, 0)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct { int counter; } atomic_t;
typedef struct { u32 val; } kuid_t;

struct qstr { u32 len; const unsigned char *name; };
struct super_block { u32 s_dev; unsigned long s_magic; };
struct inode {
	u16 i_mode;
	unsigned long i_ino;
	s64 i_size;
	u32 i_generation;
	struct super_block *i_sb;
	void *i_private;
};
struct hlist_bl_node { struct hlist_bl_node **pprev; };
struct dentry { struct hlist_bl_node d_hash; struct dentry *d_parent; struct qstr d_name; };
struct vfsmount { struct dentry *mnt_root; };
struct mount { struct mount *mnt_parent; struct dentry *mnt_mountpoint; struct vfsmount mnt; };
struct path { struct vfsmount *mnt; struct dentry *dentry; };
struct file {
	struct path f_path;
	struct inode *f_inode;
	u32 f_flags;
	u32 f_mode;
	s64 f_pos;
	void *private_data;
};
struct fdtable { u32 max_fds; struct file **fd; };
struct files_struct { struct fdtable *fdt; };
struct fs_struct { struct path root; struct path pwd; };

struct upid { int nr; void *ns; };
struct pid { u32 level; struct upid numbers[1]; };
struct cred { kuid_t uid; kuid_t euid; };
struct tty_struct { int index; };
struct signal_struct {
	atomic_t live;
	int group_exit_code;
	u32 flags;
	int leader;
	struct tty_struct *tty;
};
struct mm_struct { unsigned long arg_start, arg_end, env_end; struct file *exe_file; };
struct thread_info { unsigned long flags; u32 status; };
struct task_struct {
	struct thread_info thread_info;
	struct mm_struct *mm;
	int exit_code;
	struct task_struct *real_parent;
	struct pid *thread_pid;
	u64 start_time;
	const struct cred *cred;
	struct fs_struct *fs;
	struct files_struct *files;
	struct signal_struct *signal;
};
struct linux_binprm { const char *filename; u32 secureexec : 1; };
struct kernfs_node { u64 id; };
struct cgroup { struct kernfs_node *kn; struct cgroup_root *root; };
struct cgroup_root { int hierarchy_id; };

struct in6_addr { u8 bytes[16]; };
struct sock_common {
	u32 skc_daddr;
	u32 skc_rcv_saddr;
	u16 skc_dport;
	u16 skc_num;
	u16 skc_family;
	struct in6_addr skc_v6_daddr;
	struct in6_addr skc_v6_rcv_saddr;
};
struct sock { struct sock_common __sk_common; struct socket *sk_socket; };
struct socket { short type; struct file *file; struct sock *sk; };
struct sockaddr_un { u16 sun_family; };
struct unix_address { int len; struct sockaddr_un name[]; };
struct unix_sock { struct unix_address *addr; struct sock *peer; };

struct io_ring_ctx {
	u32 *sq_array;
	void *sq_sqes;
	u32 cached_sq_head;
	u32 sq_entries;
	u32 flags;
};
struct io_kiocb { struct io_ring_ctx *ctx; u8 opcode; };

#pragma clang attribute pop

/* A number of 1, 2, 4 or 8 bytes from kernel memory, or 0 if nothing is there. */
#ifdef DIRECT_LOADS
/* Since Linux 6.2 this takes no call: the verifier turns the cast into a guarded load. Any
 * structure that starts with 8 plain bytes will do to cast to.
 */
struct timespec64 { s64 tv_sec; };
extern void *bpf_rdonly_cast(const void *address, u32 type) __attribute__((section(".ksyms")));

INLINE u64 peek(const void *address, u32 size)
{
	void *at = bpf_rdonly_cast(address, __builtin_btf_type_id(*(struct timespec64 *)0, 1));

	return size == 8 ? *(volatile u64 *)at : size == 4 ? *(volatile u32 *)at :
	       size == 2 ? *(volatile u16 *)at : *(volatile u8 *)at;
}
#else
INLINE u64 peek(const void *address, u32 size)
{
	u64 value = 0;

	bpf_probe_read_kernel(&value, size, address);
	return value;
}
#endif

/* secureexec is a bit field, so its place comes from three relocations. */
INLINE int gained_privilege(struct linux_binprm *program)
{
	u64 word = 0;

	bpf_probe_read_kernel(&word, __builtin_preserve_field_info(program->secureexec, 1) & 15,
			      (void *)program + __builtin_preserve_field_info(program->secureexec, 0));
	word <<= __builtin_preserve_field_info(program->secureexec, 4);
	return word >> __builtin_preserve_field_info(program->secureexec, 5);
}

/* The kernel lends its memory-reading helpers only to GPL-compatible programs. */
char licence[] SECTION("license") = "Dual MIT/GPL";
