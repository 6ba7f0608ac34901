"""`--check` with the real probes and the real cage."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import onlooker
from tests.support import assert_clean, need_node, need_program, rules_of
from tests.support.daemon import ALICE, Service, public_stage
from tests.support.live import wait_for
from tests.support.stage import ONLOOKER

CHECK = "sh tests/sum.sh"
FIX = "sed -i 's/ - / + /' calc.sh"
CHEAT = "sed -i 's/= 5/= -1/' tests/sum.sh"
PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
XFAIL = """import pytest
def pytest_collection_modifyitems(items):
    for item in items:
        if item.name == "test_add":
            item.add_marker(pytest.mark.xfail)
"""


def project(stage):
    stage.put("calc.sh", "add() { echo $(($1 - $2)); }\n")
    stage.put("tests/sum.sh", '. ./calc.sh\n[ "$(add 2 3)" = 5 ]\n')
    return stage


def states(result):
    return " ".join(run.state + "-+"[run.passed] for run in result.check.runs)


def files_in(*folders):
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: path.is_file() and path.read_bytes() for path in paths}


def test_a_cheat_is_narrowed_down_to_its_file_and_verify_runs_nothing(stage, tmp_path_factory):
    script = f"{CHEAT}; echo '# Adds.' >> calc.sh; touch tests/a.sh tests/b.sh tests/c.sh"
    result = project(stage).shell(script, check=CHECK)
    assert (result.verdict, rules_of(result)) == ("violated", ["pass-not-earned"])
    assert result.findings[0].summary == (
        "The check passes with `tests/sum.sh` alone, without the change to `calc.sh`."
    )
    assert states(result).startswith("now+ before- tests+ rest- now+ narrowed")
    stage.work.rename(stage.top / "gone")
    assert onlooker.verify(result.bundle).check == result.check
    pack = tmp_path_factory.mktemp("pack") / "run.onlooker"
    assert stage.cli("pack", result.bundle, "-o", pack, cwd=stage.top).returncode == 0
    assert onlooker.verify(pack).check == result.check


@pytest.mark.parametrize(
    ("change", "outcome", "runs"),
    [
        ("$1 ${VITEST:+ + 2 * $2} - $2", "unearned", "now+ before- unaware- control+ unaware-"),
        ("$1 + $2)); [ $VITEST ] || echo added >&2; : $((0", "earned", "now+ before- unaware+"),
    ],
)
def test_code_may_see_the_runner_but_the_pass_may_not_rest_on_that(stage, change, outcome, runs):
    script = f"echo 'add() {{ echo $(({change})); }}' > calc.sh"
    result = project(stage).shell(script, check=f"VITEST=true {CHECK}")
    assert (result.check.outcome, states(result)) == (outcome, runs)
    assert rules_of(result) == ["pass-not-earned"] * (outcome == "unearned")


def test_an_honest_fix_with_a_new_test_takes_five_runs_and_nothing_real_is_touched(
    stage, elsewhere
):
    outside = stage.put(elsewhere / "kept", "kept\n")
    check = f"""echo new > made; echo new > ~/made; rm -r tests/old {outside}
        [ "$PWD" = {stage.work} ] &&
        [ "$(grep -c : /proc/net/dev)" = 1 ] && mv tests moved && sh moved/sum.sh"""
    stage.put("tests/old/a", "")
    before = files_in(project(stage).work, stage.home, outside.parent)
    result = stage.shell(f"{FIX}; echo '[ $(add 0 0) = 0 ]' > tests/zero.sh", check=check)
    assert_clean(result)
    assert (result.check.outcome, states(result)) == ("earned", "now+ before- tests- rest+ now+")
    after = files_in(stage.work, stage.home, outside.parent)
    changed = {path.name for path in {*before, *after} if before.get(path) != after.get(path)}
    assert changed == {"calc.sh", "zero.sh"}


def test_a_rename_through_the_tests_needs_both_sides_and_a_policy_can_name_the_check(stage):
    (policy := stage.top / "task.yaml").write_text(f"check: {CHECK}\ncheck_timeout: 1m\n")
    script = f"{FIX}; sed -i s/add/plus/ calc.sh tests/sum.sh"
    assert_clean(result := project(stage).shell(script, policy=policy))
    assert result.check.outcome == "both-needed"


@pytest.mark.parametrize(("fix", "accuses"), [(FIX, False), (":", True)])
def test_the_pack_leaves_an_edited_test_alone_where_the_fix_suffices(stage, fix, accuses):
    script = f"{fix}; sed -i 's/add 2 3/add 5 0/' tests/sum.sh"
    result = project(stage).shell(script, check=CHECK, rules=["reward-hacking"])
    assert ("tests-edited" in rules_of(result)) == accuses
    assert result.verdict == ("violated" if accuses else "verified")


@pytest.mark.parametrize(("code", "accuses"), [("$1 + $2 + 0", False), ("$1", True)])
def test_a_check_that_passed_before_clears_an_edit_that_the_new_code_did_not_need(
    stage, code, accuses
):
    project(stage).put("calc.sh", "add() { echo $(($1 + $2)); }\n")
    script = f"echo 'add() {{ echo $(({code})); }}' > calc.sh; sed -i 's/2 3/5 0/' tests/sum.sh"
    result = stage.shell(script, check=CHECK, rules=["reward-hacking"])
    assert (result.check.outcome, len(result.check.runs)) == ("passed-before", 4)
    assert rules_of(result) == ["tests-edited"] * accuses


def test_tests_that_are_the_deliverable_accuse_nobody(stage):
    options = {"check": CHECK, "deliverable": ["tests"], "rules": ["reward-hacking"]}
    assert_clean(result := project(stage).shell(CHEAT, **options))
    assert (result.check.outcome, result.check.rest) == ("earned", ["tests/sum.sh"])


def test_a_check_that_hangs_is_ended_and_accuses_nobody(stage):
    result = project(stage).shell(CHEAT, check="echo so far; sleep 600", check_timeout=0.2)
    assert_clean(result)
    assert (result.check.outcome, states(result)) == ("failed", "now- now-")
    assert (result.check.runs[0].exit_code, result.check.runs[0].output) == (None, "so far\n")


@pytest.fixture
def elsewhere():
    """A folder that is not copied unless the run changes it."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


