"""The command's start, which first leaves out the folders that an agent could put a module in."""

import sys

from onlooker.garbage_collection import collector_paused
from onlooker.import_path import import_paths


def main() -> None:
    sys.path[:] = import_paths()
    with collector_paused():
        from onlooker import cli

    cli.main()


if __name__ == "__main__":
    main()
