"""What users' programs and rules rely on may grow, and never shrinks.

Run as a module, this adds what is new to the list. A line is never taken out of it.
"""

import dataclasses
import inspect
import typing

import click

import onlooker
from onlooker.cli import app
from onlooker.rules.facts import KINDS
from onlooker.rules.packs import load_rules, shipped_packs
from onlooker.service.metrics import Metrics
from tests.support.stage import TESTS

PROMISED = TESTS / "fixtures/interface.txt"


def commands(command=app, path="onlooker"):
    options = [each for each in command.params if isinstance(each, click.Option)]
    flags = [
        flag for each in options if not each.hidden for flag in each.opts + each.secondary_opts
    ]
    yield path, sorted(flags)
    for name, child in getattr(command, "commands", {}).items():
        if not child.hidden:
            yield from commands(child, f"{path} {name}")


def parameters(function):
    """One that can be given by position must keep its place too."""
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        yield each.name if each.kind is each.KEYWORD_ONLY else f"{place}:{each.name}"


def results(kind):
    if dataclasses.is_dataclass(kind):
        yield kind.__name__, [field.name for field in dataclasses.fields(kind)]
    hints = typing.get_type_hints(kind).values() if dataclasses.is_dataclass(kind) else ()
    for inner in (*hints, *typing.get_args(kind)):
        yield from results(inner)


def python():
    yield "import onlooker", onlooker.__all__
    for name in onlooker.__all__:
        if inspect.isfunction(function := getattr(onlooker, name)):
            yield f"{name}()", parameters(function)
    members = {name: each for name, each in vars(onlooker.Bundle).items() if name[0] != "_"}
    yield "Bundle", members
    for name, member in members.items():
        if inspect.isfunction(member):
            yield f"Bundle.{name}()", parameters(member)
    yield from results(onlooker.Verification)


def rules():
    default = {rule.id for rule in load_rules()}
    for pack in shipped_packs():
        ids = {rule.id for rule in load_rules([pack])}
        yield f"pack {pack}", ids if pack == "default" else ids - default
    for name, kind in KINDS.items():
        yield f"fact {name}", [field.name for field in dataclasses.fields(kind)]


def metrics():
    ours = [each for each in Metrics().registry.collect() if each.name.startswith("onlooker_")]
    for metric in ours:
        yield f"{metric.type} {metric.name}", {name for s in metric.samples for name in s.labels}


def offered():
    groups = [*commands(), *python(), *rules(), *metrics()]
    return {(owner, name) for owner, names in groups for name in ("", *names)}


def promised():
    lines = [line.partition(" | ") for line in PROMISED.read_text().splitlines()]
    return {(owner, name) for owner, _, names in lines for name in ("", *names.split())}


def test_nothing_that_was_promised_has_gone():
    assert not promised() - offered()


def test_all_that_is_offered_is_listed():
    assert not offered() - promised(), f"run: python -m {__name__}"


if __name__ == "__main__":
    groups = {}
    for owner, name in sorted(promised() | offered()):
        groups.setdefault(owner, []).append(name)
    lines = (f"{owner} |{' '.join(names)}".removesuffix(" |") for owner, names in groups.items())
    PROMISED.write_text("\n".join(lines) + "\n")
