"""Sending a run's trace over OTLP, as the standard `OTEL_*` variables say."""

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import Any

from onlooker import __version__
from onlooker.errors import OnlookerError, UsageError
from onlooker.reports.span_tree import Span
from onlooker.text import counted, printable

try:
    import requests
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from opentelemetry.context import Context
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from opentelemetry.sdk.trace.sampling import ALWAYS_ON
    from opentelemetry.trace import StatusCode, set_span_in_context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError:
    raise UsageError("--otlp needs the extra `otel`: pip install '.[otel]'") from None

_BATCH = 256


def check_settings() -> None:
    """The SDK would send nothing, or the wrong protocol, without a word."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        raise UsageError("--otlp cannot send a trace while OTEL_SDK_DISABLED is true")
    if (protocol := _setting("PROTOCOL")) not in (None, "http/protobuf"):
        raise UsageError(
            f"--otlp speaks http/protobuf, and OTEL_EXPORTER_OTLP_PROTOCOL asks for {protocol}"
        )


def _setting(name: str) -> str | None:
    values = (os.environ.get(f"OTEL_EXPORTER_OTLP_{part}{name}") for part in ("TRACES_", ""))
    return next(filter(None, values), None)


def send(root: Span, started: int) -> str:
    """`started` is in nanoseconds since 1970. Returns the trace's id."""
    resource = Resource.create({"service.name": "onlooker"}).merge(OTELResourceDetector().detect())
    # Not the process's provider: its batches drop spans, and only log a failure.
    provider = TracerProvider(ALWAYS_ON, resource, False)
    provider.add_span_processor(SimpleSpanProcessor(finished := InMemorySpanExporter()))
    tracer = provider.get_tracer("onlooker", __version__)

    def make(span: Span, parent: Context) -> None:
        since, until = (started + round(1e9 * time) for time in (span.since, span.until))
        attributes = {key: value for key, value in span.attributes.items() if value is not None}
        made = tracer.start_span(span.name, parent, attributes=attributes, start_time=since)
        if span.error:
            made.set_status(StatusCode.ERROR, span.error)
        elif span is root:
            made.set_status(StatusCode.OK)
        for child in span.children:
            make(child, set_span_in_context(made))
        made.end(until)

    carrier = {name: os.environ.get(name.upper(), "") for name in ("traceparent", "tracestate")}
    make(root, TraceContextTextMapPropagator().extract(carrier, Context()))
    spans = finished.get_finished_spans()
    with _Session() as session, _unlogged():
        exporter = OTLPSpanExporter(session=session)
        for start in range(0, len(spans), _BATCH):
            outcome = exporter.export(spans[start : start + _BATCH])
            if session.trouble or outcome is not SpanExportResult.SUCCESS:
                cause = printable(session.trouble or "the exporter gave up", 400)
                part = f" after {start:,} of {counted(len(spans), 'span')}" * bool(start)
                raise OnlookerError(f"the trace's export failed{part}: {cause}")
    return f"{spans[-1].context.trace_id:032x}"


class _Session(requests.Session):
    """It keeps the cause, and hears what the exporter takes for success: a redirect, a page
    from some other server, or spans that were rejected.
    """

    trouble: str | None = None

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        try:
            response = super().request(*arguments, **options)
        except Exception as error:
            self.trouble = _why_unreached(error)
            raise
        self.trouble = _why_refused(response)
        return response


def _why_unreached(error: BaseException) -> str:
    """The innermost cause. The outer ones repeat the URL, which may hold a credential."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    place = "OTEL_EXPORTER_OTLP_ENDPOINT" if _setting("ENDPOINT") else "the default endpoint"
    return f"cannot reach {place}: {getattr(error, 'strerror', None) or error}"


def _why_refused(response: requests.Response) -> str | None:
    if not 200 <= response.status_code < 300:
        return f"the receiver answered {response.status_code} {response.reason}"
    kind = response.headers.get("content-type", "")
    if "json" in kind:  # against the protocol, but some back ends answer so
        return None
    try:
        partial = ExportTraceServiceResponse.FromString(response.content).partial_success
    except DecodeError:
        return f"the answer is not that of an OTLP receiver ({kind or 'no content type'})"
    if partial.rejected_spans:
        rejected = counted(partial.rejected_spans, "span")
        return f"the receiver rejected {rejected}: {partial.error_message}"
    return None


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    """Our one message stands for the exporter's, which would show headers that it cannot parse."""
    logger, handler = logging.getLogger("opentelemetry"), logging.NullHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
