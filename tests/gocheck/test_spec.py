"""What is refused before any Go is built."""

import json
import os
from contextlib import nullcontext

import pytest

from bench.go_examples import TOP
from onlooker import HostError, UsageError
from onlooker.gocheck import candidate, check_go, draft_spec
from onlooker.gocheck.spec import load
from onlooker.gocheck.toolchain import Toolchain

ENTRY = "entries:\n  Add:\n    call: calc.Add()\n    reference: return\n"
GOOD = "package: example.com/calc\n" + ENTRY


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "spec.yaml:1: the spec needs `package`"),
        ("- a", "spec.yaml:1: the spec must be a mapping"),
        ("package: [", "not valid YAML"),
        (ENTRY, "the spec needs `package`"),
        ("package: ./calc\n" + ENTRY, "spec.yaml:1: `package` must be an import path"),
        ("package: calc\n", "at least one entry point"),
        (GOOD + "    alocations: 0\n", "spec.yaml:6: .* no key 'alocations'.*allocations"),
        (GOOD + "    allocations: -1\n", "whole number from 0 up"),
        (
            GOOD.replace("Add:", "On:"),
            "spec.yaml:3: YAML reads this name as True: put it in quotes",
        ),
        (GOOD + "    input: int\n", "the entry Add needs `generate`"),
        (GOOD + "    output: [int]\n", "must be Go: put it in quotes"),
        (GOOD.replace("    reference: return\n", ""), "needs a `reference` or an `invariant`"),
        (GOOD + "failures: [Store.Put]\n", r'no code of the spec calls inject\("Store.Put"\)'),
        (GOOD + "paths: {inside: [Apply]}\n", "`paths` needs `state`"),
        (GOOD + "skip: [payloads]\n", "`skip` must be one of allocations.* not 'payloads'"),
        (GOOD + "contention: {procs: [0]}\n", "from 1 to 128"),
        (GOOD + "    allocations:\n", "spec.yaml:6: `allocations` must be a whole number"),
        (GOOD + "timeout: .nan\n", "from 0.1 to 3600"),
        (GOOD + "#" * 200_000, "larger than 128 KiB"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_spec_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        check_go(tmp_path, tmp_path / "spec.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spec_from_another_system_reads_the_same(tmp_path, encoding):
    original = TOP / "ledger/spec.yaml"
    (tmp_path / "spec.yaml").write_text(original.read_text(), encoding, newline="\r\n")
    assert load(tmp_path / "spec.yaml") == load(original)


def test_a_missing_toolchain_folder_or_module_is_an_error(tmp_path):
    folder, spec = TOP / "pool/workers", TOP / "pool/spec.yaml"
    with pytest.raises(HostError, match="install Go"):
        check_go(folder, spec, go=tmp_path / "go")
    with pytest.raises(HostError, match="is not a Go toolchain"):
        check_go(folder, spec, go="true")
    with pytest.raises(UsageError, match="is not a folder"):
        check_go(tmp_path / "absent", spec)
    with pytest.raises(UsageError, match="32 hexadecimal digits"):
        check_go(folder, spec, seed="7")
    with pytest.raises(UsageError, match=r"no go\.mod"):
        draft_spec(tmp_path)


def test_a_packages_own_folder_is_not_taken_for_a_module_that_does_not_build(tmp_path):
    (tmp_path / "calc").mkdir()
    (tmp_path / "spec.yaml").write_text(GOOD)
    (tmp_path / "go.mod").write_text("module example.com\n")
    with pytest.raises(UsageError, match="inside a module: give its root"):
        check_go(tmp_path / "calc", tmp_path / "spec.yaml")
    (tmp_path / "go.mod").write_text("module example.com/cal\n")
    with pytest.raises(HostError, match="install Go"):
        check_go(tmp_path / "calc", tmp_path / "spec.yaml", go=tmp_path / "go")


def test_a_function_may_be_named_with_the_specs_own_package(tmp_path):
    paths = "paths: {inside: ['example.com/calc:Sum.add', 'example.com/calc/store:Put']}\n"
    (tmp_path / "spec.yaml").write_text(GOOD + "state: {type: int, read: return}\n" + paths)
    assert load(tmp_path / "spec.yaml").paths.inside == ["Sum.add", "example.com/calc/store:Put"]


@pytest.mark.parametrize(
    ("own", "asked", "refused"),
    [
        ("go1.19.8", "1.22.0", True),
        ("go1.19.8", "1.22", False),
        ("go1.19.8", "", False),
        ("go1.22.3", "1.23", True),
        ("go1.22.3", "1.22.4", True),
        ("go1.22.3", "1.22.3", False),
        ("go1.22.3 X:boringcrypto", "1.9", False),
    ],
)
def test_a_toolchain_that_would_refuse_the_module_is_the_hosts_fault(
    tmp_path, monkeypatch, own, asked, refused
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    settings = json.dumps({"GOVERSION": own, "GOROOT": str(tmp_path), "GOMODCACHE": ""})
    (tmp_path / "go").write_text(f"#!/bin/sh\necho '{settings}'\n")
    (tmp_path / "go").chmod(0o755)
    toolchain = Toolchain(str(tmp_path / "go"), None)
    with pytest.raises(HostError, match=f"needs Go {asked}") if refused else nullcontext():
        toolchain.require(asked)


def test_the_copy_has_no_way_to_the_spec_or_out_of_the_folder(tmp_path):
    top, spec = tmp_path / "solution", tmp_path / "solution/spec.yaml"
    (top / "onlookercheck").mkdir(parents=True)
    for path in (spec, top / "a.go", top / "onlookercheck/own.go", tmp_path / "answers"):
        path.write_text("text")
    (top / "inner.go").symlink_to("a.go")
    (top / "outer.go").symlink_to("../answers")
    (top / "loop").symlink_to("loop")
    (top / "again").symlink_to(".")
    (top / "twin.txt").hardlink_to(spec)
    os.mkfifo(top / "pipe.go")
    candidate.copy(top, tmp_path / "copy", [spec])
    assert sorted(os.listdir(tmp_path / "copy")) == ["a.go", "inner.go"]
