"""Finding out what a run's secrets are."""

import math
import time
from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter

from onlooker.bundle.event_batches import Batch, Batches
from onlooker.bundle.layout import Kind
from onlooker.bundle.manifest import Assignment
from onlooker.bundle.reader import BundleReader
from onlooker.observed.run import Run
from onlooker.progress import Progress, silent
from onlooker.redaction import patterns
from onlooker.redaction.encoded_text import TextWindow
from onlooker.redaction.secrets import Secrets, Span
from onlooker.redaction.text_extraction import StreamKey, TextExtractor, kept_files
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
    """It can go on as the record grows."""

    def __init__(self, bundle: BundleReader) -> None:
        self._bundle = bundle
        self._batches: Batches | None = Batches(bundle)
        self._secrets = secrets_of_start(bundle.manifest.assignment)
        self._read: set[int | None] = set()
        self._extractor = TextExtractor(bundle.key_log())
        self.sockets = self._extractor.sockets
        self._reached: dict[StreamKey, int] = {}
        self._notable: dict[StreamKey, list[Span]] = {}

    @classmethod
    def listening_to(cls, run: Run) -> "SecretFinder":
        """It learns from each batch as a new run reads it, and reads none itself."""
        finder = cls(run.bundle)
        finder._batches = None
        run.batches.listeners.append(finder._hear)
        return finder

    def read_events(self, progress: Progress = silent, until: float = math.inf) -> bool:
        """Returns whether it got through before the clock reached `until`. If it did not, or if
        `progress` raises, the next call goes on from there.
        """
        if batches := self._batches:
            for batch in (item for item in batches.fresh(joins=True) if isinstance(item, Batch)):
                self._hear(batch)
                progress("finding secrets", batch.number + 1, batches.count)
                if time.monotonic() > until:
                    return False
        return True

    def caught_up(self, progress: Progress = silent) -> Secrets:
        self.read_events(progress)
        for entry in (e for e in kept_files(self._bundle) if e.blob not in self._read):
            self._read.add(entry.blob)
            content = self._bundle.blob(entry.blob or 0, entry.size)
            self._learn(self._extractor.feed_kept(entry, content))
        return self._secrets

    def found_plain(self, stream: StreamKey, text: TextWindow) -> bool:
        """Whether `Secrets.learn` said so of this window of a stream's own bytes."""
        notable = self._notable.get(stream, [])
        following = bisect_right(notable, text.offset, key=itemgetter(1))
        is_notable = following < len(notable) and notable[following][0] < text.end
        return text.end <= self._reached.get(stream, 0) and not is_notable

    def _hear(self, batch: Batch) -> None:
        self._learn(self._extractor.feed(batch.events))

    def _learn(self, texts: Iterable[tuple[StreamKey, TextWindow]]) -> None:
        for stream, text in texts:
            is_plain = self._secrets.learn(text.data)
            if stream.file and not text.is_encoded:
                self._reached[stream] = text.end
                if not is_plain:
                    self._notable.setdefault(stream, []).append((text.offset, text.end))
            if stream.kind == Kind.ARGUMENTS:
                self._secrets.add_credentials(patterns.in_environment(text.data))


def secrets_in(bundle: BundleReader, progress: Progress = silent) -> Secrets:
    return SecretFinder(bundle).caught_up(progress)
