"""Onlooker checks an agent's log against what the Linux kernel saw.

>>> result = onlooker.run(["claude", "-p"], brief="task.md")
>>> result.verdict
'verified'
>>> onlooker.open_bundle(result.bundle).read_file("report.md")
"""

import importlib
from typing import TYPE_CHECKING

from onlooker.errors import BundleError, HostError, OnlookerError, RuleError, UsageError

if TYPE_CHECKING:
    from onlooker.api.async_run import arun
    from onlooker.api.bundle import Bundle, open_bundle
    from onlooker.api.run import run
    from onlooker.api.verify import verify
    from onlooker.verdict import Finding, Verdict, Verification

__version__ = "0.1.0"
__all__ = [
    "Bundle",
    "BundleError",
    "Finding",
    "HostError",
    "OnlookerError",
    "RuleError",
    "UsageError",
    "Verdict",
    "Verification",
    "arun",
    "open_bundle",
    "run",
    "verify",
]

# Imported on first use: the recorder is root and must load none of them, and `run` starts sooner.
_HOMES = {
    "Bundle": "api.bundle",
    "Finding": "verdict",
    "Verdict": "verdict",
    "Verification": "verdict",
    "arun": "api.async_run",
    "open_bundle": "api.bundle",
    "run": "api.run",
    "verify": "api.verify",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'onlooker' has no attribute {name!r}")
        from onlooker.import_path import own_imports

        with own_imports():
            return getattr(importlib.import_module(f"onlooker.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
