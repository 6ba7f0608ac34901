"""Judge an attempt from what it left on the disk. It needs no root, no client and no model."""

import contextlib
import os
from dataclasses import replace

from onlooker.bundle.pack import new_file
from onlooker.errors import UsageError
from onlooker.recorder.agent_user import acting_as, invoker
from onlooker.redaction.discovery import secrets_in
from onlooker.toolprobe import checks, error_recovery, literal_trace
from onlooker.toolprobe.facts import AttemptFacts
from onlooker.toolprobe.folder import ClientFolder, ProbeAttempt, ProbePlan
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
    # The folder may be a read-only copy.
    with acting_as(owner), contextlib.suppress(OSError, UsageError):
        for path, text in (site.verification, result.to_json()), (site.summary, result.summary()):
            with new_file(path) as draft:
                draft.write_text(text, "utf-8")
    return result


def _judged(site: ClientFolder, plan: ProbePlan, attempt: ProbeAttempt | None) -> ProbeResult:
    names, client = checks.names_for(plan.task), site.driver.name
    if attempt is None or not any(site.bundle.glob("manifest*")):
        unknown = checks.unknown("the attempt was reserved, but left no record")
        return ProbeResult(client, plan, attempt, dict.fromkeys(names, unknown))
    seen = AttemptFacts(site, plan, attempt)
    outcomes = {name: checks.CHECKS[name].outcome(seen) for name in names}
    if any(outcome.status != "confirmed" for outcome in outcomes.values()):
        mask = secrets_in(seen.run.bundle).text  # only such an outcome quotes the agent
        outcomes = {name: replace(each, fact=mask(each.fact)) for name, each in outcomes.items()}
    return ProbeResult(
        client,
        plan,
        attempt,
        checks=outcomes,
        command=seen.verdict.command,
        hops=tuple(literal_trace.trace(seen)),
        behaviours=tuple(error_recovery.shown_by(seen)),
    )
