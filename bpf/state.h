/* The maps, and what the probes remember of each run, process and thread. */
#pragma once

#define PATH_MAX 4096
#define NAME_MAX 255
#define PIECE 16384 /* the most payload in one record */
#define MAX_RUNS 256
#define MAX_THREADS 32768
#define CALLS_PER_ABI 512
#define SOCKETCALLS 480 /* where the 32-bit table lists the calls behind socketcall */
#define KNOWN_FILES 8
#define PREFIX_SIZE 248
#define CGROUP_PATH_SIZE 512
#define TOKEN_SIZE 48

#define READ(pointer, field) \
	((typeof((void)0, (pointer)->field))peek(&(pointer)->field, sizeof((pointer)->field)))

/* Bound a value where the verifier can see it: the barriers stop the compiler from testing one
 * register and using another, which older verifiers refuse.
 */
#define CLAMP(value, most) ({                 \
	u64 bounded_ = (value);               \
	asm volatile("" : "+r"(bounded_));    \
	if (bounded_ > (most))                \
		bounded_ = (most);            \
	asm volatile("" : "+r"(bounded_));    \
	bounded_; })

/* How to handle a system call. The loader fills in the table from onlooker/recorder/kernel/syscalls.py,
 * so numbers and argument orders stay out of the probes.
 */
enum handler {
	HANDLER_NONE,
	HANDLER_TRANSFER,
	HANDLER_OPEN,
	HANDLER_NAME,
	HANDLER_SOCKET,
	HANDLER_COPY,
	HANDLER_MMAP,
	HANDLER_IOCTL,
	HANDLER_AIO,
	HANDLER_ROUTE,
	HANDLER_SOCKETCALL,
	HANDLER_EXIT,
};

enum form {
	FORM_PLAIN,
	FORM_VECTOR,   /* an array of iovec */
	FORM_MESSAGE,  /* a msghdr */
	FORM_MESSAGES, /* an array of mmsghdr */
	FORM_PIPE,     /* vmsplice: an array of iovec, in the direction that the pipe's end has */
	FORM_HOW,      /* openat2: the flags are behind a pointer */
	FORM_CREAT,    /* the flags are implied */
	FORM_NARROW,   /* the offset behind the pointer has 32 bits */
	FORM_LISTEN,   /* it binds the socket, if that has no port yet */
};

enum role {
	ROLE_FD,
	ROLE_DATA,     /* a buffer, or a name */
	ROLE_COUNT,
	ROLE_POSITION, /* or a mode, or a length */
	ROLE_OPTIONS,
	ROLE_FD2,
	ROLE_DATA2,    /* a second name, a sockaddr, or a second offset */
	ROLE_COUNT2,
	ROLES,
};

#define ABSENT 6 /* the argument index of a role that a call lacks */

struct call {
	u8 handler;
	u8 kind;
	u8 form;
	u8 route;
	u8 wide; /* a bit for each role that a 32-bit caller splits over two arguments */
	u8 spare[3];
	u8 argument[ROLES];
};

struct run {
	u64 high_water;    /* above this fill, each record wakes the guardian */
	u64 payload_limit; /* the rest of the ring is for records without payloads */
	u64 lost_events;
	u64 lost_tasks;
	u64 processes;     /* alive now, in the cgroup or moved out of it */
	u64 root_dentry;   /* where paths end: the root that the command started with */
	u64 root_mount;
	u32 pid_level;
	u32 unprivileged;  /* the caller is not root */
	u64 threads;
	u64 thread_limit;  /* so that one run cannot fill the tables that all share */
	u32 joins;         /* others start its processes, which are enrolled as in late_attach.h */
	u32 owner;         /* the only user whose processes it may join, or ANYONE */
	u32 first_pid;     /* of the first that it joined */
	u32 pattern;       /* the watch that caught it, in the cgroup below */
	u64 paused;        /* that first process was stopped, and the recorder must continue it */
	u64 cgroup;
	char cgroup_path[CGROUP_PATH_SIZE];
};

struct process {
	u32 run;
	u32 pid;
	u32 keeps_reads;
	u32 inherited; /* descriptors */
	u32 threads_left;
	u32 descriptors_left;
};

/* A descriptor that the thread has already named in the record. */
struct handle {
	u64 file;
	u64 inode;
	struct file_id id;
	u16 mode;
	u16 policy; /* FLAG_KEPT or FLAG_WITHHELD */
	u32 anonymous;
};

/* A descriptor as it was when the call began. */
struct operand {
	struct handle handle;
	u64 slot; /* its place in the descriptor table */
	s64 before;
	s32 fd;
	u32 appends;
};

/* A uprobe's cookie: `Function` in onlooker/recorder/tls/uprobes.py. */
enum function {
	FUNCTION_READ,
	FUNCTION_READ_EX,
	FUNCTION_WRITE,
	FUNCTION_WRITE_EX,
	FUNCTION_FREE,
	FUNCTION_LOG_SECRET,
	FUNCTION_GO_LOG_SECRET,
	FUNCTION_DERIVE_SECRET,
};

