"""The prompts that a client gave its model after the first, which many logs leave out."""

from itertools import chain

from onlooker.observed.traffic.entities import ModelTurn
from onlooker.views.claim_links import ClaimLinks


def later_prompts(links: ClaimLinks) -> dict[ModelTurn, str]:
    """Those that no claim has, by the turn that first sent each."""
    logged = [case.logged for case, _ in links.claims]
    claimed = {each.claim.subject.strip() for each in logged if each.claim.tool == "a later prompt"}
    # An agent that takes commands from a reply's text sends their results as prompts.
    results = {each.at for each in logged if each.claim.kind == "command"}
    turns = sorted(chain(*links.judgement.run.traffic.turns.values()), key=lambda turn: turn.asked)
    found: dict[tuple[frozenset[str], str, int], ModelTurn] = {}
    answered = 0
    for turn in turns:
        text = "\n\n".join(turn.news.prompts).strip()
        role = links.judgement.attribution.role_at(turn.stream.process, turn.asked.seq)
        is_prompt = text and not turn.news.results and turn.asked not in results
        is_claimed = any(each in text for each in claimed)
        if (
            is_prompt
            and answered
            and turn.has_past
            and role.disclosure == "client"
            and not is_claimed
        ):
            found.setdefault((turn.openings, text, answered), turn)  # a retry sends it again
        answered += bool(turn.reply.text or turn.reply.calls)
    return {turn: text for (_, text, _), turn in found.items()}