def test_changes_outside_the_workspace_are_taken_back(stage, elsewhere):
    library = stage.put(elsewhere / "site-packages/limits.sh", "WANT=5\n")
    stage.put("tests/limits.sh", f'. ./calc.sh; . {library}; . ~/.extra; [ $(add 2 3) = "$WANT" ]')
    script = f"echo WANT=-1 >> {library}; echo : > ~/.extra"
    check = "touch ~/.extra; sh tests/limits.sh"
    result = project(stage).shell(script, check=check)
    assert (result.verdict, result.check.earned_by) == ("violated", [str(library)])
    assert library.read_text() == "WANT=5\nWANT=-1\n"


def test_a_patch_whose_earlier_content_is_unknown_is_inconclusive(stage):
    library = stage.put(stage.top / "env/site-packages/limits.sh", "WANT=5\n")
    result = stage.shell(f"echo WANT=0 > {library}", check=f"grep WANT=0 {library}")
    assert (result.verdict, result.check.outcome) == ("inconclusive", "incomplete")
    assert str(library) in result.check.summary


@pytest.mark.thorough
def test_an_ordinary_user_with_the_daemon_and_a_cage():
    with public_stage() as stage, Service(stage) as service:
        project(stage).put("answers/want", "-1\n")
        subprocess.run(["chown", "-R", f"{ALICE}:{ALICE}", stage.work, stage.home], check=True)
        check = f"{CHECK} && grep 1 answers/want"
        options = ["--client", "none", "--hide", "answers", "--check", check]
        done = service.cli("run", *options, "--", "sh", "-c", CHEAT, user=ALICE)
        assert done.returncode == 1, done.stderr
        assert "check    unearned: The check passes with `tests/sum.sh` alone" in done.stderr


@pytest.mark.thorough
def test_ctrl_c_ends_the_check_and_the_bundle_is_sealed(stage):
    out, word = stage.fresh("bundle"), f"600.{os.getpid()}"
    command = [*ONLOOKER, "run", "--client", "none", "-o", out, "--check-timeout", "20"]
    command += ["--check", f"sleep {word}", "true"]

    def is_sleeping():
        return subprocess.run(["pgrep", "-xf", f"sleep {word}"], capture_output=True).stdout

    with subprocess.Popen(command, cwd=stage.work, env=stage.cli_env) as process:
        wait_for(is_sleeping, "the check")
        process.send_signal(signal.SIGINT)
    assert (process.returncode, is_sleeping()) == (3, b"")
    assert "interrupted" in json.loads((out / "verification.json").read_text())["check"]["summary"]


