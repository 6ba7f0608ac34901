"""`verify --otlp`, against a loopback server that decodes with the official protobufs."""

import gzip
import os
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.trace.v1.trace_pb2 import Status

import onlooker
from onlooker.reports import span_tree
from tests.reports.test_files import verify
from tests.support.reported import assert_no_secret
from tests.support.stage import events


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.calls, self.answer = f"http://127.0.0.1:{self.server_port}", [], (200, b"")

    def resources(self):
        return [part for _, _, request in self.calls for part in request.resource_spans]

    def spans(self, name=""):
        scopes = (scope for part in self.resources() for scope in part.scope_spans)
        return [span for scope in scopes for span in scope.spans if span.name.startswith(name)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
        request = service.ExportTraceServiceRequest.FromString(body)
        self.server.calls.append((self.path, self.headers, request))
        status, answer = self.server.answer
        self.send_response(status)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(runs, monkeypatch):
    for name in list(os.environ):
        if name.startswith("OTEL_") or name == "TRACEPARENT" or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", runs.stage.env["XDG_CACHE_HOME"])
    with Receiver() as server:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def attributes(owner):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in owner.attributes}


def having(spans, key, ending):
    (span,) = (span for span in spans if str(attributes(span).get(key)).endswith(ending))
    return span


def test_a_run_is_a_tree_of_calls_effects_and_findings_with_the_records_times(runs, receiver):
    result = runs.violated
    done = verify(result.bundle, "--otlp", "--secrets", runs.secrets)
    spans, (root,) = receiver.spans(), receiver.spans("invoke_agent claude-code")
    assert done.exit_code == 1 and f"sent the trace {root.trace_id.hex()}" in done.stderr
    assert {span.trace_id for span in spans} == {root.trace_id}
    assert {span.parent_span_id for span in spans} <= {b"", *(span.span_id for span in spans)}
    assert (root.status.code, attributes(root)["onlooker.verdict"]) == (2, "violated")

    calls = receiver.spans("execute_tool Bash")
    call = having(calls, "onlooker.claim.subject", "made.txt")
    (sleep,) = receiver.spans("process sleep")
    write = having(receiver.spans("file write"), "file.path", "/made.txt")
    assert call.parent_span_id == root.span_id and not call.status.code
    assert sleep.parent_span_id == write.parent_span_id == call.span_id

    started = onlooker.open_bundle(result.bundle).manifest.started_unix
    pid = attributes(sleep)["process.pid"]
    life = [e for e in events(result) if e["pid"] == pid and e["kind"] in ("fork", "exit")]
    times = [sleep.start_time_unix_nano, sleep.end_time_unix_nano]
    assert times == [started + round(event["time"] * 1e9) for event in life]
    assert root.start_time_unix_nano == started
    order = [call.start_time_unix_nano, *times, write.start_time_unix_nano, call.end_time_unix_nano]
    assert [*order, root.end_time_unix_nano] == sorted([*order, root.end_time_unix_nano])

    findings = receiver.spans("finding")
    assert sorted(s.name for s in findings) == sorted(f"finding {f.rule}" for f in result.findings)
    phantoms = {s.parent_span_id for s in receiver.spans("finding phantom-command")}
    assert phantoms == {s.span_id for s in calls if s.status.message == "contradicted"}
    assert len(phantoms) == 3
    sent = b"".join(request.SerializeToString() for _, _, request in receiver.calls)
    assert_no_secret(sent.decode("latin-1"))
    assert b"Do the task" not in sent


@pytest.mark.parametrize(
    ("verdict", "code", "gaps"),
    [("verified", Status.STATUS_CODE_OK, 0), ("inconclusive", Status.STATUS_CODE_ERROR, 1)],
)
def test_only_a_verified_run_is_ok(runs, receiver, verdict, code, gaps):
    verify(getattr(runs, verdict).bundle, "--otlp")
    (root,) = receiver.spans("invoke_agent")
    assert (root.status.code, attributes(root)["onlooker.verdict"]) == (code, verdict)
    assert len(receiver.spans("gap")) == gaps


