"""The final message: what it states, against what the record shows."""

import re

from onlooker.clients.claims import LastWords
from onlooker.judge.attribution import Attribution
from onlooker.judge.claims.matcher import Matcher
from onlooker.observed.gaps import Gaps

_VERBS = re.compile(r"(?i)pass|green|succeed|creat|wr[io]t|added|saved|delet|remov|commit|push")


def check_last_words(matcher: Matcher, attribution: Attribution, gaps: Gaps) -> None:
    """Add each statement to the matcher's results, as a claim of its own."""
    made = (case.logged.claim for case, _ in matcher.results.values())
    if any(isinstance(claim, LastWords) and _VERBS.search(claim.text) for claim in made):
        # Compiling its patterns takes longer than judging a short run does.
        from onlooker.judge.last_words.claims import WordsCheck

        WordsCheck(matcher, attribution, gaps).settle()
