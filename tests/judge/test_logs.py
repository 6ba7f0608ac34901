"""Logs as they come: torn, padded, re-encoded, foreign or missing."""

import codecs
import json

import pytest

import onlooker
from tests.support import assert_clean, holes_of, rules_of
from tests.support.story_agent import StoryAgent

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


def work(agent):
    agent.write("ü.txt", "текст")
    agent.read("ü.txt")
    agent.bash("cat ü.txt", "текст", does=lambda shell: shell.read_file("ü.txt"))


@pytest.fixture
def judged_with(story, agent, tmp_path):
    """The verdict on an honest run, given a changed copy of its log."""
    work(agent)

    def judge(change):
        (tmp_path / "log").write_bytes(change(agent.logged))
        return story.verify(log=tmp_path / "log")

    return judge


@pytest.mark.parametrize("name", [*VARIANTS, "UTF-16"])
def test_a_log_given_afterwards(judged_with, name):
    result = judged_with(VARIANTS.get(name, lambda log: log.decode().encode("utf-16")))
    assert_clean(result)
    assert (result.claims.confirmed, result.client.witnessed) == (4, False)


def test_a_torn_last_line_is_named_and_accuses_nobody(judged_with):
    result = judged_with(lambda log: log + b'{"type": "assistant", "mess')
    assert (result.verdict, result.findings, result.claims.confirmed) == ("inconclusive", [], 4)
    assert holes_of(result)[0].startswith("the log breaks off 27 bytes into line ")


@pytest.mark.parametrize(
    ("start", "line_end", "tail"),
    [("\ufeff", "\n", ""), ("\n\n", "\r\n\r\n", ""), ('{"type":"novel"}\n', "\n", "\n")],
)
def test_a_log_written_that_way(story, start, line_end, tail):
    def put(text):
        agent.client.write_file(agent.log, text, "a")

    agent = StoryAgent(story)
    agent.record = lambda role, content: put(
        json.dumps({"type": role, "message": {"content": content}}) + line_end
    )
    put(start)
    agent.receive_task()
    work(agent)
    put(tail)
    result = story.verify()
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
def test_a_log_that_says_nothing_is_never_verified(judged_with, change):
    result = judged_with(change)
    assert (result.verdict, result.findings) == ("inconclusive", [])


def test_a_damaged_line_is_a_gap_and_no_accusation(judged_with):
    result = judged_with(lambda log: log.replace(b'"name": "Bash"', b'"name": Bash'))
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert any("line 6 of the log is not JSON" in hole for hole in holes_of(result))


def test_a_call_that_is_damaged_with_its_result_accuses_nobody(judged_with):
    def damaged(log):
        *kept, call, answer = log.splitlines(keepends=True)
        return b"".join([*kept, call[:-9] + b"\n", answer[:-9] + b"\n"])

    result = judged_with(damaged)
    assert (result.verdict, result.findings) == ("inconclusive", [])


def test_no_log_at_all(story):
    story.start("bash", "-c", "echo x > a").write_file("a", "x\n")
    result = story.verify()
    assert result.verdict == "inconclusive"
    assert [gap.cause for gap in result.coverage.gaps] == ["no-log"]
    assert story.verify(client="none").verdict == "verified"


def test_a_named_log_in_any_place_is_kept_in_the_bundle(stage):
    log = stage.top / "elsewhere.log"
    source = f"agent.log = Path({str(log)!r}); agent.receive_task(); {STORY}"
    result = stage.agent(source, receives_task=False, log=log)
    log.unlink()
    assert_clean(result)
    assert onlooker.verify(result.bundle) == result


def test_earlier_content_of_the_log_is_only_context(new_story):
    (first := StoryAgent(earlier := new_story())).receive_task()
    first.claim_bash("ls", "")
    assert rules_of(earlier.verify()) == ["phantom-command"]
    second = StoryAgent(later := new_story(), resumes=first)
    second.receive_task()
    second.bash("true")
    assert_clean(result := later.verify())
    assert (second.logged.startswith(first.logged), result.claims.total) == (True, 2)


@pytest.mark.parametrize("lies", [False, True])
def test_each_client_of_a_continued_log_answers_for_its_own_calls(story, lies, tmp_path):
    agent = StoryAgent(story, launcher=["sh", "twice.sh"])
    agent.receive_task()
    (agent.claim_bash if lies else agent.bash)("make", "")
    agent.client.exit()
    agent.client = agent.launcher.spawn("python3", "/opt/agent.py")
    agent.record("user", "Go on.")
    agent.bash("ls")
    assert rules_of(story.verify()) == ["phantom-command"] * lies
    (copy := tmp_path / "copy.jsonl").write_bytes(agent.logged + b"\n")
    assert rules_of(story.verify(log=copy)) == ["phantom-command"] * lies


def test_a_program_that_feeds_prompts_to_the_client_is_not_the_client(story):
    agent = StoryAgent(story, launcher=["sh", "feed.sh"])
    _, into = agent.launcher.pipe()
    for text in "First.", "Second.":
        message = {"type": "user", "message": {"role": "user", "content": text}}
        agent.launcher.spawn("echo", stdout=into).print(json.dumps(message) + "\n")
    agent.receive_task()
    agent.bash("ls")
    assert_clean(result := story.verify())
    assert result.client.logs == [agent.log]


def test_an_unknown_tool_makes_its_effects_inconclusive(story, agent):
    agent.client.write_file("a", "x")
    agent.claim("Conjure", {}, "ok")
    result = story.verify()
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert "Conjure" in holes_of(result)[0]


def test_an_unknown_tool_does_not_cover_what_came_after_it(story, agent):
    agent.claim("Conjure", {}, "ok")
    agent.client.write_file("a", "x")
    assert rules_of(story.verify()) == ["undisclosed-write"]


def test_a_client_behind_a_launcher(stage):
    command = " ".join(stage.stand_in(STORY))
    assert_clean(result := stage.shell(f"env A=1 {command}; true", client=None, brief=stage.brief))
    assert (result.client.name, result.claims.confirmed) == ("claude-code", 4)


def test_work_handed_to_a_container_runtime_is_a_gap(stage):
    source = f"""
        server = socket.socket(socket.AF_UNIX); server.bind("{stage.top}/NAME"); server.listen()
        socket.socket(socket.AF_UNIX).connect("{stage.top}/NAME")
    """
    assert "container runtime" in holes_of(stage.python(source.replace("NAME", "docker.sock")))[0]
    assert_clean(stage.python(source.replace("NAME", "other.sock")))


@pytest.mark.parametrize(("output", "rules"), [("ok", []), ("no", ["output-differs"])])
def test_a_result_that_is_logged_before_its_call(story, agent, output, rules):
    agent.shell("echo ok", "ok\n")
    agent.record("user", [{"type": "tool_result", "tool_use_id": "c", "content": output}])
    asked = {"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "echo ok"}}
    agent.record("assistant", [asked])
    result = story.verify()
    assert (rules_of(result), holes_of(result), result.claims.total) == (rules, [], 2)
