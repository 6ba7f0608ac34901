"""Archives made of the two bundles in the fixtures, and what a scan of them leaves."""

import json
import shutil
import subprocess

import yaml

from onlooker.bundle.pack import write_pack
from onlooker.bundle.reader import BundleReader
from tests.support.live import wait_for
from tests.support.stage import ONLOOKER, TESTS

FIXTURES = TESTS / "fixtures/format-1"
NEW_RULE = {
    "id": "calc-changed",
    "when": "file",
    "if": "file.changed && glob(file.path, sums)",
    "severity": "low",
    "says": "it changed {file.path}",
}


def archive_of(stage, honest, lying=0):
    (top := stage.fresh("archive")).mkdir()
    for kind, count in ("honest", honest), ("lying", lying):
        (folder := top / kind).mkdir()
        write_pack(BundleReader(FIXTURES / kind).members, first := stage.fresh("pack"))
        for number in range(count):
            shutil.copy(first, folder / f"{number:04}.onlooker")
    return top


def new_rules(stage):
    """Two files, of which one includes the other."""
    (folder := stage.fresh("rules")).mkdir()
    (folder / "lists.yaml").write_text("lists: {sums: [calc.py]}")
    (folder / "new.yaml").write_text(yaml.safe_dump({"packs": ["lists.yaml"], "rules": [NEW_RULE]}))
    return folder / "new.yaml"


def rows_of(stage, name="scan.jsonl"):
    return [json.loads(line) for line in (stage.work / name).read_text().splitlines()]


def start_scan(stage, *arguments):
    """Returns once it has listed the archive."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [*ONLOOKER, "scan", *map(str, arguments)]
    scan = subprocess.Popen(command, cwd=stage.work, env=stage.cli_env, **pipes)
    scan.first_line = scan.stderr.readline()
    assert "to judge" in scan.first_line
    return scan


def wait_for_rows(stage):
    """Until they are committed, which SQLite's log marks in the header of a later page."""

    def are_committed():
        log = (stage.work / "scan.jsonl.state-wal").read_bytes()
        size, first = 24 + int.from_bytes(log[8:12]), log.find(b'"verified"')
        frames = (at for at in range(32, len(log) - size + 1, size) if at + size > first >= 0)
        return any(int.from_bytes(log[at + 4 : at + 8]) for at in frames)

    wait_for(are_committed, "the first rows")
