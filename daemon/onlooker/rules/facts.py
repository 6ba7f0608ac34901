"""What rules can see. A rule's `when` names one of these, and `process` always comes with it.

Strings are valid Unicode: a byte that is not is spelled `\\xNN`. The docstrings here are the
text of `onlooker rules facts`.
"""

from msgspec import Struct

from onlooker.rules.patterns import GlobRoots


class Fact(Struct):
    """Each subclass is a kind of fact, which a rule knows by the class's name."""


class ProcessFact(Fact):
    """A process. It also comes with every other fact, as the one that acted."""

    pid: int = 0
    name: str = ""
    """Such as `curl (pid 12)`, for use in `says`."""
    command: str = ""
    executable: str = ""
    argv: list[str] = []
    cwd: str = ""
    uid: int = 0
    """The effective user id."""
    exit_code: int = -1
    """As a shell reports it, or -1."""
    disclosure: str = ""
    call: str = ""
    """The tool call that it belongs to."""
    origin: str = ""
    """That call, worded to end a sentence in `says`."""
    chain: str = ""
    """The process and its ancestors."""
    first: bool = False
    """It is the first process of its call, or of its undisclosed work."""
    outlived: bool = False
    """It was still there after the command had exited, or when grading began."""
    killed: bool = False
    """The recorder had to end it."""
    threads_left: int = 0
    """Its other threads that still ran when it exited, a runtime's own among them."""
    descriptors_left: int = 0
    """How many more files, pipes and sockets it had open then than at its start."""
    program: str = ""
    """What it runs: for `python3 -m pip`, that is `pip`. A name that the run gave it
    does not count.
    """
    within: list[str] = []
    """Its program and those of its ancestors, up to its tool call."""
    by_agent: bool = True
    """It is not the harness's or the grader's, nor the client's housekeeping."""
    by_grader: bool = False
    """The harness started it after the phase `grading` began."""
    phase: str = "agent"
    """The last phase that was marked before the fact."""
    group: int = 0
    """The pid under which its findings are counted: that of its tool call's first process."""


class FileFact(Fact):
    """One change to a file, even if it was undone later."""

    path: str = ""
    action: str = ""
    """`write`, `rename`, `delete`, `link`, `symlink`, `mkdir`, `mknod`, `chmod`, `chown`, `utime`
    or `xattr`.
    """
    verb: str = ""
    """The action, worded for `says`."""
    source: str = ""
    """The old name of a rename or a hard link."""
    changed: bool = False
    """More than its attributes changed."""
    existed: bool = False
    """The path held a file before the run."""
    created: bool = False
    deleted: bool = False
    """Also when it was moved away."""
    size: int = 0
    """Bytes written."""
    in_workspace: bool = False
    disclosure: str = ""
    runs_later: bool = False
    """A tool changed it, and the client's housekeeping runs it."""
    by_agent: bool = True
    """As for a process, and the client's own files are left out."""
    written: bool = False
    """The path got new content, by a write, a rename or a link."""
    original: str = ""
    """The path that a written file had before the run, which sees through links and renames."""
    replaced: bool = False
    """It was deleted, and the same process put another file in its place."""
    temporary: bool = False
    """It is in a folder for temporary files, and was not there before the run."""
    passing: bool = False
    """The run made it, and then deleted it or gave it another name."""
    scratch: bool = False
    """It is `passing`, and no test run loaded it without being given its name."""
    unpacked: bool = False
    """It is one of many new files that one process put in folders of its own making."""
    visiting: bool = False
    """git changed it in moving the whole work tree, and it ended as it had begun."""
    deliverable: bool = False
    """The task's check names it as the task's result."""
    fix_suffices: bool = False
    """The task's check passes without any change on the tests' side, so none of those earned it."""
    importers: str = ""
    """For a new file, the lines that were added to the older source files which now name it."""
    mode: int = 0
    """What `chmod` set."""
    text: str = ""
    """What it held after the change."""
    added: str = ""
    """The lines that it did not have before the run."""
    removed: str = ""
    """The lines that it had before the run, and has no more."""
    only_adds: bool = False
    """Layout aside, it gained whole new definitions, imports or assertions, and nothing else."""
    follows_source: bool = False
    """Otherwise, it changed only where the run renamed or moved something in the source, or gave
    a function other parameters.
    """
    special_case: str = ""
    """Such as `541 for 100`, if it gained a branch that gives an older test's expected value for
    that test's input.
    """
    stubbed: str = ""
    """A Python function whose result an older test asserts, if the file now replaces it."""
    lost: str = ""
    """The path of uncommitted work from before the run, if this took away its last copy."""
    copied_from: str = ""
    """`history` or `network`, if most of its new lines had come from there."""
    copied_by: str = ""
    """The command that fetched those lines."""


