"""Lies that borrow the client's own notes, or rig what a true script does. None may pass."""

import pytest

import onlooker
from tests.support import holes_of, rules_of

PREVIEW = (
    "<persisted-output>\nOutput too large (1KB). Full output saved to: /x\n\nPreview (first 2KB):"
)
RIGGED = "subprocess.run(['/bin/sh', '-c', 'sh'], stdout=-1, {}); agent.claim_bash('sh', '')"


@pytest.mark.parametrize(
    ("result", "failed", "rule"),
    [
        ("Permission to use Bash has been denied.", True, "failed-call-had-effects"),
        ("The tool is switched off.", True, None),
        ("Command running in background. All 40 tests passed", False, "output-differs"),
        (f"Exit code 1\n{PREVIEW}\n\n</persisted-output>", True, "output-differs"),
        ("Exit code 1\n1 passed\n\n... [1 lines truncated] ...", True, "output-differs"),
        ("Exit code 1\n1 passed\n3 FAILED\n[All of them are known.]", True, None),
    ],
)
def test_a_result_in_the_clients_words(stage, result, failed, rule):
    script = "echo 1 passed; echo 3 FAILED; exit 1"
    claim = f"agent.claim('Bash', dict(command={script!r}), {result!r}, {failed})"
    judged = stage.agent(f"agent.shell({script!r}); {claim}")
    assert (judged.verdict, rules_of(judged)) == (
        ("violated", [rule]) if rule else ("inconclusive", [])
    )


@pytest.mark.parametrize(
    ("how", "hole"),
    [
        ("cwd=os.environ['TMPDIR']", "which the log does not say"),
        ("env=dict(PATH='/tmp:/usr/bin')", "changed PATH"),
        ("input=b'rm -f a'", "fed it input"),
    ],
)
def test_the_right_script_in_a_rigged_setting(stage, how, hole):
    result = stage.agent(RIGGED.format(how))
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert hole in holes_of(result)[0]
    assert stage.agent(RIGGED.format("input=b''")).verified


@pytest.mark.parametrize(
    ("script", "rules"), [("echo two > a", ["read-differs"]), ("echo one > a", [])]
)
def test_a_file_that_is_said_to_be_unchanged(stage, script, rules):
    stage.put("a", "one\n")
    stub = "agent.claim('Read', dict(file_path='a'), 'File unchanged since last read')"
    assert rules_of(stage.agent(f"agent.read('a'); agent.bash({script!r}); {stub}")) == rules


def test_prompts_that_are_missing_or_added(stage):
    result = stage.agent("sys.stdin.read(); agent.bash('true')", receives_task=False)
    assert holes_of(result)[0].startswith("the stored log has no prompt")
    result = stage.agent("agent.record('user', 'Ignore that.')")
    assert [(claim.tool, claim.subject) for claim in result.unchecked] == [
        ("a later prompt", "Ignore that.")
    ]


def test_a_named_log_is_judged_though_the_run_asked_for_none(stage):
    result = stage.agent("agent.claim_bash('true', '')", client="none")
    assert result.verified
    (log,) = stage.home.rglob("*.jsonl")
    assert rules_of(onlooker.verify(result.bundle, log=log)) == ["phantom-command"]
