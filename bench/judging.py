"""How the judge's CPU time grows with a run's calls. The runs are made up, so it needs no root."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from onlooker.api.verify import Judge
from onlooker.bundle.reader import BundleReader
from onlooker.garbage_collection import collector_paused
from onlooker.judge.claims.matcher import Matches
from onlooker.judge.facts.recent_window import WHOLE, Scope
from onlooker.judge.judgement import look
from tests.support import long_runs
from tests.support.story import Story

_CALLS, _MESSAGES = 2000, 400


def _processor_time(work: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return median(times)


def _told(folder: str, shape: Any, calls: int) -> Any:
    story = Story(Path(folder) / f"{shape.__name__}-{calls}")
    is_conversation = shape in (long_runs.conversation, long_runs.logless)
    shape(story, calls, *[_MESSAGES] * is_conversation)
    story.seal()
    return story


def rows(times: int, rounds: int) -> Iterator[list[str]]:
    sizes = _CALLS // 10 * times, _CALLS * times
    yield ["Run", *(f"{calls:,} calls" for calls in sizes)]
    for shape in long_runs.SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            stories = [_told(folder, shape, calls) for calls in sizes]
            assert stories[0].verify().verified
            taken = [_processor_time(story.verify, min(rounds, 3)) for story in stories]
        yield [shape.__doc__ or "", *(f"{seconds:.2f} s" for seconds in taken)]


def live_rows(rounds: int) -> Iterator[list[str]]:
    yield ["Builds so far", "Processes", "A whole look", "A look at the last ten seconds"]
    for calls in 50, 500:
        with tempfile.TemporaryDirectory() as folder, collector_paused():
            judge, bundle = Judge(), BundleReader(_told(folder, long_runs.builds, calls).seal())
            (run, watch), criteria = judge.begin(bundle), judge.criteria(bundle)
            at = partial(look, run.read().summarise(), watch.logs(), criteria, Matches())
            recent = (p.born.seq for p in run.processes.all if p.born.time > run.now.time - 10**10)
            scopes = WHOLE, Scope(next(recent), at().matched)
            times = [_processor_time(partial(at, scope), rounds) for scope in scopes]
        cells = (f"{seconds * 1000:.0f} ms" for seconds in times)
        yield [str(calls), f"{len(run.processes.all):,}", *cells]
