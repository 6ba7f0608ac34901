"""The build hook: compiles all that is in C, and adds the rules and units."""

import os
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

ARCHITECTURES = ("x86_64", "aarch64")
VARIANTS = {"": [], "-direct": ["-DDIRECT_LOADS"]}
ZIG = [sys.executable, "-m", "ziglang", "cc"]
HAS_LAUNCHER = sys.platform == "linux"


def find_clang() -> str | None:
    """A clang that can emit BPF, which Apple's cannot."""
    clang = shutil.which("clang")
    if clang is None:
        return None
    targets = subprocess.run([clang, "-print-targets"], capture_output=True, check=False)
    return clang if b"bpfel" in targets.stdout else None


def compile_probes(root: Path) -> None:
    objects = root / "daemon/onlooker/recorder/kernel/objects"
    objects.mkdir(exist_ok=True)
    clang = find_clang()
    compiler = [clang, "-target", "bpfel"] if clang else [*ZIG, "-target", "bpfel-freestanding"]
    options = ["-O2", "-g", "-Wall", "-mcpu=v2", "-fdebug-compilation-dir=."]
    sources = {
        f"{name}{suffix}.o": [f"-DTARGET_{name.upper()}", *defines, "onlooker.bpf.c"]
        for name in ARCHITECTURES
        for suffix, defines in VARIANTS.items()
    } | {"egress_filter.o": ["egress_filter.bpf.c"]}

    def build(name: str) -> None:
        command = [*compiler, *options, "-c", *sources[name], "-o", str(objects / name)]
        subprocess.run(command, cwd=root / "bpf", check=True)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(build, sources))


def compile_for_host(source: Path, name: str, *options: str) -> Path:
    clang = find_clang()
    command = [*([clang] if clang else ZIG), "-O2", "-s", "-Wall", *options]
    subprocess.run([*command, source.name, "-o", name], cwd=source.parent, check=True)
    return source.with_name(name)


class ScriptHook(MetadataHookInterface):
    """Where bundles are only read, the command is an ordinary entry point."""

    def update(self, metadata: dict[str, Any]) -> None:
        metadata["scripts"] = {} if HAS_LAUNCHER else {"onlooker": "onlooker.__main__:main"}


class CompileHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return [] if find_clang() else ["ziglang"]  # large, so only where there is no clang

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        compile_probes(root)
        if HAS_LAUNCHER:
            series = root / "daemon/onlooker/bundle/write_series.c"
            compile_for_host(series, "libseries.so", "-shared", "-fPIC", f"-I{root / 'bpf'}")
            folder = root / "daemon/launcher"
            for script in (
                compile_for_host(folder / "onlooker.c", "onlooker"),
                folder / "onlooker-main",
            ):
                build_data["shared_scripts"][str(script)] = script.name
            build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
        if version != "editable":
            build_data["force_include"][str(root / "rules")] = "onlooker/rules/shipped"
            build_data["force_include"][str(root / "systemd")] = "onlooker/systemd"
