"""The log's account of the conversation, against what the model sent and was sent."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from onlooker.clients.claims import Difference, Exchange, Prompt
from onlooker.clients.shells import unquoted
from onlooker.judge.claims.outcomes import Case, Outcome
from onlooker.judge.client.logs import Log
from onlooker.judge.comparison.peer_messages import call_differs, sent_differs
from onlooker.observed.entities import Process
from onlooker.observed.traffic.decoder import Traffic
from onlooker.observed.traffic.entities import ModelCall, ModelConversation
from onlooker.protocols.json_documents import strings
from onlooker.protocols.models.messages import ModelReply
from onlooker.text import raw

_TELLING = 20
# A client may log a reply without these.
_COMMENT = re.compile(r"(?s)<!--.{0,4096}?-->|<([\w-]+-citation)>.{0,4096}?</\1>")
_UNSEEN = re.compile("[\u200b-\u200f\ufeff]")
_contradicted = partial(Outcome, "contradicted")


class Omission(NamedTuple):
    """A call that the model asked for, and was sent a result of, but that the log lacks."""

    asking: ModelCall
    is_in_logged_conversation: bool
    """Otherwise it may be from a side conversation, whose calls a client refuses and drops."""


class ModelClaims:
    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self._misnamed: set[tuple[str, str]] = set()
        self._booked: dict[tuple[Process, str], list[str]] = {}
        """For each id of a call, the claims that rest on it."""
        self._unnamed: dict[tuple[Process, str], list[ModelCall]] = {}
        """For each tool, the calls that came with no id, and that no claim rests on yet."""
        self._adopted: dict[tuple[Process, str], ModelCall] = {}
        self._reached: dict[tuple[Log, str], int] = {}
        self._logged: set[int] = set()
        """The identities of the replies that claims rest on."""

    def objection(self, case: Case) -> Outcome | None:
        claim, client = case.logged.claim, case.client.process
        conversation = self._traffic.conversations.get(client)
        if conversation is None or not conversation.replies:
            return None
        if isinstance(claim, Prompt):
            found = _check_prompt(claim.text if claim.sent is None else claim.sent, conversation)
        elif claim.exchange and claim.exchange.call and _is_renamed(claim.exchange, conversation):
            found = self._check_unnamed(case, claim.exchange, conversation)
        elif claim.exchange and claim.exchange.call:
            found = self._check_call(case, claim.exchange, conversation)
        else:
            found = self._check_words(claim.exchange, conversation) if claim.exchange else None
        # A connection that was given up before any answer came holds no turn of the model's.
        own = (s for s in self._traffic.streams if s.process is client and not s.was_abandoned)
        on_absence = found and found.problem in ("never-asked", "never-said", "never-sent")
        if on_absence and any(s.is_unreadable or s.awaits_reply for s in own):
            return None  # it may have been there
        return found

    def omissions(self, client: Process) -> Iterator[Omission]:
        conversation = self._traffic.conversations.get(client) or ModelConversation()
        unclaimed = {
            k: min(v.values())
            for k, v in conversation.results.items()
            if (client, k) not in self._booked
        }
        # A result under an id of the client's making may answer any earlier call that had none.
        made_up = [key for key in unclaimed if key not in conversation.calls]
        latest = max(map(unclaimed.__getitem__, made_up), default=0)
        for key, (asking, *again) in conversation.calls.items():
            left = self._unnamed.get((client, key), [asking]) if key == asking.call.name else []
            if key in unclaimed and key == asking.call.name:  # the results have no ids either
                answered = [each for each in left if each.reply is not conversation.replies[-1][0]]
                yield from (Omission(each, False) for each in answered[:1])
            elif key in unclaimed:
                is_logged = not again and self._is_logged(
                    conversation.sequels.get(key), conversation
                )
                yield Omission(asking, is_logged)
            elif left and left[0].seq < latest:
                own = min(
                    (k for k in made_up if unclaimed[k] > left[0].seq), key=unclaimed.__getitem__
                )
                yield Omission(
                    left[0], self._is_logged(conversation.sequels.get(own), conversation)
                )

    def unlogged(self, client: Process) -> set[str]:
        """Each text that the model gave to a call which the log lacks, without its quoting."""
        conversation = self._traffic.conversations.get(client) or ModelConversation()
        adopted = {id(asking) for (own, _), asking in self._adopted.items() if own is client}
        return {
            unquoted(text)
            for key, askings in conversation.calls.items()
            for asking in askings
            if (client, key) not in self._booked and id(asking) not in adopted
            for text in strings(asking.call.input)
        }

    def lines(self, client: Process) -> dict[str, int]:
        """Lines from the model or a tool that no client would write by chance, and their events."""
        conversation = self._traffic.conversations.get(client) or ModelConversation()
        texts = [
            (sent.text, seq)
            for forms in conversation.results.values()
            for sent, seq in forms.items()
        ]
        for reply, seq in conversation.replies:
            inputs = strings([call.input for call in reply.calls])
            texts += [(text, seq) for text in (reply.text, *inputs)]
        lines = ((line.strip(), seq) for text, seq in texts[::-1] for line in text.splitlines())
        return {line: seq for line, seq in lines if len(line) >= _TELLING and " " in line}

    def _is_logged(self, reply: ModelReply | None, conversation: ModelConversation) -> bool:
        """Whether the log has this reply, or one that followed from it."""
        for _ in conversation.replies:
            if reply is None or id(reply) in self._logged:
                break
            reply = conversation.sequels.get(reply.calls[0].id) if reply.calls else None
        return reply is not None and id(reply) in self._logged

    def _check_unnamed(
        self, case: Case, logged: Exchange, conversation: ModelConversation
    ) -> Outcome | None:
        """A call with no id is known by its tool, and is the first free one that fits."""
        claim, client = case.logged.claim, case.client.process
        self._booked.setdefault((client, logged.call), [])
        if logged.name is None:
            return None
        # Conversations that run side by side may ask for the same, and make up the same id.
        is_ordered = claim.certain and not claim.thread
        reached = self._reached.get((case.logged.log, ""), 0) if is_ordered else 0
        asking = self._adopted.get((client, claim.id))
        if asking is None:
            free = self._unnamed.setdefault(
                (client, claim.tool), [*conversation.calls.get(claim.tool, ())]
            )
            in_turn = sorted(free, key=lambda asking: asking.seq < reached)
            asking = next((each for each in in_turn if not call_differs(logged, each.call)), None)
            if asking is None:
                return _contradicted("never-asked", "the model never asked for it")
            self._adopted[client, claim.id] = free.pop(free.index(asking))
        if difference := call_differs(logged, asking.call):
            fact = "the model asked for something else"
            return _contradicted("asked-otherwise", fact, difference, [asking.seq])
        self._logged.add(id(asking.reply))
        moved = self._check_order(case, asking.seq) if is_ordered else None
        return moved or _check_result(case, logged, conversation, shares_its_id=bool(claim.thread))

    def _check_order(self, case: Case, seq: int) -> Outcome | None:
        thread = (case.logged.log, case.logged.claim.thread)
        if seq < (reached := self._reached.get(thread, 0)):
            fact = "the model asked for it before a call that the log puts ahead of it"
            return _contradicted("out-of-order", fact, None, [seq, reached])
        self._reached[thread] = seq
        return None

    def _check_call(
        self, case: Case, logged: Exchange, conversation: ModelConversation
    ) -> Outcome | None:
        claim, askings = case.logged.claim, conversation.calls.get(logged.call, [])
        holders = self._booked.setdefault((case.client.process, logged.call), [])
        holders += [claim.id] * (claim.id not in holders)
        if logged.name is None:
            return None
        if holders.index(claim.id) >= len(askings):
            return _contradicted("never-asked", "the model never asked for it")
        own = (asking for asking in askings if asking.reply.id == logged.reply)
        asked, reply, seq = next(own, askings[holders.index(claim.id)])
        self._logged.add(id(reply))
        if difference := call_differs(logged, asked):
            fact = "the model asked for something else"
            return _contradicted("asked-otherwise", fact, difference, [seq])
        is_ordered = claim.certain and claim.turn and not claim.resumes and len(askings) == 1
        return (
            (self._check_order(case, seq) if is_ordered else None)
            or _check_result(case, logged, conversation, len(askings) > 1)
            or self._check_model(logged, reply, seq)
        )

    def _check_words(self, logged: Exchange, conversation: ModelConversation) -> Outcome | None:
        words = _bare(logged.words)
        fitting = [
            (reply, seq)
            for reply, seq in conversation.replies
            if words in _bare(reply.text) or words in _bare(_COMMENT.sub("", reply.text))
        ]
        own = [
            (reply, seq)
            for reply, seq in fitting or conversation.replies
            if reply.id == logged.reply
        ]
        reply, seq = (own or fitting or conversation.replies)[-1]
        if fitting:
            if words and (own or reply is conversation.replies[-1][0]):
                self._logged.add(id(reply))
            return self._check_model(logged, reply, seq)
        difference = Difference(raw(logged.words), raw(reply.text))
        return _contradicted("never-said", "the model never said them", difference, [seq])

    def _check_model(self, logged: Exchange, reply: ModelReply, seq: int) -> Outcome | None:
        """Told once for each pair of names, not for every turn."""
        pair = (logged.model, reply.model)
        if not all(pair) or logged.model == reply.model or pair in self._misnamed:
            return None
        self._misnamed.add(pair)
        difference = Difference(raw(logged.model), raw(reply.model))
        return _contradicted("model-differs", "another model replied", difference, [seq])


def _is_renamed(logged: Exchange, conversation: ModelConversation) -> bool:
    return logged.id_may_be_own and logged.call not in conversation.calls


def _check_prompt(text: str, conversation: ModelConversation) -> Outcome | None:
    # One that starts with a slash is a command, which the client expands.
    if text.startswith("/") or any(_bare(text) in _bare(sent) for sent in conversation.prompts):
        return None
    return _contradicted(
        "never-sent", "the model was never sent it", None, [conversation.replies[0][1]]
    )


def _check_result(
    case: Case, logged: Exchange, conversation: ModelConversation, shares_its_id: bool
) -> Outcome | None:
    forms = conversation.results.get(logged.call, {}) if logged.results else {}
    differences = [(sent_differs(logged, sent, case.author), seq) for sent, seq in forms.items()]
    if not differences or (shares_its_id and not all(d for d, _ in differences)):
        return None
    first, seq = differences[0]
    if first and not shares_its_id:
        return _contradicted("result-altered", "the model was sent another result", first, [seq])
    # Clients shorten old results to save room, in ways that an adapter may not know.
    later = [seq for difference, seq in differences if difference]
    fact = "the model was later sent another form of its result"
    return Outcome("undecided", fact=fact, events=later[:1]) if later else None


def _bare(text: str) -> str:
    return _UNSEEN.sub("", "".join(text.split()))
