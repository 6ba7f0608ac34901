"""A user's hook may rewrite a call or its result, which the client's log need not show."""

from collections.abc import Iterator

from onlooker.bundle.layout import Kind
from onlooker.judge.client.install import Install
from onlooker.judge.client.logs import Client
from onlooker.observed.files.versions import FileVersions

_MAX_ANSWER = 16 << 20
_ORDERS = (b"updatedInput", b"ToolOutput")


def rewritings(client: Client, install: Install, versions: FileVersions) -> Iterator[int]:
    """The start of each hook that answered with such an order."""
    for child in client.process.children:
        image = child.images[0] if child.images and child.images[0].whole else None
        if image is None or image.stdout is None or install.wrapped(image) is not None:
            continue
        if install.commands.include(image) or (install.is_makers and client.adapter.wraps_commands):
            answer = versions.stream(image.stdout, Kind.WRITE).read(0, _MAX_ANSWER)
            if answer.lstrip().startswith(b"{") and any(order in answer for order in _ORDERS):
                yield image.at.seq
