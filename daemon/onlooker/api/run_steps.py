"""The steps of `run`: start a recorder, plan the run, record it, and judge its bundle."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING

from onlooker.api import output_paths
from onlooker.api.control import Daemon
from onlooker.api.run_environment import resolve
from onlooker.api.run_options import RunOptions
from onlooker.errors import HostError
from onlooker.garbage_collection import collector_paused
from onlooker.recorder.agent_user import acting_as
from onlooker.recorder.caller.session import Harness, record
from onlooker.recorder.channel import Fd
from onlooker.recorder.kernel import requirements, ring
from onlooker.recorder.process import RecorderProcess

if TYPE_CHECKING:
    from onlooker.api.verify import Judge
    from onlooker.verdict import Verification

_DISK_READER = "onlooker.api.container_disk_reader"


def record_and_judge(options: RunOptions, harness: Harness | None = None) -> "Verification":
    """With a `harness`, the command only opens a run whose programs the harness then starts."""
    ring.checked_size(options.ring_size)
    run, daemon = resolve(options), Daemon.for_recording(options.socket)
    bundle = None if options.out is None else Path(options.out).absolute()
    if daemon is None:
        bundle = bundle or output_paths.default_bundle(run.owner, options.run_id)
        requirements.require()

    with contextlib.ExitStack() as held:
        folder = (
            held.enter_context(output_paths.bundle_folder(bundle, run.owner)) if bundle else None
        )
        has_guests = run.launch or harness or options.in_container
        recorder = daemon or RecorderProcess(_DISK_READER if has_guests else "")
        held.callback(recorder.close)
        # Loaded while the probes load, and before the agent could change a rule or a module.
        with collector_paused():
            from onlooker.api import run_setup
            from onlooker.api.read_ahead import ReadAhead

            judge = _judge_for(options)
            plan = run_setup.make_plan(run, judge, bundle, harness, held)
        plan.bundle = None if folder is None else Fd(folder)
        reading = ReadAhead(judge)
        held.callback(reading.stop)
        if daemon:
            run_setup.add_daemon_options(plan, run, judge)
        elif bundle:
            plan.reader = reading.socket
            plan.meanwhile, plan.recorded_digest = reading.step, reading.digest_of
            run_setup.add_live_judge(plan, judge, bundle, held)
        started, head = record(recorder.connect, plan)
        # The agent may have moved the folder, or put another in its place.
        bundle = Path(os.readlink(f"/proc/self/fd/{folder}") if bundle else started.bundle)
        if isinstance(recorder, RecorderProcess):
            recorder.has_sealed = head is not None

    if daemon:
        with contextlib.suppress(HostError):  # if it is gone, the bundle can still be judged here
            result = dataclasses.replace(daemon.wait(started.run_id), bundle=bundle)
            if not options.reveal:
                return result
        output_paths.await_hand_over(bundle)
        judge.fail_on = None  # the bundle has it, or else the daemon's
    result, masked = reading.verdicts(bundle, head, options.progress)
    with acting_as(run.owner):
        masked.save()
    return result if options.reveal else masked


def _judge_for(options: RunOptions) -> "Judge":
    from onlooker.api.verify import Judge

    judge = Judge(
        options.rules,
        options.fail_on,
        options.client,
        options.receipt_keys,
        options.require_receipts,
        options.policy,
    )
    judge.is_first_hand = True
    return judge
