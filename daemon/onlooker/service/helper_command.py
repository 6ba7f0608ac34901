"""How the daemon's helper processes start. It needs no asyncio, which `chambers` does without."""

import sys

from onlooker.import_path import import_paths

CHAMBERS = (
    "from onlooker.recorder.channel import Channel;"
    "from onlooker.service.forkserver import serve; serve(Channel.at(0))"
)
SHIPPER = "from onlooker.service.ship_worker import main; main()"
_PATH = import_paths()


def helper_command(code: str) -> list[str]:
    boot = f"import sys; sys.path[:] = sys.argv[1:]; {code}"
    return [sys.executable, "-I", "-S", "-B", "-c", boot, *_PATH]
