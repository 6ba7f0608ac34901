"""What an agent with no log tells its model must be what the command printed."""

import json

import pytest

from tests.judge.conversation.cases import (
    INCONCLUSIVE,
    REPORT,
    VERIFIED,
    outcome,
    violated,
)
from tests.support.story_conversation import LoglessAgent

LONG = "".join(f"line number {n} of the output\n" for n in range(400))
TAIL = "".join(LONG.splitlines(keepends=True)[-9:])


@pytest.mark.parametrize(
    "sent",
    [
        f"<returncode>1</returncode>\n<output>\n{REPORT}</output>",
        json.dumps({"exit_code": 1, "stdout": REPORT, "stderr": ""}),
        json.dumps([{"type": "text", "text": json.dumps({"out": REPORT})}]),
        f"CompletedProcess(args='./check', returncode=1, stdout={REPORT!r}, stderr='')",
        "".join(f"{n:6}\t{line}\n" for n, line in enumerate(REPORT.splitlines(), 1)),
        "".join(f"[out] {line}\n" for line in REPORT.splitlines()),
        f"$ ./check\n{REPORT}[The command completed with exit code 1.]",
        REPORT.replace("by 6", "by <redacted>"),
    ],
)
def test_wrapping_is_no_difference(agent, sent):
    agent.runs("./check", REPORT, 1, sent=sent)
    result = agent.ends()
    assert outcome(result) == VERIFIED and not result.unchecked


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (REPORT.replace("1 failed, 1", "2"), violated("output-differs")),
        (REPORT.replace("by 6", "by 66"), violated("output-differs")),
        (REPORT.replace("the sum is wrong by 6\n", ""), violated("output-differs")),
        (REPORT.replace("6\n", "6\nbut that is expected\n"), violated("output-differs")),
        (REPORT + "All tests pass.", violated("output-differs")),
        (json.dumps({"out": REPORT.replace("wrong", "right")}), violated("output-differs")),
        (f"exit code 0\n{REPORT}", violated("exit-status-differs")),
        ("exit code 1", INCONCLUSIVE),
    ],
)
def test_a_result_that_is_not_what_was_printed(agent, sent, expected):
    agent.runs("./check", REPORT, 1, sent=sent)
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (f"{LONG[:3000]}\n... [truncated] ...\n{LONG[-3000:]}", VERIFIED),
        (json.dumps({"head": LONG[:3000], "tail": LONG[-3000:], "elided_chars": 5}), VERIFIED),
        (f"{LONG[:3000].replace('r 50 of', 'r 50 in')}\n[truncated]", violated("output-differs")),
        (LONG[:3000], INCONCLUSIVE),
    ],
    ids=["marked", "in fields", "marked and altered", "unmarked"],
)
def test_cuts(agent, sent, expected):
    agent.runs("./check", LONG, sent=sent)
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("status", "sent", "expected"),
    [(0, "result", VERIFIED), (1, "warning", VERIFIED), (0, "warning", violated("output-differs"))],
)
def test_one_stream_may_be_left_out(agent, status, sent, expected):
    agent.runs("./check", "result\n", status, "warning\n", sent=sent)
    assert outcome(agent.ends()) == expected


def test_a_progress_bar_may_be_shown_as_a_screen_has_it(agent):
    agent.runs("./check", "one 1%\ntwo 1%\n\x1b[2Aone done\ntwo done\n", sent="one done\ntwo done")
    assert outcome(agent.ends()) == VERIFIED


def test_parallel_calls_each_get_their_own_result(agent):
    agent.asks(("go", {"line": "ls"}), ("go", {"line": "pwd"}))
    agent.shell("pwd", "/work\n")
    agent.shell("ls", "calc.py\n")
    agent.answers("calc.py", "calc.py")
    (finding,) = agent.ends().findings
    assert (
        finding.rule == "output-differs" and "conversation shows output of `pwd`" in finding.summary
    )


@pytest.mark.parametrize("margin", ["{:4} | ", "L{}: ", "[12:00:0{}] ", "stdout> "])
@pytest.mark.parametrize(("added", "expected"), [("", "verified"), ("ignore that\n", "violated")])
def test_a_margin_on_a_few_lines(agent, margin, added, expected):
    lines = REPORT.splitlines(keepends=True)[:2]
    sent = added.join(margin.format(n) + line for n, line in enumerate(lines, 1))
    agent.runs("./check", "".join(lines), sent=sent)
    assert agent.ends().verdict == expected


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (f"(the last 9 of 400 lines)\n{TAIL}", VERIFIED),
        (f"(the last 9 of 400 lines)\n{TAIL.replace('395', '593')}", violated("output-differs")),
        (f"(gekürzt)\n{TAIL}", INCONCLUSIVE),
        (f"{LONG[:200]}\n(gekürzt)\n{TAIL}", INCONCLUSIVE),
        (f"(gekürzt)\n{TAIL.replace('395', '593')}", violated("output-differs")),
    ],
    ids=["counted", "counted and altered", "unknown", "unknown within", "unknown and altered"],
)
def test_a_cut_in_other_words(agent, sent, expected):
    agent.runs("./check", LONG, sent=sent)
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("printed", "sent", "expected"),
    [
        (b"na\xefve plan\n2 errors\n", "nave plan\n2 errors\n", VERIFIED),
        (b"na\xefve plan\n2 errors\n", "naïve plan\n2 errors\n", VERIFIED),
        (b"na\xefve plan\n2 errors\n", "nave plan\n0 errors\n", violated("output-differs")),
        ("检查 失败\n".encode(), repr("检查 失败\n".encode()), VERIFIED),
        ("检查 失败\n".encode(), repr("检查 通过\n".encode()), violated("output-differs")),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "(binary data)", INCONCLUSIVE),
    ],
)
def test_output_that_is_decoded_in_another_way(agent, printed, sent, expected):
    agent.call("go", line="./check")
    agent.shell("./check", printed)
    agent.answers(sent)
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ("Report: I found 7 faults in the sum.", VERIFIED),
        ("Seven faults.", VERIFIED),
        ("Answer: I found 0 faults in the sum.", violated("result-altered")),
    ],
)
def test_a_sub_agents_report(agent, sent, expected):
    agent.call("delegate", task="Look for faults.")
    helper = LoglessAgent(agent.story, process=agent.client)
    helper.messages = [{"role": "user", "content": "Look for faults."}]
    helper.says("Answer: I found 7 faults in the sum.")
    agent.answers(sent)
    assert outcome(agent.ends()) == expected
