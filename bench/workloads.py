"""The work that is timed. Each is a shell script, run in a fresh copy of what `prepare` made."""

import json
import random
import subprocess
import sys
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

WRITERS = Path(__file__).parent.parent / "tests/workloads/writers.c"


@dataclass(frozen=True)
class Workload:
    title: str
    script: str
    prepare: Callable[[Path], None]
    writes: int = 0
    """How many write calls it makes to its `out.*` files, if that is known."""
    size: int = 0
    """Of each."""
    lighter: "Workload | None" = None
    """A part of it, for strace, which would take minutes over the whole."""


def _writers(folder: Path) -> None:
    subprocess.run(["cc", "-O2", "-o", folder / "writers", WRITERS], check=True)


def writing(title: str, processes: int, writes: int, size: int, part: int = 1) -> Workload:
    lighter = writing(title, processes, writes // part, size) if part > 1 else None
    script = f"./writers {processes} {writes} {size}"
    return Workload(title, script, _writers, processes * writes, size, lighter)


def _c_project(folder: Path) -> None:
    includes = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "math"))
    for unit in range(24):
        functions = (
            f"double f{unit}_{n}(double *v, int k) {{ double s = {n}; for (int i = 0; i < k; i++)"
            f' s += sqrt(v[i] * {unit}) / (i + s); printf("%f", s); return s; }}\n'
            for n in range(20)
        )
        (folder / f"u{unit}.c").write_text(includes + "".join(functions))
    (folder / "main.c").write_text("int main(void) { return 0; }\n")
    rules = "CFLAGS = -O2\nLDLIBS = -lm\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\n"
    (folder / "Makefile").write_text(rules)


def _python_project(folder: Path) -> None:
    test = """import json, pytest
@pytest.mark.parametrize("n", range(25))
def test_round_trip(tmp_path, n):
    (tmp_path / "f").write_text(json.dumps(list(range(100 * n))))
    assert sum(json.loads((tmp_path / "f").read_text())) == sum(range(100 * n))
"""
    for module in range(20):
        (folder / f"test_{module}.py").write_text(test)


def _source_tree(folder: Path, files: int) -> None:
    chance = random.Random(str(folder.name))
    for number in range(files):
        path = folder / f"d{number % 30}/f{number}.js"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'module.exports = "{chance.randbytes(2000).hex()}"\n')


def _packages(folder: Path, count: int) -> None:
    for number in range(count):
        package = folder / f"sources/p{number}"
        _source_tree(package, 100)
        (package / "package.json").write_text(
            json.dumps({"name": package.name, "version": "1.0.0"})
        )
        with tarfile.open(folder / f"{package.name}.tgz", "w:gz") as archive:
            archive.add(package, "package")
    subprocess.run(["rm", "-r", folder / "sources"], check=True)
    (folder / "package.json").write_text("{}")


_NPM = "npm install --offline ./*.tgz"
_GIT = """git init -q; git config gc.auto 0; git add .; git commit -qm one
    for f in d1/*; do echo more >> $f; done; git commit -qam two
    git log -p; git gc -q; git clone -q --no-hardlinks . copy"""


def workloads(times: int = 1) -> dict[str, Workload]:
    """The build and the tests have one size."""
    many = 1_000_000 * times
    tree, packages = partial(_source_tree, files=1500 * times), partial(_packages, count=15 * times)
    return {
        "small": writing(f"{200_000 * times:,} writes of 64 B", 1, 200_000 * times, 64),
        "many": writing(f"{many:,} writes of 1 B by 16 processes", 16, many // 16, 1, part=10),
        "large": writing(f"{times} GiB in writes of 1 MiB", 1, 1024 * times, 1 << 20, part=16),
        "build": Workload("a C build", "make -s", _c_project),
        "pytest": Workload("a pytest run", f"{sys.executable} -m pytest -q", _python_project),
        "git": Workload(f"git operations on {1500 * times:,} files", _GIT, tree),
        "npm": Workload(f"an offline npm install of {15 * times} packages", _NPM, packages),
    }
