"""Commands, streams and inputs that are unusual and still valid."""

import shutil
import subprocess

import pytest

import onlooker
from tests.support import need_root
from tests.support.forging import HONEST
from tests.support.reading import assert_refused, command
from tests.support.stage import COMMAND


@pytest.mark.parametrize("stream", [0, 1, 2])
def test_a_closed_stream_stays_closed_for_the_agent(stage, stream):
    need_root()
    run = [COMMAND, "run", "--client", "none", "--exit-code", "both", "--"]
    run += ["test", "!", "-e", f"/proc/self/fd/{stream}"]
    closing = ["sh", "-c", f'"$@" {stream}>&-', "sh", *run]
    assert subprocess.run(closing, cwd=stage.work, env=stage.cli_env).returncode == 0


@pytest.mark.parametrize(
    ("ignored", "options"),
    [("USR2", []), ("PIPE", []), ("XFSZ HUP", []), ("PIPE XFSZ", ["--memory", "64M"])],
)
def test_the_agent_ignores_the_signals_that_it_would_without_us(stage, ignored, options):
    need_root()

    def mask(*recorder):
        start = ["sh", "-c", f'trap "" {ignored}; exec "$@"', "sh", *recorder]
        command = [*start, "grep", "SigIgn", "/proc/self/status"]
        return subprocess.check_output(command, cwd=stage.work, env=stage.cli_env)

    assert mask(COMMAND, "run", "--client", "none", *options, "--") == mask()


def test_a_launcher_without_its_python_says_so(stage):
    copy = shutil.copy(COMMAND, stage.work)
    stage.put("onlooker-main", "#!/no such/python\n")
    done = subprocess.run([copy], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("onlooker: cannot start /no such/python: ")


def test_a_command_that_is_killed_was_cut_short_and_one_that_fails_was_not(stage):
    killed = stage.shell("kill -9 $$")
    assert (killed.verdict, killed.coverage.gaps[0].cause) == ("inconclusive", "cut-short")
    assert stage.shell("exit 137").verified


def test_a_script_needs_no_first_line_but_a_foreign_binary_is_refused(stage):
    stage.put("script", "exit $1\n").chmod(0o755)
    assert stage.run(["./script", "7"], client="none").command.exit_code == 7
    stage.put("binary", b"MZ\0\0").chmod(0o755)
    with pytest.raises(onlooker.UsageError, match="format"):
        stage.run(["./binary"])


@pytest.mark.parametrize(
    "condition",
    [
        'search(process.command, "PATTERN")',
        'search(process.command, ["b", "PATTERN"])',
        "search(process.command, good + listed)",
        'process.command.matches("PATTERN")',
        'matches(process.command, "PATTERN")',
    ],
)
def test_rules_check_refuses_a_broken_regular_expression(stage, condition):
    text = "lists: {good: [a], listed: ['PATTERN']}\nrules:\n- id: a\n  when: exec\n"
    text += f"  severity: low\n  if: {condition}\n"
    assert command("rules", "check", stage.put("a.yaml", text.replace("PATTERN", "(a)"))).code == 0
    assert_refused(
        command("rules", "check", stage.put("a.yaml", text.replace("PATTERN", "(a"))), "(a"
    )


def test_twenty_million_blank_lines_are_only_counted(stage):
    log = stage.put("log", b"\n" * 20_000_000 + b"{not json}\n")
    result = onlooker.verify(HONEST, log=log, client="claude-code")
    reasons = [gap.reason for gap in result.coverage.gaps]
    assert any(reason.startswith("line 20000001 of the log is not JSON") for reason in reasons)
