"""Make an export that can be handed to someone who must not see the run's secrets."""

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

from onlooker.api.replaying import Viewing
from onlooker.api.verifying import Judge, named_log
from onlooker.custody import packing
from onlooker.errors import OnlookerError, UsageError
from onlooker.evidence import keys
from onlooker.evidence.manifest import Manifest
from onlooker.evidence.reader import Evidence
from onlooker.evidence.seal import Redaction
from onlooker.progress import Progress, silent
from onlooker.redaction import choosing, patterns, writing
from onlooker.redaction.masking import Masking
from onlooker.redaction.rejudging import fingerprint
from onlooker.redaction.secrets import MAX_VALUES
from onlooker.text import raw, read_text


def redact(
    bundle: Path,
    out: Path,
    viewing: Viewing,
    withhold: Sequence[str] = (),
    secret_files: Sequence[Path] = (),
    progress: Progress = silent,
) -> Evidence:
    """Write a pack to `out`, sealed with the user's own key, and return it opened."""
    packing.check_new(out)
    values = [value for path in secret_files for value in listed_secrets(path)]
    judge, key = viewing.judge(), keys.signing_key(keys.personal_folder())
    evidence = viewing.open(bundle, progress)
    if evidence.seal is None:
        raise UsageError(f"{bundle} is not sealed, so an export could not be tied to it")
    if evidence.seal.redaction:
        raise UsageError(f"{bundle} is redacted already: export from its original")
    result = judge.decide(evidence, named_log(viewing.log), progress)
    paths: list[str] = []

    def choose(masking: Masking) -> None:
        for value in values:
            masking.secrets.add(value, "credentials")
        paths.extend(choosing.withhold(evidence, masking, withhold) if withhold else ())
        if masking.secrets.overflowed:
            raise UsageError(f"the run has more than {MAX_VALUES:,} secrets, too many to follow")

    masking = Masking.planned(evidence, choose, progress)
    withheld = writing.tally(masking, evidence)
    manifest = writing.masked_manifest(evidence.manifest, masking.secrets)
    if not _has_usable_policy(manifest):
        given = manifest.assignment
        given = dataclasses.replace(given, terms={**given.terms, "policy": []})
        manifest = dataclasses.replace(manifest, assignment=given)
        withheld["task policies"] = 1
    statement = Redaction(
        original=evidence.envelope.decode(),
        withheld=withheld,
        paths=masking.secrets.within(paths),
        verdict=result.verdict,
        rules=[rule.id for rule in judge.rules_for(evidence.manifest.assignment)],
        findings=sorted(set(map(fingerprint, result.findings))),
    )
    with tempfile.TemporaryDirectory(prefix=".onlooker-", dir=out.parent) as folder:
        writing.write(evidence, manifest, masking, statement, key, Path(folder))
        packing.pack(Evidence(Path(folder)), out)
    return Evidence(out)


def _has_usable_policy(manifest: Manifest) -> bool:
    """A mask may break its YAML, or take a nonce that it names. No one could judge it then."""
    try:
        Judge((), "high", None, (), ()).rules_for(manifest.assignment)
    except OnlookerError:
        return False
    return True


def listed_secrets(path: Path) -> list[bytes]:
    lines = [raw(line.strip()) for line in read_text(path, "list of secrets").splitlines()]
    for number, line in enumerate(lines, 1):
        if 0 < len(line) < patterns.SHORTEST:
            raise UsageError(
                f"{path}:{number}: a secret must have at least {patterns.SHORTEST} bytes"
            )
    return list(filter(None, lines))
