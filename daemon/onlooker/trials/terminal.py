"""Plans and reports as text."""

import textwrap
from collections.abc import Iterable

from onlooker.text import counted, printable
from onlooker.trials import report_wording, sample_size
from onlooker.trials.analysis import ClientSummary, TrialsReport, analyse
from onlooker.trials.attempt_log import AttemptResult
from onlooker.trials.plan import TrialsPlan

_WIDTH = 100
_LISTED = 20
_NUMBERS = 8


def needs_text(target: float, confidence: float) -> str:
    rows = sample_size.sample_sizes(target, confidence)
    hope = f"chance at {report_wording.given(sample_size.halfway(target))}"
    lines = [
        f"To show a success rate of at least {report_wording.given(target)} with"
        f" {report_wording.given(confidence)} confidence takes {counted(rows[0].fixed, 'trial')},"
        " if none fails.",
        "",
        f"  failures  fixed plan  {hope}  stopping early",
        *(
            f"  {row.failures:>8}  {row.fixed:>10,}  {row.chance:>{len(hope)}.0%}  {row.early:>14,}"
            for row in rows
        ),
        "",
        "The chance is that of a client with that true rate to get through the fixed plan.",
    ]
    return _joined(lines)


def plan_text(plan: TrialsPlan) -> str:
    lines = _head(plan, plan.digest)
    results = {slot.number: AttemptResult("success") for slot in plan.slots}
    best = analyse(plan, len(results), results).clients[0]
    reach = (
        f"If nothing fails, it shows at least {report_wording.percent(best.bounds[0].lower, -1)}"
    )
    lines += ["", f"{reach} {report_wording.scope(plan, plan.about)}."]
    if best.target == "undecided":
        more = "tasks" if plan.by_task else "trials"
        lines.append(f"So this plan cannot meet its target: it needs more {more}.")
    if plan.target is None:
        return _joined(lines)
    if plan.by_task:
        lines.append("For similar tasks, each task counts as one trial below.")
    return _joined([*lines, ""]) + needs_text(plan.target, plan.confidence)


def report_text(report: TrialsReport) -> str:
    plan = report.plan
    lines = [*_head(plan, report.plan_sha256), "", report_wording.title(report).upper()]
    lines += [report_wording.claim(plan, client) for client in report.clients]
    lines += _bullets(report_wording.notices(report), "! ")
    for client in report.clients:
        lines += ["", *_client(report, client)]
    if report.comparison:
        lines += ["", "Paired comparison"]
        lines += _bullets(report_wording.difference(plan, report.comparison), "  ")
    lines += ["", "Assumptions", *_bullets(report_wording.assumptions(plan), "  - ")]
    return _joined(lines)


def _head(plan: TrialsPlan, digest: str) -> list[str]:
    target = [f"  target    {report_wording.given(plan.target)}"] if plan.target is not None else []
    return [
        f"{plan.name}: {report_wording.design(plan)}",
        f"  plan      sha256:{digest}",
        f"  success   {report_wording.success_rule(plan)}",
        *target,
    ]


def _client(report: TrialsReport, client: ClientSummary) -> list[str]:
    tally = [f"{count:,} {outcome}" for outcome, count in client.outcomes.items() if count]
    lines = [f"{client.name}: {', '.join(tally) or 'no attempts'}"]
    if client.bounds:
        rate = report_wording.percent(client.bounds[0].estimate)
        lines.append(f"  observed: {client.successes:,} of {client.counted:,}, {rate}")
    for bounds in client.bounds:
        where = report_wording.scope(report.plan, bounds.about)
        lines.append(f"  {where}: {report_wording.bounds_line(bounds)}")
    if size := report_wording.effective_size(client):
        lines.append(f"  effective sample size: {size}")
    weak = [task for task in client.tasks if task.successes < task.attempts]
    if len(client.tasks) > 1:
        weak.sort(key=lambda task: task.successes / task.attempts)
        rows = [f"{task.successes:,} of {task.attempts:,}  {task.name}" for task in weak]
        lines += _shortened(rows, "task")
    causes: dict[tuple[str, str], list[int]] = {}
    for attempt in report.attempts:
        result = attempt.result
        if attempt.client == client.name and (result.outcome != "success" or result.why):
            causes.setdefault((result.outcome, result.why), []).append(attempt.number)
    rows = []
    for (outcome, why), numbers in sorted(causes.items(), key=lambda cause: -len(cause[1])):
        some = " ".join(f"#{n}" for n in numbers[:_NUMBERS]) + " …" * (len(numbers) > _NUMBERS)
        rows.append(f"{len(numbers):,} {outcome}{': ' * bool(why)}{why} ({some})")
    return lines + _shortened(rows, "cause")


def _shortened(rows: list[str], noun: str) -> list[str]:
    rest = [f"and {counted(len(rows) - _LISTED, f'more {noun}')}: see --json"]
    return [f"    {row}" for row in rows[:_LISTED] + rest * (len(rows) > _LISTED)]


def _bullets(sentences: Iterable[str], mark: str) -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, mark, " " * len(mark), break_on_hyphens=False)
    return [line for sentence in sentences for line in wrapper.wrap(printable(sentence))]


def _joined(lines: Iterable[str]) -> str:
    return "".join(printable(line) + "\n" for line in lines)
