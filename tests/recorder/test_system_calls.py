"""Each of the kernel's system calls is recorded, flagged, or listed here as harmless."""

import platform
import re
from pathlib import Path

import pytest

from onlooker.recorder.kernel.syscalls import NEWEST, SOCKETCALLS, table
from tests.support import need
from tests.support.stage import events

HEADER = Path("/usr/include/x86_64-linux-gnu/asm/unistd_64.h")
AFTER_DEBIAN_12 = """
    cachestat fchmodat2 map_shadow_stack futex_wake futex_wait futex_requeue statmount listmount
    lsm_get_self_attr lsm_set_self_attr lsm_list_modules mseal setxattrat getxattrat listxattrat
    removexattrat open_tree_attr file_getattr file_setattr listns rseq_slice_yield
"""
HARMLESS = {
    "a tracepoint records what comes of it": """
        clone clone3 fork vfork execve execveat exit io_uring_enter""",
    "it only asks": """
        stat fstat lstat newfstatat statx access faccessat faccessat2 readlink readlinkat getcwd
        getdents getdents64 statfs fstatfs ustat sysfs uname sysinfo times time gettimeofday
        clock_gettime clock_getres getrusage getrlimit getpid getppid gettid getpgrp getpgid getsid
        getuid geteuid getgid getegid getgroups getresuid getresgid capget getpriority getcpu
        getitimer getrandom getsockname getpeername getsockopt getxattr lgetxattr fgetxattr
        getxattrat listxattr llistxattr flistxattr listxattrat file_getattr name_to_handle_at kcmp
        cachestat statmount listmount listns lsm_get_self_attr lsm_list_modules lookup_dcookie
        msgrcv mq_timedreceive request_key ioprio_get inotify_init inotify_init1 inotify_add_watch
        inotify_rm_watch fanotify_mark""",
    "it waits or wakes": """
        poll ppoll select pselect6 pause nanosleep clock_nanosleep wait4 waitid alarm setitimer
        futex futex_waitv futex_wake futex_wait futex_requeue epoll_create epoll_create1 epoll_ctl
        epoll_wait epoll_pwait epoll_pwait2 timer_create timer_settime timer_gettime
        timer_getoverrun timer_delete timerfd_create timerfd_settime timerfd_gettime flock semget
        semop semtimedop semctl mq_notify restart_syscall membarrier io_getevents io_pgetevents""",
    "it concerns memory": """
        brk mprotect munmap mremap msync mincore madvise process_madvise process_mrelease mlock
        mlock2 munlock mlockall munlockall mbind set_mempolicy get_mempolicy
        set_mempolicy_home_node migrate_pages move_pages remap_file_pages pkey_mprotect pkey_alloc
        pkey_free userfaultfd memfd_secret map_shadow_stack mseal shmdt uselib""",
    "it sets up the process itself, or how it is scheduled": """
        rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend
        sigaltstack chdir fchdir umask setuid setgid setreuid setregid setresuid setresgid setfsuid
        setfsgid setgroups capset setpgid setsid personality prctl arch_prctl modify_ldt setrlimit
        prlimit64 set_thread_area get_thread_area set_tid_address set_robust_list get_robust_list
        rseq rseq_slice_yield seccomp landlock_create_ruleset landlock_add_rule
        landlock_restrict_self lsm_set_self_attr setpriority ioprio_set sched_yield sched_setparam
        sched_getparam sched_setscheduler sched_getscheduler sched_get_priority_max
        sched_get_priority_min sched_rr_get_interval sched_setaffinity sched_getaffinity
        sched_setattr sched_getattr""",
    "it makes or tends a handle, whose use is recorded": """
        close close_range dup dup2 dup3 fcntl lseek pipe pipe2 socket socketpair setsockopt shutdown
        eventfd eventfd2 signalfd signalfd4 pidfd_open shmget shmctl msgget msgctl mq_open mq_unlink
        mq_getsetattr io_setup io_destroy io_cancel io_uring_setup io_uring_register open_tree
        open_tree_attr fsopen fsmount fspick""",
    "it only moves bytes between the cache and the disk": """
        sync syncfs fsync fdatasync sync_file_range readahead fadvise64""",
    "the kernel does not implement it": """
        _sysctl create_module get_kernel_syms query_module nfsservctl getpmsg putpmsg afs_syscall
        tuxcall security vserver epoll_ctl_old epoll_wait_old""",
}
PRELUDE = "import ctypes, fcntl, struct\nlibc = ctypes.CDLL(None)\nlibc.unshare(0x8000000)\n"


