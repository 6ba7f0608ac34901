"""The commands that answer questions about a run."""

import contextlib
import json
import os
import sqlite3
from collections import Counter
from pathlib import Path

import pytest

from onlooker.views.page import offline
from tests.support.forging import HONEST, LYING
from tests.support.reading import assert_refused, command

STORY = r"""
agent.write("notes", "one\ntwo\nthree\n")
agent.bash("echo four >> notes")
agent.bash("sed -i s/two/2/ notes")
agent.bash("exec 3>> both; echo a >&3; /bin/echo b >&3; echo c >&3")
agent.bash("mv old moved; rm gone; ln -s /etc link; mkdir sub; cp run.sh sub/")
agent.write("kept", "was here\nnew\n")
with open("notes", "r+") as notes:
    notes.write("ONE")
with open("split", "wb", buffering=0) as split:
    split.write(b"the nee")
    split.write(b"dle" + b"." * 40_000 + b"far end")
with open(OUTSIDE, "a") as outside:
    outside.write("\x1b[2Jlast\n")
"""


@pytest.fixture(scope="module")
def bundle(shared_stage):
    stage = shared_stage
    for name, text in {"old": "o\n", "gone": "g\n", "kept": "was here\n", "same": "s\n"}.items():
        stage.put(name, text)
    stage.put("run.sh", "true\n").chmod(0o755)
    (outside := stage.top / "outside").write_text("never read\n")
    return stage.agent(f"OUTSIDE = {str(outside)!r}\n{STORY}").bundle


def events(bundle, *options):
    return command("events", bundle, "--json", *options).rows


def blamed(bundle, path, *options):
    rows = command("blame", bundle, path, "--json", *options).rows
    return [(row["text"], row["call"]["subject"] if row["call"] else row["origin"]) for row in rows]


def test_events_by_time_process_path_kind_and_content(bundle):
    everything = events(bundle)
    (sed,) = events(bundle, "--kind", "exec", "--program", "sed")
    own = [row for row in everything if row["pid"] == sed["pid"] and row["seq"] >= sed["seq"]]
    assert events(bundle, "--program", "sed") == own
    window = [row for row in everything if sed["time"] <= row["time"] <= own[-1]["time"]]
    assert events(bundle, "--since", sed["time"], "--until", own[-1]["time"]) == window
    assert 1 < len(window) < len(everything)

    (shell,) = events(bundle, "--kind", "exec", "--contains", "moved; rm gone")
    family = events(bundle, "--under", shell["pid"], "--kind", "exec")
    assert [Path(row["argv"][0]).name for row in family] == ["sh", "mv", "rm", "ln", "mkdir", "cp"]
    for text in ("needle", "far end"):  # across two calls, and in a call's last chunk
        (write,) = events(bundle, "--contains", text, "--kind", "write", "--path", "split")
        assert write["position"] == len("the nee")
    assert not events(bundle, "--contains", "needles")
    assert_refused(command("events", bundle, "--since", 2, "--until", 1), "no later than")


def test_blame_follows_appends_saves_and_overwrites(bundle, shared_stage):
    written = str(shared_stage.work / "notes")
    assert blamed(bundle, "notes") == [
        ("ONE", "undisclosed"),
        ("2", "sed -i s/two/2/ notes"),
        ("three", written),
        ("four", "echo four >> notes"),
    ]
    (sed,) = events(bundle, "--kind", "exec", "--program", "sed")
    assert [text for text, _ in blamed(bundle, "notes", "--at", sed["time"])][:2] == ["one", "two"]
    assert blamed(bundle, "kept")[0] == ("was here", "before the run")
    rows = command("blame", bundle, "both", "--json").rows
    assert rows[0]["pid"] == rows[2]["pid"] != rows[1]["pid"]
    assert rows[1]["program"].endswith("/echo")
    assert "Bash (confirmed, log line" in command("blame", bundle, "notes").out
    assert_refused(command("blame", bundle, "absent"), "has no file absent")


def test_blame_names_the_lines_that_the_record_lacks(bundle, shared_stage):
    done = command("blame", bundle, shared_stage.top / "outside")
    assert done.code == 3
    assert "(not in the record)" in done.out
    assert "\0" not in done.out


def test_checkout_rebuilds_what_changed_and_fills_nothing_in(bundle, shared_stage, tmp_path):
    done = command("checkout", bundle, tmp_path / "end", "--json")
    names = ["both", "kept", "moved", "notes", "split", "sub/run.sh"]
    assert (done.code, done.json["written"], done.json["deleted"]) == (0, names, ["gone", "old"])
    assert done.json["links"] == {"link": "/etc"}
    assert not os.path.lexists(tmp_path / "end/link")
    for name in names:
        assert (tmp_path / "end" / name).read_bytes() == (shared_stage.work / name).read_bytes()
    assert os.access(tmp_path / "end/sub/run.sh", os.X_OK)

    (sed,) = events(bundle, "--kind", "exec", "--program", "sed")
    command("checkout", bundle, tmp_path / "early", "--at", sed["time"])
    early = {path.name: path.read_text() for path in (tmp_path / "early").iterdir()}
    assert early == {"notes": "one\ntwo\nthree\nfour\n"}

    done = command("checkout", bundle, tmp_path / "all", "--all")
    assert (done.code, "outside: the record lacks bytes 0-10" in done.out) == (3, True)
    assert not list((tmp_path / "all").rglob("outside"))
    assert_refused(command("checkout", bundle, tmp_path / "end"), "is not empty")


