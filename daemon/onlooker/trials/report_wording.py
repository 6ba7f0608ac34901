"""A report's sentences, which the text, the JSON and the page share."""

import math
import shlex
from collections import Counter
from collections.abc import Callable

from onlooker.text import counted, printable
from onlooker.trials.analysis import Bounds, ClientSummary, Comparison, TrialsReport
from onlooker.trials.attempt_log import UNKNOWNS, AttemptResult
from onlooker.trials.plan import Slot, TrialClient, TrialsPlan

SCRIPTED = "Scripted: this tests the plumbing, and says nothing about a model."
METHODS = {
    "clopper-pearson": "exact Clopper-Pearson",
    "gaffke": "Gaffke's bound",
    "confidence-sequence": "anytime-valid confidence sequence",
}
_CONDITIONS = {
    "verified": "its verdict is verified",
    "exit-zero": "it exits with 0",
    "check": "the check passes",
}


def given(share: float) -> str:
    """A figure that the user chose."""
    return f"{share * 100:.10g}%"


def percent(share: float, rounding: int = 0) -> str:
    """Bounds are rounded outwards (-1 down, 1 up), with two digits of the way left to 0 or 1."""
    if share in (0, 1):
        return f"{share:.0%}"
    digits = min(7, max(1, -math.floor(math.log10(100 * min(share, 1 - share))) + 1))
    return f"{_rounded(share * 100, digits, rounding):.{digits}f}%"


def points(difference: float, rounding: int = 0) -> str:
    return f"{_rounded(difference * 100, 1, rounding):+.1f}"


def _rounded(value: float, digits: int, rounding: int) -> float:
    scaled = round(value * 10.0**digits, 6)
    whole = math.floor(scaled) if rounding < 0 else math.ceil(scaled) if rounding else round(scaled)
    return whole / 10.0**digits


def span(interval: tuple[float, float], spell: Callable[[float, int], str] = percent) -> str:
    return f"{spell(interval[0], -1)} to {spell(interval[1], 1)}"


