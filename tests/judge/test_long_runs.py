"""A long run costs as much for each call as a short one. Work is counted in lines of Python."""

import json
import sys
from collections import Counter, deque

import pytest

from onlooker.bundle.reader import BundleReader
from onlooker.observed.run import Run
from onlooker.protocols import models
from onlooker.protocols.models.repeated_requests import Shortening
from tests.support import long_runs


def lines_run_by(work):
    counts, earlier = Counter(), sys.gettrace()

    def count(frame, event, argument):
        counts[frame.f_code.co_filename, frame.f_lineno] += 1
        return count

    sys.settrace(count)
    try:
        return work(), counts
    finally:
        sys.settrace(earlier)


def grows_too_fast(short, long):
    """The lines that ran over three times as often for twice the work, and not only a few times."""
    return {line: (short[line], n) for line, n in long.items() if n > max(3.3 * short[line], 600)}


@pytest.mark.parametrize("shape", long_runs.SHAPES)
def test_twice_the_calls_take_twice_the_work(new_story, shape):
    counts = []
    for calls in 5, 60, 120:  # the first fills the caches
        shape(story := new_story(), calls)
        story.seal()
        result, lines = lines_run_by(story.verify) if calls > 5 else (story.verify(), {})
        assert (result.verdict, result.findings) == ("verified", [])
        assert result.claims.confirmed >= calls * 0.8
        # Requests that repeat the conversation make the number of frames itself grow faster.
        counts.append(Counter({at: n for at, n in lines.items() if "/bundle/" not in at[0]}))
    assert grows_too_fast(*counts[1:]) == {}


def test_the_count_notices_a_loop_within_a_loop():
    def pairs(size):
        return lines_run_by(lambda: [a + b for a in range(size) for b in range(size)])[1]

    assert grows_too_fast(pairs(50), pairs(100))


@pytest.mark.parametrize("order", [list, reversed])
def test_each_version_of_a_growing_file_is_rebuilt_from_a_near_one(new_story, order):
    def rebuild(appends):
        story = new_story()
        story.put("notes", "start\n")
        command, versions = story.start("sh"), ["start\n"]
        for step in range(appends):
            mode = "w" if step == 30 else "a"
            command.write_file("notes", f"{step}\n", mode)
            versions.append(versions[-1] * (mode == "a") + f"{step}\n")
        run = Run.of(BundleReader(story.seal()))
        changes = list(order(run.files.changes))
        contents, lines = lines_run_by(
            lambda: [run.versions.content(c.node, c.last) for c in changes]
        )
        assert [each.read().decode() for each in contents] == list(order(versions[1:]))
        return lines

    assert grows_too_fast(rebuild(100), rebuild(200)) == {}


def talk(turns, changed=None):
    messages = [{"role": "user", "content": "Do the task."}]
    for turn in range(turns):
        text = "forged" if turn == changed else f"output {turn} " * 40
        result = {"type": "tool_result", "tool_use_id": str(turn), "content": text}
        messages += {"role": "assistant", "content": "Next."}, {"role": "user", "content": [result]}
    return {"model": "large", "messages": messages, "tools": []}


@pytest.mark.parametrize("indent", [None, 2])
def test_a_request_is_parsed_only_from_where_it_is_new(indent):
    api, known = models.api_at("/v1/messages"), deque()

    def ask(body):
        shortening = Shortening(api, known)
        parsed = json.loads(shortening.shorten(json.dumps(body, indent=indent).encode()))
        shortening.remember()
        assert api.news(parsed) == api.news(body)
        assert [*shortening.prompts, *api.request(parsed).prompts] == ["Do the task."]
        return api.request(parsed).results

    assert [len(ask(talk(turns))) for turns in range(20, 24)] == [20, 4, 4, 4]
    assert ask(talk(24, changed=3))["3"].text == "forged"
    assert len(ask(talk(25))) < 8  # as for two threads that take turns
    assert len(ask(talk(2))) == 2
