"""Which bytes of a bundle to mask, and which streams to withhold because a mask would not do.

The secrets were learned while the run was read. A secret can occur before the place that shows
what it is, so the bytes are then searched for them. What a mask or an encoding touches is searched
once more, as it will be shown.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import tee

from onlooker.bundle.decode import JOINED
from onlooker.bundle.event_batches import Batch
from onlooker.bundle.events import FileId, Transfer
from onlooker.bundle.frames import DiskEntry, Loss
from onlooker.bundle.layout import NOT_PAYLOADS, Flag, Kind
from onlooker.observed.files.content import Content, Origin
from onlooker.observed.run import Run
from onlooker.progress import Progress, silent
from onlooker.protocols.tls import PLAINTEXT_LOG
from onlooker.redaction.discovery import SecretFinder
from onlooker.redaction.encoded_text import EncodingSearch, TextWindow, reveals
from onlooker.redaction.opened_tls import opened_tls
from onlooker.redaction.secrets import Patch, Span, masked, merged, patched
from onlooker.redaction.text_extraction import StreamKey, TextExtractor, kept_files, key_of


class MaskPlan:
    """Secrets, and files to withhold, can be added until `settle`."""

    def __init__(self, run: Run, finder: SecretFinder) -> None:
        """`finder` has heard all of the run."""
        self._run, self._bundle, self._finder = run, run.bundle, finder
        self.secrets = finder.caught_up()
        self.spans: dict[tuple[FileId, int, int], list[Span]] = {}
        self.patches: dict[tuple[FileId, int, int], list[Patch]] = {}
        self.plaintext: dict[int, bytes] = {}
        """By event, what stands in place of the bytes of a connection whose TLS was opened."""
        self._opened: set[FileId] = set()
        self.tls_secrets: set[int] = set()
        """The events that held one."""
        self.withheld: dict[FileId, str] = {}
        """With the reason for each."""

    def settle(self, progress: Progress = silent) -> None:
        self.plaintext, self._opened = opened_tls(self._run)
        self.secrets.give_tokens()
        self._withhold_leaks(*self._find(progress), progress)

    def _find(self, progress: Progress) -> tuple[set[FileId], set[FileId]]:
        """Returns the files that may still give a secret away, and those written out of order."""
        secrets, batches, extractor = self.secrets, self._run.batches, TextExtractor(decodes=False)
        found: dict[StreamKey, list[Span]] = defaultdict(list)
        tokens: dict[StreamKey, set[Patch]] = defaultdict(set)
        speakers: dict[tuple[FileId, int], int] = {}
        doubtful = set(self._finder.sockets)
        again = (batches.again(number, joins=True) for number in range(len(batches.places)))
        kept = kept_files(self._bundle)
        for key, text in self._texts(extractor, self.batches(again), kept, "masking", progress):
            if not key.file:
                continue
            is_shared = speakers.setdefault((key.file, key.kind), key.pid) != key.pid
            if is_shared or key.kind >= Kind.TLS_READ:
                doubtful.add(key.file)
            if text.is_encoded:
                if key.file not in doubtful and reveals(text.data, secrets):
                    doubtful.add(key.file)
                continue
            is_as_learned = key.file not in self._opened
            is_plain = is_as_learned and self._finder.found_plain(key, text)
            if spans := secrets.spans(text.data, is_plain):
                at = text.offset
                found[key] += ((at + low, at + high) for low, high in spans)
                tokens[key].update((at + low, token) for low, token in secrets.patches(text.data))
                doubtful.add(key.file)
        self.patches = {key: sorted(patches) for key, patches in tokens.items()}
        self.spans = {key: merged(spans) for key, spans in found.items()}
        return doubtful | extractor.opaque() | extractor.scattered, extractor.scattered

    def _withhold_leaks(
        self, doubtful: set[FileId], scattered: set[FileId], progress: Progress
    ) -> None:
        extractor = TextExtractor(PLAINTEXT_LOG, by_process=False)
        extractor.sockets |= self._finder.sockets
        files = {file: Content() for file in scattered}

        def own(batch: Batch) -> Batch:
            pieces = (e for e in batch.events if type(e) is Transfer and e.file in doubtful)
            return Batch(batch.number, [p for p in pieces if p.kind not in NOT_PAYLOADS])

        def placed(batches: Iterable[Batch]) -> Iterator[Batch]:
            for batch in batches:
                for piece in batch.events if files else ():
                    if type(piece) is Transfer and piece.kind == Kind.WRITE and piece.file in files:
                        start = max(piece.position, 0) + piece.at
                        files[piece.file].put(start, piece.data, Origin.OBSERVED)
                yield batch

        batches = placed(self.batches(map(own, self._run.batches_of(doubtful))))
        kept = (entry for entry in kept_files(self._bundle) if key_of(entry).file in doubtful)
        texts = self._texts(extractor, batches, kept, "checking the masks", progress)
        leaking = {key.file for key, text in texts if key.file and reveals(text.data, self.secrets)}
        for file, content in files.items():
            layers = EncodingSearch()
            chunks = (c for span in content.ranges(Origin.OBSERVED) for c in content.chunks(*span))
            if any(reveals(text.data, self.secrets) for c in chunks for text in layers.feed(c)):
                leaking.add(file)
        self.withheld = (
            dict.fromkeys(extractor.opaque(), "streams that could not be searched")
            | dict.fromkeys(leaking, "streams with an encoded secret")
            | self.withheld
        )

    def batches(self, batches: Iterable[Batch | Loss]) -> Iterator[Batch]:
        """With their payloads masked or gone. Names are left for `secrets.mask`."""
        offsets: Counter[tuple[FileId, int, int]] = Counter()
        touched = {file for file, _, _ in self.spans} | set(self.withheld)

        def mask(piece: Transfer) -> Transfer:
            if piece.kind == Kind.TLS_SECRET:
                self.tls_secrets.add(piece.seq)
                return piece._replace(flags=piece.flags | Flag.MASKED, data=b"")
            if piece.file in self.withheld and piece.kind != Kind.ARGUMENTS:
                flags = piece.flags | Flag.MASKED if piece.data else piece.flags
                return piece._replace(flags=flags, data=b"")
            key = (piece.file, piece.pid, piece.kind)
            data = self._masked(self.plaintext.get(piece.seq, piece.data), key, offsets[key])
            offsets[key] += len(data)
            return piece if data is piece.data else piece._replace(data=data)

        for item in batches:
            if isinstance(item, Batch):
                events = [
                    mask(event)
                    if type(event) is Transfer
                    and (event.file in touched or self.plaintext or event.kind == Kind.TLS_SECRET)
                    else event
                    for event in item.events
                ]
                yield Batch(item.number, events)

    def altered(self, changed: set[int]) -> Iterator[Transfer]:
        """The masked pieces of the files that have a mask. Before a piece is given, `changed`
        gains its number if the mask changes it. Of the others, some are left out.
        """
        files = {file for file, _, kind in self.spans if kind not in NOT_PAYLOADS} | self._opened
        files -= self.withheld.keys()
        originals, copies = tee(self._run.batches_of(files))
        for batch, shown in zip(originals, self.batches(copies), strict=True):
            for piece, result in zip(batch.events, shown.events, strict=True):
                if type(piece) is not Transfer or piece.file not in files:
                    continue
                assert type(result) is Transfer
                if not piece.flags & JOINED:
                    changed.update([piece.seq] * (result.data != piece.data))
                    yield from [result] * (piece.kind not in NOT_PAYLOADS)
                elif result.data != piece.data:
                    yield from self._apart(result, batch.number, changed)

    def _apart(self, joined: Transfer, batch: int, changed: set[int]) -> Iterator[Transfer]:
        at = 0
        for piece in self._run.batches.touching(batch, joined.file):
            if type(piece) is Transfer and piece.seq >= joined.seq and at < joined.length:
                data, at = joined.data[at : at + piece.length], at + piece.length
                if data != piece.data:
                    changed.add(piece.seq)
                    yield piece._replace(data=data)

    def kept(self, entry: DiskEntry) -> Iterator[bytes]:
        """The content that a survey kept. Nothing if it is withheld."""
        key, offset = key_of(entry), 0
        if entry.blob is None or key.file in self.withheld:
            return
        for piece in self._bundle.blob(entry.blob, entry.size):
            yield self._masked(piece, key, offset)
            offset += len(piece)

    def _masked(self, data: bytes, key: tuple[FileId, int, int], offset: int) -> bytes:
        starred = masked(data, self.spans.get(key, []), offset)
        return patched(starred, self.patches.get(key, []), offset)

    def _texts(
        self,
        extractor: TextExtractor,
        batches: Iterable[Batch],
        kept: Iterable[DiskEntry],
        task: str,
        progress: Progress,
    ) -> Iterable[tuple[StreamKey, TextWindow]]:
        for batch in batches:
            progress(task, batch.number + 1, self._run.batches.count)
            yield from extractor.feed(batch.events)
        for entry in kept:
            yield from extractor.feed_kept(entry, self.kept(entry))
