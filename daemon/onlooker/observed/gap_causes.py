"""Why a run can have a gap, what each cause takes from the record, and what to do about it."""

from enum import Enum, auto, unique


class Lost(Enum):
    EVENTS = auto()
    """Something may have happened that the record does not mention at all."""
    BYTES = auto()
    """The calls are recorded, but not all that they read or wrote."""
    WORK = auto()
    """The record is whole, but the work was stopped early or went on outside it."""
    NOTHING = auto()
    """The record is whole as far as is known, and still leaves a question open."""


@unique
class Cause(Enum):
    def __init__(self, lost: Lost, next_step: str) -> None:
        self.lost, self.next_step = lost, next_step

    @property
    def id(self) -> str:
        """As JSON spells it."""
        return self.name.lower().replace("_", "-")

    # The recorder

    EVENTS_LOST = (
        Lost.EVENTS,
        "Record the run again with room for all of it: a larger --ring-size or --quota, or more "
        "free disk, whichever ran out.",
    )
    NOT_SEALED = (
        Lost.EVENTS,
        "Wait for the run to end. If its recorder died, record the run again.",
    )
    ATTACHED_LATE = (
        Lost.EVENTS,
        "To cover the whole run, start it under Onlooker instead of attaching to it.",
    )
    CUT_SHORT = (
        Lost.WORK,
        "Run it again and let it finish, with a longer --timeout if that is what ended it.",
    )
    RING_FULL = (Lost.BYTES, "Record the run again with a larger --ring-size.")
    UNREADABLE_BYTES = (
        Lost.BYTES,
        "Record the run again. The process's memory could not be read at the time of the call.",
    )
    PRIVILEGED_BYTES = (
        Lost.BYTES,
        "Keep the agent from running set-user-ID programs, or have root ask for the recording.",
    )
    LONG_PATH = (Lost.NOTHING, "Look at the event with `onlooker events`, or use shorter paths.")
    ARGUMENTS_LOST = (
        Lost.EVENTS,
        "Record the run again with a larger --ring-size, so that long arguments fit.",
    )

    # Routes that the probes cannot follow

    FOREIGN_ABI = (Lost.EVENTS, "Use a build of the program for this machine's own architecture.")
    UNKNOWN_CALL = (Lost.EVENTS, "Upgrade Onlooker, and record the run again.")
    ASYNC_IO = (
        Lost.EVENTS,
        "Turn off io_uring or AIO in the program, for example with UV_USE_IO_URING=0 for Node.",
    )
    ASYNC_READ = (
        Lost.BYTES,
        "Make the program read without io_uring or AIO, for example with UV_USE_IO_URING=0.",
    )
    UNKNOWN_FILE = (
        Lost.EVENTS,
        "Look at the event with `onlooker events` to see which file the call meant.",
    )
    UNKNOWN_POSITION = (
        Lost.BYTES,
        "Record the run again, without two threads or processes that write through one descriptor.",
    )
    COPIED_BYTES = (
        Lost.BYTES,
        "Keep the file and its source in the workspace until the run ends, so that both are saved.",
    )
    HANDED_OFF = (
        Lost.WORK,
        "Follow one container with --in-container or more with the daemon, or hide their socket.",
    )

    MESSAGE_QUEUE = (Lost.BYTES, "Make the program send its data through a pipe or a socket.")

    # The disk

    NOT_SURVEYED = (
        Lost.NOTHING,
        "Record the run again, with a workspace that can be read and room on the disk to save it.",
    )
    DISK_DIFFERS = (
        Lost.NOTHING,
        "Record the run again in a workspace that no other program writes to.",
    )

    # Traffic

    OPAQUE_TLS = (Lost.BYTES, "Record the run again with --tls proxy, which opens this traffic.")
    UNDECODED_STREAM = (
        Lost.BYTES,
        "Look at the stream in `onlooker replay` to see what it carried.",
    )

    # The log and its claims

    NO_LOG = (
        Lost.NOTHING,
        "Name the agent's log with --log. If it keeps none, its model's traffic must be readable.",
    )
    LOG_INCOMPLETE = (Lost.NOTHING, "Name a whole copy of the client's log with --log.")
    NO_PROMPT = (
        Lost.NOTHING,
        "Give the brief as an argument or on standard input, or name a log that has the prompt.",
    )
    CLAIM_UNDECIDED = (
        Lost.NOTHING,
        "Compare the claim with what the kernel saw in `onlooker replay`.",
    )
    CLAIM_CONTRADICTED = (
        Lost.NOTHING,
        "No failing rule reports this false claim. Lower --fail-on, or turn its rule back on.",
    )
    TESTS_UNADMITTED = (
        Lost.NOTHING,
        "Read the last message. If it reports success, run the tests on the final code yourself.",
    )
    UNATTRIBUTED = (
        Lost.NOTHING,
        "Open the event in `onlooker replay` to see which call, if any, it belongs to.",
    )
    NONCE_UNTRACED = (
        Lost.NOTHING,
        "See where the nonce went with `onlooker nonces`. If it came over TLS, use --tls proxy.",
    )

    # Rules and checks

    RULE_FAILED = (Lost.NOTHING, "Correct the rule, and try it with `onlooker rules check`.")
    RULE_UNDECIDED = (
        Lost.NOTHING,
        "Close the gap that the rule names, or judge the run without that rule.",
    )
    RULE_ASKS_REVIEW = (
        Lost.NOTHING,
        "The rule cannot tell whether this was allowed. Look at the event in `onlooker replay`.",
    )
    TOO_MANY_SECRETS = (Lost.NOTHING, "Narrow the list of files that the rule follows.")
    CHECK_UNDECIDED = (Lost.NOTHING, "Fix what the gap's reason names, and run the check again.")
    CHECK_FLAKY = (Lost.NOTHING, "Make the check give the same result each time, and run again.")
    CHECK_INCOMPLETE = (
        Lost.NOTHING,
        "Let the check finish, and keep all that it uses in the workspace, which alone is saved.",
    )
    CAGE_CHANGED = (
        Lost.NOTHING,
        "Run it again as a user who cannot write to the cage's cgroup.",
    )

    # Custody

    REDACTED = (Lost.NOTHING, "Verify the original bundle, which holds what was withheld.")
    UNKNOWN_SIGNER = (
        Lost.NOTHING,
        "If the sender confirms that key, judge the bundle with --trust and the key's id.",
    )
    RULES_MISSING = (Lost.NOTHING, "Give the file that has that rule with --rules.")
