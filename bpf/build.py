"""The build hook: compiles the probes for each architecture and adds the rules and units."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ARCHITECTURES = ("x86_64", "aarch64")
VARIANTS = {"": [], "-direct": ["-DDIRECT_LOADS"]}


def find_clang() -> str | None:
    """A clang that can emit BPF, which Apple's cannot."""
    clang = shutil.which("clang")
    if clang is None:
        return None
    targets = subprocess.run([clang, "-print-targets"], capture_output=True, check=False)
    return clang if b"bpfel" in targets.stdout else None


class ProbeHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return [] if find_clang() else ["ziglang"]  # large, so only where there is no clang

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        objects = root / "daemon/onlooker/recorder/kernel/objects"
        objects.mkdir(exist_ok=True)
        if clang := find_clang():
            compiler = [clang, "-target", "bpfel"]
        else:
            compiler = [sys.executable, "-m", "ziglang", "cc", "-target", "bpfel-freestanding"]
        options = ["-O2", "-g", "-Wall", "-mcpu=v2", "-fdebug-compilation-dir=."]
        sources = {
            f"{name}{suffix}.o": [f"-DTARGET_{name.upper()}", *defines, "onlooker.bpf.c"]
            for name in ARCHITECTURES
            for suffix, defines in VARIANTS.items()
        } | {"fence.o": ["fence.bpf.c"]}

        def build(name: str) -> None:
            command = [*compiler, *options, "-c", *sources[name], "-o", str(objects / name)]
            subprocess.run(command, cwd=root / "bpf", check=True)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(build, sources))
        startup = {str(root / "daemon/onlooker.pth"): "onlooker.pth"}
        build_data["force_include_editable"] |= startup
        if version != "editable":
            build_data["force_include"] |= startup
            build_data["force_include"][str(root / "rules")] = "onlooker/rules/shipped"
            build_data["force_include"][str(root / "systemd")] = "onlooker/systemd"
