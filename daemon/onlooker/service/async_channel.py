"""Channels on the event loop."""

import asyncio
from collections.abc import Callable

from onlooker.recorder.channel import LENGTH, MAX_MESSAGE, Channel, IpcMessage, M, decode, encode


async def until_readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


async def receive(
    channel: Channel, *kinds: type[M], admit: Callable[[int], None] = lambda size: None
) -> M | None:
    """As `Channel.receive`. It takes no byte beyond the message, so a thread can go on from there.

    `admit` is told the size before the message is read, and may raise.
    """
    channel.socket.setblocking(False)
    try:
        (size,) = LENGTH.unpack(await _exactly(channel, LENGTH.size))
        admit(size)
        data = await _exactly(channel, size if size <= MAX_MESSAGE else 0)
    except (EOFError, ConnectionError):
        return None
    return decode(data, kinds, channel.descriptors)


async def _exactly(channel: Channel, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        try:
            if not (piece := channel.receive_piece(size - len(data))):
                raise EOFError
            data += piece
        except BlockingIOError:
            await until_readable(channel.fileno())
    return data


async def send(channel: Channel, message: IpcMessage) -> None:
    """Raises ConnectionError if the other side has gone."""
    channel.socket.setblocking(False)
    await asyncio.get_running_loop().sock_sendall(channel.socket, encode(message)[0])
