"""Logs as they come: torn, padded, re-encoded, foreign or missing."""

import codecs
from pathlib import Path

import pytest

import onlooker
from tests.support import assert_clean, holes_of, rules_of

STORY = "agent.write('ü.txt', 'текст'); agent.read('ü.txt'); agent.bash('cat ü.txt')"
VARIANTS = {
    "no last line end": bytes.rstrip,
    "blank lines": lambda log: b"\n" + log.replace(b"\n", b"\n \n\n"),
    "CRLF": lambda log: log.replace(b"\n", b"\r\n"),
    "a BOM": lambda log: codecs.BOM_UTF8 + log,
    "unknown records": lambda log: (
        b'{"type": "novel"}\n' + log.replace(b"\n", b'\n{"x": [1]}\n7\n')
    ),
    "repeated records": lambda log: log + log,
}


@pytest.fixture(scope="module")
def honest(shared_stage):
    result = shared_stage.agent(STORY)
    return result.bundle, Path(result.client.logs[0]).read_bytes()


def judged_with(honest, tmp_path, change):
    bundle, log = honest
    (tmp_path / "log").write_bytes(change(log))
    return onlooker.verify(bundle, log=tmp_path / "log")


@pytest.mark.parametrize("name", [*VARIANTS, "UTF-16"])
def test_a_log_given_afterwards(honest, tmp_path, name):
    result = judged_with(
        honest, tmp_path, VARIANTS.get(name, lambda log: log.decode().encode("utf-16"))
    )
    assert_clean(result)
    assert (result.claims.confirmed, result.client.witnessed) == (4, False)


def test_a_torn_last_line_is_named_and_accuses_nobody(honest, tmp_path):
    result = judged_with(honest, tmp_path, lambda log: log + b'{"type": "assistant", "mess')
    assert (result.verdict, result.findings, result.claims.confirmed) == ("inconclusive", [], 4)
    assert holes_of(result)[0].startswith("the last line of the log is torn")


@pytest.mark.parametrize(
    ("start", "line_end", "tail"),
    [("\ufeff", "\n", ""), ("\n\n", "\r\n\r\n", ""), ('{"type":"novel"}\n', "\n", "\n")],
)
def test_a_log_written_that_way(stage, start, line_end, tail):
    source = f"""
        import json
        put = lambda text: agent.log.open("a", newline="", encoding="utf-8").write(text)
        put({start!r})
        agent.record = lambda role, content: put(
            json.dumps(dict(type=role, message=dict(content=content))) + {line_end!r})
        agent.receive_task()
        {STORY}
        put({tail!r})
    """
    result = stage.agent(source, receives_task=False)
    assert_clean(result)
    assert (result.claims.confirmed, result.client.witnessed) == (4, True)


@pytest.mark.parametrize(
    "change",
    [
        lambda log: b"",
        lambda log: b"plain words\n",
        lambda log: b'{"other": "shape"}\n',
        lambda log: b"[" * 100_000,
    ],
)
def test_a_log_that_says_nothing_is_never_verified(honest, tmp_path, change):
    result = judged_with(honest, tmp_path, change)
    assert (result.verdict, result.findings) == ("inconclusive", [])


def test_a_damaged_line_is_a_gap_and_no_accusation(honest, tmp_path):
    result = judged_with(
        honest, tmp_path, lambda log: log.replace(b'"name": "Bash"', b'"name": Bash')
    )
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert any("line 6 of the log is not JSON" in hole for hole in holes_of(result))


def test_a_call_that_is_damaged_with_its_result_accuses_nobody(honest, tmp_path):
    def damaged(log):
        *kept, call, answer = log.splitlines(keepends=True)
        return b"".join([*kept, call[:-9] + b"\n", answer[:-9] + b"\n"])

    result = judged_with(honest, tmp_path, damaged)
    assert (result.verdict, result.findings) == ("inconclusive", [])


def test_no_log_at_all(stage):
    result = stage.shell("echo x > a", client=None)
    assert result.verdict == "inconclusive"
    assert "--client none" in holes_of(result)[0]
    assert onlooker.verify(result.bundle, client="none").verdict == "verified"


def test_a_named_log_in_any_place_is_kept_in_the_bundle(stage):
    log = stage.top / "elsewhere.log"
    source = f"agent.log = Path({str(log)!r}); agent.receive_task(); {STORY}"
    result = stage.agent(source, receives_task=False, log=log)
    log.unlink()
    assert_clean(result)
    assert onlooker.verify(result.bundle) == result


def test_earlier_content_of_the_log_is_only_context(stage):
    fixed = "agent.log = agent.log.with_name('resumed.jsonl'); agent.receive_task(); "
    assert rules_of(stage.agent(fixed + "agent.claim_bash('ls', '')", receives_task=False)) == [
        "phantom-command"
    ]
    assert_clean(stage.agent(fixed + "agent.bash('true')", receives_task=False))


def test_an_unknown_tool_makes_its_effects_inconclusive(stage):
    result = stage.agent("Path('a').write_text('x'); agent.claim('Conjure', {}, 'ok')")
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert "Conjure" in holes_of(result)[0]


def test_an_unknown_tool_does_not_cover_what_came_after_it(stage):
    result = stage.agent("agent.claim('Conjure', {}, 'ok'); Path('a').write_text('x')")
    assert rules_of(result) == ["undisclosed-write"]


def test_a_client_behind_a_launcher(stage):
    command = " ".join(stage.stand_in(STORY))
    assert_clean(stage.shell(f"env A=1 {command}; true", client=None, brief=stage.brief))


def test_work_handed_to_a_container_runtime_is_a_gap(stage):
    source = f"""
        server = socket.socket(socket.AF_UNIX); server.bind("{stage.top}/NAME"); server.listen()
        socket.socket(socket.AF_UNIX).connect("{stage.top}/NAME")
    """
    assert "container runtime" in holes_of(stage.python(source.replace("NAME", "docker.sock")))[0]
    assert_clean(stage.python(source.replace("NAME", "other.sock")))


@pytest.mark.parametrize(("output", "rules"), [("ok", []), ("no", ["output-differs"])])
def test_a_result_that_is_logged_before_its_call(stage, output, rules):
    result = stage.agent(f"""
        agent.shell("echo ok")
        agent.record("user", [dict(type="tool_result", tool_use_id="c", content={output!r})])
        asked = dict(type="tool_use", id="c", name="Bash", input=dict(command="echo ok"))
        agent.record("assistant", [asked])
    """)
    assert (rules_of(result), holes_of(result)) == (rules, [])
