"""A command's standard input, given through a pipe."""

import fcntl
import os
from typing import BinaryIO


def piped(data: bytes) -> BinaryIO:
    """The record keeps what is read from a pipe, and unlike a file it holds nothing afterwards."""
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        if len(data) > fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, len(data))
        pipe.write(data)
    return open(reading, "rb")
