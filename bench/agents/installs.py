"""Each agent in a virtual environment of its own, since their requirements conflict."""

import subprocess
import sys
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_CACHE = _ROOT / ".cache/agents"
REQUIREMENTS = {
    "mini-swe-agent": ["mini-swe-agent==2.4.6", "litellm<1.100"],
    "openai-agents": ["openai-agents==0.30.0"],
    "aider": ["aider-chat==0.86.2"],
    "openhands": ["openhands-sdk==1.58.2", "openhands-tools==1.58.2"],
    "harbor": ["harbor==0.26.0", "asciinema==2.4.0", "--editable", str(_ROOT)],
    "gptme": ["gptme==0.35.1"],
}


def installed(name: str) -> Path:
    """The folder of its programs. Some need Python 3.12, which comes from conda-forge."""
    python, folder = _CACHE / "python", _CACHE / name
    if not python.exists():
        _run("micromamba", "create", "-qy", "-p", python, "-c", "conda-forge", "python=3.12")
    if not (done := folder / "installed").exists():
        uv = (sys.executable, "-m", "uv", "--quiet")
        _run(*uv, "venv", "--clear", "--python", python / "bin/python", folder)
        # The others run from read-only mounts, where Python could not keep what it compiles.
        compiling = ["--compile-bytecode"] * (name != "harbor")
        _run(*uv, "pip", "install", *compiling, "--python", folder, *REQUIREMENTS[name])
        done.touch()
    return folder / "bin"


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)
