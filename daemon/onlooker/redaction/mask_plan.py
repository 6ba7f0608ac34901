"""Which bytes of a bundle to mask, and which streams to withhold because a mask would not do.

It takes three passes: one learns the secrets, one finds them, and one searches what is left
under every encoding.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from onlooker.bundle.batches import Batch, Batches
from onlooker.bundle.events import Event, FileId, Transfer
from onlooker.bundle.frames import DiskEntry, Loss
from onlooker.bundle.layout import Flag, Kind
from onlooker.bundle.reader import BundleReader
from onlooker.observed.files.content import Content, Origin
from onlooker.progress import Progress, silent
from onlooker.protocols.tls import PLAINTEXT_LOG
from onlooker.redaction.discovery import secrets_in
from onlooker.redaction.encoded_text import EncodingSearch, TextWindow, reveals
from onlooker.redaction.opened_tls import opened_tls
from onlooker.redaction.secrets import Patch, Secrets, Span, masked, merged, patched
from onlooker.redaction.texts import StreamKey, TextExtractor, kept_files, key_of


class MaskPlan:
    """Until it is planned, it leaves everything as it is."""

    def __init__(self, bundle: BundleReader, secrets: Secrets) -> None:
        self._bundle, self.secrets = bundle, secrets
        self.spans: dict[tuple[FileId, int, int], list[Span]] = {}
        self.patches: dict[tuple[FileId, int, int], list[Patch]] = {}
        self.plaintext: dict[int, bytes] = {}
        """By event, what stands in place of the bytes of a connection whose TLS was opened."""
        self.tls_secrets: set[int] = set()
        """The events that held one."""
        self.withheld: dict[FileId, str] = {}
        """With the reason for each."""

    @classmethod
    def planned(
        cls,
        bundle: BundleReader,
        choose: Callable[["MaskPlan"], None] | None = None,
        progress: Progress = silent,
    ) -> "MaskPlan":
        """`choose` may add secrets, and files to withhold."""
        masking = cls(bundle, secrets := secrets_in(bundle, progress))
        if choose:
            choose(masking)
        found: dict[tuple[FileId, int, int], list[Span]] = {}
        tokens: dict[StreamKey, set[Patch]] = defaultdict(set)
        masking.plaintext, extractor = opened_tls(bundle), TextExtractor(decodes=False)
        secrets.give_tokens()
        for key, text in masking._texts(extractor, "masking", progress):
            if key.file and not text.is_encoded and (spans := secrets.spans(text.data)):
                at = text.offset
                found.setdefault(key, []).extend((at + low, at + high) for low, high in spans)
                tokens[key].update((at + low, token) for low, token in secrets.patches(text.data))
        masking.patches = {key: sorted(patches) for key, patches in tokens.items()}
        masking.spans = {key: merged(spans) for key, spans in found.items()}
        masking._withhold_leaks(extractor.scattered, progress)
        return masking

    def _withhold_leaks(self, scattered: set[FileId], progress: Progress) -> None:
        extractor = TextExtractor(PLAINTEXT_LOG, by_process=False)
        files = {file: Content() for file in scattered}

        def place(events: list[Event]) -> None:
            for piece in events if files else ():
                if type(piece) is Transfer and piece.kind == Kind.WRITE and piece.file in files:
                    start = max(piece.position, 0) + piece.at
                    files[piece.file].put(start, piece.data, Origin.OBSERVED)

        leaking = {
            key.file
            for key, text in self._texts(extractor, "checking the masks", progress, place)
            # Two programs' arguments are not one text, and names are masked one by one.
            if key.file and key.kind != Kind.ARGUMENTS and reveals(text.data, self.secrets)
        }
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
        task: str,
        progress: Progress,
        watch: Callable[[list[Event]], None] = lambda events: None,
    ) -> Iterable[tuple[StreamKey, TextWindow]]:
        """All that the bundle holds, under the masks that are planned so far."""
        for batch in self.batches(batches := Batches(self._bundle)):
            progress(task, batch.number + 1, batches.count)
            watch(batch.events)
            yield from extractor.feed(batch.events)
        for entry in kept_files(self._bundle):
            yield from extractor.feed_kept(entry, self.kept(entry))
