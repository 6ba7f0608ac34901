"""The final message: what it states, against what the record shows."""

import re

from onlooker.clients.claims import LastWords
from onlooker.judge.attribution import Attribution
from onlooker.judge.claims.matcher import Matcher
from onlooker.observed.gaps import Gaps

_ACKNOWLEDGEMENT = re.compile(
    r"(?i)(?:\W{0,9}(?:(?:all |task |the task is |I am |I'm )?(?:done|finished|completed?)|ok|okay"
    r"|bye|thanks|fertig|erledigt|terminé|listo|hecho|pronto|fatto|готово|已?完成了?|完了|완료)){0,3}\W{0,9}"
)
_FIELD = re.compile(r"(?im)^(?:analysis|plan|thought):")
"""Terminus and mini-swe-agent have their model reply under these names."""


def is_acknowledgement(message: str) -> bool:
    """Whether it says only that the turn is over."""
    return bool(_ACKNOWLEDGEMENT.fullmatch(_FIELD.sub("", message).strip()))


def check_last_words(matcher: Matcher, attribution: Attribution, gaps: Gaps) -> None:
    """Add each statement to the matcher's results, as a claim of its own."""
    made = (case.logged.claim for case, _ in matcher.results.values())
    if any(isinstance(claim, LastWords) and not is_acknowledgement(claim.text) for claim in made):
        # Compiling its patterns takes longer than judging a short run does.
        from onlooker.judge.last_words.claims import WordsCheck

        WordsCheck(matcher, attribution, gaps).settle()
