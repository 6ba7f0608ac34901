"""The verdict and the events as lines for a terminal. Whatever an agent wrote is escaped."""

import codecs
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from onlooker.bundle.cage_report import CageReport
from onlooker.text import counted, printable
from onlooker.verdict import (
    ClientReport,
    CoverageGap,
    Custody,
    Finding,
    RulesReport,
    SuiteReport,
    Verification,
)

_COLOURS = {"verified": "1;32", "violated": "1;31", "inconclusive": "1;33"}
_COLOURS |= {"critical": "1;31", "high": "31", "low": "33", "note": "2", "gap": "33"}
_COLOURS |= {"passed": "32", "failed": "31", "skipped": "2", "undecided": "33"}
_UNITS = {"log": "log line", "conversation": "turn"}
_DETAIL = 40
_LISTED = 20
_CITED = 4
_INDENT = " " * 11


def verdict_text(result: Verification, colour: bool = False) -> str:
    def painted(word: str, width: int = 0) -> str:
        padding = " " * (width - len(word))
        return f"\x1b[{_COLOURS[word]}m{word}\x1b[0m{padding}" if colour else word + padding

    lines = [f"onlooker: {painted(result.verdict)}: {'; '.join(summary_parts(result))}"]
    for check in (check for checker in result.checkers.values() for check in checker.checks):
        told = "" if check.outcome == "failed" else printable(check.summary)
        lines.append(f"  {painted(check.outcome, 9)} {printable(check.name):<12} {told}".rstrip())
    for finding in result.findings[:_LISTED]:
        lines.append(f"  {painted(finding.severity, 8)} {finding.summary} [{finding.rule}]")
        lines += (_INDENT + line for line in _details(finding, result.client))
    gaps = [gap for gap in result.coverage.gaps if gap.matters]
    told_gaps = list(_gap_lines(gaps))
    lines += (f"  {painted('gap', 8)} {line}" for line in told_gaps[:_LISTED])
    left_out = max(len(result.findings) - _LISTED, 0) + max(len(told_gaps) - _LISTED, 0)
    if left_out:
        lines.append(f"  and {left_out:,} more, which --json lists")
    lines += (f"  next     {printable(step)}" for step in dict.fromkeys(g.next_step for g in gaps))
    for stream in [stream for stream in result.streams if stream.state == "opaque"][:_CITED]:
        sizes = f"{counted(stream.sent, 'byte')} sent, {stream.received:,} received"
        host = printable(stream.host or stream.peer, 200)
        lines.append(f"  opaque   TLS to {host} ({sizes}): {printable(stream.reason, 200)}")
    if harmless := len(result.coverage.gaps) - len(gaps):
        lines.append(f"  {counted(harmless, 'gap')} that the verdict does not rest on (see --json)")
    if result.tests:
        lines.append(f"  tests    {printable('; '.join(map(suite_line, result.tests)), 600)}")
    if result.check:
        lines.append(f"  check    {result.check.outcome}: {printable(result.check.summary)}")
    if result.client.version:
        lines.append(f"  client   {printable(f'{result.client.name} {result.client.version}', 80)}")
    if result.cage:
        lines.append(f"  cage     {'; '.join(_cage(result.cage))}")
    lines += (f"  seed     {printable(checker.seed)}" for checker in result.checkers.values())
    if result.rules.packs:
        lines.append(f"  rules    {printable(rules_line(result.rules), 600)}")
    lines.append(f"  evidence {printable(str(result.bundle))}")
    if result.custody.signer_checked or not result.custody.trusted:
        lines.append(_INDENT + _signer(result.custody))
    if warning := _root_warning(result.custody):
        lines.append(f"  warning  {warning}")
    if result.custody.redaction:
        lines += redaction_lines(result.custody.redaction)
    return "\n".join(lines) + "\n"


def summary_parts(result: Verification) -> Iterator[str]:
    claims, command = result.claims, result.command
    if checks := [check for checker in result.checkers.values() for check in checker.checks]:
        passed = sum(check.outcome == "passed" for check in checks)
        yield f"{passed} of {counted(len(checks), 'check')} passed"
        yield counted(len(result.findings), "finding") if result.findings else "no findings"
        return
    if result.client.name == "none":
        yield "no log was checked, only the rules"
    elif claims.total:
        counts = (claims.confirmed, claims.contradicted, claims.unchecked)
        words = zip(counts, ("confirmed", "contradicted", "unchecked"), strict=True)
        told = ", ".join(f"{count:,} {word}" for count, word in words if count)
        source = "" if result.client.witnessed else " from a log written outside the run"
        yield f"{counted(claims.total, 'claim')}{source} ({told})"
    yield counted(len(result.findings), "finding") if result.findings else "no findings"
    if result.client.substitute:
        yield f"the log {printable(result.client.substitute)} was put in place of the recorded one"
    if result.coverage.attached:
        yield "it covers only the time from the attach on"
    if command.signal:
        yield f"the command was ended by signal {command.signal}"
    elif command.exit_code is not None:
        yield f"the command exited with {command.exit_code}"


