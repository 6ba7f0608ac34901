"""A report as one file. It has no script, and its policy allows none."""

import re
from importlib.resources import files

from onlooker.redaction.secrets import Secrets
from onlooker.text import command_line, counted, raw
from onlooker.trials import plots, wording
from onlooker.trials.analysis import Attempt, ClientReport, Report, TaskTally
from onlooker.trials.ledger import FAILURES, OUTCOMES, UNKNOWNS
from onlooker.trials.markup import Content, Markup, joined, tag
from onlooker.trials.plan import Plan
from onlooker.views.page.document import source_hash, styles

_SQUARES = 3000
_TONES = {"success": "good", "unfinished": "quiet"}
_TONES |= dict.fromkeys(FAILURES, "bad") | dict.fromkeys(UNKNOWNS, "unsure") | {"violated": "odd"}
_CONCLUSIONS = {"met": "good", "missed": "bad", "undecided": "unsure", "measured": "accent"}
_SIDES = ("accent", "network")
_EYE = "M2 12s3.6-7 10-7 10 7 10 7-3.6 7-10 7S2 12 2 12zM12 9a3 3 0 1 0 0 6 3 3 0 0 0 0-6z"
_CRESTS = {
    "met": "M5 12.5l4.5 4.5L19 7.5",
    "missed": "M6.5 6.5l11 11M17.5 6.5l-11 11",
    "undecided": "M9 9a3 3 0 1 1 4.5 2.6c-1 .6-1.5 1.2-1.5 2.4M12 18v.1",
    "measured": "M6 19v-6M12 19V5M18 19v-9",
}


def page(report: Report) -> bytes:
    style = _style()
    policy = (
        f"default-src 'none'; style-src {source_hash(style)}; img-src data:;"
        " base-uri 'none'; form-action 'none'"
    )
    head = (
        '<meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><style>{style}</style>'
        + tag("title", f"{report.plan.name}: Onlooker trials")
    )
    sections = [_hero(report), _notices(report), _rates(report), _comparison(report)]
    sections += [_courses(report), _attempts(report), _tasks(report), _small_print(report)]
    body = tag("body", _bar(report), tag("main", tag("div.page", sections)))
    return f'<!doctype html>\n<html lang="en"><head>{head}</head>{body}</html>\n'.encode()


def _style() -> str:
    """The replay page's. With no script to pick a theme, the reader's system does."""
    shared = re.sub(
        r':root\[data-theme="dark"\] (\{[^}]*\})',
        r"@media (prefers-color-scheme: dark) { :root \1 }",
        styles("theme", "frame", "parts", "verdict"),
    )
    return shared + (files("onlooker.trials") / "page.css").read_text("utf-8")


def _icon(path: str) -> Markup:
    return tag("svg.icon", tag("path", d=path), viewBox="0 0 24 24", aria_hidden="true")


def _card(heading: str, *content: Content, caption: str | None = None) -> Markup:
    return tag("section.card", tag("h2", heading), caption and tag("p.caption", caption), content)


def _bar(report: Report) -> Markup:
    scripted = any(client.scripted for client in report.clients)
    return tag(
        "header.top",
        tag("span.brand", tag("span.logo", _icon(_EYE)), "Onlooker"),
        tag("span.badge.accent", "trials"),
        tag("strong.name", report.plan.name),
        tag("span.badge.unsure", "scripted") if scripted else None,
        tag("code.aside", f"plan {report.plan.digest[:12]}"),
    )


def _hero(report: Report) -> Markup:
    plan, figures = report.plan, []
    if len(report.clients) == 1 and (client := report.clients[0]).bounds:
        bounds = client.bounds[0]
        figures.append((f"{client.successes:,} of {client.counted:,}", "succeeded"))
        if client.target == "missed":
            figures.append((wording.percent(bounds.upper, 1), "upper bound"))
        else:
            figures.append((wording.percent(bounds.lower, -1), "lower bound"))
    else:
        figures.append((f"{len(report.attempts):,} of {len(plan.slots):,}", "attempts"))
    if report.comparison and report.comparison.better:
        figures.append((wording.points(report.comparison.difference), "points apart"))
    if plan.target is not None:
        figures.append((wording.given(plan.target), "target"))
    figures.append((wording.given(plan.confidence), "confidence"))
    claims = [wording.claim(plan, client) for client in report.clients]
    if report.comparison and plan.target is None:
        claims = wording.difference(plan, report.comparison)[:1]
    return tag(
        f"section.hero.{_CONCLUSIONS[report.conclusion]}",
        tag(
            "div.word",
            tag("span.crest", _icon(_CRESTS[report.conclusion])),
            tag("div", tag("h1", wording.title(report)), [tag("p", claim) for claim in claims]),
        ),
        tag(
            "div.figures",
            [tag("div.figure", tag("strong", n), tag("span", what)) for n, what in figures],
        ),
    )