def of(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def progress(
    plan: TrialsPlan, slot: Slot, result: AttemptResult, finished: int, left: float
) -> str:
    total = str(len(plan.slots))
    what = f"#{slot.number} {slot.task.name}, {slot.client.name}"
    line = f"[{finished:>{len(total)}}/{total}] {result.outcome:<12} {what}"
    line += f": {result.why}" if result.why else ""
    if left >= 1:
        line += f" ({'at most' if plan.stop == 'early' else 'about'} {duration(left)} left)"
    return printable(line)


def design(plan: TrialsPlan) -> str:
    size = f"{counted(len(plan.tasks), 'task')}, {counted(plan.trials, 'trial')}"
    size += " each" if len(plan.tasks) > 1 else ""
    size += " at most" if plan.stop == "early" else ""
    size += ", for both clients" if len(plan.clients) > 1 else ""
    if plan.stop == "fixed":
        return f"{size}, fixed beforehand"
    question = "the difference" if plan.target is None else "the target"
    return f"{size}, stopping once {question} is settled"


def success_rule(plan: TrialsPlan) -> str:
    rules = Counter(tuple(task.success) for task in plan.tasks)
    sentences = []
    for conditions, count in rules.items():
        *first, last = ["it ends in time", *(_CONDITIONS[name] for name in conditions)]
        where = f" ({counted(count, 'task')})" if len(rules) > 1 else ""
        sentences.append(f"{', '.join(first)} and {last}{where}")
    return "; ".join(sentences)


def started_as(client: TrialClient) -> str:
    return shlex.join(client.command) or client.model or "scripted"


def scope(plan: TrialsPlan, about: str) -> str:
    if about == "similar-tasks":
        return "on similar tasks"
    return "on this task" if len(plan.tasks) == 1 else f"on these {len(plan.tasks)} tasks"


def title(report: TrialsReport) -> str:
    if report.state == "unfinished":
        return "Unfinished"
    if report.plan.target is not None:
        return {"met": "Target met", "missed": "Target missed"}.get(report.conclusion, "Undecided")
    if report.comparison:
        return "A difference" if report.comparison.better else "No difference shown"
    return "Measured"


def claim(plan: TrialsPlan, client: ClientSummary) -> str:
    """What may be said of one client."""
    if not client.bounds:
        tried = counted(sum(client.outcomes.values()), "attempt")
        return (
            f"{client.name} succeeded in {client.outcomes['success']:,} of {tried}. No bound yet."
        )
    bounds, sure = client.bounds[0], f"With {given(plan.confidence)} confidence"
    side = f"at least {percent(bounds.lower, -1)}"
    if client.target == "missed":
        side = f"at most {percent(bounds.upper, 1)}"
    sentence = f"{sure}, {client.name} succeeds {side} of the time {scope(plan, bounds.about)}."
    if client.target == "undecided" and plan.target is not None:
        sentence += f" That neither shows {given(plan.target)} nor rules it out."
    return sentence


def figures(report: TrialsReport) -> list[tuple[str, str]]:
    """The few numbers at the top of the page, each with its meaning."""
    plan, client = report.plan, report.clients[0]
    found = [(of(len(report.attempts), len(plan.slots)), "attempts")]
    if len(report.clients) == 1 and client.bounds:
        bound = percent(client.bounds[0].lower, -1), "lower bound"
        if client.target == "missed":
            bound = percent(client.bounds[0].upper, 1), "upper bound"
        found = [(of(client.successes, client.counted), "succeeded"), bound]
    if report.comparison and report.comparison.better:
        found.append((points(report.comparison.difference), "points apart"))
    if plan.target is not None:
        found.append((given(plan.target), "target"))
    return [*found, (given(plan.confidence), "confidence")]


def legend(report: TrialsReport) -> str:
    plan, sure = report.plan, given(report.plan.confidence)
    methods = (f"{METHODS[b.method]} {scope(plan, b.about)}" for b in report.clients[0].bounds)
    return (
        f"The dot is the observed rate, the bar the two-sided {sure} interval, and the notch the"
        f" one-sided {sure} lower bound. Method: {'; '.join(methods)}."
    )


def bounds_line(bounds: Bounds) -> str:
    unit = "task" if bounds.about == "similar-tasks" else "attempt"
    return (
        f"at least {percent(bounds.lower, -1)}; two-sided {span(bounds.interval)}"
        f" ({METHODS[bounds.method]}, {counted(bounds.units, unit)})"
    )


def effective_size(client: ClientSummary) -> str | None:
    if client.effective_size is None:
        return None
    size = f"about {client.effective_size:,.0f} of {counted(client.counted, 'attempt')}"
    if client.correlation is not None:
        return f"{size}; repeats of a task correlate at {client.correlation:.2f}"
    if client.effective_size == client.counted:
        return f"{size}; no task was repeated"
    return f"{size}; the data cannot tell how alike repeats are, so each task counts once"


def difference(plan: TrialsPlan, pair: Comparison) -> list[str]:
    unit = "task" if plan.by_task else "pair"
    interval = span(pair.interval, points)
    p_value = "p < 0.0001" if pair.p_value < 1e-4 else f"p = {pair.p_value:.2g}"
    verdict = f"{pair.better} succeeds more often {scope(plan, plan.about)}."
    return [
        verdict if pair.better else "No difference is shown, which does not show them equal.",
        f"{pair.first} minus {pair.second} is {points(pair.difference)} points,"
        f" {given(plan.confidence)} interval {interval}, {p_value} ({METHODS[pair.method]}).",
        f"Of {counted(pair.units, unit)}, {pair.first} was ahead in {pair.first_ahead:,}"
        f" and {pair.second} in {pair.second_ahead:,}.",
    ]


def notices(report: TrialsReport) -> list[str]:
    """What must not be missed."""
    plan, found = report.plan, []
    if scripted := [client.name for client in report.clients if client.scripted]:
        some = len(scripted) < len(report.clients)
        found.append(SCRIPTED + f" That goes for {scripted[0]}." * some)
    ended = sum(attempt.result.outcome != "unfinished" for attempt in report.attempts)
    so_far = f"{ended:,} of {counted(len(plan.slots), 'attempt')}"
    if report.state == "unfinished" and plan.stop == "fixed":
        found.append(
            f"Only {so_far} have ended. A fixed plan that is cut short gets no bound, since the"
            " results may have caused the cut. `onlooker trials run` goes on with it."
        )
    elif report.state == "unfinished":
        found.append(
            f"{so_far} have ended. The bounds hold now, and `onlooker trials run` goes on."
        )
    elif report.state == "stopped":
        found.append(f"The plan's rule stopped it at attempt {report.counted:,}.")
    if plan.stop == "early" and (beyond := len(report.attempts) - report.counted):
        place = "the stop" if report.state == "stopped" else "the last complete look"
        found.append(f"Listed, but outside the bounds: {counted(beyond, 'attempt')} past {place}.")
    if unknown := sum(attempt.result.outcome in UNKNOWNS for attempt in report.attempts):
        found.append(
            f"The outcome of {counted(unknown, 'attempt')} is unknown. Lower bounds take that as"
            " failure and upper bounds as success."
        )
    return found


def assumptions(plan: TrialsPlan) -> list[str]:
    many = len(plan.tasks) > 1
    found = [
        f"One run says almost nothing: a single success shows a rate of only {given(plan.risk)}"
        f" at {given(plan.confidence)} confidence.",
        "Attempts are independent, and the client and its model did not change meanwhile. Shared"
        " memory, caches, rate limits and outages all break that.",
    ]
    if not many:
        found.append("The rate is that of this task on this setup. It says nothing of other tasks.")
    if many and (plan.by_task or plan.stop == "fixed"):
        found.append(
            "A bound on similar tasks takes the tasks as a random sample of those that you care"
            " about. Each counts as one observation, so more tasks narrow it and repeats do little."
        )
    if many and (not plan.by_task or plan.stop == "fixed"):
        found.append("A bound on these tasks is for their average. Single tasks may be far worse.")
    if plan.stop == "early":
        found.append(
            "Results count in the planned order, so slow failures cannot be outrun. The bounds"
            " hold wherever the run stops, but the observed rate at a stop leans the way it ended."
        )
    return [
        *found,
        f"Each bound is wrong at most {given(plan.risk)} of the time, taken by itself. That is lost"
        " if this is the best of several plans: publish a plan's hash before you run it.",
    ]
