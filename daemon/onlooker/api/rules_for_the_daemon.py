"""Rules as text, for a judge that may not open the files that they came from."""

import os
from collections.abc import Iterable

from onlooker.api.verify import listed
from onlooker.rules.packs import RuleSet


def carried(sources: Iterable[str | os.PathLike[str]]) -> list[list[str]]:
    """The name and the text of each file. Raises RuleError if they do not compile."""
    if not (names := listed(sources)):
        return []
    assign = RuleSet(names)
    assign.rules  # noqa: B018 (compiled now, so that a mistake is reported to whoever made it)
    return assign.added_to_store()
