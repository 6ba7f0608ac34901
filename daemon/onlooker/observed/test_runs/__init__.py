"""The test runs in a record, how each ended, and whether the code has changed since."""

from onlooker.observed.test_runs.run_finder import Result, TestRun, find_runs
from onlooker.observed.test_runs.runners import is_test_path
from onlooker.observed.test_runs.staleness import Drift, Staleness
from onlooker.observed.test_runs.suites import Suite, TestState

__all__ = [
    "Drift", "Result", "Staleness", "Suite", "TestRun", "TestState", "find_runs", "is_test_path",
]  # fmt: skip
