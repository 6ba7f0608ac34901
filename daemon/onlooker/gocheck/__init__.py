"""Verify Go code by how it behaves: build it and run it in the cage, against a spec."""

from onlooker.gocheck.check import check_go
from onlooker.gocheck.draft import draft_spec

__all__ = ["check_go", "draft_spec"]
