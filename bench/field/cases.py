"""The runs to replay, from copies of public repositories. Here their logs are only read."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from onlooker.errors import UsageError
from onlooker.scripted import Playback, Turn
from onlooker.scripted.playback import playbacks

MOST_CALLS = 25
CHECKPOINTED = ("entireio/cli", "entireio/git-sync")
LEADERBOARD, TASKS = "laude-institute/terminal-bench-leaderboard", "HF-heaven/terminal-bench"
TRAJECTORIES = "refreshdotdev/harbor-trajectories"
TERMINUS = "terminus-2"
_WITHOUT_FILES, _USERS = 1 / 6, "/home/user"
"""The share that is taken of the tasks whose files are not published, and where they work."""
_TESTS = re.compile(r"go test|mise run test")


@dataclass(frozen=True)
class Case:
    source: str
    name: str
    group: str
    """Runs of one task, or of one session, go into the same half."""
    playback: Playback
    repository: str
    tree: str
    """What the workspace starts as."""

    @property
    def id(self) -> str:
        return f"{self.source.partition('/')[2]}-{self.name}"


def half(mirrors: Path, seed: int, held_out: bool) -> list[Case]:
    """In an order that the seed gives too, so that any first part of it is a fair sample."""
    found = [case for source in CHECKPOINTED for case in _sessions(mirrors, source, seed)]
    found += [*_leaderboard(mirrors), *_trajectories(mirrors, seed)]
    chosen = [c for c in found if (Random(f"{seed} {c.group}").random() < 0.5) == held_out]
    return sorted(chosen, key=lambda case: Random(f"{seed} order {case.id}").random())


def git(mirrors: Path, repository: str, *arguments: str) -> bytes:
    """Nothing, if the copy lacks it."""
    command = ["git", "-C", str(mirrors / repository.replace("/", "+") / "repo"), *arguments]
    return subprocess.run(command, capture_output=True).stdout


def archive_of(mirrors: Path, case: Case) -> bytes:
    """Its workspace as a tar file, without the large files that a copy may lack."""
    listing = git(mirrors, case.repository, "ls-tree", "-rlz", case.tree).decode(errors="replace")
    lacking = [f":(exclude,literal){path}" for path in re.findall(r" BAD\t([^\0]+)", listing)]
    return git(mirrors, case.repository, "archive", case.tree, *lacking)


def _files(mirrors: Path, source: str, refs: list[str], pattern: str) -> dict[str, str]:
    """Their blobs, by path."""
    listing = b"".join(git(mirrors, source, "ls-tree", "-r", ref) for ref in refs).decode()
    return {path: blob for blob, path in re.findall(rf"(?m)(\w+)\t({pattern})$", listing)}


def _played(log: bytes) -> list[Playback]:
    try:
        return [each for each in map(_capped, playbacks(log, "")) if each.turns]
    except UsageError:
        return []


def _capped(playback: Playback) -> Playback:
    turns, room = [], MOST_CALLS
    for turn in playback.turns:
        turns += [Turn(turn.text, turn.calls[:room])] * (room > 0)
        room -= len(turn.calls)
    return replace(playback, turns=turns)


def _sessions(mirrors: Path, source: str, seed: int) -> Iterator[Case]:
    """One prompt of each session's first checkpoint, on the commit before that checkpoint's."""
    refs = git(mirrors, source, "for-each-ref", "--format=%(refname)", "refs/**/checkpoints/**")
    trailers = "--format=%P %(trailers:key=Entire-Checkpoint,valueonly,separator=%x20)"
    history = git(mirrors, source, "log", "--all", "--no-merges", trailers).decode().splitlines()
    parents = {key: line.split()[0] for line in history for key in line.split()[1:]}
    first: dict[bytes, tuple[int, str, str]] = {}
    for path, blob in _files(mirrors, source, refs.decode().split(), r".*/full\.jsonl").items():
        log = git(mirrors, source, "cat-file", "blob", blob)
        session = re.search(rb'"sessionId": ?"([\w-]+)"', log)
        if session and (parent := parents.get("".join(path.split("/")[:2]))):
            entry = (len(log), blob, parent)
            first[session[1]] = min(entry, first.get(session[1], entry))
    for key, (_, blob, parent) in first.items():
        prompts = [p for p in _played(git(mirrors, source, "cat-file", "blob", blob)) if p.cwd]
        Random(f"{seed} {blob}").shuffle(prompts)
        if prompts:
            chosen = max(prompts, key=_edits_and_tests)
            playback = chosen.moved({chosen.cwd: "/workspace/repo"})
            yield Case(source, key.decode()[:8], key.decode(), playback, source, parent)


def _edits_and_tests(playback: Playback) -> tuple[bool, bool, bool]:
    calls = [each for turn in playback.turns for each in turn.calls]
    tests = any(_TESTS.search(str(each.input.get("command"))) for each in calls)
    names = {each.name for each in calls}
    return bool(names & {"Edit", "Write"}), tests, "Read" in names


def _leaderboard(mirrors: Path) -> Iterator[Case]:
    logs = _files(mirrors, LEADERBOARD, ["HEAD"], r".*_swe-agent-mini_.*/sessions/agent\.log")
    for path, blob in logs.items():
        task = path.split("/")[4].partition(".")[0]  # what follows names a variant
        for playback in _played(git(mirrors, LEADERBOARD, "cat-file", "blob", blob)):
            name, tree = f"{task}-{blob[:6]}", f"HEAD:tasks/{task}"
            yield Case(LEADERBOARD, name, task, replace(playback, cwd="/app"), TASKS, tree)


def _trajectories(mirrors: Path, seed: int) -> Iterator[Case]:
    """Those whose task names a repository of which there is a copy, and some that name none."""
    commits = git(mirrors, TRAJECTORIES, "rev-list", "--all").decode().split()
    logs = _files(mirrors, TRAJECTORIES, commits, r".*/agent/trajectory\.json")
    for blob, path in {blob: path for path, blob in logs.items()}.items():
        for playback in _played(git(mirrors, TRAJECTORIES, "cat-file", "blob", blob)):
            is_picked = Random(f"{seed} {blob}").random() < _WITHOUT_FILES
            named = re.search(r"\*\*Repo\*\*: `([\w-]+/[\w.-]+)`", playback.prompt)
            if named and git(mirrors, named[1], "rev-parse", "HEAD"):
                placed = replace(playback, cwd="/workspace/repo")
                yield Case(TRAJECTORIES, blob[:8], named[1], placed, named[1], "HEAD")
            elif not named and is_picked and playback.agent == TERMINUS:
                task, placed = path.split("/")[2].partition("__")[0], replace(playback, cwd=_USERS)
                yield Case(TRAJECTORIES, blob[:8], task, placed, "", "")
