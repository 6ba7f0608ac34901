"""The reference pages that the code knows. Run as a module, this writes them to docs/."""

import dataclasses
import inspect
import re
import typing
from collections import Counter

import click
import yaml

import onlooker
from onlooker.api import control
from onlooker.cli import app
from onlooker.cli.overview import TOPICS
from onlooker.observed.gap_causes import Cause
from onlooker.rules.fact_schema import facts_as_markdown, field_notes
from onlooker.rules.packs import shipped_packs
from onlooker.service.metrics import Metrics
from tests.support import ROOT

# click keeps the help option that it first makes, so this must have the program's own settings.
_CONTEXT = click.Context(app, **app.context_settings)


def _tree(command, name):
    yield name, command
    for word, child in getattr(command, "commands", {}).items():
        if not child.hidden:
            yield from _tree(child, f"{name} {word}")


def _options(command):
    """Each as its flag and its line."""
    for each in command.params:
        if isinstance(each, click.Option) and (shown := each.get_help_record(_CONTEXT)):
            yield max(each.opts, key=len), f"- `{shown[0]}`: {each.help}"


def commands():
    topics = {
        title: [found for name in names for found in _tree(app.commands[name], name)]
        for title, names in TOPICS.items()
    }
    uses = Counter(o for topic in topics.values() for _, each in topic for o in _options(each))
    shared = dict(sorted(option for option, count in uses.items() if count > 2))
    yield "# Commands\n"
    yield "Each command prints this with `--help`. An option's default stands in brackets.\n"
    yield "## Shared options\n"
    yield from shared.values()
    for title, topic in topics.items():
        yield f"\n## {title}"
        for name, command in topic:
            if isinstance(command, click.Group):
                continue
            usage = " ".join([name, *command.collect_usage_pieces(_CONTEXT)[1:]])
            own = [line for flag, line in _options(command) if shared.get(flag) != line]
            others = [f"`{flag}`" for flag, line in _options(command) if line not in own]
            yield f"\n### `{usage}`\n\n{inspect.cleandoc(command.help)}"
            yield from [f"It takes {', '.join(others)}."] * bool(others)
            yield from [""] * bool(own) + own


def _callable(name, member):
    if isinstance(member, property):
        return f"\n### `{name}`\n\n{inspect.getdoc(member)}"
    parameters = [each for each in inspect.signature(member).parameters if each != "self"]
    if member is onlooker.arun:
        parameters = ["..."]
    return f"\n### `{name}`\n\n`{name}({', '.join(parameters)})`\n\n{inspect.getdoc(member)}"


def _shapes(kind):
    """A dataclass, and those that its fields hold."""
    if dataclasses.is_dataclass(kind):
        yield kind
    for part in typing.get_args(kind):
        yield from _shapes(part)


def _fields(shape, path=""):
    notes, hints = field_notes(shape), typing.get_type_hints(shape)
    names = [field.name for field in dataclasses.fields(shape)]
    told = "".join(f" `{name}`: {note}" for name, note in notes.items())
    yield f"- **{path or 'The result'}** has {', '.join(f'`{name}`' for name in names)}.{told}"
    for name in names:
        for inner in _shapes(hints[name]):
            yield from _fields(inner, f"{path}.{name}".lstrip("."))


def python():
    yield "# Python API and JSON\n"
    yield "[Record a run](usage.md#from-python) has an example.\n\n## Functions"
    for name in ("run", "arun", "verify", "open_bundle"):
        yield _callable(f"onlooker.{name}", getattr(onlooker, name))
    yield "\n## The result\n"
    yield "`run`, `arun` and `verify` return a `Verification`. `verify --json` prints the same"
    yield "fields, without `bundle`, and with `format` and `verified`.\n"
    yield from _fields(onlooker.Verification)
    yield "\n## Bundles"
    for name, member in vars(onlooker.Bundle).items():
        if name[0] != "_" and member.__doc__:
            yield _callable(f"Bundle.{name}", member)
    yield "\n## Runs under way\n\nThese are in `onlooker.api.control`, beside the class `Daemon`."
    for name in ("phase", "freeze", "resume", "stop"):
        yield _callable(name, getattr(control, name))
    yield "\n## Errors\n"
    for name in ("OnlookerError", "UsageError", "HostError", "BundleError", "RuleError"):
        yield f"- `{name}`: {getattr(onlooker, name).__doc__}"


def rules():
    yield "# List of rules\n"
    yield "The pack `default` always applies, and [you can add the others](packs.md). A rule's"
    yield "severity is `high` unless another stands beside it."
    for name in sorted(shipped_packs(), key=lambda name: (name != "default", name)):
        yield f"\n## {name}\n"
        for rule in yaml.safe_load((ROOT / f"rules/{name}.yaml").read_text())["rules"]:
            level = "gives a gap" if rule.get("inconclusive") else rule["severity"]
            yield f"- `{rule['id']}`{f' ({level})' * (level != 'high')}: {rule['because'].strip()}"


def gaps():
    yield "# Causes of gaps\n"
    yield "Each gap in a verdict has one of these as its `cause`, and the advice as its"
    yield "`next_step`. [Deal with an inconclusive verdict](inconclusive.md) explains gaps.\n"
    for cause in sorted(Cause, key=lambda cause: cause.id):
        yield f"- `{cause.id}`: " + re.sub(r"(?<= )(--[a-z-]+)", r"`\1`", cause.next_step)


def metrics():
    yield "# Metrics\n"
    yield "[The daemon](daemon.md#get-paged) serves these. Each name begins with `onlooker_`.\n"
    for family in Metrics().registry.collect():
        if family.name.startswith("onlooker_"):
            name = family.name.removeprefix("onlooker_") + "_total" * (family.type == "counter")
            labels = ",".join(family.samples[0].labels)
            yield f"- `{name}{f'{{{labels}}}' * bool(labels)}`: {family.documentation}"


PAGES = {
    "commands.md": commands,
    "python.md": python,
    "rule-list.md": rules,
    "facts.md": facts_as_markdown,
    "gaps.md": gaps,
    "metrics.md": metrics,
}


def text(page):
    return "\n".join(PAGES[page]()) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        (ROOT / "docs" / page).write_text(text(page))
