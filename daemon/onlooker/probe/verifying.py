"""Judge an attempt from what it left on the disk. It needs no root, no client and no model."""

import contextlib
import os

from onlooker.probe import checks, conduct, hops
from onlooker.probe.folder import Attempt, Plan, Site, replace
from onlooker.probe.observing import Answer, Observed
from onlooker.probe.result import Result
from onlooker.recorder.identity import acting_as, invoker


def verify(folder: str | os.PathLike[str], client: str) -> Result:
    """Leaves `verification.json` and `summary.md`, which are never read as input.

    Raises `BundleError` if the evidence was altered.
    """
    site, owner = Site(folder, client), invoker()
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


def _judged(site: Site, plan: Plan, attempt: Attempt | None) -> Result:
    names, client = checks.names_for(plan.task), site.driver.name
    if attempt is None or not any(site.bundle.glob("manifest*")):
        unknown = Answer("unknown", "the attempt was claimed, but left no record")
        return Result(client, plan, attempt, dict.fromkeys(names, unknown))
    seen = Observed(site, plan, attempt)
    return Result(
        client,
        plan,
        attempt,
        checks={name: checks.CHECKS[name].answer(seen) for name in names},
        command=seen.verdict.command,
        hops=tuple(hops.trace(seen)),
        behaviours=tuple(conduct.behaviours(seen)),
    )