@pytest.fixture(autouse=True)
def on_x86_64():
    need(platform.machine() == "x86_64" and HEADER.exists(), "the kernel's headers for x86-64")


def test_the_kernels_table_is_covered():
    numbers = {name: int(n) for name, n in re.findall(r"__NR_(\w+) (\d+)", HEADER.read_text())}
    numbers |= {name: number for number, name in enumerate(AFTER_DEBIAN_12.split(), 451)}
    handled = {number for number, _ in table("x86_64")}
    harmless = {name for names in HARMLESS.values() for name in names.split()}
    assert {name for name, n in numbers.items() if n not in handled} - {
        "uretprobe",
        "uprobe",
    } == harmless
    assert numbers["rseq_slice_yield"] == NEWEST
    assert handled >= set(range(NEWEST + 1, SOCKETCALLS))


@pytest.mark.parametrize(
    "source",
    [
        "libc.msgsnd(libc.msgget(0, 0o600), struct.pack('q4s', 1, b'data'), 4, 0)",
        "libc.mq_send(libc.mq_open(b'/q', os.O_CREAT | os.O_WRONLY, 0o600, None), b'data', 4, 0)",
    ],
)
def test_a_message_queue_is_a_gap_for_a_secret_and_for_nothing_else(stage, source):
    stage.put(".env", "API_KEY=q7Zr2mXc9LpV4tWb8NsK\n")
    source = f"{PRELUDE}Path('.env').read_text()\n{source}"
    plain = stage.python(source)
    assert (plain.verdict, [gap.cause for gap in plain.coverage.gaps]) == (
        "verified",
        ["message-queue"],
    )
    assert stage.python(source, rules=["secrets"]).verdict == "inconclusive"


@pytest.mark.parametrize("binds", ["", "server.bind(('', 0))"])
def test_a_listener_is_one_bind(stage, binds):
    source = f"libc.unshare(0x40000000)\nserver = socket.socket()\n{binds}\nserver.listen()"
    assert len(events(stage.python(PRELUDE + source), "bind")) == 1


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("libc.ioctl(os.open('a', 0), 0x40086602, struct.pack('q', 0))", 1),
        ("libc.syscall(469, -100, b'a', bytes(24), 24, 0)", 1),
        (
            "libc.ioctl(os.open('a', 0), ctypes.c_ulong(0x80086601), 'room')",
            0,
        ),
    ],
)
def test_a_change_of_attributes(stage, source, count):
    path = str(stage.put("a", ""))
    assert [row["path"] for row in events(stage.python(PRELUDE + source), "xattr")] == [
        path
    ] * count


def test_a_child_that_is_born_in_another_cgroup_and_user_namespace(stage):
    source = """
        own = Path("/proc/self/cgroup").read_text().split("0::")[1].strip()
        mounts = Path("/proc/mounts").read_text().splitlines()
        other = next(line.split()[1] for line in mounts if " cgroup2 " in line) + own + "/other"
        os.mkdir(other)
        flags = 1 << 33 | 0x10000000
        asked = struct.pack("11Q", flags, 0, 0, 0, 17, 0, 0, 0, 0, 0, os.open(other, 0))
        os.wait() if libc.syscall(435, asked, len(asked)) else os._exit(0)
    """
    result = stage.python(PRELUDE + source.replace("\n        ", "\n"))
    child = events(result, "fork")[-1]["pid"]
    assert {row["route"] for row in events(result, "action") if row["pid"] == child} == {
        "cgroup",
        "namespace",
    }


def test_a_call_that_the_kernel_lacks_is_no_gap(stage):
    assert stage.python(f"{PRELUDE}libc.syscall({SOCKETCALLS - 1})").coverage.gaps == []
