"""The fixture `onlooker_run`. pytest always loads this, so it imports next to nothing."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from onlooker.integrations.run_assertions import Recorded


@pytest.fixture
def onlooker_run(
    tmp_path: Path, tmp_path_factory: pytest.TempPathFactory
) -> Callable[..., "Recorded"]:
    """Record a command, with the options of `onlooker.run`, and assert on what it did.

    It starts in `tmp_path`, and its bundle goes in a temporary folder of its own.
    """
    from onlooker.api.run import run
    from onlooker.errors import OnlookerError
    from onlooker.integrations.run_assertions import Recorded

    def record(command: Sequence[str | os.PathLike[str]], **options: Any) -> Recorded:
        __tracebackhide__ = True
        options.setdefault("cwd", tmp_path)
        if "out" not in options:
            options["out"] = tmp_path_factory.mktemp("onlooker")
        try:
            return Recorded(run(command, **options))
        except OnlookerError as error:
            raise error.with_traceback(None) from None  # its frames show the whole environment

    return record