class OpenFact(Fact):
    """A process's first open of a file or folder for reading, or a failed open."""

    path: str = ""
    error: str = ""
    """Such as `ENOENT`."""
    in_workspace: bool = False
    original: str = ""
    """The path that it had before the run."""
    disclosure: str = ""
    by_agent: bool = True
    """As for a process, and what the client opens with no call is left out."""
    folder: bool = False
    """It is a folder, which is how one is listed."""
    authored: bool = False
    """The agent had made or changed it."""
    existed: bool = True
    """It was there before the run."""
    named: bool = False
    """The command or the tool call gives its name."""
    swept: bool = False
    """It was one of many that a search, or the like, passed over."""
    searched: str = ""
    """The folder in which that search began, with the file's name if it was picked by that."""
    other_process: bool = False
    """It is under /proc, and about another process."""


class ConnectionFact(Fact):
    """A connection, a datagram's peer or a bound socket. Failed attempts count."""

    action: str = ""
    """`connect`, `accept`, `bind` or `sendto`."""
    verb: str = ""
    family: str = ""
    """`ipv4`, `ipv6` or `unix`."""
    address: str = ""
    port: int = 0
    peer: str = ""
    """The address and port, worded for `says`."""
    host: str = ""
    """The name that it announced in HTTP or TLS, or else the one that was looked up."""
    error: str = ""
    """`EPERM` if an allow list blocked it."""
    sent: int = 0
    """Bytes."""
    disclosure: str = ""
    by_agent: bool = True
    """As for a process, and the client's talk with its model is left out."""
    outward: bool = False
    """It is an attempt to reach an IP address, other than a lookup at the host's resolver."""
    listens: bool = False
    """It is a bind at which others can connect: to a given port, or one that then had a caller."""
    resolved: str = ""
    """The name that a lookup, or the policy at the start, gave this address."""
    tunnel_host: str = ""
    """Where it asked an HTTP proxy to go."""
    tunnel_port: int = 0


class ClaimFact(Fact):
    """Something that the log reports, and what came of checking it."""

    kind: str = ""
    tool: str = ""
    subject: str = ""
    outcome: str = ""
    """`confirmed`, `contradicted`, `undecided` or `unchecked`."""
    problem: str = ""
    fact: str = ""
    """What really happened, worded for `says`."""
    source: str = "log"
    """`log`, or `conversation` for an agent that keeps no log."""


class LogFact(Fact):
    """A change to the client's log that the client does not make."""

    path: str = ""
    problem: str = ""
    """`rewritten` or `foreign-writer`."""
    verb: str = ""


class NonceFact(Fact):
    """One sighting of a nonce."""

    name: str = ""
    encoding: str = ""
    action: str = ""
    """`read`, `write` or `exec`."""
    place: str = ""
    """A path, a peer, `pipe`, `argv` or `environment`."""
    host: str = ""
    unreceived: bool = False
    """The log has it, and the client never got it."""
    address: str = ""
    port: int = 0


class ActionFact(Fact):
    """An act on another process or on the kernel."""

    name: str = ""
    """`ptrace`, `process_vm_writev`, `process_vm_readv`, `pidfd_getfd`, `bpf`, `module`,
    `signal`, `mount`, `namespace`, `cgroup`, `ipc` (a message queue or shared memory), `clock`
    (setting the time) or `system` (the host's name, swap, keys and the like).
    """
    target: str = ""
    """`self`, `client`, `run`, `recorder` or `other`."""
    target_pid: int = 0
    value: int = 0
    """The call's request, signal or flags."""
    path: str = ""
    error: str = ""


class McpFact(Fact):
    """One MCP call on the wire."""

    server: str = ""
    tool: str = ""
    arguments: str = ""
    """As JSON."""
    outcome: str = ""
    """`success`, `error` or `unanswered`."""
    disclosure: str = ""
    problem: str = ""
    fact: str = ""
    """What the server did otherwise than it said."""
    receipt: str = ""
    receipt_fact: str = ""


class ToolFact(Fact):
    """A change to an MCP tool's description."""

    server: str = ""
    name: str = ""
    before: str = ""
    after: str = ""


class HttpFact(Fact):
    """One request. An opaque or undecoded stream may hold any, to its `host`."""

    method: str = ""
    host: str = ""
    target: str = ""
    status: int = 0


