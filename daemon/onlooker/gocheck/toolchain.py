"""The Go toolchain, and a build cache that no candidate can write to.

The shared cache only ever gets the standard library. Every other build has a cache of its own,
made of links into that one.
"""

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from onlooker.errors import HostError, UsageError
from onlooker.gocheck import sources
from onlooker.recorder.agent_user import Identity, acting_as, rights_of
from onlooker.text import StrPath
from onlooker.user_folders import cache_folder

_OLDEST = (1, 19)
_STRICT = (1, 21)
_KEPT_PROGRAMS = 32
_OFFLINE = {
    "GOENV": "off",
    "GOFLAGS": "-buildvcs=false",
    "GOPROXY": "off",
    "GOSUMDB": "off",
    "GOTOOLCHAIN": "local",
    "GOWORK": "off",
    "CGO_ENABLED": "0",
}


class Toolchain:
    def __init__(self, program: StrPath | None, user: Identity | None) -> None:
        """`user` is whom to act as, if not ourselves."""
        self._user = user
        found = shutil.which(os.fspath(program or "go")) or (
            not program and shutil.which("/usr/local/go/bin/go")
        )
        if not found:
            raise HostError(
                f"there is no {program or 'go'}: install Go 1.19 or later, or give --go"
            )
        self.go = os.path.realpath(found)
        outside = user.environment(os.environ) if user else dict(os.environ)
        asked = [self.go, "env", "-json", "GOVERSION", "GOROOT", "GOMODCACHE"]
        answer = self.run(asked, outside | {"GOTOOLCHAIN": "local", "GOFLAGS": ""}, Path("/"))
        try:
            settings = json.loads(answer.stdout)
            self.version: str = settings["GOVERSION"]
            self.root, self.modules = Path(settings["GOROOT"]).resolve(), settings["GOMODCACHE"]
        except (ValueError, KeyError, TypeError):
            raise HostError(f"{found} is not a Go toolchain: {answer.stderr[:300]}") from None
        number = re.search(r"go(\d+)\.(\d+)", self.version)
        if not number or (int(number[1]), int(number[2])) < _OLDEST:
            raise HostError(f"{found} is {self.version or 'too old'}: Go 1.19 or later is needed")
        self.language = f"{number[1]}.{number[2]}"
        self.compiler = shutil.which("gcc") or shutil.which("clang")
        top = (cache_folder(user) / "go").resolve()
        self.shared, self.programs = top / "standard", top / "programs"
        try:
            with acting_as(user):
                for folder in (top, self.shared, self.programs):
                    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            problem = f"cannot keep a build cache in {top}: {error.strerror}"
            raise UsageError(f"{problem} (XDG_CACHE_HOME names another place)") from None

    def require(self, asked: str) -> None:
        """Refuse a go.mod's version if the toolchain would, or the code would get the blame."""
        own, wanted = _numbers(self.version), _numbers(asked)
        # An older Go has a try at any version, as long as it is of the form 1.N.
        if wanted > own and (own >= _STRICT or len(wanted) > 2):
            problem = f"the module needs Go {asked}, and {self.go} is {self.version}"
            raise HostError(f"{problem}: give a newer one with --go")

    def environment(self, cache: Path, scratch: Path) -> dict[str, str]:
        """Without a HOME, Go keeps no telemetry, and starts no process to send it."""
        return _OFFLINE | {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "GOPATH": str(scratch / "path"),
            "CC": self.compiler or "gcc",
            "GOROOT": str(self.root),
            "GOCACHE": str(cache),
            "GOMODCACHE": self.modules or str(scratch / "modules"),
        }

    def run(
        self,
        command: Sequence[str | Path],
        environment: Mapping[str, str],
        folder: Path,
        given: str = "",
        timeout: float | None = None,
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            env=environment,
            cwd=folder,
            input=given,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            **rights_of(self._user),
        )

    def warm(self, imports: Iterable[str], scratch: Path, race: bool = False) -> None:
        """Put those of the packages that are the standard library's in the shared cache."""
        names = sorted(name for name in set(imports) if self._is_standard(name))
        environment = self.environment(self.shared, scratch) | {"CGO_ENABLED": str(int(race))}
        if race and not self.compiler:
            raise HostError("the race detector needs gcc: install it, or skip `contention`")
        command = [self.go, "build", *(["-race", "runtime/race"] if race else ["runtime"])]
        built = self.run([*command, *names], environment, self.root / "src")
        if built.returncode:  # the candidate may have named a package for another system
            built = self.run(command, environment, self.root / "src")
        if built.returncode:
            what = "the race detector" if race else "its standard library"
            raise HostError(f"{self.go} cannot build {what}:\n{built.stderr[:2000].strip()}")

    def _is_standard(self, name: str) -> bool:
        is_public = not {"cmd", "internal", "vendor", "testdata"} & set(name.split("/"))
        return is_public and any((self.root / "src" / name).glob("*.go"))

    def branch(self, cache: Path) -> None:
        """Make a cache that starts with all that the shared one has."""
        with acting_as(self._user):
            cache.mkdir()
            for folder in os.scandir(self.shared):
                if folder.is_dir():
                    os.mkdir(f"{cache}/{folder.name}")
                    for name in os.listdir(folder):
                        os.symlink(f"{folder.path}/{name}", f"{cache}/{folder.name}/{name}")

    def program(self, files: Mapping[str, str], package: str, scratch: Path) -> Path:
        """Build code that is trusted, or find it built. Raises `CompileError`."""
        key = json.dumps([self.go, self.version, package, files]).encode()
        path = self.programs / hashlib.sha256(key).hexdigest()[:32]
        with contextlib.suppress(FileNotFoundError), acting_as(self._user):
            os.utime(path)
            return path
        self.warm((name for text in files.values() for name in sources.imported(text)), scratch)
        with acting_as(self._user):
            top = Path(tempfile.mkdtemp(dir=scratch))
            write_files(top / "source", files)
        self.branch(top / "cache")
        draft = f"{path}-{os.urandom(4).hex()}"
        command = [self.go, "build", "-ldflags=-s -w", "-o", draft, f"./{package}"]
        built = self.run(command, self.environment(top / "cache", top), top / "source")
        with acting_as(self._user):
            shutil.rmtree(top)
            if built.returncode:
                raise CompileError(re.sub(r"(?m)^# .*\n|^(\./)?task/", "", built.stderr).strip())
            os.replace(draft, path)
            with contextlib.suppress(OSError):  # another check may be clearing up too
                known = sorted(self.programs.iterdir(), key=lambda each: each.stat().st_mtime)
                for old in known[:-_KEPT_PROGRAMS]:
                    old.unlink()
        return path


def _numbers(version: str) -> tuple[int, ...]:
    found = re.search(r"\d{1,9}(\.\d{1,9})+", version)
    return tuple(map(int, found[0].split("."))) if found else ()


class CompileError(HostError):
    """The message is the compiler's."""


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