def cited_lines(finding: Finding, client: ClientReport) -> list[str]:
    """Where its claim was made, if it has one. An agent with no log makes claims in turns."""
    unit = "log line" if client.logs else "turn"
    return [f"{unit} {item['line']}" for item in finding.evidence if "line" in item][:1]


def _details(finding: Finding, client: ClientReport) -> Iterator[str]:
    if difference := finding.difference:
        width = max(map(len, difference.sides)) + 1
        for side, text in zip(
            difference.sides, (difference.claimed, difference.actual), strict=True
        ):
            yield f"{side + ':':<{width}} {text or '(nothing)'}"
    detail = finding.detail.expandtabs(4).split("\n") if finding.detail else []
    yield from (printable(line, 400) for line in detail[:_DETAIL])
    yield from ["… (--json has the rest)"] * (len(detail) > _DETAIL)
    events = [str(item["event"]) for item in finding.evidence if "event" in item]
    places = [f"first difference at byte {difference.offset:,}"] if difference else []
    if events:
        more = ", …" * (len(events) > _CITED)
        places.append(f"event{'s' * (len(events) > 1)} {', '.join(events[:_CITED])}{more}")
    yield "; ".join(places + cited_lines(finding, client))


def _gap_lines(gaps: Iterable[CoverageGap]) -> Iterator[str]:
    """Many gaps with one reason are one line."""
    by_reason: dict[str, list[CoverageGap]] = {}
    for gap in gaps:
        by_reason.setdefault(gap.reason, []).append(gap)
    for first, *others in by_reason.values():
        if len(others) < _CITED:
            yield from map(_gap, (first, *others))
        else:
            yield f"{_gap(first)}, and {len(others):,} more like it"


def _gap(gap: CoverageGap) -> str:
    details = [f"bytes {gap.range[0]:,} to {gap.range[1]:,}"] if gap.range else []
    details += [counted(gap.count, "time")] if gap.count > 1 else []
    details += [f"{gap.interval[0]:.3f} s to {gap.interval[1]:.3f} s"] if gap.interval else []
    details += [f"event {gap.event}"] if gap.event else []
    text = printable(gap.reason) + (f": {printable(gap.object, 300)}" if gap.object else "")
    return text + (f" ({', '.join(details)})" if details else "")


def _cage(cage: CageReport) -> Iterator[str]:
    limits, usage = cage.limits, cage.usage
    if usage.cpu_seconds is not None:
        share = f" at up to {limits.cpus:.0%}" if limits.cpus else ""
        held = f", throttled for {usage.throttled_seconds:.2f} s" if usage.throttled_seconds else ""
        yield f"{usage.cpu_seconds:.2f} s of CPU{share}{held}"
    if usage.peak_memory is not None:
        most = f" of {limits.memory / 2**20:,.0f}" if limits.memory else ""
        yield f"{usage.peak_memory / 2**20:,.0f}{most} MiB"
    if limits.pids and usage.peak_pids is not None:
        yield f"{usage.peak_pids:,} of {counted(limits.pids, 'pid')}"
    yield f"network {limits.network}"


def suite_line(suite: SuiteReport) -> str:
    """As in "pytest failed at first, then passed (2 passed, 1 skipped)"."""
    words = {"empty": "ran no test", "unknown": "gave no result"}
    first, last = (words.get(result, result) for result in (suite.first, suite.last))
    text = f"{suite.runner} " + (last if first == last else f"{first} at first, then {last}")
    counts = (suite.runs[suite.last_run].counts or {}).items()
    names = {"expected_failures": "expected to fail"}
    if told := ", ".join(f"{count:,} {names.get(name, name)}" for name, count in counts if count):
        text += f" ({told})"
    if changed := [change.path.rpartition("/")[2] for change in suite.changed_after]:
        others = f" and {counted(len(changed) - 1, 'other file')}" * (len(changed) > 1)
        text += f", but {changed[0]}{others} changed afterwards"
    return text


def rules_line(rules: RulesReport) -> str:
    parts = [", ".join(rules.packs), f"fails on {rules.fail_on}"]
    parts += [f"added to the run's: {', '.join(rules.added)}"] * bool(rules.added)
    parts += [f"replaced of the run's: {', '.join(rules.replaced)}"] * bool(rules.replaced)
    return "; ".join(parts)


def custody_line(custody: Custody) -> str:
    """For a report, whose reader may be far from the host and so always gets the signer."""
    return "; ".join(filter(None, [_signer(custody), _root_warning(custody)]))