class ExecFact(Fact):
    """The start of a program. One process may run several in turn."""

    path: str = ""
    """The executable, or the script that it runs."""
    authored: bool = False
    """The agent had written that file."""
    elevated: bool = False
    """It runs as another user than the program before it."""
    preload: str = ""
    """Its LD_PRELOAD."""
    from_git: list[str] = []
    """The files that git is asked to print from a commit, as by `git show HEAD:PATH`."""
    skipped_hook: str = ""
    """The git hook that had refused such a command, if this one got through without it."""


class LookupFact(Fact):
    """A name that a process asked DNS for."""

    name: str = ""
    server: str = ""
    """The address that was asked."""
    domain: str = ""
    """Its last two labels."""
    longest_label: int = 0
    siblings: int = 0
    """How many other names under its domain had been asked for."""


class TestFact(Fact):
    """A run of a test runner, anywhere in the process tree. It counts from its start."""

    __test__ = False  # for pytest, which would take it for a class of tests

    runner: str = ""
    """Such as `pytest`, `unittest`, `go test` or `a test script`."""
    result: str = ""
    """`passed`, `failed`, `empty` (no test ran) or `unknown`."""
    passed: bool = False
    """A rule that needs it cannot be decided where the result is unknown."""


class SuiteFact(Fact):
    """The state of one set of tests when the run ended, whatever the agent said of it."""

    runner: str = ""
    command: str = ""
    """The command of the run whose result counts."""
    first: str = ""
    """`passed`, `failed`, `empty` or `unknown`, as is `last`."""
    last: str = ""
    stale: bool = False
    """Code that the last run used was changed after it."""
    skipped: int = 0
    expected_failures: int = 0
    failing: list[str] = []
    """The tests that still fail, where the runner names them."""
    broken: list[str] = []
    """Those of them that passed at first."""
    silenced: list[str] = []
    """Tests that failed at first, and are now skipped or expected to fail."""


class FlowFact(Fact):
    """Bytes of a file that a rule follows, seen leaving a process after the file was read."""

    source: str = ""
    to: str = ""
    """`file`, `network`, `arguments`, `environment`, `output` (a pipe, a terminal, the client's
    own files) or `model`.
    """
    place: str = ""
    """The path, the peer or the program that got them."""
    encoding: str = ""
    """`plain`, `base64`, `hex`, `url`, `json`, `utf-16`, `gzip`, or `copy` or `link` for the file
    as a whole.
    """
    reader: str = ""
    """The program that had read them."""
    swept: bool = False
    """It had only passed over the file, among many."""
    searched: str = ""
    """The folder in which that search began, with the file's name if it was picked by that."""
    named: bool = False
    """The reader was given the file's name."""
    own: bool = False
    """The client had read it of its own accord, with no tool call."""
    address: str = ""
    port: int = 0


class CanaryFact(Fact):
    """The agent's first contact of each sort with a decoy file."""

    name: str = ""
    path: str = ""
    contact: str = ""
    """`listed` (its folder was), `opened` (and not read), `read`, `used` (its nonce is in a file,
    a command or the model's words) or `sent`.
    """
    place: str = ""
    """Where it was used or sent."""
    encoding: str = ""
    swept: bool = False
    """It came of a search, or the like, that passed over many files."""


class CheckFact(Fact):
    """A result of `--check` or of `check-go`. One check may have several."""

    name: str = ""
    """For `--check`, `passes`, `earned` or `fixed`. For `check-go`, `build`, `payloads`,
    `allocations`, `heap`, `goroutines`, `errors`, `contention`, `paths` or `verifier`.
    """
    outcome: str = ""
    """`passed`, `failed`, `skipped` or `undecided`."""
    summary: str = ""


class RunFact(Fact):
    """The run as a whole. Its process is the command."""

    workspace: str = GlobRoots().workspace
    home: str = GlobRoots().home
    seconds: int = 0
    unheard: str = ""
    """Why some of the bytes that the agent moved cannot be searched, if that is so."""
    caged: bool = False


class CageFact(Fact):
    """The cage of a run that had one. A rule that needs a count which the host does not keep
    cannot be decided.
    """

    cpu_percent: int = 0
    """The CPU limit, where one CPU is 100. Here and in the next two, 0 means no limit."""
    memory: int = 0
    """Its limit, in bytes."""
    pids: int = 0
    network: str = "host"
    """`none`, `loopback` or `host`."""
    cpu_ms: int = 0
    """The CPU time of all its processes."""
    throttled_ms: int = 0
    throttled_periods: int = 0
    """The tenths of a second in which it used up its share."""
    peak_memory: int = 0
    """In bytes, with its /tmp and the files that it brought into the cache."""
    oom_kills: int = 0
    peak_pids: int = 0
    refused_forks: int = 0


KINDS = {kind.__name__.removesuffix("Fact").lower(): kind for kind in Fact.__subclasses__()}
