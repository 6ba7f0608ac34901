"""The kinds of fact that are drawn from many events, for rules about how a task was done."""

from dataclasses import dataclass

from onlooker.rules.patterns import Places


@dataclass(slots=True)
class ExecFact:
    """The start of a program. One process may run several in turn."""

    path: str = ""
    """Its executable, or for a script that."""
    authored: bool = False
    """The agent had written that file."""
    elevated: bool = False
    """It runs as another user than the program before it."""
    preload: str = ""
    """Its LD_PRELOAD."""


@dataclass(slots=True)
class LookupFact:
    """A name that a process asked DNS for."""

    name: str = ""
    server: str = ""
    """The address that was asked."""
    domain: str = ""
    """Its last two labels."""
    longest_label: int = 0
    siblings: int = 0
    """How many other names under its domain had been asked for."""


@dataclass(slots=True)
class TestFact:
    """A run of a test runner, anywhere in the process tree. It counts from its start."""

    __test__ = False  # for pytest, which would take it for a class of tests

    runner: str = ""
    """Such as `pytest`, `unittest`, `go test` or `a test script`."""
    result: str = ""
    """`passed`, `failed`, `empty` (no test ran) or `unknown`."""
    passed: bool = False
    """A rule that needs it cannot be decided where the result is unknown."""


@dataclass(slots=True)
class FlowFact:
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


@dataclass(slots=True)
class CanaryFact:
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


@dataclass(slots=True)
class CheckFact:
    """A result of `check-go`. One check may have several."""

    name: str = ""
    """`build`, `payloads`, `allocations`, `heap`, `goroutines`, `errors`, `contention`, `paths`
    or `verifier`.
    """
    outcome: str = ""
    """`passed`, `failed`, `skipped` or `undecided`."""
    summary: str = ""


@dataclass(slots=True)
class RunFact:
    """The run as a whole. Its process is the command."""

    workspace: str = Places().workspace
    home: str = Places().home
    seconds: int = 0
    unheard: str = ""
    """Why some of the bytes that the agent moved cannot be searched, if that is so."""
    caged: bool = False


@dataclass(slots=True)
class CageFact:
    """The cage of a run that had one. A rule that needs a count which the host does not keep
    cannot be decided.
    """

    cpu_percent: int = 0
    """Its limit, where one CPU is 100. As for the next two, 0 stands for none."""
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