struct tls_call {
	u64 session;
	u64 buffer;
	u64 count; /* where the _ex forms put it */
	u64 entered;
};

struct thread {
	u32 run;
	u32 pid;
	u32 tid;
	u8 dormant; /* enrolled, and silent until its first exec */
	u8 privileged;
	u8 compat;
	u64 process;
	u64 entered;
	struct call call;
	u64 argument[ROLES];
	struct operand operand;
	struct operand source;
	struct tls_call tls;
	u64 derived; /* where rustls is to put a secret */
	struct handle known[KNOWN_FILES];
};

struct prefix {
	u32 bits;
	u32 run;
	char path[PREFIX_SIZE];
};

/* Where a copy out of the caller's memory has got to. */
struct cursor {
	u64 from;
	u64 left_in_vector;
	u64 vectors;
	u64 vectors_left;
	u64 left;
	u64 filled;
};

/* Where a look at a new program's environment and cgroups has got to. */
struct search {
	u64 from, end;
	u64 cgroup;
	u32 run;
	u32 found;
	char token[TOKEN_SIZE];
};

/* Working memory. Loops keep their state here, where the verifier does not track values, so it
 * checks each loop's body once.
 */
struct scratch {
	union {
		struct header header;
		struct task_record task;
		struct exec_record exec;
		struct file_record file;
		struct io_record io;
		struct copy_record copy;
		struct socket_record socket;
		struct name_record name;
		struct route_record route;
		u8 bytes[2 * PIECE + 512];
		/* Unused, but it puts these in the object's BTF, which the layout test reads. */
		struct { enum flag a; enum route b; enum form c; enum role d; enum handler e; } described;
		enum function also_described;
	};
	u64 used;
	struct cursor cursor;
	u64 registers[16];
	u64 arguments[8];
	u64 slots, descriptors;
	u64 dentry, mount, path_start, path_flags;
	char path[PATH_MAX + NAME_MAX + 9];
	char text[PATH_MAX];
	struct prefix prefix;
	struct thread newcomer;
	struct search search;
};

/* Odd while its owner has a record half written. With these the reader finds a point up to which
 * the ring is whole, without walking the records.
 */
struct turn {
	u64 count;
	u64 users;
	u64 spare[6];
};

/* Programs can preempt each other on one CPU, so each has scratch memory of its own. */
enum lane {
	LANE_ENTER,
	LANE_LEAVE,
	LANE_FORK,
	LANE_EXEC,
	LANE_EXIT,
	LANE_CGROUP,
	LANE_URING,
	LANE_TLS,
	LANE_JOIN,
	LANES,
};

enum { HASH = 1, ARRAY = 2, TRIE = 11, NO_PREALLOC = 1, MAPPABLE = 1024 };

DEFINE_MAP(calls, ARRAY, u32, struct call, 2 * CALLS_PER_ABI, MAPPABLE);
DEFINE_MAP(runs, ARRAY, u32, struct run, MAX_RUNS, MAPPABLE);
DEFINE_MAP(cgroups, HASH, u64, u32, MAX_RUNS, 0);
DEFINE_MAP(prefixes, TRIE, struct prefix, u32, 64 * MAX_RUNS, NO_PREALLOC);
/* Keyed by the addresses of task_struct and signal_struct, which survive an exec in a thread. */
DEFINE_MAP(threads, HASH, u64, struct thread, MAX_THREADS, 0);
DEFINE_MAP(processes, HASH, u64, struct process, MAX_THREADS, 0);
/* The loader sizes these two to LANES entries for each possible CPU. */
DEFINE_MAP(scratches, ARRAY, u32, struct scratch, LANES, 0);
DEFINE_MAP(turns, ARRAY, u32, struct turn, LANES, MAPPABLE);
DEFINE_RINGS(rings, MAX_RUNS);

struct context {
	struct task_struct *task;
	struct thread *thread;
	struct scratch *s;
	struct run *run;
	struct turn *turn;
	void *ring;
};

/* The first thing each program does: it drops every task that is not being recorded. */
INLINE struct thread *recorded_thread(u64 task)
{
	return bpf_map_lookup_elem(MAP(threads), &task);
}

INLINE int find_run(struct context *c, u32 run, enum lane lane)
{
	u32 index = bpf_get_smp_processor_id() * LANES + lane;

	c->s = bpf_map_lookup_elem(MAP(scratches), &index);
	if (!c->s)
		return 0;
	c->turn = bpf_map_lookup_elem(MAP(turns), &index);
	if (!c->turn)
		return 0;
	c->run = bpf_map_lookup_elem(MAP(runs), &run);
	if (!c->run)
		return 0;
	c->ring = bpf_map_lookup_elem(MAP(rings), &run);
	return c->ring != 0;
}

/* A pid as the recorder's namespace numbers it. */
INLINE u32 number_of(struct context *c, struct pid *pid)
{
	void *numbers = (void *)pid + OFFSET_OF(struct pid, numbers);
	u32 number = 0;

	bpf_probe_read_kernel(&number, sizeof(number), numbers + 16 * c->run->pid_level);
	return number;
}