def _notices(report: Report) -> Content:
    def with_code(text: str) -> list[Content]:
        return [tag("code", part) if i % 2 else part for i, part in enumerate(text.split("`"))]

    found = [tag("p.notice.unsure", with_code(text)) for text in wording.notices(report)]
    return tag("div.notices", found) if found else None


def _forest(axis: plots.Axis, rows: list[Content]) -> Markup:
    edges = [
        tag("div.row.edge", tag("span"), part(axis), tag("span"))
        for part in (plots.mark_name, plots.scale)
    ]
    return tag("div.forest", edges[0], rows, edges[1])


def _row(side: str, name: str, detail: str, plot: Markup, figure: str, note: str) -> Markup:
    return tag(
        f"div.row.{side}",
        tag("div", tag("strong", name), tag("span", detail)),
        plot,
        tag("div.numbers", tag("strong", figure), tag("span", note)),
    )


def _rates(report: Report) -> Content:
    plan = report.plan
    ends = [bounds.interval[0] for client in report.clients for bounds in client.bounds]
    if not ends:
        return None
    axis = plots.rate_axis(ends, plan.target)
    rows: list[Content] = []
    notes = []
    for side, client in zip(_SIDES, report.clients, strict=False):
        for bounds in client.bounds:
            says = wording.bounds_line(bounds)
            plot = plots.interval(axis, bounds.interval, bounds.estimate, bounds.lower, says)
            detail, least = wording.scope(plan, bounds.about), wording.percent(bounds.lower, -1)
            figures = f"at least {least}", wording.span(bounds.interval)
            rows.append(_row(side, client.name, detail, plot, *figures))
        if size := wording.effective_size(client):
            notes.append(tag("p.caption", f"Effective sample size of {client.name}: {size}."))
    methods = [
        f"{wording.METHODS[bounds.method]} {wording.scope(plan, bounds.about)}"
        for bounds in report.clients[0].bounds
    ]
    sure = wording.given(plan.confidence)
    caption = (
        f"The dot is the observed rate, the bar the two-sided {sure} interval, and the notch the"
        f" one-sided {sure} lower bound. Method: {'; '.join(methods)}."
    )
    return _card("Success rate", _forest(axis, rows), notes, caption=caption)


def _comparison(report: Report) -> Content:
    if not (pair := report.comparison):
        return None
    sentences = wording.difference(report.plan, pair)
    axis = plots.difference_axis(pair.interval)
    plot = plots.interval(axis, pair.interval, pair.difference, None, sentences[1])
    ends = f"{wording.points(pair.interval[0], -1)} to {wording.points(pair.interval[1], 1)}"
    figure = f"{wording.points(pair.difference)} points"
    row = _row("odd", pair.first, f"minus {pair.second}", plot, figure, ends)
    return _card("Paired comparison", _forest(axis, [row]), caption=" ".join(sentences))


