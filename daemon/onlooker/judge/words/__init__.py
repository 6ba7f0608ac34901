"""The final message: what it states, against what the record shows."""

import re

from onlooker.clients.claims import LastWords
from onlooker.facts.ledger import Facts
from onlooker.facts.rebuild import Rebuilder
from onlooker.judge.attribution import Attribution
from onlooker.judge.matching import Matcher
from onlooker.traffic.overhearing import Traffic

_VERBS = re.compile(r"(?i)pass|green|succeed|creat|wr[io]t|added|saved|delet|remov|commit|push")


def check_last_words(
    facts: Facts, rebuilder: Rebuilder, traffic: Traffic, matcher: Matcher, accounts: Attribution
) -> None:
    """Add each statement to the matcher's results, as a claim of its own."""
    made = (case.logged.claim for case, _ in matcher.results.values())
    if any(isinstance(claim, LastWords) and _VERBS.search(claim.text) for claim in made):
        # Compiling its patterns takes longer than judging a short run does.
        from onlooker.judge.words.checking import WordsCheck

        WordsCheck(facts, rebuilder, traffic, matcher, accounts).settle()
