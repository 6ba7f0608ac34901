"""What a view may show. Secrets are masked unless the user asks to see them."""

from functools import lru_cache
from typing import Any

from onlooker.observed.event_rows import Row
from onlooker.redaction import encoded_text
from onlooker.redaction.secrets import Secrets
from onlooker.text import lossless, valid

_NAMES = ("path", "peer", "asked", "cwd", "target", "source", "address")
_MARGIN = 8192


class Masker:
    def __init__(self, secrets: Secrets | None) -> None:
        self._secrets = secrets
        self._masked = lru_cache(maxsize=4096)(secrets.text if secrets else str)

    def text(self, value: bytes | str, limit: int = 1 << 16) -> str:
        """Valid Unicode. It is cut after it is masked, so that no secret is cut in half."""
        given = lossless(value) if isinstance(value, bytes) else value
        text = valid(self._masked(given[: limit + _MARGIN]))
        return text if len(text) <= limit else text[: limit - 1] + "…"

    def data(self, data: bytes) -> bytes | None:
        """None if a secret in it cannot be masked."""
        return encoded_text.shown(data, self._secrets) if self._secrets else data

    def mask(self, data: bytes) -> bytes:
        return self._secrets.mask(data) if self._secrets else data

    def within(self, value: Any) -> Any:
        return self._secrets.within(value) if self._secrets else value

    def row(self, row: Row) -> Row:
        """An event, changed in place."""
        for key in _NAMES:
            if isinstance(value := row.get(key), str):
                row[key] = self._masked(value)
        if self._secrets and "argv" in row:
            row["argv"] = self._words(row["argv"])
            entries = self._words(["=".join(pair) for pair in row["environment"].items()])
            row["environment"] = dict(entry.partition("=")[::2] for entry in entries)
        return row

    def _words(self, words: list[str]) -> list[str]:
        """As `Secrets.words`, but most programs get an environment that another had."""
        return self._masked("\0".join(words)).split("\0") if words else []

    def lines(self, lines: list[bytes]) -> list[str]:
        """Masked together, since a secret may span several."""
        return [lossless(line) for line in self.mask(b"\n".join(lines)).split(b"\n")][: len(lines)]