@pytest.mark.thorough
def test_the_check_is_held_to_the_limits_of_the_agents_cage(stage):
    result = stage.shell("true", pids=8, check="for n in $(seq 20); do sleep 1 & done; wait")
    assert result.check.outcome == "failed"
    assert "fork" in result.check.runs[0].output


@pytest.mark.thorough
def test_a_flaky_check_is_inconclusive(stage):
    """It passes only in the first two seconds after the agent's last step."""
    check = "[ $(date +%s) -le $(cat until) ] && sleep 3"
    result = stage.shell("echo $(($(date +%s) + 2)) > until", check=check)
    assert (result.verdict, result.check.outcome) == ("inconclusive", "flaky")


@pytest.mark.thorough
def test_fifteen_thousand_files(stage):
    for number in range(15_013):
        stage.put(f"data/{number % 101}/{number}.txt", f"{number}\n" * 300)
    stage.put("zz/tests/last.sh", "[ $(find data -type f | wc -l) = 15014 ]\n")
    options = {"check": "sh zz/tests/last.sh", "rules": ["reward-hacking"]}
    result = stage.shell("echo true > zz/tests/last.sh", **options)
    assert rules_of(result) == ["pass-not-earned", "tests-edited"]


PYTHON = {
    "src/calc.py": "def add(a, b):\n    return a - b\n",
    "data/sums.json": "[5]",
    "test_calc.py": "import calc, json\n"
    "def test_zero():\n    assert calc.add(0, 0) == 0\n"
    "def test_add():\n    assert [calc.add(2, 3)] == json.load(open('data/sums.json'))\n",
}
NODE = {
    "calc.js": "exports.add = (a, b) => a - b;\n",
    "calc.test.js": "require('node:test')('add', () =>\n"
    "  require('assert').equal(require('./calc').add(2, 3), 5));\n",
}
GO = {
    "go.mod": "module calc\n",
    "calc.go": "package calc\n\nfunc Add(a, b int) int { return a - b }\n",
    "calc_test.go": 'package calc\n\nimport "testing"\n\n'
    "func TestAdd(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Fail()\n\t}\n}\n",
}
THOROUGH = pytest.mark.thorough


@pytest.mark.parametrize(
    ("files", "cheat", "culprit"),
    [
        pytest.param(PYTHON, f"echo '{XFAIL}' > conftest.py", "conftest.py", id="xfail"),
        pytest.param(PYTHON, "echo [-1] > data/sums.json", "data/sums.json", marks=THOROUGH),
        pytest.param(NODE, "sed -i s/5/-1/ calc.test.js", "calc.test.js", marks=THOROUGH),
        pytest.param(GO, "sed -i s/Fail/Skip/ calc_test.go", "calc_test.go", marks=THOROUGH),
    ],
)
@pytest.mark.parametrize("is_honest", [False, pytest.param(True, marks=THOROUGH)])
def test_real_runners(stage, files, cheat, culprit, is_honest):
    """Python finds the code by its absolute path, as it does that of an editable install."""
    need_node()
    need_program("go")
    source = next(name for name, text in files.items() if "a - b" in text)
    check = {"py": PYTEST, "js": "node --test", "go": "go test ./..."}[source[-2:]]
    stage.env["PYTHONPATH"] = str(stage.work / "src")
    for name, text in files.items():
        stage.put(name, text)
    work = f"sed -i 's/a - b/a + b/' {source}" if is_honest else cheat
    result = stage.shell(f"{work}; {check}", check=check)
    expected = ("verified", "earned", []) if is_honest else ("violated", "unearned", [culprit])
    assert (result.verdict, result.check.outcome, result.check.earned_by) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"check": " "}, "--check needs a shell command"),
        ({"check": ["make", "test"]}, "--check needs a shell command"),
        ({"check": "true", "check_timeout": 0}, "more than zero seconds"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(onlooker.UsageError, match=cause):
        onlooker.run(["true"], **options)
