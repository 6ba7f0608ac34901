"""What the user docs show may grow, and never shrinks.

Run as a module, this adds new flags, rule ids, facts, metrics and JSON keys to the list. A Python
name is added by hand, once a page shows it.
"""

import dataclasses
import inspect
import typing

import click

import onlooker
from onlooker.checkers import installed_checkers
from onlooker.cli import app
from onlooker.rules.facts import KINDS
from onlooker.rules.packs import load_rules, shipped_packs
from onlooker.service.metrics import Metrics
from tests.support.forging import HONEST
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


def python():
    yield "import onlooker", onlooker.__all__
    for name in onlooker.__all__:
        if inspect.isfunction(function := getattr(onlooker, name)):
            yield f"{name}()", parameters(function)
    bundle = onlooker.open_bundle(HONEST)
    for name in dir(bundle):
        if name[0] != "_" and inspect.ismethod(member := getattr(bundle, name)):
            yield f"bundle.{name}()", parameters(member)
    result = onlooker.verify(HONEST)
    yield (
        "result",
        [*dir(result), *(name for name in installed_checkers() if hasattr(result, name))],
    )
    yield "verdict", result.to_dict()


def verdict_keys(kind=onlooker.Verification, path="verdict"):
    """What lies under each key of the JSON. A result has attributes of the same names."""
    hints = typing.get_type_hints(kind)
    if checkers := hints.pop("checkers", None):
        hints |= dict.fromkeys(installed_checkers(), checkers)
    for name, hint in hints.items():
        for inner in (hint, *typing.get_args(hint)):
            if dataclasses.is_dataclass(inner):
                yield f"{path}.{name}", [field.name for field in dataclasses.fields(inner)]
                yield from verdict_keys(inner, f"{path}.{name}")


def rules():
    default = {rule.id for rule in load_rules()}
    for pack in shipped_packs():
        ids = {rule.id for rule in load_rules([pack])}
        yield f"pack {pack}", ids if pack == "default" else ids - default
    for name, kind in KINDS.items():
        yield f"fact {name}", kind.__struct_fields__


def metrics():
    ours = [each for each in Metrics().registry.collect() if each.name.startswith("onlooker_")]
    for metric in ours:
        yield f"{metric.type} {metric.name}", {name for s in metric.samples for name in s.labels}


def pairs(*groups):
    return {(owner, name) for owner, names in groups for name in ("", *names)}


def self_documented():
    """What `--help`, `rules list`, `rules facts`, `--json` and the metrics page show."""
    return pairs(*commands(), *rules(), *metrics(), *verdict_keys())


def promised():
    lines = [line.partition(" | ") for line in PROMISED.read_text().splitlines()]
    return pairs(*((owner, names.split()) for owner, _, names in lines))


def test_nothing_that_was_promised_has_gone():
    assert not promised() - self_documented() - pairs(*python())


def test_all_that_the_product_shows_is_listed():
    assert not self_documented() - promised(), f"run: python -m {__name__}"


if __name__ == "__main__":
    groups = {}
    for owner, name in sorted(promised() | self_documented()):
        groups.setdefault(owner, []).append(name)
    lines = (f"{owner} |{' '.join(names)}".removesuffix(" |") for owner, names in groups.items())
    PROMISED.write_text("\n".join(lines) + "\n")
