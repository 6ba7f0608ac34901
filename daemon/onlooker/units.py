"""Sizes and times as people write them. Each is None where the text is no such thing."""

import re

_NUMBER = r"(\d{1,18}(?:\.\d+)?) ?"
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def size_in(text: str) -> int | None:
    """In bytes, of such as `4096`, `64M` or `1.5 GiB`."""
    found = re.fullmatch(_NUMBER + r"([kmgt]?)(?:i?b)?", text.strip().lower())
    return int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " ")) if found else None


def seconds_in(text: str) -> float | None:
    """Of such as `90`, `10m` or `30d`."""
    found = re.fullmatch(_NUMBER + f"({'|'.join(_SECONDS)})", text.strip())
    return float(found[1]) * _SECONDS[found[2]] if found else None
