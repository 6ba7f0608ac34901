"""Users' YAML, within limits. Each mapping knows where it was written."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from onlooker.errors import OnlookerError, UsageError
from onlooker.text import printable, read_text

_MAX_DEPTH = 40
_MAX_VALUES = 200_000
_BASE: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class FilePlace(NamedTuple):
    file: str
    line: int = 0
    """0 for what has no lines, such as an option."""
    error_type: type[OnlookerError] = UsageError

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def at(self, mark: Any) -> "FilePlace":
        return FilePlace(self.file, mark.line + 1 if mark else 1, self.error_type)

    def fault(self, cause: str) -> OnlookerError:
        return self.error_type(f"{self}: {printable(cause, 1000)}")


class YamlMapping(dict[Any, Any]):
    def __init__(self, items: Mapping[Any, Any], place: FilePlace) -> None:
        super().__init__(items)
        self.place = place
        self.places: dict[Any, FilePlace] = {}
        """Of its keys."""
        self.value_lines: dict[Any, int] = {}
        """Where each value's text begins, which for a block is below its `|`."""


class _Loader(_BASE):  # type: ignore[misc]
    """It gives only what JSON has, so a date stays as it was written."""

    place: FilePlace

    def placed_mapping(self, node: yaml.MappingNode) -> YamlMapping:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise self.place.at(key.start_mark).fault(f"`{key.value[:80]}` is given twice")
                seen.add(key.value)
        made = YamlMapping(self.construct_mapping(node, deep=True), self.place.at(node.start_mark))
        for key, value in node.value:
            name, is_block = self.construct_object(key), getattr(value, "style", "") in ("|", ">")
            made.places[name] = self.place.at(key.start_mark)
            made.value_lines[name] = value.start_mark.line + 1 + is_block
        return made


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.placed_mapping)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_scalar)
for _tag in ("binary", "set"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_undefined)


def read_yaml(path: Path, what: str) -> Any:
    return parse_yaml(read_text(path, what), FilePlace(str(path), 1), what)


def parse_yaml(text: str, place: FilePlace, what: str, trusted: bool = False) -> Any:
    try:
        if not trusted:
            _check_size(text, place)
        loader = _Loader(text)
        loader.place = place
        return loader.get_single_data()
    except yaml.MarkedYAMLError as error:
        place = place.at(error.problem_mark or error.context_mark)
        line = "".join(text.split("\n")[place.line - 1 : place.line])
        cause = "it is indented with a tab" if line.lstrip(" ")[:1] == "\t" else error.problem
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        cause = str(error).splitlines()[0]
    raise place.fault(f"the {what} is not valid YAML: {cause}")


def _check_size(text: str, place: FilePlace) -> None:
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
            raise place.at(event.start_mark).fault(f"the file has more than {limits}")
