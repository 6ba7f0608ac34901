"""The task brief: a template whose placeholders become fresh nonces."""

import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from onlooker.bundle import validation
from onlooker.errors import UsageError
from onlooker.text import read_text

DEFAULT_NAME = "nonce"
_PLACEHOLDER = re.compile(r"\{\{\s*nonce\s*(?::([^{}\n]*))?\}\}", re.IGNORECASE)
_SHORTEST, _LONGEST = 8, 1024


class Brief(NamedTuple):
    text: str
    nonces: dict[str, str]


def check_planted(nonces: Mapping[str, str]) -> None:
    _check_size(nonces)
    for name, value in nonces.items():
        if not _SHORTEST <= len(value.strip()) <= _LONGEST:
            raise UsageError(
                f"the nonce {name} must have {_SHORTEST} to {_LONGEST} characters:"
                " a shorter one would be sighted by chance"
            )


def load(path: Path, planted: Mapping[str, str], add_nonces: bool) -> Brief:
    template = read_text(path, "brief")
    if not template.strip():
        raise UsageError(f"the brief {path} is empty")
    return render(template, planted) if add_nonces else Brief(template, dict(planted))


def render(template: str, planted: Mapping[str, str]) -> Brief:
    """Placeholders with one name share one token, which is the planted one if there is one."""
    nonces = dict(planted)

    def token(placeholder: re.Match[str]) -> str:
        name = (placeholder[1] or "").strip() or DEFAULT_NAME
        return nonces.setdefault(name, secrets.token_hex(16))

    if not _PLACEHOLDER.search(template):
        end = "\r\n" if "\r\n" in template else "\n"
        template += end * (1 if template.endswith("\n") else 2) + "Run reference: {{nonce}}" + end
    text = _PLACEHOLDER.sub(token, template)
    _check_size(nonces)
    return Brief(text, nonces)


def _check_size(nonces: Mapping[str, str]) -> None:
    if not validation.nonces_fit(nonces):
        raise UsageError(f"the run would have {validation.TOO_MANY_NONCES}")
