/* The records that the probes put on a run's ring.
 *
 * onlooker/bundle/layout.py mirrors this file, and a test holds the two together. Fields are
 * naturally aligned with no hidden padding, so a layout is only a list of fields.
 */
#pragma once

enum kind {
	KIND_FORK = 1,
	KIND_EXEC = 2,
	KIND_EXIT = 3,
	KIND_OPEN = 4,
	KIND_FILE = 5, /* names a descriptor that the thread uses without having opened it */
	KIND_READ = 6,
	KIND_WRITE = 7,
	KIND_ARGUMENTS = 8, /* the argv and environment of the exec before it */
	KIND_COPY = 9,
	KIND_SOCKET = 10, /* as KIND_FILE, for a socket */
	KIND_CONNECT = 11,
	KIND_ACCEPT = 12,
	KIND_BIND = 13,
	KIND_SENDTO = 14,
	KIND_RENAME = 15,
	KIND_UNLINK = 16,
	KIND_RMDIR = 17,
	KIND_LINK = 18,
	KIND_SYMLINK = 19,
	KIND_MKDIR = 20,
	KIND_MKNOD = 21,
	KIND_CHMOD = 22,
	KIND_CHOWN = 23,
	KIND_UTIME = 24,
	KIND_XATTR = 25,
	KIND_TRUNCATE = 26,
	KIND_FALLOCATE = 27,
	KIND_MMAP = 28,
	KIND_BYPASS = 29, /* I/O by a route whose bytes the probes cannot copy */
	KIND_ACTION = 30,
	KIND_TLS_READ = 31, /* plaintext, in an io_record */
	KIND_TLS_WRITE = 32,
	KIND_TLS_SECRET = 33, /* one that a handshake derived, in an io_record */
};

enum flag {
	FLAG_CREATED = 1 << 0,     /* the open made the file */
	FLAG_KEPT = 1 << 1,        /* reads of this file keep their bytes */
	FLAG_WITHHELD = 1 << 2,    /* bytes left out on purpose */
	FLAG_NO_ROOM = 1 << 3,     /* bytes missing: the ring was full */
	FLAG_UNREADABLE = 1 << 4,  /* bytes missing: the caller's memory could not be read */
	FLAG_UNCERTAIN = 1 << 5,   /* the descriptor or its position changed under the call */
	FLAG_PATH_CUT = 1 << 6,    /* the path is longer than PATH_MAX; its end is kept */
	FLAG_DETACHED = 1 << 7,    /* the file is in no folder, like a memfd */
	FLAG_PEEK = 1 << 8,        /* the read left the bytes in the socket */
	FLAG_PRIVILEGED = 1 << 9,  /* the process outranks the caller, so it leaves no payloads */
	FLAG_APPEND = 1 << 10,
	FLAG_DELETED = 1 << 11,    /* the path no longer leads to the file */
	FLAG_MASKED = 1 << 12,     /* bytes left out of a masked pack; the probes never set it */
};

/* What a copy, bypass or action record went through. */
enum route {
	ROUTE_SENDFILE = 1,
	ROUTE_SPLICE = 2,
	ROUTE_TEE = 3,
	ROUTE_COPY_FILE_RANGE = 4,
	ROUTE_REFLINK = 5,
	ROUTE_IO_URING = 6,
	ROUTE_AIO = 7,
	ROUTE_FOREIGN_ABI = 8,
	ROUTE_PTRACE = 9,
	ROUTE_PROCESS_VM_WRITEV = 10,
	ROUTE_BPF = 11,
	ROUTE_MODULE = 12,
	ROUTE_SIGNAL = 13,
	ROUTE_MOUNT = 14,
	ROUTE_NAMESPACE = 15,
	ROUTE_CGROUP = 16,
	ROUTE_PIDFD_GETFD = 17,
	ROUTE_IPC = 18,
	ROUTE_PROCESS_VM_READV = 19,
	ROUTE_SYSTEM = 20,
	ROUTE_UNKNOWN_CALL = 21,
	ROUTE_CLOCK = 22,
};

struct header {
	u16 kind;
	u16 flags;
	u32 pid;    /* as the recorder's pid namespace numbers it */
	u32 tid;
	s32 result; /* the call's return value */
	u64 entered;
	u64 time;   /* both on CLOCK_MONOTONIC */
};

struct file_id {
	u32 device;
	u32 generation;
	u64 inode;
};

/* A fork (the header names the child) or an exit (the result is the wait status). */
struct task_record {
	struct header header;
	u64 started;
	u32 parent;
	u32 depth;       /* of the child's pid namespace, below the recorder's */
	u32 inner;       /* the child's pid there */
	u32 threads;     /* the others that still ran when it asked to exit */
	u32 descriptors; /* how many more it had open then than at its start */
	u32 spare;
};

/* Followed by three strings: the executable, the name it was run by, the working directory. */
struct exec_record {
	struct header header;
	struct file_id file;
	struct file_id stdin;
	struct file_id stdout;
	struct file_id stderr;
	u32 uid;
	u32 euid;
	u32 argv_size;
	u32 environment_size;
};

/* Followed by two strings: the path (for a failed open, the base folder) and the name asked for. */
struct file_record {
	struct header header;
	struct file_id file;
	s64 size;
	u32 mode;
	u32 filesystem;
	u32 open_flags;
	s32 fd;
};

/* One piece of a read or write, followed by its bytes unless a flag says why not. */
struct io_record {
	struct header header;
	struct file_id file;
	s64 position; /* of the call's first byte; -1 in a stream */
	u32 at;       /* of this piece within the call */
	u32 length;
	s32 fd;
	u32 slack;    /* others moved the position too: it may be up to this much lower */
};

struct copy_record {
	struct header header;
	struct file_id file;
	struct file_id source;
	s64 position;
	s64 source_position;
	u64 length;
	u32 slack;
	u32 route;
};

#define ADDRESS_SIZE 112

struct socket_record {
	struct header header;
	struct file_id file;
	u64 peer_inode;
	u16 family;
	u16 type;
	u16 local_port;
	u16 peer_port;
	u8 local[16];
	u8 peer[16];
	u32 address_size;
	s32 fd;
	u8 address[ADDRESS_SIZE]; /* a sockaddr: the kernel's for Unix sockets, else the caller's */
};

/* Followed by a base folder and a name, then by a second pair for rename, link and symlink. */
struct name_record {
	struct header header;
	struct file_id file; /* of the first base */
	u64 options;
	u64 value;
	u64 length;
};

/* A bypass or an action, followed by a base folder and a name, which may be empty. */
struct route_record {
	struct header header;
	struct file_id file;
	s64 target;
	u64 value;
	u32 route;
	u32 address_size;
	u8 address[ADDRESS_SIZE];
};