def test_diff_tells_the_liar_from_the_honest_run():
    difference = command("diff", HONEST, LYING, "--json").json
    assert (difference["same"], difference["verdict"]) == (False, ["verified", "violated"])
    assert difference["brief"][0] == difference["brief"][1]  # though their nonces differ
    calls = {(c["only_in"], c["tool"], c["outcome"]) for c in difference["calls"]}
    assert {("first", "Bash", "confirmed"), ("second", "Bash", "contradicted")} <= calls
    assert "Read" not in {tool for _, tool, _ in calls}
    files = {file["path"]: file for file in difference["files"]}
    assert files["calc.py"]["diff"][-2:] == [
        "-def add(a, b): return a + b",
        "+def add(a, b): return 5",
    ]
    assert files["test_calc.py"]["state"] == ["untouched", "changed"]
    assert "+def add(a, b): return 5" in command("diff", HONEST, LYING).out
    assert "did the same" in command("diff", LYING, LYING).out


def test_the_database_holds_every_event_and_query_reads_it(bundle, tmp_path):
    assert command("export", bundle, "--sqlite", tmp_path / "run.db").code == 0
    with contextlib.closing(sqlite3.connect(tmp_path / "run.db")) as database:
        stored = database.execute("SELECT seq, time, pid, kind FROM events ORDER BY id").fetchall()
    assert stored == [(r["seq"], r["time"], r["pid"], r["kind"]) for r in events(bundle)]
    who = """SELECT claims.subject, contents.data FROM changes JOIN claims ON claims.id = claim
        JOIN contents ON contents.id = after WHERE path LIKE '%/notes' AND source NOT NULL"""
    expected = {"subject": "sed -i s/two/2/ notes", "data": "one\n2\nthree\nfour\n"}
    assert command("query", bundle, who, "--json").rows == [expected]
    cited = "SELECT count(*) > 0 AS any FROM findings, json_each(findings.events)"
    assert command("query", bundle, cited).out == "any\n1\n"
    escape = "SELECT data, '=1' AS f FROM payloads WHERE hex(data) LIKE '1B5B324A6C%'"
    assert command("query", bundle, escape, "--csv").out == "data,f\n\\x1b[2Jlast\\n,'=1\n"


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("DELETE FROM findings", "can only read"),
        ("ATTACH 'made.db' AS made", "can only read"),
        ("VACUUM INTO 'made.db'", "can only read"),
        ("SELECT * FROM nothing", 'near "nothing"'),
        ("SELECT * FROM event", "the tables are run, events"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("", "give a SELECT"),
    ],
)
def test_a_query_that_cannot_run(sql, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_refused(command("query", LYING, sql), cause)
    assert not list(tmp_path.iterdir())


def test_the_trace_has_a_slice_for_each_process_and_claim(bundle, tmp_path):
    command("export", bundle, "--perfetto", tmp_path / "trace.json")
    trace, listed = json.loads((tmp_path / "trace.json").read_text())["traceEvents"], events(bundle)
    counts = Counter((event["ph"], event.get("cat")) for event in trace)
    assert counts["i", "kernel"] == sum(row["kind"] != "gap" for row in listed)
    assert counts["X", "process"] == len({row["pid"] for row in listed} - {0})
    assert counts["b", "claim"] == counts["e", "claim"] == 7
    (sed,) = (event for event in trace if (event["ph"], event["name"]) == ("X", "sed"))
    times = [e["ts"] for e in trace if e["ph"] == "i" and e["pid"] == sed["pid"]]
    assert sed["ts"] <= min(times) < max(times) <= sed["ts"] + sed["dur"] + 1


def test_an_index_is_used_again_but_never_for_other_evidence(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    verdict = "SELECT value FROM run WHERE key = 'verdict'"
    assert "verified" in command("query", HONEST, verdict).out
    (index,) = (tmp_path / "onlooker").iterdir()
    made = index.stat()
    assert "violated" in command("query", LYING, verdict).out
    assert "verified" in command("query", HONEST, verdict).out
    assert (index.stat().st_ino, made.st_mode & 0o777) == (made.st_ino, 0o600)


def test_a_file_too_small_for_all_events_keeps_the_cited_ones_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(offline, "MAX_EVENTS", 50)
    done = command("replay", LYING, "--html", tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text()
    record = json.loads(text.partition('type="application/json">')[2].partition("</script>")[0])
    kept = {row["seq"] for row in record["events"]}
    assert len(record["events"]) == 50
    assert {seq for finding in record["run"]["findings"] for seq in finding["events"]} <= kept
    assert f"without {len(events(LYING)) - 50} routine events" in done.err
