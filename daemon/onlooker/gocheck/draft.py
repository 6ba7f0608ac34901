"""A first spec, drafted from a package's declarations. None of its code is run."""

import os
from pathlib import Path

from onlooker.errors import UsageError
from onlooker.gocheck import candidate, sources
from onlooker.gocheck.toolchain import Toolchain
from onlooker.recorder import agent_user
from onlooker.text import StrPath


def draft_spec(folder: StrPath, go: StrPath | None = None) -> str:
    """The text of a spec for the package in `folder`, with a TODO wherever it takes thought."""
    top, user = candidate.folder_of(folder), agent_user.invoker()
    root = candidate.root_of(top)
    if root is None or not (module := candidate.module_of(root)):
        raise UsageError(f"{os.fspath(folder)} is not in a Go module: there is no go.mod")
    toolchain = Toolchain(go, user)
    with agent_user.scratch_folder(user, "onlooker-go-") as scratch:
        drafter = toolchain.program(sources.harness("draft"), "draft", scratch)
        drafted = toolchain.run([drafter, Path(module, top.relative_to(root))], {}, top)
    if drafted.returncode:
        raise UsageError(f"cannot draft a spec for {os.fspath(folder)}: {drafted.stderr.strip()}")
    return drafted.stdout