def _courses(report: Report) -> Content:
    plan, cards = report.plan, []
    unit, sure = "task" if plan.by_task else "attempt", wording.given(plan.confidence)
    for side, client in zip(_SIDES, report.clients, strict=False):
        if client.path:
            later = [point.lower for point in client.path[len(client.path) // 5 :]]
            axis = plots.rate_axis(later + [point.estimate for point in client.path], plan.target)
            says = f"The observed rate between its bounds, each one-sided at {sure} at all times."
            plot = tag(f"div.{side}", plots.course(axis, client.path, unit, says))
            cards.append(_card(f"{client.name}, {unit} by {unit}", plot, caption=says))
    if (pair := report.comparison) and pair.path:
        says = f"In points, with a two-sided {sure} interval that holds at all times."
        unit = "task" if plan.by_task else "pair"
        plot = tag("div.odd", plots.course(plots.difference_axis([1]), pair.path, unit, says))
        cards.append(_card(f"{pair.first} minus {pair.second}", plot, caption=says))
    return tag("div.cards", cards) if cards else None


def _attempts(report: Report) -> Markup:
    odd = [attempt for attempt in report.attempts if attempt.result.outcome != "success"]
    fine = [attempt for attempt in report.attempts if attempt.result.outcome == "success"]
    caption = "One mark for each, in the planned order. None was repeated or left out."
    if report.plan.stop == "early" and report.counted < len(report.attempts):
        caption += " Pale ones are outside the bounds."
    if len(report.attempts) > _SQUARES:
        caption = "None was repeated or left out."
    return _card(
        "Attempts",
        [_squares(report, client) for client in report.clients],
        _list(f"{counted(len(odd), 'attempt')} without success", odd, len(odd) <= 12),
        _list(counted(len(fine), "success"), fine, False),
        caption=caption,
    )


def _squares(report: Report, client: ClientReport) -> Markup:
    def square(attempt: Attempt) -> Markup:
        pale = ".pale" * (report.plan.stop == "early" and not attempt.counted)
        says = f"#{attempt.number} {attempt.task}: {attempt.result.outcome}"
        return tag(f"i.{_TONES[attempt.result.outcome]}{pale}", title=says)

    tally = [
        tag(f"span.badge.{_TONES[outcome]}", f"{client.outcomes[outcome]:,} {outcome}")
        for outcome in (*OUTCOMES, "unfinished")
        if client.outcomes[outcome]
    ]
    own = [attempt for attempt in report.attempts if attempt.client == client.name]
    squares = list(map(square, own)) if len(report.attempts) <= _SQUARES else []
    if waiting := len(report.plan.slots) // len(report.clients) - len(own):
        what = "not needed" if report.state == "stopped" else "not started"
        tally.append(tag("span.badge.quiet", f"{waiting:,} {what}"))
    heading = tag("div.tags", tag("strong", client.name), tally)
    return tag("div.tally", heading, tag("div.squares", squares))


def _table(headings: list[str], rows: list[list[Content]]) -> Markup:
    head = tag("thead", tag("tr", [tag("th", heading) for heading in headings]))
    body = tag("tbody", [tag("tr", [tag("td", cell) for cell in row]) for row in rows])
    return tag("div.scroll", tag("table", head, body), tabindex=0)


def _list(summary: str, attempts: list[Attempt], opened: bool) -> Content:
    rows: list[list[Content]] = [
        [
            tag("code", f"#{attempt.number}"),
            tag(f"span.badge.{_TONES[result.outcome]}", result.outcome),
            attempt.task,
            attempt.client,
            result.why,
            tag("span.time", "" if result.seconds is None else wording.duration(result.seconds)),
        ]
        for attempt in attempts
        for result in [attempt.result]
    ]
    table = _table(["Attempt", "Outcome", "Task", "Client", "Why", "Time"], rows)
    return tag("details", tag("summary", summary), table, open=opened or None) if rows else None


def _tasks(report: Report) -> Content:
    def cell(side: str, task: TaskTally) -> Content:
        width = f"{100 * task.successes / max(task.attempts, 1):.1f}%"
        bar = [
            tag(n, width=w, height=8, rx=4) for n, w in (("rect.track", "100%"), ("rect", width))
        ]
        figure = tag("span.time", f"{task.successes:,} of {task.attempts:,}")
        return tag(f"div.share.{side}", tag("svg", bar, height=8, aria_hidden="true"), figure)

    tried = [
        tasks
        for tasks in zip(*(client.tasks for client in report.clients), strict=True)
        if any(task.attempts for task in tasks)
    ]
    if len(report.plan.tasks) < 2 or not tried:
        return None
    tried.sort(key=lambda row: sum(t.successes for t in row) / sum(t.attempts for t in row))
    rows = [[tasks[0].name, *map(cell, _SIDES, tasks)] for tasks in tried]
    table = _table(["Task", *(client.name for client in report.clients)], rows)
    return _card("Tasks", table, caption="Successes, with the hardest task first.")


def _small_print(report: Report) -> Markup:
    points = [tag("li", sentence) for sentence in wording.assumptions(report.plan)]
    fields = [(tag("dt", name), tag("dd", value)) for name, value in _plan_fields(report.plan)]
    fields.append((tag("dt", "Ledger"), tag("dd", tag("code", report.head))))
    return tag(
        "div.cards",
        _card("What this assumes", tag("ul.points", points)),
        _card("The plan", tag("dl.fields", fields)),
    )


def _plan_fields(plan: Plan) -> list[tuple[str, Content]]:
    clients = [
        ("Client", joined([client.name, ": ", tag("code", how)]))
        for client in plan.clients
        for how in [
            command_line(map(raw, Secrets().words(client.command))) or client.model or "scripted"
        ]
    ]
    return [
        ("Design", wording.design(plan)),
        ("Success", wording.success_rule(plan)),
        *clients,
        ("Written", f"{plan.created}, by Onlooker {plan.version}"),
        ("SHA-256", tag("code", plan.digest)),
    ]
