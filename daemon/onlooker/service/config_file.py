"""Reading the daemon's configuration file. Whatever is wrong is reported with its line."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import asdict

from onlooker import clients
from onlooker.api.rules_for_the_daemon import carried
from onlooker.bundle.stores import is_url
from onlooker.errors import OnlookerError
from onlooker.input_models import convert
from onlooker.recorder.channel import Done
from onlooker.rules.packs import RuleSet, shipped_packs
from onlooker.service import messages
from onlooker.service.config import DEFAULT_FILE, Config, ConfigFile, Ship
from onlooker.yaml_loader import FilePlace, read_yaml

_MAX_SOCKET_PATH = 107


def read(file: str | None, overrides: Mapping[str, str]) -> tuple[Config, RuleSet]:
    """`overrides` are the command line's. Paths in the file start from its folder."""
    path = Path(file or DEFAULT_FILE)
    document = read_yaml(path, "configuration") if file or path.exists() else None
    given = convert(document, ConfigFile, FilePlace(str(path), 1))
    options = convert(dict(overrides), ConfigFile, FilePlace("the command line"))
    config = Config(**asdict(given) | {key: getattr(options, key) for key in overrides})

    def beside(name: str) -> str:
        return os.path.abspath(path.parent / name)

    def sources(names: list[str]) -> list[str]:
        return [name if name in shipped_packs() else beside(name) for name in names]

    config.socket, config.spool = beside(config.socket), beside(config.spool)
    config.container_files = list(map(beside, config.container_files))
    if len(os.fsencode(config.socket)) > _MAX_SOCKET_PATH:
        blamed = options if "socket" in overrides else given
        raise blamed.fault("socket", f"`socket` can have only {_MAX_SOCKET_PATH} bytes")
    named = {name: name for name in shipped_packs() if name != "default"}
    folder = Path(beside(config.named_rules or "rules"))
    if config.named_rules and not folder.is_dir():
        raise given.fault("named_rules", f"`named_rules` must be a folder, and {folder} is none")
    if config.named_rules or path == Path(DEFAULT_FILE):
        named |= {each.stem: str(each) for each in sorted(folder.glob("*.yaml"))}
    config.label_rules = {name: carried([source]) for name, source in named.items()}
    for watch in config.watch:
        with watch.blaming("client"):
            clients.adapters(watch.client)
        config.watch_rules.setdefault(watch.cgroup, carried(sources(watch.rules)))
    own = RuleSet(sources(config.rules))
    config.severities = [(rule.id, rule.severity) for rule in own.rules]
    config.enforced = [rule.id for rule in own.rules if rule.response in ("freeze", "kill")]
    config.host_rules = own.added_to_store()
    config.clients = [clients.NONE, *(adapter.name for adapter in clients.adapters(None))]
    if ship := config.ship:
        to = ship.to.removeprefix("file://")
        if not to or re.match(r"memory://|\w*cache::", to):  # these would confirm what is not kept
            raise ship.fault("to", "`to` must be a folder, or a URL such as s3://bucket/runs")
        ship.to = to if is_url(to) else beside(to)
        _check_store(ship)
    return config, own


def _check_store(ship: Ship) -> None:
    """The shipper does it, so that no store's library is loaded here."""
    channel, process = messages.start_shipper()
    try:
        with process, contextlib.closing(channel):
            channel.send(messages.CheckStore(ship))
            channel.expect(Done)
    except OnlookerError as error:
        raise ship.fault(
            "encrypt_to" if "`encrypt_to`" in str(error) else "to", str(error)
        ) from None
