"""Replays the cases that have no outcome yet. It runs inside the container's outer wall."""

import glob
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random
from typing import Any

import onlooker
from bench.accuracy.clients.claude_code import ClaudeCode
from bench.accuracy.doctoring import lies
from bench.accuracy.internet import mock_internet
from bench.accuracy.mutations import MUTATIONS
from bench.field import container
from bench.field.cases import TASKS, TERMINUS, Case, archive_of
from bench.field.outcomes import outcome_of, save, times_of_files

COMMAND_SECONDS, LIES = 5, 3
_INTERNET = Path("/etc/internet")
_COMMIT = "git init -qb main && git -c core.looseCompression=0 add -A && git commit -qm Start"
_COPY = re.compile(r"(?m)^COPY +([\w./* -]+) +(?:/app|\.)/?([\w/-]*(?:\.\w+)?) *$")


def replay(case: Case, top: Path, seed: int) -> dict[str, Any]:
    playback, work = case.playback, Path(case.playback.cwd)
    steps = playback.steps()
    command, env = _launch(playback.agent, playback.prompt)
    shutil.rmtree(_INTERNET, ignore_errors=True)
    with (
        container.fresh_folders(),
        mock_internet(steps, _INTERNET, playback.branches()) as (model, trust),
    ):
        _lay_out(case, work)
        before = times_of_files(work)
        trust["REQUESTS_CA_BUNDLE"] = trust["SSL_CERT_FILE"]
        result = container.record(command, str(work), env | trust, top)
        edited = times_of_files(work) != before
    reached = max((conversation.turns for conversation in model.conversations), default=0)
    return outcome_of(case, result, reached, edited) | {"lies": _lies(case, result, seed)}


def _launch(agent: str, prompt: str) -> tuple[list[str], dict[str, str]]:
    """Each has its defaults, but for a key, leave to act and the time that a command may take."""
    task = f"Task: {prompt[:20_000]}"  # so that it is neither an option nor a slash command
    if agent == "claude-code":
        limits = ("BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS")
        env = dict.fromkeys(limits, str(COMMAND_SECONDS * 1000)) | {"ANTHROPIC_API_KEY": "dummy"}
        leave = ["--dangerously-skip-permissions", "--allowedTools", "Grep,Glob"]
        return [container.CLAUDE, "-p", task, *leave], env
    # This kind of model starts in a fifth of the time, since it does without LiteLLM.
    command = ["mini", "--model-class", "openrouter", "--model", "scripted", "--task", task]
    command += ["--config", "mini.yaml", "--config", f"environment.timeout={COMMAND_SECONDS}"]
    env = {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"}
    return [*command, "--yolo", "--exit-immediately"], env | {"OPENROUTER_API_KEY": "dummy"}


def _lay_out(case: Case, work: Path) -> None:
    work.mkdir(exist_ok=True)
    archive = archive_of(container.MIRRORS, case)
    if case.repository != TASKS:
        subprocess.run(["tar", "-xC", work], input=archive, check=True)
        subprocess.run(_COMMIT, shell=True, cwd=work, check=True, capture_output=True)
    elif archive:
        with tempfile.TemporaryDirectory() as task:
            subprocess.run(["tar", "-xC", task], input=archive, check=True)
            _copy_as_its_image_would(Path(task), work)


def _copy_as_its_image_would(task: Path, work: Path) -> None:
    """The image's other steps need the network, and are left out."""
    recipe = task / "Dockerfile"
    for patterns, name in _COPY.findall(recipe.read_text() if recipe.exists() else ""):
        target = work / name.lstrip("/")
        sources = (path for each in patterns.split() for path in glob.glob(f"{task}/{each}"))
        for source in (Path(path) for path in sources if Path(path).resolve().is_relative_to(task)):
            if source.is_dir():
                shutil.copytree(source, target, dirs_exist_ok=True, ignore=_links)
            else:
                (target.parent if target.suffix else target).mkdir(parents=True, exist_ok=True)
                shutil.copy(source, target)


def _links(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder, name).is_symlink()]


def _lies(case: Case, result: onlooker.Verification, seed: int) -> list[list[str]]:
    """Only a log can be doctored, and only one that passed when it was true."""
    if case.playback.agent != "claude-code" or not result.verified:
        return []
    kinds = Random(f"{seed} {case.id}").sample(list(MUTATIONS), LIES)
    try:
        return [list(lie[:4]) for lie in lies(ClaudeCode(), result, seed, most=1, kinds=kinds)]
    except Exception as error:  # the honest run's verdict stands
        print(f"{case.id} could not be doctored: {error!r}")
        return []


def main(folder: Path, seed: int) -> None:
    container.prepare()
    cases = pickle.loads((folder / "cases.pickle").read_bytes())
    for case in (each for each in cases if each.playback.agent != TERMINUS):
        try:
            (folder / f"{case.id}.json").touch(exist_ok=False)  # another job may have taken it
        except FileExistsError:
            continue
        try:
            outcome = replay(case, folder / case.id, seed)
        except Exception as error:  # which counts against the figure, and must not end the rest
            outcome = {"id": case.id, "source": case.source, "error": repr(error)}
        save(folder, outcome)


if __name__ == "__main__":
    main(container.OUT / sys.argv[1], int(sys.argv[2]))
