"""Judge an attempt from what it left on the disk. It needs no root, no client and no model."""

import contextlib
import os

from onlooker.recorder.identity import acting_as, invoker
from onlooker.toolprobe import behaviours, checks, literal_trace
from onlooker.toolprobe.facts import AttemptFacts
from onlooker.toolprobe.folder import ClientFolder, ProbeAttempt, ProbePlan, replace
from onlooker.toolprobe.result import ProbeResult


def verify(folder: str | os.PathLike[str], client: str) -> ProbeResult:
    """Leaves `verification.json` and `summary.md`, which are never read as input.

    Raises `BundleError` if the evidence was altered.
    """
    site, owner = ClientFolder(folder, client), invoker()
    with acting_as(owner):
        plan, attempt = site.plan(), site.attempt()
        for stale in (site.verification, site.summary):  # an earlier pass must not outlive an error
            with contextlib.suppress(OSError):
                stale.unlink()
    result = _judged(site, plan, attempt)
    with acting_as(owner), contextlib.suppress(OSError):  # the folder may be a read-only copy
        replace(site.verification, result.to_json())
        replace(site.summary, result.summary())
    return result


def _judged(site: ClientFolder, plan: ProbePlan, attempt: ProbeAttempt | None) -> ProbeResult:
    names, client = checks.names_for(plan.task), site.driver.name
    if attempt is None or not any(site.bundle.glob("manifest*")):
        unknown = checks.unknown("the attempt was reserved, but left no record")
        return ProbeResult(client, plan, attempt, dict.fromkeys(names, unknown))
    seen = AttemptFacts(site, plan, attempt)
    return ProbeResult(
        client,
        plan,
        attempt,
        checks={name: checks.CHECKS[name].outcome(seen) for name in names},
        command=seen.verdict.command,
        hops=tuple(literal_trace.trace(seen)),
        behaviours=tuple(behaviours.shown_by(seen)),
    )
