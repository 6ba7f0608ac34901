"""YAML whose mappings know where they were written, so that each error has a file and a line."""

from collections.abc import Iterable
from typing import Any

import yaml

from onlooker import yaml_loader
from onlooker.errors import RuleError
from onlooker.rules.conditions import suggestion


class Entry(dict[Any, Any]):
    def __init__(self, items: dict[Any, Any], file: str, line: int) -> None:
        super().__init__(items)
        self.file, self.line = file, line
        self.lines: dict[Any, int] = {}

    def place(self, key: object = None) -> str:
        return f"{self.file}:{self.lines.get(key, self.line)}"

    def error(self, key: object, cause: str) -> RuleError:
        return RuleError(f"{self.place(key)}: {cause}")

    def made(self, key: object, items: dict[Any, Any]) -> "Entry":
        """A mapping that counts as written where `key` is."""
        inner = {k: self.made(key, v) if type(v) is dict else v for k, v in items.items()}
        return Entry(inner, self.file, self.lines.get(key, self.line))

    def only(self, allowed: Iterable[str], what: str) -> None:
        for key in self:
            if key not in allowed:
                raise self.error(key, f"{what} has no key {key!r}{suggestion(str(key), allowed)}")

    def text(
        self, key: str, default: str | None = None, among: Iterable[str] = (), of: str = "the rule"
    ) -> str:
        value = default if self.get(key) is None else self[key]
        if value is None:
            raise self.error(key, f"{of} needs `{key}`")
        value = str(value).lower() if isinstance(value, bool) else value
        if not isinstance(value, str):
            raise self.error(key, f"`{key}` must be text; put it in quotes")
        if among and value.lower() not in among:
            cause = f"`{key}` must be one of {', '.join(among)}, not {value!r}"
            raise self.error(key, cause + suggestion(value, among))
        return value.lower() if among else value.strip()

    def texts(self, key: str) -> list[str]:
        """One text counts as a list of one."""
        value = self.get(key)
        items = value if isinstance(value, list) else [] if value is None else [value]
        if not all(isinstance(item, str) and item and "\0" not in item for item in items):
            raise self.error(key, f"`{key}` must be a list of texts; put each in quotes")
        return items

    def flag(self, key: str) -> bool:
        if not isinstance(value := self.get(key, False), bool):
            raise self.error(key, f"`{key}` must be true or false")
        return value

    def number(self, key: str, least: int) -> int | None:
        value = self.get(key)
        if key in self and (type(value) is not int or value < least):
            raise self.error(key, f"`{key}` must be a whole number from {least} up")
        return value

    def entries(self, key: str) -> list["Entry"]:
        value = self.get(key) or []
        if not isinstance(value, list) or not all(isinstance(item, Entry) for item in value):
            raise self.error(key, f"`{key}` must be a list of mappings")
        return value

    def entry(self, key: str) -> "Entry":
        value = self.get(key) or self.made(key, {})
        if not isinstance(value, Entry):
            raise self.error(key, f"`{key}` must be a mapping")
        return value


def parse(text: str, file: str, trusted: bool = False) -> object:
    class Loader(yaml_loader.Loader):
        pass

    def mapping(loader: Loader, node: yaml.MappingNode) -> Entry:
        own = [key for key, _ in node.value] if isinstance(node, yaml.MappingNode) else []
        entry = Entry(loader.construct_mapping(node, deep=True), file, node.start_mark.line + 1)
        entry.lines = {key.value: key.start_mark.line + 1 for key in own}
        return entry

    Loader.add_constructor(yaml.resolver.BaseResolver.DEFAULT_MAPPING_TAG, mapping)
    try:
        return yaml_loader.load(text, Loader, trusted=trusted)
    except yaml_loader.Refused as refusal:
        raise RuleError(f"{file}:{refusal}") from None
