"""A script that has itself put in a hosted run's cgroup, and then becomes a command.

    harness_gate.py SOCKET must|may COMMAND...

With `may`, the command runs even if the recorder has gone. If it does not run, the status is
`FAILED`, and standard error has the socket's name and an errno. It imports little, to start fast.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import errno
import os
import sys

ADMITTED = b"!"
FAILED = 126


def _is_admitted(address: str) -> bool:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.connect("\0" + address)
        return connection.recv(1) == ADMITTED
    except OSError:
        return False
    finally:
        connection.close()


def main(address: str, need: str, *command: str) -> None:
    # As it was given, since Python adds to its own.
    with open("/proc/self/environ", "rb") as given:
        pairs = [entry.partition(b"=") for entry in given.read().split(b"\0")]
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these
        _signal.signal(number, _signal.SIG_DFL)
    cause = errno.ECONNREFUSED
    try:
        if _is_admitted(address) or need == "may":
            os.execvpe(command[0], command, {name: value for name, _, value in pairs if name})
    except (OSError, ValueError) as error:
        cause = getattr(error, "errno", None) or errno.EACCES
    os.write(2, f"{address} {cause}".encode())
    os._exit(FAILED)


if __name__ == "__main__":
    main(*sys.argv[1:])
