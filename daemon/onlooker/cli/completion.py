"""Shell completion: commands, options and their choices, and otherwise the names of files."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from onlooker.errors import UsageError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem, ShellComplete

VARIABLE = "_ONLOOKER_COMPLETE"


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, for your shell to load as it starts."""
    print(answer(context.find_root().command, f"{shell}_source"))


def answer(app: click.Command, instruction: str) -> str:
    """What the shell asked for in `VARIABLE`."""
    from click.shell_completion import get_completion_class

    shell, _, wanted = instruction.partition("_")
    if not (kind := get_completion_class(shell)) or wanted not in ("source", "complete"):
        raise UsageError(f"{VARIABLE} is set, but not by a script of `onlooker completion`")
    completer = kind(app, {}, "onlooker", VARIABLE)
    if wanted == "source":
        return completer.source_template % completer.source_vars()
    return "\n".join(map(completer.format_completion, _items(completer)))


def _items(completer: "ShellComplete") -> list["CompletionItem"]:
    from click.shell_completion import CompletionItem

    words, begun = completer.get_completion_args()
    names = [name for name in _names(words[-1] if words else "") if name.startswith(begun)]
    found = [*map(CompletionItem, names)] or completer.get_completions(words, begun)
    return found or [CompletionItem(begun, type="file")]


def _names(option: str) -> Iterable[str]:
    """The values that are no `Choice`, because the list is open or costs an import."""
    if option == "--client":
        from onlooker import clients

        return [*(adapter.name for adapter in clients.adapters(None)), clients.NONE]
    if option == "--rules":
        from onlooker.rules.packs import shipped_packs

        return shipped_packs()
    if option == "--fail-on":
        from onlooker.verdict import SEVERITIES

        return SEVERITIES
    return ()
