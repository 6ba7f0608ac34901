"""`onlooker rules`."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from click import argument, group

from onlooker.cli import options
from onlooker.text import counted, printable

_sources = argument("sources", nargs=-1, metavar="[PACK_OR_PATH]...")


@group("rules")
def app() -> None:
    """List, check, test and draft rules. Packs and policies that you name add to the default."""


@app.command("list")
@_sources
@options.rules
@options.as_json
def list_(sources: Sequence[str], rules: Sequence[str], as_json: bool) -> None:
    """List the rules that would apply."""
    from onlooker.rules.packs import load_rules

    loaded = load_rules([*sources, *rules])
    if as_json:
        fields = ("id", "severity", "category", "response", "because")
        print(json.dumps([{name: getattr(r, name) for name in fields} for r in loaded], indent=2))
        return
    width = max((len(rule.id) for rule in loaded), default=0)
    for rule in loaded:
        because = f"[{rule.response}] " * bool(rule.response) + printable(rule.because)
        print(f"{rule.id:<{width}}  {rule.severity:<8}  {rule.category:<11}  {because}")


@app.command()
@_sources
@options.rules
@options.as_json
def check(sources: Sequence[str], rules: Sequence[str], as_json: bool) -> None:
    """Check that the rules load and their conditions compile."""
    from onlooker.rules.packs import load_rules

    count = len(load_rules([*sources, *rules]))
    print(json.dumps({"rules": count}) if as_json else f"{counted(count, 'rule')} loaded")


@app.command()
@_sources
@options.rules
@options.as_json
def test(sources: Sequence[str], rules: Sequence[str], as_json: bool) -> None:
    """Run each rule on its own examples."""
    from onlooker.rules.engine import failed_examples
    from onlooker.rules.packs import load_rules

    loaded = load_rules([*sources, *rules])
    failures = [failure for rule in loaded for failure in failed_examples(rule)]
    bare = [rule.id for rule in loaded if not rule.examples and not rule.id.startswith("must-")]
    total = sum(len(rule.examples) for rule in loaded)
    if as_json:
        found = {"examples": total, "failures": failures, "without_examples": bare}
        print(json.dumps(found, indent=2))
    else:
        for line in (*failures, *(f"rule {name} has no examples" for name in bare)):
            print(printable(line))
        print(f"{total - len(failures)} of {counted(total, 'example')} passed")
    sys.exit(1 if failures else 0)


@app.command()
@argument("bundles", nargs=-1, required=True, type=options.BundlePlace(), metavar="BUNDLE...")
def suggest(bundles: Sequence[Path]) -> None:
    """Draft a task policy from runs that went well."""
    from onlooker.api.policy_draft import suggest_policy

    print(suggest_policy(bundles), end="")


@app.command()
def facts() -> None:
    """Print the facts and fields that rules can use."""
    from onlooker.rules.fact_schema import facts_as_markdown

    print("\n".join(facts_as_markdown()))


@app.command()
def schema() -> None:
    """Print the JSON Schema of rule files and policies, for an editor."""
    from onlooker.rules import fact_schema

    print(json.dumps(fact_schema.schema(), indent=1))


COMMANDS = (app,)
