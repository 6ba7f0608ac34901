"""Users' YAML, within limits, with a line for each error."""

import contextlib
import json
from pathlib import Path
from typing import Any

import yaml

from onlooker.errors import UsageError
from onlooker.text import printable, read_text

_MAX_DEPTH = 40
_MAX_VALUES = 200_000
_BASE: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Refused(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"{line}: {printable(cause, 300)}")


class Loader(_BASE):  # type: ignore[misc]
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise Refused(key.start_mark.line + 1, f"`{key.value[:80]}` is given twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _JsonLoader(Loader):
    """JSON has no dates, so they stay as they were written."""


_JsonLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_yaml(path: Path, what: str) -> Any:
    """A user's YAML or JSON file."""
    text = read_text(path, what)
    try:
        return load(text, _JsonLoader, f"the {what}")
    except Refused as refusal:
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text)  # YAML refuses the tabs that JSON may be indented with
        raise UsageError(f"{path}:{refusal}") from None


def load(text: str, loader: type[Loader], what: str = "this", trusted: bool = False) -> Any:
    try:
        if not trusted:
            _check_size(text)
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        has_tab = "".join(text.split("\n")[line - 1 : line]).lstrip(" ").startswith("\t")
        cause = "it is indented with a tab" if has_tab else error.problem
        raise Refused(line, f"{what} is not valid YAML: {cause}") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise Refused(1, f"{what} is not valid YAML: {str(error).splitlines()[0]}") from None


def _check_size(text: str) -> None:
    """libyaml overflows the C stack on deep nesting, and aliases can multiply a file's size."""
    sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    count = 0
    for event in yaml.parse(text, _BASE):
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = count - before
        if len(unclosed) > _MAX_DEPTH or count > _MAX_VALUES:
            limits = f"{_MAX_DEPTH} levels or {_MAX_VALUES:,} values"
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise Refused(line, f"the file has more than {limits}")
