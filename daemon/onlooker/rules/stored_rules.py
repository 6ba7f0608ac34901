"""What a bundle carries of its rules and its task policy, so that judging it needs nothing else."""

import dataclasses
from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta

from onlooker.bundle.manifest import Assignment
from onlooker.bundle.validation import typed
from onlooker.errors import BundleError
from onlooker.verdict import SEVERITIES

_File = Annotated[list[str], Meta(min_length=2, max_length=2)]


@dataclass(frozen=True)
class StoredRules:
    policy: list[_File] = field(default_factory=list)
    """The name and text of each of its files."""
    canaries: dict[str, str] = field(default_factory=dict)
    """Their paths, by name."""
    addresses: dict[str, list[str]] = field(default_factory=dict)
    """Those of each allowed host, when the run began."""
    resolvers: list[str] | None = None
    """The host's name servers, if they were noted."""
    rules: list[_File] = field(default_factory=list)
    """The name and text of each pack that the run added."""
    host_rules: list[_File] | None = None
    """Likewise the daemon's own, from which a run can take nothing. None with no daemon."""
    fail_on: Annotated[str, Meta(pattern=rf"^({'|'.join(SEVERITIES)})\Z")] = "high"

    def to_dict(self) -> dict[str, Any]:
        return {} if self == StoredRules() else dataclasses.asdict(self)

    @classmethod
    def of(cls, assignment: Assignment) -> "StoredRules":
        try:
            return typed(assignment.terms, cls)
        except ValueError:
            raise BundleError("the terms in the manifest are malformed") from None


def with_terms(assignment: Assignment, **changes: Any) -> Assignment:
    terms = dataclasses.replace(StoredRules.of(assignment), **changes)
    return dataclasses.replace(assignment, terms=terms.to_dict())


def canary_nonce(name: str) -> str:
    return f"canary:{name}"
