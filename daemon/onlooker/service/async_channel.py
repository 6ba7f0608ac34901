"""Channels on the event loop."""

import asyncio
from collections.abc import Callable

from onlooker.recorder.channel import LENGTH, Channel, Message, packed, unpacked


async def until_readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


async def receive(
    channel: Channel, limit: int, admit: Callable[[int], None] = lambda size: None
) -> Message:
    """It takes no byte beyond the message, so a thread can go on from there.

    `admit` is told the size before the message is read, and may raise.
    """
    try:
        (size,) = LENGTH.unpack(await _exactly(channel, LENGTH.size))
        if size > limit:
            return Message("oversized")
        admit(size)
        return unpacked(await _exactly(channel, size))
    except (EOFError, ConnectionError):
        return Message("gone")


async def _exactly(channel: Channel, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        try:
            if not (piece := channel.receive_piece(min(size - len(data), 1 << 20))):
                raise EOFError
            data += piece
        except BlockingIOError:
            await until_readable(channel.fileno())
    return data


async def send(channel: Channel, verb: str, body: object = None) -> None:
    """Raises ConnectionError if the other side has gone."""
    await asyncio.get_running_loop().sock_sendall(channel.socket, packed(verb, body))