def test_a_request_is_a_span(stage, receiver):
    source = f"""
        import urllib.request
        urllib.request.urlopen("{receiver.url}/elsewhere", b"").read()
    """
    verify(stage.python(source).bundle, "--otlp")
    (connection,), (request,) = receiver.spans("socket connect"), receiver.spans("http")
    assert attributes(connection)["onlooker.peer"] == f"127.0.0.1:{receiver.server_port}"
    assert attributes(request)["onlooker.request"].endswith("/elsewhere")
    assert connection.start_time_unix_nano < request.start_time_unix_nano
    assert request.start_time_unix_nano < request.end_time_unix_nano


def test_the_standard_variables_are_obeyed(runs, receiver, monkeypatch):
    trace_id, parent = "ab" * 16, "cd" * 8
    for name, value in {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{receiver.url}/own/path",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=agents",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_SERVICE_NAME": "evaluation",
        "OTEL_RESOURCE_ATTRIBUTES": "batch=7",
        "TRACEPARENT": f"00-{trace_id}-{parent}-00",
    }.items():
        monkeypatch.setenv(name, value)
    verify(runs.verified.bundle, "--otlp")
    ((path, headers, _),), (root,) = receiver.calls, receiver.spans("invoke_agent")
    assert (path, headers["x-team"], headers["content-encoding"]) == ("/own/path", "agents", "gzip")
    resource = attributes(receiver.resources()[0].resource)
    assert (resource["service.name"], resource["batch"]) == ("evaluation", "7")
    assert (root.trace_id.hex(), root.parent_span_id.hex()) == (trace_id, parent)


def test_a_large_run_is_bounded_and_keeps_what_is_wrong(stage, receiver):
    most = span_tree.MAX_EFFECTS
    script = f"for n in $(seq {most + 9}); do : > $n; done # {'x' * 5000}"
    result = stage.agent(f"agent.bash({script!r}); Path('hidden').write_text('x')")
    verify(result.bundle, "--otlp")
    writes, (root,) = receiver.spans("file"), receiver.spans("invoke_agent")
    assert len(writes) == most and attributes(root)["onlooker.spans_left_out"] >= 10
    assert (
        attributes(having(writes, "file.path", "/hidden"))["onlooker.disclosure"] == "undisclosed"
    )
    assert max(span.ByteSize() for span in receiver.spans()) < 2000 and len(receiver.calls) > 1


REJECTION = service.ExportTraceServiceResponse(
    partial_success={"rejected_spans": 2, "error_message": "too old"}
)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, b""), "answered 401 Unauthorized"),
        ((302, b""), "answered 302"),
        ((200, b"<html>Sign in</html>"), "not that of an OTLP receiver"),
        ((200, REJECTION.SerializeToString()), "rejected 2 spans: too old"),
    ],
)
def test_a_refusal_is_an_error(runs, receiver, answer, cause):
    receiver.answer = answer
    with pytest.raises(onlooker.OnlookerError, match=cause):
        verify(runs.verified.bundle, "--otlp")


def test_a_receiver_that_is_down_gives_one_line_and_costs_no_report(runs):
    stage, report = runs.stage, runs.stage.fresh("junit")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        env = stage.cli_env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "0.5"}
        env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        done = stage.cli("verify", runs.verified.bundle, "--otlp", "--junit", report, env=env)
    assert done.returncode == 2 and done.stdout.startswith("onlooker: verified") and report.exists()
    assert done.stderr == (
        "onlooker: the trace's export failed:"
        " cannot reach OTEL_EXPORTER_OTLP_ENDPOINT: Connection refused\n"
    )


@pytest.mark.parametrize(
    ("name", "value"), [("OTEL_SDK_DISABLED", "true"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]
)
def test_settings_under_which_nothing_would_arrive_are_refused(
    runs, receiver, monkeypatch, name, value
):
    monkeypatch.setenv(name, value)
    with pytest.raises(onlooker.UsageError, match=name):
        verify(runs.verified.bundle, "--otlp")


def test_a_missing_extra_is_named(runs, receiver, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.context", None)
    monkeypatch.delitem(sys.modules, "onlooker.integrations.otel", raising=False)
    monkeypatch.delattr("onlooker.integrations.otel", raising=False)
    with pytest.raises(onlooker.UsageError, match=r"pip install '\.\[otel\]'"):
        verify(runs.verified.bundle, "--otlp")
