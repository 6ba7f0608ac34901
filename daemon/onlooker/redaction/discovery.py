"""Finding out what a run's secrets are."""

from collections.abc import Iterable

from onlooker.bundle.batches import Batch, Batches
from onlooker.bundle.layout import Kind
from onlooker.bundle.manifest import Assignment
from onlooker.bundle.reader import BundleReader
from onlooker.progress import Progress, silent
from onlooker.redaction import patterns
from onlooker.redaction.encoded_text import TextWindow
from onlooker.redaction.secrets import Secrets
from onlooker.redaction.texts import StreamKey, TextExtractor, kept_files
from onlooker.text import raw


def secrets_of_start(given: Assignment, environments: Iterable[bytes] = ()) -> Secrets:
    """Those in the command, its brief and its variables."""
    # A nonce that Onlooker made is no secret, but one that the user planted may be a real key.
    made = (value for value in given.nonces.values() if value in (given.brief or ""))
    secrets = Secrets(map(raw, [*made, f"{given.workspace}/"]))
    secrets.learn(raw("\0".join([*given.argv, given.brief or "", *given.nonces.values()])))
    for block in environments:
        secrets.learn_environment(block)
    return secrets


class SecretFinder:
    """It reads a record once, and can go on as the record grows."""

    def __init__(self, bundle: BundleReader) -> None:
        self._bundle, self._batches = bundle, Batches(bundle)
        self._secrets = secrets_of_start(bundle.manifest.assignment)
        self._read: set[int | None] = set()
        self._extractor = TextExtractor(bundle.key_log())

    def caught_up(self, progress: Progress = silent) -> Secrets:
        for batch in (item for item in self._batches.fresh(joins=True) if isinstance(item, Batch)):
            progress("finding secrets", batch.number + 1, self._batches.count)
            self._learn(self._extractor.feed(batch.events))
        for entry in (e for e in kept_files(self._bundle) if e.blob not in self._read):
            self._read.add(entry.blob)
            content = self._bundle.blob(entry.blob or 0, entry.size)
            self._learn(self._extractor.feed_kept(entry, content))
        return self._secrets

    def _learn(self, texts: Iterable[tuple[StreamKey, TextWindow]]) -> None:
        for stream, text in texts:
            self._secrets.learn(text.data)
            if stream.kind == Kind.ARGUMENTS:
                self._secrets.add_credentials(patterns.in_environment(text.data))


def secrets_in(bundle: BundleReader, progress: Progress = silent) -> Secrets:
    return SecretFinder(bundle).caught_up(progress)
