"""The prompt in the log, against the brief and against what the client was really given."""

import contextlib

from onlooker.bundle.layout import Kind
from onlooker.clients.claims import Difference, Prompt
from onlooker.judge.claims.outcomes import Outcome
from onlooker.judge.client.logs import Client
from onlooker.observed.files.versions import FileVersions
from onlooker.observed.run import Run
from onlooker.protocols import json_documents
from onlooker.protocols.json_documents import mapping
from onlooker.protocols.limits import Undecodable
from onlooker.protocols.models.messages import text_of
from onlooker.text import raw, with_line_feeds

_MAX_INPUT = 64 << 20


def check(claim: Prompt, client: Client, run: Run) -> Outcome:
    brief = (run.manifest.assignment.brief or "").strip()
    if claim.in_template and brief and with_line_feeds(brief) in with_line_feeds(claim.text):
        return Outcome("confirmed", process=client.process)
    forms = (_check(raw(text).strip(), client, run) for text in (claim.text, claim.given_as))
    outcome = next(forms)
    other = next(forms) if claim.given_as and outcome.status != "confirmed" else outcome
    return other if other.status == "confirmed" else outcome


def _check(prompt: bytes, client: Client, run: Run) -> Outcome:
    assignment = run.manifest.assignment
    arguments = [argument for argument in client.image.argv[1:] if argument.strip()]
    nonces = [raw(value) for value in assignment.nonces.values()]
    brief = None if assignment.brief is None else raw(assignment.brief).strip()
    # A brief in a file is the prompt only if the launcher made it so.
    if brief is None or (assignment.brief_via == "file" and not any(n in prompt for n in nonces)):
        given = [*arguments, received(client, run.versions)]
        if any(_is_made_of(prompt, part.strip(), arguments) for part in given):
            return Outcome("confirmed", process=client.process)
        return Outcome("unchecked")

    events = [s.at.seq for s in run.sightings if s.process is client.process][:1]
    events = events or [client.image.at.seq]
    # A harness may put words of its own around the brief, in what it hands to the client.
    given = [*arguments, *_messages_in(stdin := received(client, run.versions)), stdin]
    handed = [part.strip() for part in given if brief in part]
    if any(_is_made_of(prompt, part, arguments) for part in (brief, *_messages_in(brief), *handed)):
        return Outcome("confirmed", process=client.process)
    difference = Difference(prompt, brief)
    return Outcome(
        "contradicted", "altered", "the brief says otherwise", difference, events, client.process
    )


def received(client: Client, versions: FileVersions) -> bytes:
    """What was read from the client's standard input."""
    stdin = client.image.stdin
    return versions.stream(stdin, Kind.READ).read(0, _MAX_INPUT) if stdin else b""


def _is_made_of(prompt: bytes, text: bytes, arguments: list[bytes]) -> bool:
    """A client puts a prompt from its arguments ahead of one from its input, or after it."""
    if text.startswith(b"/"):  # a command of the client's, whose name and arguments it takes apart
        prompt, text = (b" ".join(part.split(None, 1)) for part in (prompt, text))
    rests = [prompt[: len(prompt) - len(text)]] * prompt.endswith(text)
    rests += [prompt[len(text) :]] * prompt.startswith(text)
    words = b" %s " % b" ".join(map(bytes.strip, arguments))  # several may make up the prompt
    return any(not rest.strip() or b" %s " % rest.strip() in words for rest in rests)


def _messages_in(data: bytes) -> list[bytes]:
    """A client may take its input as JSON Lines, of which the first message is the prompt."""
    for line in data.lstrip().splitlines()[:16] if data.lstrip().startswith(b"{") else ():
        with contextlib.suppress(ValueError, Undecodable):
            if message := mapping(mapping(json_documents.parse(line)).get("message")):
                return [raw(text_of(message.get("content"))).strip()]
    return []
