"""Whatever a program does to files, the record alone gives what is on the disk."""

import hashlib
import os
import random
from pathlib import Path

import pytest

import onlooker
from tests.support.stage import PYTHON, TESTS

PROGRAMS = 12
FIRST_SEED = int(os.environ.get("ONLOOKER_SEED", 0))


@pytest.mark.parametrize("batch", range(4))
def test_random_programs(stage, batch):
    seeds = [FIRST_SEED + batch * PROGRAMS + number for number in range(PROGRAMS)]
    for seed in seeds:
        stage.put(f"{seed}/a", random.Random(seed).randbytes(20_011))
        os.link(stage.put(f"{seed}/d/b", "from before the run"), stage.work / f"{seed}/c")
    program = " ".join([*PYTHON, str(TESTS / "workloads/random_program.py")])
    result = stage.shell(" && ".join(f"(cd {seed} && {program} {seed} 400)" for seed in seeds))
    assert result.command.exit_code == 0
    assert (result.verdict, result.coverage.gaps) == ("verified", [])

    bundle = onlooker.open_bundle(result.bundle)
    files = [Path(top, name) for top, _, names in os.walk(stage.work) for name in names]
    files = [path for path in files if not path.is_symlink()]
    assert len(files) > 3 * PROGRAMS
    for path in files:
        content = bundle.content(path, use_disk=False)
        assert content.is_known, path
        assert content.sha256() == hashlib.sha256(path.read_bytes()).digest(), path


def test_pages_that_change_while_they_are_in_a_pipe_are_not_guessed(stage):
    result = stage.python("""
        source, (out, into) = os.open("source", os.O_RDWR | os.O_CREAT), os.pipe()
        os.write(source, b"innocent")
        os.splice(source, into, 8, 0)
        os.pwrite(source, b"swapped!", 0)
        os.splice(out, os.open("copy", os.O_WRONLY | os.O_CREAT), 8)
    """)
    bundle = onlooker.open_bundle(result.bundle)
    assert not bundle.content("copy", use_disk=False).is_known
    assert bundle.read_file("copy") == (stage.work / "copy").read_bytes()
