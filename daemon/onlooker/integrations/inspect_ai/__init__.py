"""Onlooker in Inspect AI. A task that has the scorer `verdict` has its samples recorded."""

from importlib.util import find_spec

from onlooker.errors import UsageError

if find_spec("inspect_ai") is None:
    raise UsageError("this needs Inspect AI: pip install '.[inspect]'")

from onlooker.integrations.inspect_ai.scorer import verdict

__all__ = ["verdict"]
