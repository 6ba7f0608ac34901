"""JUnit XML: a case for the verdict, and one for each rule that fails.

`violated` is a failure and `inconclusive` an error. A skip would count as a pass. No agent's text
goes into `system-out`, where some servers take `[[ATTACHMENT|path]]` as an order.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from onlooker.reports.report import Report, ReportEntry


def render(report: Report) -> str:
    started = datetime.fromtimestamp(report.started / 1e9, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    seconds = f"{report.seconds:.3f}"
    suites = Element("testsuites", name="onlooker", time=seconds)
    suite = SubElement(suites, "testsuite", name="onlooker", time=seconds, timestamp=started)
    properties = SubElement(suite, "properties")
    facts = [("verdict", report.verdict), ("summary", report.headline)]
    facts += [("command", report.command), ("evidence", report.head)]
    facts += [("signer", report.signer or ""), ("rules", report.rules)]
    facts += [(f"finding.{e.rule}", _lines([e])) for e in report.findings if not e.fails]
    for name, value in facts:
        SubElement(properties, "property", name=name, value=value)

    case = SubElement(suite, "testcase", classname="onlooker", name="verdict", time=seconds)
    if report.verdict != "verified":
        kind = "failure" if report.verdict == "violated" else "error"
        message = f"{report.verdict}: {report.headline}"
        more = f"\nand {report.left_out:,} more" * bool(report.left_out)
        problem = SubElement(case, kind, type=report.verdict, message=message)
        problem.text = _lines([*report.findings, *report.gaps]) + more

    by_rule: dict[str, list[ReportEntry]] = {}
    for entry in (entry for entry in report.findings if entry.fails):
        by_rule.setdefault(entry.rule, []).append(entry)
    for rule, entries in by_rule.items():
        case = SubElement(suite, "testcase", classname="onlooker.rules", name=rule, time="0")
        failure = SubElement(case, "failure", type=entries[0].severity, message=entries[0].text)
        failure.text = f"{_lines(entries)}\n\n{entries[0].because}".rstrip()

    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for name, tag in counted.items():
        for element in (suites, suite):
            element.set(name, str(len(suite.findall(f".//{tag}"))))
    indent(suites)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(suites, "unicode")}\n'


def _lines(entries: Iterable[ReportEntry]) -> str:
    return "\n".join(f"{entry.severity}: {entry.line}" for entry in entries)
