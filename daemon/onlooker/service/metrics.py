"""What Prometheus sees. No label takes its value from an agent."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from onlooker import __version__
from onlooker.verdict import SEVERITIES

VERDICTS = ("verified", "violated", "inconclusive")
OTHER = "other"
"""The label of a run's own rule, once there are too many of those."""
_MOST_OWN_RULES = 500
_LONGEST_RULE = 100
_REQUEST_TIME = 10.0
_MOST_SCRAPERS = 64
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, namespace="onlooker", registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, labels, namespace="onlooker", registry=registry)

        self.runs = counter("runs_total", "Runs that have ended.", "verdict")
        self._violations = counter(
            "violations_total",
            "Findings. Past 500 of the runs' own rules, the rule is `other`.",
            "rule",
            "severity",
        )
        self.events = counter("events_total", "Records that judges have read.")
        self.bytes = counter("recorded_bytes_total", "Bytes taken from the rings.")
        self.lost = counter(
            "events_lost_total", "Lost events, and 1 for each crash or unrecorded watch."
        )
        self.freeze_time = counter("freeze_seconds_total", "Time frozen while a ring drained.")
        self.refusals = counter("requests_refused_total", "Requests that were refused.")
        self.missed = counter("watches_missed_total", "Watched cgroups joined after their start.")
        self.judge_failures = counter("judge_failures_total", "Judges that failed or died.")
        self.shipped = counter("shipped_total", "Bundles that the store has confirmed.")
        self.shipped_bytes = counter(
            "shipped_bytes_total", "The size of the bundles that were shipped."
        )
        self.ship_failures = counter("ship_failures_total", "Uploads that failed, to be retried.")
        self.unshippable = counter("unshippable_total", "Runs whose bundle was gone or changed.")
        self.unshipped = gauge("runs_unshipped", "Runs that have ended and wait for the store.")
        self.ship_lag = gauge("ship_lag_seconds", "The age of the oldest unshipped run.")
        self.open = gauge("runs_open", "Runs being recorded or judged.")
        self.frozen = gauge("runs_frozen", "Runs frozen by a rule or a person.")
        self.ring_fill = gauge("ring_fill_ratio", "How full the fullest ring is.")
        self.lag = gauge("lag_seconds", "The age of the oldest event that is not yet judged.")
        self.spool_size = gauge("spool_bytes", "The size of the bundles in the spool.")
        self.spool_limit = gauge(
            "spool_limit_bytes", "The most that retention leaves in the spool."
        )
        self.spool_free = gauge("spool_free_bytes", "Room on the spool's file system.")
        self.spool_disk = gauge("spool_capacity_bytes", "The size of the spool's file system.")
        self.reloaded = gauge("config_last_reload_successful", "0 after a reload that failed.")
        self.dropped = gauge("log_lines_dropped", "Lines that standard output did not take.")
        gauge("build_info", "The daemon's version.", "version").labels(__version__).set(1)
        self.reloaded.set(1)
        for verdict in VERDICTS:
            self.runs.labels(verdict)
        self._known: set[tuple[str, str]] = set()
        self._own_rules = 0
        self.expect((OTHER, severity) for severity in SEVERITIES)

    def expect(self, rules: Iterable[tuple[str, str]], of_a_run: bool = False) -> None:
        """Start their series at zero, so that the first finding is an increase."""
        for rule, severity in rules:
            if (rule, severity) in self._known or severity not in SEVERITIES:
                continue
            if not of_a_run or (self._own_rules < _MOST_OWN_RULES and len(rule) <= _LONGEST_RULE):
                self._own_rules += of_a_run
                self._known.add((rule, severity))
                self._violations.labels(rule, severity)

    def violation(self, rule: str, severity: str) -> None:
        if severity in SEVERITIES:
            known = (rule, severity) in self._known
            self._violations.labels(rule if known else OTHER, severity).inc()


class Exporter:
    """`/metrics`, `/healthz` and `/readyz`, on the event loop, so that health means the loop's."""

    def __init__(
        self, metrics: Metrics, refresh: Callable[[], None], unready: Callable[[], str | None]
    ) -> None:
        self._metrics, self._refresh, self._unready = metrics, refresh, unready
        self._scrapers = 0

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._scrapers += 1
        try:
            with contextlib.suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
                async with asyncio.timeout(_REQUEST_TIME * (self._scrapers <= _MOST_SCRAPERS)):
                    method, target, _ = (await reader.readuntil(b"\r\n\r\n")).split(b" ", 2)
                    status, body = self._page(method, target.partition(b"?")[0])
                    head = f"HTTP/1.1 {status}\r\nContent-Type: {_CONTENT_TYPE}\r\n"
                    head += f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
                    writer.write(head.encode() + body * (method != b"HEAD"))
                    await writer.drain()
        finally:
            self._scrapers -= 1
            writer.close()

    def _page(self, method: bytes, path: bytes) -> tuple[str, bytes]:
        if method not in (b"GET", b"HEAD"):
            return "405 Method Not Allowed", b"only GET\n"
        if path == b"/metrics":
            self._refresh()
            return "200 OK", generate_latest(self._metrics.registry)
        if path in (b"/readyz", b"/ready", b"/-/ready") and (cause := self._unready()):
            return "503 Service Unavailable", cause.encode() + b"\n"
        if path in (b"/healthz", b"/health", b"/-/healthy", b"/readyz", b"/ready", b"/-/ready"):
            return "200 OK", b"ok\n"
        return "404 Not Found", b"there are /metrics, /healthz and /readyz\n"
