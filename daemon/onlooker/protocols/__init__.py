"""Decoders of what crosses a pipe or socket. They do no I/O: bytes in, messages out."""
