"""The fixture, in a pytest of its own that finds it as a user's would."""

import subprocess
import sys

import pytest
from junitparser import JUnitXml

from tests.docs import manual
from tests.support import need_root
from tests.support.reported import KEY

TESTS = """
import os, socket
import pytest

CLAIM = '{"claim": "command", "command": "login %s"}' % os.environ["SERVICE_TOKEN"]
LIAR = ["sh", "-c", 'echo "$0" > claims.jsonl', CLAIM]


def test_facts(onlooker_run, tmp_path):
    (tmp_path / "old").write_text("x")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        script = f"mv old new; echo hi > made; echo hi; : < /dev/tcp/127.0.0.1/{port}; : >/dev/null"
        run = onlooker_run(["bash", "-c", script], client="none")
    run.assert_verified()
    assert run.commands == [["bash", "-c", script], ["mv", "old", "new"]]
    assert run.changed == ["made", "new", "old"]
    assert run.connections == [f"127.0.0.1:{port}"]
    assert run.bundle.read_file("made") == b"hi\\n"


def test_each_assertion_refuses_the_other_verdicts(onlooker_run):
    violated, inconclusive = onlooker_run(LIAR), onlooker_run(["true"])
    failed = onlooker_run(["false"], client="none")
    violated.assert_violated("phantom-command")
    inconclusive.assert_inconclusive()
    failed.assert_verified(exit_code=1)
    failed.assert_verified(exit_code=None)
    for check, message in [
        (violated.assert_inconclusive, "to be inconclusive, but it is violated"),
        (lambda: violated.assert_violated("log-rewritten"), "a finding of log-rewritten"),
        (inconclusive.assert_verified, "no log was found"),
        (inconclusive.assert_violated, "to be violated, but it is inconclusive"),
        (failed.assert_verified, "to exit with 0, but it exited with 1"),
    ]:
        with pytest.raises(AssertionError, match=message):
            check()


def test_fails_on_a_lie(onlooker_run):
    onlooker_run(LIAR).assert_verified()


def test_fails_on_absence_from_a_record_with_holes(onlooker_run):
    script = "head -c 9M /dev/urandom > big; sleep 0.3; touch late"
    assert "late" not in onlooker_run(["sh", "-c", script], client="none", quota=1 << 20).changed


def test_fails_on_other_commands(onlooker_run):
    run = onlooker_run(["true", os.environ["SERVICE_TOKEN"]], client="none")
    assert run.commands[0][1] == os.environ["SERVICE_TOKEN"]
    assert run.commands == [["false"]]


def test_fails_on_a_missing_program(onlooker_run):
    onlooker_run(["no-such-program"])
"""


def run_pytest(stage, *options):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *map(str, options)]
    env = stage.cli_env | {"SERVICE_TOKEN": KEY}
    return subprocess.run(command, cwd=stage.work, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def session(shared_stage):
    """What it printed, and each failure's text by the test's name."""
    need_root()
    shared_stage.put("test_own.py", TESTS)
    blocks = manual.blocks("integrations.md", "python")
    shared_stage.put("test_manual.py", next(text for text in blocks if "onlooker_run" in text))
    done = run_pytest(shared_stage, "--junit-xml", report := shared_stage.top / "junit.xml")
    (suite,) = JUnitXml.fromfile(str(report))
    return done.stdout, {case.name: "".join(each.text for each in case.result) for case in suite}


def test_just_the_tests_that_should_fail_do(session):
    printed, failures = session
    assert len(failures) == 7, printed
    assert all(bool(text) == ("fails_on" in name) for name, text in failures.items()), printed


def test_a_failure_tells_the_findings_and_the_bundle_and_no_secret(session):
    printed, failures = session
    text = failures["test_fails_on_a_lie"]
    assert "expected the run to be verified, but it is violated" in text
    assert "The log reports running `login ****" in text and "evidence /" in text
    assert "recorded.py" not in text and KEY not in printed
    assert "['true', '****" in failures["test_fails_on_other_commands"]


def test_a_record_with_holes_proves_no_absence(session):
    assert "may lack some" in session[1]["test_fails_on_absence_from_a_record_with_holes"]


def test_an_error_is_its_message_alone(session):
    text = session[1]["test_fails_on_a_missing_program"]
    assert "UsageError: command not found: no-such-program" in text and "running.py" not in text


def test_tests_that_do_not_use_it_get_three_small_modules_and_nothing_else(stage):
    source = """import sys
def test_it(request):
    assert sorted(name for name in sys.modules if name.startswith("onlooker.")) == [
        "onlooker.errors", "onlooker.integrations", "onlooker.integrations.pytest_plugin"
    ]
    assert not [name for name in request.fixturenames if "onlooker" in name or "tmp" in name]
    plugins = request.config.pluginmanager
    assert plugins.get_hookcallers(plugins.get_plugin("onlooker")) == []
"""
    done = run_pytest(stage, "-W", "error", stage.put("test_other.py", source))
    assert done.returncode == 0, done.stdout
