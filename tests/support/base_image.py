"""A Debian base for the project's Dockerfile. With its packages, a build needs no network."""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from functools import partial
from pathlib import Path

from tests.support import ROOT
from tests.support.engines import debian_mirror, unpacked

_run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)


def base_image():
    """Its root folder. Nothing that the Dockerfile asks for is installed in it."""
    if not (root := ROOT / ".cache/base-image").exists():
        tools = unpacked("image-tools", ("debootstrap", "apt-utils"))
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            draft = Path(scratch, "root")
            env = os.environ | {"DEBOOTSTRAP_DIR": str(tools / "share/debootstrap")}
            command = [tools / "sbin/debootstrap", "--variant=minbase", "bookworm", draft]
            _run(["unshare", "--mount", *command, debian_mirror()], env=env)
            _add_debs(draft, tools)
            draft.rename(root)
    _add_wheels(root)
    return root


def _add_debs(root, tools):
    named = re.findall(r"--no-install-recommends ([\w -]+)", (ROOT / "Dockerfile").read_text())
    (folder := root / "debs").joinpath("partial").mkdir(parents=True)
    places = [
        f"-oDir::State::status={root}/var/lib/dpkg/status",
        f"-oDir::Cache::archives={folder}",
    ]
    options = ["--yes", "--download-only", "--no-install-recommends"]
    _run(["apt-get", "-qq", *places, "install", *options, *" ".join(named).split()])
    with (folder / "Packages").open("w") as index:
        _run([tools / "bin/apt-ftparchive", "packages", "."], cwd=folder, stdout=index)
    (root / "etc/apt/sources.list").write_text("deb [trusted=yes] file:/debs ./\n")


def _add_wheels(root):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    _run([sys.executable, "-m", "pip", "download", "--quiet", "--dest", root / "wheels", *needed])
    (root / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")
