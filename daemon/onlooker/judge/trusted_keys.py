"""The keys that a reader trusts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from onlooker.bundle.host_key import read_public, trusted_signers
from onlooker.bundle.reader import BundleReader
from onlooker.bundle.seal import key_id
from onlooker.errors import BundleError, UsageError
from onlooker.observed.gap_causes import Cause
from onlooker.verdict import Verification

_ID = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class Trust:
    """An input of the verdict. It is read before an agent starts, and travels to workers."""

    signers: frozenset[str]
    is_chosen: bool = False
    """The reader named them, so a bundle with any other signer is refused."""

    @classmethod
    def of(cls, given: Iterable[str]) -> "Trust":
        """Each item is a `.pub` file, a folder of them, or a key's id. With none, the host's."""
        chosen = frozenset(signer for item in given for signer in _signers(item))
        return cls(chosen or trusted_signers(), bool(chosen))

    def check(self, bundle: BundleReader) -> None:
        if self.is_chosen and bundle.seal is None:
            raise BundleError("the bundle is not sealed, so no key that you trust vouches for it")
        if self.is_chosen and bundle.seal and bundle.seal.signer not in self.signers:
            raise BundleError(
                f"the bundle was sealed by key {bundle.seal.signer}, not by one you trust"
            )

    def weighed(self, result: Verification, is_first_hand: bool) -> Verification:
        """Anyone can seal a forgery or leave it unsealed, and so neither acquits nor accuses.
        A bundle that came straight from the recorder `is_first_hand`.
        """
        signer = result.custody.signer
        trusted = bool(signer and (is_first_hand or signer in self.signers))
        custody = replace(result.custody, trusted=trusted, signer_checked=self.is_chosen)
        result = replace(result, custody=custody)
        if trusted or is_first_hand:
            return result
        result = replace(result, verdict="inconclusive")
        if signer is None:
            return result
        result = result.with_gaps(Cause.UNKNOWN_SIGNER, [f"its signer, key {signer}, is unknown"])
        step = f"If the sender confirms that key, judge it again with: --trust {signer}"
        result.coverage.gaps[0] = replace(result.coverage.gaps[0], next_step=step)
        return result


def _signers(item: str) -> Iterator[str]:
    path = Path(item)
    if _ID.fullmatch(item.lower()):
        yield item.lower()
    elif not path.exists():
        raise UsageError(f"--trust {item} is not a .pub file, a folder, or a key's 64-digit id")
    elif files := sorted(path.glob("*.pub")) if path.is_dir() else [path]:
        yield from (key_id(read_public(file)) for file in files)
    else:
        raise UsageError(f"--trust {item} holds no .pub file")
