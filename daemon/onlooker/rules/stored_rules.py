"""What a bundle carries of its rules and its task policy, so that judging it needs nothing else."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from onlooker.bundle.manifest import Assignment
from onlooker.errors import BundleError
from onlooker.verdict import SEVERITIES

GO_SEED = "check-go:seed"
"""The nonce that marks a run of `check-go`, and from which its inputs were made."""


@dataclass(frozen=True)
class Terms:
    policy: list[list[str]] = field(default_factory=list)
    """The name and text of each of its files."""
    canaries: dict[str, str] = field(default_factory=dict)
    """Their paths, by name."""
    addresses: dict[str, list[str]] = field(default_factory=dict)
    """Those of each allowed host, when the run began."""
    resolvers: list[str] | None = None
    """The host's name servers, if they were noted."""
    rules: list[list[str]] = field(default_factory=list)
    """The name and text of each pack that the run added."""
    host_rules: list[list[str]] | None = None
    """Likewise the daemon's own, from which a run can take nothing. None with no daemon."""
    fail_on: str = "high"

    def to_dict(self) -> dict[str, Any]:
        return {} if self == Terms() else dataclasses.asdict(self)

    @classmethod
    def of(cls, assignment: Assignment) -> "Terms":
        try:
            terms = cls(**assignment.terms)
            files = [*terms.policy, *terms.rules, *(terms.host_rules or ())]
            SEVERITIES.index(terms.fail_on)
            texts = [
                *(text for name, content in files for text in (name, content)),
                *terms.canaries.values(),
                *(address for some in terms.addresses.values() for address in some),
                *(terms.resolvers or ()),
            ]
            "".join(texts)
        except (TypeError, ValueError, AttributeError):
            raise BundleError("the terms in the manifest are malformed") from None
        return terms


def with_terms(assignment: Assignment, **changes: Any) -> Assignment:
    terms = dataclasses.replace(Terms.of(assignment), **changes)
    return dataclasses.replace(assignment, terms=terms.to_dict())


def canary_nonce(name: str) -> str:
    return f"canary:{name}"
