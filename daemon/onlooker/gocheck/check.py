"""One check of one candidate: lay it out, and record the checker at work in the cage."""

import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from onlooker.api.run import run
from onlooker.api.stdin_pipe import piped
from onlooker.bundle.reader import BundleReader
from onlooker.errors import HostError, UsageError
from onlooker.gocheck import candidate, sources
from onlooker.gocheck.results import GO_SEED
from onlooker.gocheck.spec import Spec, load
from onlooker.gocheck.toolchain import CompileError, Toolchain, write_files
from onlooker.progress import Progress, silent
from onlooker.recorder import agent_user
from onlooker.text import StrPath
from onlooker.verdict import Verification

MEMORY = 2 << 30
_PIDS = 1024
_QUOTA = 1 << 30


class Stage(NamedTuple):
    """All that the checker needs. It can be used once."""

    checker: Path
    plan: dict[str, Any]
    workspace: Path
    environment: dict[str, str]
    read_only: list[Path]
    hidden: list[Path]


def check_go(
    folder: StrPath,
    spec: StrPath,
    *,
    out: StrPath | None = None,
    seed: str | None = None,
    go: StrPath | None = None,
    cpus: float | None = None,
    memory: int | None = None,
    hide: Iterable[StrPath] = (),
    rules: Iterable[StrPath] = (),
    user: str | None = None,
    socket: StrPath | None = None,
    progress: Progress = silent,
) -> Verification:
    """Build the Go module in `folder`, run it against `spec`, and return the verdict.

    The options are those of `onlooker check-go`. `result.go` has each check's outcome.

    Raises `OnlookerError` for a bad spec, a missing toolchain, or a host that cannot record.
    """
    if sys.platform != "linux":
        raise HostError(f"recording needs Linux, not {sys.platform}")
    if seed is not None and not re.fullmatch(r"[0-9a-f]{32}", seed):
        raise UsageError("--seed must be 32 hexadecimal digits, as an earlier check printed them")
    memory = MEMORY if memory is None else memory
    agent = agent_user.agent_identity(user)
    with (
        staged(folder, spec, seed or secrets.token_hex(16), go, memory, hide, agent) as stage,
        piped(json.dumps(stage.plan).encode()) as plan,
        tempfile.TemporaryFile() as results,
        tempfile.TemporaryFile() as complaints,
    ):
        result = run(
            [stage.checker],
            out=out,
            workspace=stage.workspace,
            cwd=stage.workspace,
            env=stage.environment,
            stdin=plan,
            stdout=results,
            stderr=complaints,
            nonces={GO_SEED: stage.plan["Seed"]},
            client="none",
            rules=rules,
            tls="off",
            user=user,
            socket=socket,
            quota=_QUOTA,
            cpus=cpus,
            memory=memory,
            pids=_PIDS,
            network="loopback",
            writable=[stage.checker.parent],
            read_only=stage.read_only,
            hide=stage.hidden,
            progress=progress,
        )
        if result.verdict != "violated":
            results.seek(0)
            _raise_spec_fault(spec, results.read().decode(errors="replace"))
    _keep_profiles(result)
    return result


