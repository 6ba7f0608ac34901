/* For a kernel without BTF. BCC compiles this against the kernel's headers, and the BTF that
 * results fits the probes to that kernel. It names each structure that bpf/core.h declares.
 */
#include <linux/binfmts.h>
#include <linux/cgroup-defs.h>
#include <linux/cred.h>
#include <linux/fdtable.h>
#include <linux/fs.h>
#include <linux/fs_struct.h>
#include <linux/kernfs.h>
#include <linux/mm_types.h>
#include <linux/mount.h>
#include <linux/sched/signal.h>
#include <linux/tty.h>
#include <net/af_unix.h>

#if __has_include(<linux/io_uring_types.h>)
#include <linux/io_uring_types.h>
#endif

/* The headers leave this one out. Its start has been the same since Linux 3.13. */
struct mount {
	struct hlist_node mnt_hash;
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

/* By value, because BTF keeps only the name of what a pointer leads to. */
union kernel_types {
	struct cgroup_root cgroup_root;
	struct cred cred;
	struct dentry dentry;
	struct file file;
	struct files_struct files_struct;
	struct fs_struct fs_struct;
	struct inode inode;
	struct kernfs_node kernfs_node;
	struct linux_binprm linux_binprm;
	struct mm_struct mm_struct;
	struct mount mount;
	struct pid pid;
	struct signal_struct signal_struct;
	struct tty_struct tty_struct;
	struct socket socket;
	struct super_block super_block;
	struct task_struct task_struct;
	struct unix_address unix_address;
	struct unix_sock unix_sock;
#if __has_include(<linux/io_uring_types.h>)
	struct io_kiocb io_kiocb;
	struct io_ring_ctx io_ring_ctx;
#endif
};

/* The function's prototype brings the types in, and the map is how they are found again. */
BPF_ARRAY(anchor, u32, 1);

int describe(union kernel_types *types)
{
	return 0;
}
