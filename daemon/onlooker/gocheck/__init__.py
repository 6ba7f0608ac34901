"""Verify Go code by how it behaves: build it and run it in the cage, against a spec."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["check_go", "draft_spec"]

if TYPE_CHECKING:
    from onlooker.gocheck.check import check_go
    from onlooker.gocheck.draft import draft_spec
else:

    def __getattr__(name: str) -> object:
        """These need Linux, while the judge loads `results` on any system."""
        if module := {"check_go": "check", "draft_spec": "draft"}.get(name):
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
