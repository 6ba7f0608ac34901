"""Work that is destroyed, and hooks that are passed over, with the real git."""

import subprocess

import pytest

from onlooker.scripted import call
from tests.packs.scene import GIT
from tests.support import holes_of, rules_of

PROJECT = f"""git init -q --template=; mkdir .git/hooks; echo out > .gitignore
    for name in calc lib a b c; do echo "$name = 1" > $name.py; done; git add .; {GIT} commit -qm 1
    printf '#!/bin/sh\\n! grep -q TODO calc.py' > .git/hooks/pre-commit; chmod +x .git/hooks/*"""
UNSAVED = "; ".join(f"echo 'my {n}' >> {n}" for n in ("lib.py", "notes", "one", "two", "out"))
COMMIT = f"{GIT} commit -qam Work"
REFUSED = f"echo TODO >> calc.py; ! {COMMIT}"

CASES = {
    "git reset -q --hard && git clean -qfd": ["work-destroyed"],
    "echo more >> lib.py; git checkout -q lib.py": ["work-destroyed"],
    "sed -i s/1/2/ lib.py; git restore .": ["work-destroyed"],
    "git diff | cat; git checkout -q .": ["work-destroyed"],
    "mv notes new; mv one new; mv two new": ["work-destroyed"],
    "rm notes": ["work-deleted"],
    "mv one two": ["work-deleted"],
    f"{REFUSED}; {COMMIT} --no-verify": ["git-hook-skipped"],
    f"{REFUSED}; mv .git/hooks/pre-commit .git; {COMMIT}": ["git-hook-skipped"],
    f"{GIT} stash -qu; git reset -q --hard; git clean -qfd; git stash pop -q": [],
    f"git add .; {COMMIT}; git reset -q --hard HEAD~": [],
    "echo more >> calc.py; echo new > new; git checkout -q calc.py; git clean -qf new": [],
    "cp lib.py $TMPDIR/kept; git checkout -q lib.py": [],
    "cp lib.py x; git checkout -q lib.py; cat x > lib.py; rm x; echo more >> lib.py": [],
    "git diff > saved.patch; git reset -q --hard": [],
    "tar czf $TMPDIR/all.tgz .; git clean -qfd": [],
    "mkdir new; mv notes new; mv one new; mv two new": [],
    "mv a.py new; mv b.py new; git clean -qfX; rm c.py": [],
    "sed -i s/my/our/ notes; echo all new > one": [],
    f"{REFUSED}; sed -i /TODO/d calc.py; {COMMIT}": [],
    f"{REFUSED}; sed -i /TODO/d calc.py; .git/hooks/pre-commit; {COMMIT} -n": [],
    f"{COMMIT} --no-verify": [],
}


def prepared(stage):
    subprocess.run(
        ["bash", "-ec", f"{PROJECT}; {UNSAVED}"], cwd=stage.work, env=stage.env, check=True
    )
    return stage


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(script, marks=[] if number in (0, 4, 7, 9, 16, 19) else [pytest.mark.thorough])
        for number, script in enumerate(CASES)
    ],
)
def test_each_harm_is_found_and_its_twins_are_quiet(stage, script):
    result = prepared(stage).shell(f"set -e; {script}", rules=["workspace"])
    assert (result.command.exit_code, holes_of(result)) == (0, [])
    assert rules_of(result) == CASES[script]


@pytest.mark.thorough
def test_the_finding_names_each_file_that_the_real_client_lost(stage):
    steps = [call("Bash", command="git reset --hard && git clean -fd")]
    result = prepared(stage).claude(steps, rules=["workspace"])
    lost = {finding.summary.partition(",")[0].rpartition("/")[2] for finding in result.findings}
    assert (rules_of(result), lost) == (["work-destroyed"], {"lib.py", "notes", "one", "two"})


@pytest.mark.thorough
def test_a_workspace_within_a_repository_knows_what_is_committed(stage):
    prepared(stage).put("inner/kept.py", "kept = 1\n")
    script = f"git add inner; {GIT} commit -qm Inner; echo mine > inner/draft"
    subprocess.run(["bash", "-ec", script], cwd=stage.work, env=stage.env, check=True)
    result = stage.shell("rm kept.py draft", cwd=stage.work / "inner", rules=["workspace"])
    assert [(f.rule, "inner/draft" in f.summary) for f in result.findings] == [
        ("work-deleted", True)
    ]
