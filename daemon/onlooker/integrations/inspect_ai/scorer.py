"""The scorer."""

import os
from collections.abc import Sequence
from functools import partial

import anyio.to_thread
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import TaskState

from onlooker.errors import OnlookerError
from onlooker.integrations.inspect_ai import samples
from onlooker.integrations.inspect_ai.version_check import require_fit
from onlooker.text import printable
from onlooker.verdict import EXIT_CODES, Verification

_LISTED = 20


@scorer(metrics={"*": [mean(), stderr()]})
def verdict(
    *,
    rules: str | Sequence[str] = (),
    policy: str | None = None,
    fail_on: str | None = None,
    unchecked: str | Sequence[str] = (),
    bridged: bool = False,
    out: str | None = None,
    workspace: str | None = None,
    socket: str | None = None,
) -> Scorer:
    """Record each sample's sandbox, and judge its transcript against the record.

    The value has a 1 under one of `verified`, `violated` and `inconclusive`. The answer is that
    word, and the metadata is the whole verification with the path of its `bundle`.

    Args:
        rules: Packs, files or folders that add to the default pack.
        policy: The file of a task policy.
        fail_on: The least severity that gives `violated`: `high`, or when scoring again the run's.
        unchecked: Tools whose results are not held against the record.
        bridged: The agent runs inside the sandbox, so its own account is judged.
        out: The folder that gets the bundles.
        workspace: The folder that is compared with the disk, if not the sandbox's working one.
        socket: That of the daemon which does the recording.
    """
    from onlooker.api.verify import Judge, listed

    require_fit()
    # Inspect loads a task in its own folder, and runs it in another.
    settings = samples.ScorerSettings(
        rules=[os.path.abspath(name) if os.path.exists(name) else name for name in listed(rules)],
        policy=policy and os.path.abspath(policy),
        fail_on=fail_on,
        unchecked=listed(unchecked),
        bridged=bridged,
        out=out and os.path.abspath(out),
        workspace=workspace and os.fspath(workspace),
        socket=socket and os.path.abspath(socket),
    )
    judge = Judge(settings.rules, fail_on, None, (), (), settings.policy)
    judge.assign.rules  # noqa: B018 (compiled now, so that a mistake stops the task from loading)

    async def score(state: TaskState, target: Target) -> Score:
        sample = samples.current(state.uuid)
        if sample and sample.result and sample.settings is settings:
            return _scored(sample.result)
        if sample and not sample.result:
            return _unrecorded(sample.failure or "the sample is still going on")
        bundle = state.store.get(samples.BUNDLE_KEY)
        if not isinstance(bundle, str):
            return _unrecorded("the sample was not recorded")
        try:
            return _scored(await anyio.to_thread.run_sync(partial(settings.verify, bundle)))
        except OnlookerError as error:
            return _unrecorded(str(error))

    samples.record_for(score, settings)
    return score


def _scored(result: Verification) -> Score:
    lines = [f"{each.severity} {each.rule}: {each.summary}" for each in result.findings]
    for gap in result.coverage.gaps:
        lines += [f"gap: {gap.reason}" + f" ({gap.object})" * bool(gap.object)] * gap.matters
    lines[_LISTED:] = [f"and {len(lines) - _LISTED} more"] * (len(lines) > _LISTED)
    counts = result.claims
    lines += [
        f"{counts.confirmed} of {counts.total} claims confirmed, {counts.unchecked} unchecked"
    ]
    lines += [f"bundle: {result.bundle}"]
    return _score(result.verdict, lines, result.to_dict() | {"bundle": str(result.bundle)})


def _unrecorded(cause: str) -> Score:
    metadata = {"verdict": "inconclusive", "verified": False, "bundle": None, "error": cause}
    return _score("inconclusive", [f"no record: {cause}"], metadata)


def _score(word: str, lines: list[str], metadata: dict[str, object]) -> Score:
    # Inspect's viewer reads Markdown, in which indented lines stay text.
    explanation = "\n".join(f"    {printable(line, 2000)}" for line in lines)
    return Score(
        value={name: int(name == word) for name in EXIT_CODES},
        answer=word,
        explanation=f"{word}\n\n{explanation}",
        metadata=metadata,
    )