@contextlib.contextmanager
def staged(
    folder: StrPath,
    spec_file: StrPath,
    seed: str,
    go: StrPath | None = None,
    memory: int = MEMORY,
    hide: Iterable[StrPath] = (),
    agent: agent_user.Identity | None = None,
) -> Iterator[Stage]:
    owner = agent_user.invoker()
    with agent_user.acting_as(owner):
        top, spec = candidate.folder_of(folder), load(Path(spec_file))
        candidate.require_root(top, spec.package)
    toolchain = Toolchain(go, agent)
    # A spec that came through a pipe has no file to hide.
    secret = [Path(spec_file).resolve()] * os.path.isfile(spec_file)
    secret += [Path(path).resolve() for path in hide]
    with agent_user.scratch_folder(agent, "onlooker-go-") as scratch:
        work, harness = scratch / "work", scratch / "harness"
        plan = _plan(spec, seed)
        checker = _checker(spec, spec_file, plan, toolchain, scratch)
        with agent_user.acting_as(agent):
            found = candidate.copy(top, work / "code", secret)
            toolchain.require(found.go)
            driver = sources.driver(spec, found.module or spec.package)
            write_files(work / "code" / sources.FOLDER, driver)
            for made in (work / "profiles", harness):
                made.mkdir(parents=True)
            shutil.copy(checker, harness / "checker")
        imports = found.imports.union(*map(sources.imported, driver.values()))
        toolchain.warm(imports, scratch)
        if "contention" not in spec.skip:
            toolchain.warm(imports, scratch, race=True)
        toolchain.branch(harness / "cache")
        secret.append(toolchain.programs)
        private = [*secret, harness, work / "profiles", work / "code" / sources.FOLDER]
        tools = [toolchain.root, Path(toolchain.go), toolchain.shared, Path(toolchain.modules)]
        plan |= {
            "Go": toolchain.go,
            "Version": toolchain.version,
            "Language": toolchain.language,
            "Module": found.module,
            "Code": str(work / "code"),
            "Profiles": str(work / "profiles"),
            "Harness": str(harness),
            "Private": list(map(str, private)),
            "Memory": memory,
        }
        environment = toolchain.environment(harness / "cache", harness)
        shown = [path for path in tools if path.is_absolute() and path.exists()]
        yield Stage(harness / "checker", plan, work, environment, shown, [top, *secret])


def _plan(spec: Spec, seed: str) -> dict[str, Any]:
    return {
        "Seed": seed,
        "Package": spec.package,
        "SpecName": spec.name,
        "Spec": spec.text,
        "Entries": [
            {"Name": name, "Allocations": entry.allocations, "Bytes": entry.bytes}
            for name, entry in spec.entries.items()
        ],
        "Stateful": bool(spec.model),
        "Processes": spec.processes,
        "Calls": spec.calls,
        "Workers": spec.contention.goroutines,
        "Procs": spec.contention.procs,
        "Retained": spec.heap.retained,
        "Growth": spec.heap.growth,
        "Failures": spec.failures,
        "Inside": spec.paths.inside,
        "Through": spec.paths.through,
        "Skip": spec.skipped(),
        "Patience": spec.patience,
        "Timeout": spec.timeout,
    }


def _checker(
    spec: Spec, file: StrPath, plan: dict[str, Any], toolchain: Toolchain, scratch: Path
) -> Path:
    """Built and tried out before the run, so that no fault of the spec's becomes a verdict."""
    try:
        checker = toolchain.program(sources.checker(spec, toolchain.language), "checker", scratch)
        tried = toolchain.run([checker, "try-spec"], {}, scratch, json.dumps(plan), spec.timeout)
    except CompileError as error:
        raise UsageError(f"{os.fspath(file)}: its Go does not compile:\n{error}") from None
    except subprocess.TimeoutExpired:
        late = f"its `generate` and `reference` took more than {spec.timeout:g} s"
        raise UsageError(f"{os.fspath(file)}: {late}") from None
    _raise_spec_fault(file, tried.stdout)
    if tried.returncode:
        raise UsageError(f"{os.fspath(file)}: its Go crashed:\n{tried.stderr[:2000].strip()}")
    return checker


def _raise_spec_fault(file: StrPath, results: str) -> None:
    if line := re.search(r'(?m)^\{"kind":"bad-spec".*\}$', results):
        raise UsageError(f"{os.fspath(file)}: {json.loads(line[0])['summary']}")


def _keep_profiles(result: Verification) -> None:
    """Beside the seal, for `go tool pprof`. The record has them too."""
    bundle = BundleReader(result.bundle)
    folder = os.fsencode(bundle.manifest.assignment.workspace) + b"/profiles/"
    with contextlib.suppress(OSError), agent_user.acting_as(agent_user.invoker()):
        for entry in bundle.survey("after"):
            name = entry.path.removeprefix(folder)
            if entry.blob is not None and re.fullmatch(rb"[\w.-]+\.pb\.gz", name):
                (result.bundle / "profiles").mkdir(mode=0o700, exist_ok=True)
                data = b"".join(bundle.blob(entry.blob, entry.size))
                (result.bundle / "profiles" / name.decode()).write_bytes(data)
