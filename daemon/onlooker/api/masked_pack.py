"""Make a pack that can be handed to someone who must not see the run's secrets."""

import dataclasses
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from onlooker.api.verify import Judge, named_log
from onlooker.api.views import Viewing
from onlooker.bundle import host_key, pack
from onlooker.bundle import seal as seals
from onlooker.bundle.folder_or_pack import members
from onlooker.bundle.manifest import Manifest
from onlooker.bundle.reader import BundleReader
from onlooker.errors import OnlookerError, UsageError
from onlooker.garbage_collection import collector_paused
from onlooker.judge.client.logs import NamedLog
from onlooker.progress import Progress, silent
from onlooker.redaction import masked_bundle, patterns, withheld_files
from onlooker.redaction.discovery import SecretFinder
from onlooker.redaction.mask_plan import MaskPlan
from onlooker.redaction.masked_judgement import NO_POLICY, fingerprint
from onlooker.redaction.secrets import MAX_VALUES
from onlooker.rules.stored_rules import with_terms
from onlooker.text import raw, read_text


class PackOptions(NamedTuple):
    """What to leave out besides the secrets that are found."""

    files: Sequence[str] = ()
    values: Sequence[bytes] = ()
    hides_host: bool = False
    """Unless it does, root seals the pack with the host's key."""


def write_redacted(
    reader: BundleReader,
    out: Path,
    viewing: Viewing,
    options: PackOptions,
    progress: Progress = silent,
) -> seals.Seal:
    """Write a pack to `out`, sealed with the user's own key, and return its seal."""
    pack.check_new(out)
    if reader.seal and reader.seal.redaction:
        raise UsageError(f"{reader.path} is masked already: start from its original")
    is_hosts = not options.hides_host and os.name == "posix" and os.geteuid() == 0
    with tempfile.TemporaryDirectory(prefix=".onlooker-", dir=out.parent) as name:
        folder, log = Path(name), named_log(viewing.log)
        seal = write_masked(reader, folder, viewing.judge(), log, options, progress)
        key = host_key.signing_key(None if is_hosts else host_key.personal_folder())
        (folder / seals.FILE_NAME).write_bytes(signed := seal.signed_by(key))
        pack.write_pack(members(folder).values(), out)
    return seals.Seal.opened(signed)


def write_masked(
    reader: BundleReader,
    folder: Path,
    judge: Judge,
    log: NamedLog | None,
    options: PackOptions,
    progress: Progress = silent,
) -> seals.Seal:
    """Returns the seal for the caller to sign, which vouches for the original too."""
    judge.trust.check(reader)
    with collector_paused():
        run, watch = judge.begin(reader, log)
        finder = SecretFinder.listening_to(run)
        result = judge.conclude(run.read(progress).close(), watch, log).result
    if result.custody.signer and not result.custody.trusted:
        raise UsageError(
            "your seal would vouch for a bundle whose signer is unknown; if you trust that key,"
            f" add: --trust {result.custody.signer}"
        )
    masking, given = MaskPlan(run, finder), judge.assignment_of(reader)
    masking.secrets.add_credentials(options.values)
    paths = withheld_files.withhold(run, masking, options.files) if options.files else []
    if masking.secrets.overflowed:
        raise UsageError(f"the run has more than {MAX_VALUES:,} secrets, too many to follow")
    masking.settle(progress)
    withheld = masked_bundle.tally(masking, reader)
    host = reader.manifest.host | ({"name": "withheld"} if options.hides_host else {})
    manifest = dataclasses.replace(reader.manifest, assignment=given, host=host)
    manifest = masked_bundle.masked_manifest(manifest, masking.secrets)
    if not _has_usable_rules(manifest):
        bare = with_terms(manifest.assignment, policy=[], rules=[], host_rules=None)
        manifest, withheld[NO_POLICY] = dataclasses.replace(manifest, assignment=bare), 1
    statement = seals.Redaction(
        original=reader.envelope.decode(),
        withheld=withheld,
        paths=masking.secrets.within(paths),
        verdict=result.verdict,
        rules=[rule.id for rule in judge.rules_for(given)],
        findings=sorted(set(map(fingerprint, result.findings))),
    )
    return masked_bundle.write(reader, manifest, masking, statement, folder)


def _has_usable_rules(manifest: Manifest) -> bool:
    """A mask may break their YAML, or take a nonce that they name. No one could judge it then."""
    try:
        Judge().rules_for(manifest.assignment)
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
