"""How the daemon's helper processes start. It needs no asyncio, which `chambers` does without."""

import sys

from onlooker.imports import import_paths

CHAMBERS = (
    "from onlooker.capture.channel import Channel;"
    "from onlooker.service.chambers import serve; serve(Channel.at(0))"
)
SHIPPER = "from onlooker.service.shipper import main; main()"
_PATH = import_paths()


def helper_command(code: str) -> list[str]:
    boot = f"import sys; sys.path[:] = sys.argv[1:]; {code}"
    return [sys.executable, "-I", "-S", "-B", "-c", boot, *_PATH]
