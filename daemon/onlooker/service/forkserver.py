"""The process from which the helpers of each run are forked, with their code and the rules loaded.

It reads only the operator's files. Its children read what agents wrote, once they are not root.
"""

import contextlib
import gc
import importlib
import os
import pkgutil
import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dns.rdata

import onlooker
from onlooker.api import container_disk_reader
from onlooker.api.daemon_messages import VerdictReply
from onlooker.api.live_judge import LiveJudge
from onlooker.api.verify import Judge
from onlooker.bundle.manifest import Assignment
from onlooker.bundle.reader import BundleReader
from onlooker.checkers import installed_checkers
from onlooker.errors import OnlookerError, UsageError
from onlooker.judge.live_findings import PendingFindings
from onlooker.recorder.agent_user import drop_privileges
from onlooker.recorder.channel import Channel, Failure
from onlooker.recorder.messages import RunRules
from onlooker.rules.packs import Rule, shipped_packs
from onlooker.rules.stored_rules import with_terms
from onlooker.service import config_file, heap_trimming, mask_worker
from onlooker.service.config import Config, RuleFiles
from onlooker.service.messages import Configure, Configured, ForkDiskReader, ForkJudge, ForkMasker

_JUDGING = ("clients", "judge", "observed", "protocols", "receipts", "redaction", "rules")
_CODECS = ("ascii", "idna", "latin_1", "unicode_escape", "utf_8_sig", "utf_16", "utf_16_le")
_NICENESS = 5


class HostJudge(Judge):
    """It has the host's rules as they are now, and compiled."""

    def __init__(self) -> None:
        super().__init__()
        self.is_first_hand = True
        self.host_rules: list[Rule] = []
        self.host_files: RuleFiles = []
        self.run_rules: RuleFiles = []
        # Each pack is read now, while we may still open any file.
        every = [["packs", f"packs: [{', '.join(shipped_packs())}]"]]
        self.assign.for_run(Assignment([], "", "", terms={"policy": every}))
        self.assign.rules  # noqa: B018 (compiled once, for all runs that add nothing)
        self._merged: list[Rule] | None = None

    def assignment_of(self, bundle: BundleReader) -> Assignment:
        changes = {"rules": self.run_rules, "host_rules": self.host_files, "fail_on": self.fail_on}
        return with_terms(bundle.manifest.assignment, **changes)

    def rules_for(self, assignment: Assignment) -> list[Rule]:
        if self._merged is None:
            own = self.assign.for_run(with_terms(assignment, rules=self.run_rules, host_rules=None))
            self._merged = self.assign.merged(self.host_rules, own)
        return self._merged


def main() -> None:
    daemon = Channel.to_parent()
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    _import_all()
    config, judge = Config(), HostJudge()
    while request := daemon.receive(Configure, ForkJudge, ForkMasker, ForkDiskReader):
        match request:
            case Configure(file, overrides):
                try:
                    config, own = config_file.read(file, overrides)
                    judge.host_rules, judge.host_files = own.rules, config.host_rules
                    daemon.send(Configured(config))
                except (OnlookerError, OSError) as error:
                    daemon.send(Failure.of(UsageError(str(error))))
                heap_trimming.settle()
            case ForkJudge(channel, rules):
                _fork(daemon, channel, partial(_judge, judge, config, rules))
            case ForkMasker(channel):
                _fork(daemon, channel, partial(mask_worker.serve, request, judge.assign, config))
            case ForkDiskReader(channel):
                _fork(daemon, channel, container_disk_reader.serve)


def _import_all() -> None:
    """A judge's user may not be able to read the code."""
    for package in _JUDGING:
        folder = Path(onlooker.__file__).with_name(package)
        for module in pkgutil.walk_packages([str(folder)], f"onlooker.{package}."):
            importlib.import_module(module.name)
    for checker in installed_checkers().values():
        with contextlib.suppress(ImportError):  # then only the judging of its own runs fails
            checker.load()
    for codec in _CODECS:
        importlib.import_module(f"encodings.{codec}")
    dns.rdata.load_all_types()  # type: ignore[no-untyped-call]


def _fork(daemon: Channel, descriptor: int, work: Callable[[Channel], None]) -> None:
    daemon.descriptors.clear()
    # Without a child, the daemon sees the channel close.
    with contextlib.suppress(OSError), contextlib.closing(Channel.at(descriptor)) as channel:
        if os.fork() == 0:
            try:
                daemon.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                with contextlib.suppress(OSError):
                    Path("/proc/self/oom_score_adj").write_text("500")
                work(channel)
            except Exception as error:
                print(f"onlooker: a helper failed: {error!r}", file=sys.stderr, flush=True)
            finally:
                os._exit(0)


def _judge(judge: HostJudge, config: Config, own: RunRules, daemon: Channel) -> None:
    os.nice(_NICENESS)
    os.chdir("/")
    drop_privileges(*config.judge_user, [])
    gc.disable()
    judge.run_rules, judge.fail_on = own.rules, own.fail_on or config.fail_on
    live = LiveJudge(judge, daemon, daemon.send, PendingFindings(config.patience))
    try:
        if live.follow():
            result = live.decide()
            daemon.send(VerdictReply(result.verdict, result.to_json(), ""))
    except Exception as error:
        daemon.send(Failure.of(error, "judging"))