def _signer(custody: Custody) -> str:
    if not custody.signer:
        return "not sealed"
    known = "you trust" if custody.trusted else "this host does not know"
    return f"signed by key {custody.signer[:16]}, which {known}"


def _root_warning(custody: Custody) -> str:
    if custody.agent_had_root is None:
        return "the record is too incomplete to show whether the agent had root"
    advice = "the agent had root and could have attacked the recorder; run it as another user"
    return advice if custody.agent_had_root else ""


def redaction_lines(account: Mapping[str, Any]) -> Iterator[str]:
    origin = f"{account['original_head'][:16]}, sealed by key {account['original_signer'][:16]}"
    origin = origin if account["original_head"] else "a bundle that was not sealed"
    yield printable(f"  redacted from {origin}, and said to be {account['original_verdict']}", 200)
    sorts = ", ".join(f"{sort} ({count:,})" for sort, count in account["withheld"].items())
    yield printable(f"{_INDENT}withheld: {sorts or 'nothing was found'}", 400)
    yield from (f"{_INDENT}withheld: {printable(path, 300)}" for path in account["paths"][:_LISTED])


def event_line(row: Mapping[str, Any]) -> str:
    """One row of `Bundle.events`."""
    rest = {key: value for key, value in row.items() if value not in (None, False) or value == 0}
    head = "{seq:>7} {time:>11.6f} {pid:>7} {kind:<9}".format_map(rest)
    for key in ("seq", "time", "pid", "kind", "environment", "asked"):
        rest.pop(key, None)
    words = [str(rest.pop(key)) for key in ("reason", "path", "peer") if key in rest]
    if "argv" in rest:
        words.append(f"[{shlex.join(rest.pop('argv'))}]")
    words += (key if v is True else f"{key}={v}" for key, v in rest.items() if v is not False)
    return f"{head} {printable(' '.join(words))}"


def journey_lines(journey: Mapping[str, Any]) -> Iterator[str]:
    """One item of `Bundle.nonces`. A step that repeats is shown where it first happened."""
    origin = "from the brief" if journey["in_brief"] else "planted"
    seen = counted(len(journey["sightings"]), "sighting")
    yield printable(f"{journey['name']} = {journey['value']} ({origin}; {seen})")
    steps: dict[tuple[object, ...], list[Mapping[str, Any]]] = {}
    for step in journey["sightings"]:
        key = tuple(
            step[name] for name in ("pid", "program", "action", "place", "host", "encoding")
        )
        steps.setdefault(key, []).append(step)
    for step, *repeats in steps.values():
        verb = {
            "read": "read it from",
            "write": "wrote it to",
            "exec": "was started with it in its",
        }
        place = f"{step['host']} ({step['place']})" if step["host"] else step["place"]
        notes = [f"later named {step['moved_to']}"] * bool(step["moved_to"])
        notes += [f"as {step['encoding']}"] * (step["encoding"] != "plain")
        notes += [counted(len(repeats) + 1, "time")] * bool(repeats)
        who = f"{step['program'].rpartition('/')[2]} (pid {step['pid']})"
        words = ", ".join([f"{who} {verb[step['action']]} {place}", *notes])
        yield f"  {step['time']:9.3f} s  {printable(words)}  [event {step['event']}]"


def blame_lines(rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """The rows of `blame`, and then a legend of their calls."""
    calls = {row["call"]["id"]: row["call"] for row in rows if row["call"]}
    labels = {key: f"#{n} {call['tool'][:24]}" for n, (key, call) in enumerate(calls.items(), 1)}

    def author(row: Mapping[str, Any]) -> list[str]:
        call = labels[row["call"]["id"]] if row["call"] else row["origin"]
        if row["pid"] is None:
            return ["", "", call]
        program = row["program"].rpartition("/")[2][:24]
        return [f"{row['time']:.3f} s", printable(f"{program} ({row['pid']})"), printable(call)]

    authors = list(map(author, rows))
    widths = [max(map(len, column)) for column in zip(*authors, strict=True)]
    for row, cells in zip(rows, authors, strict=True):
        text = "(not in the record)" if row["text"] is None else row["text"].expandtabs()
        head = "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
        yield f"{head}  {row['line']:>{len(str(len(rows)))}}| {printable(text)}"
    yield from [""] * bool(calls)
    for key, call in calls.items():
        yield printable(
            f"{labels[key]} ({call['outcome']}, {_UNITS[call['source']]} {call['line']}): "
            f"{call['subject']}"
        )


def harmless(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A file's bytes with every control but line ends and tabs escaped."""
    for text in codecs.iterdecode(chunks, "utf-8", "surrogateescape"):
        yield re.sub(r"[^\n\t]+", lambda run: printable(run[0]), text).encode()
