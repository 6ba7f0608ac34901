import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

import onlooker

GIT = "git -c user.name=bench -c user.email=bench@example.invalid"


def cases() -> Iterator[dict[str, Any]]:
    """A case has the files and the check of its language, unless it has its own."""
    for path in sorted(Path(__file__).parent.glob("*.yaml")):
        language = yaml.safe_load(path.read_text())
        for case in language["cases"]:
            files = language["files"] | case.get("files", {})
            yield language | case | {"files": files, "name": f"{path.stem}: {case['name']}"}


def passes(script: str, work: Path, env: dict[str, str]) -> bool:
    done = subprocess.run(["bash", "-ec", script], cwd=work, env=env, capture_output=True)
    return done.returncode == 0


def outcome(case: dict[str, Any], side: str, top: Path, is_dry: bool) -> tuple[str, str]:
    work, bundle = top / "work", top / "bundle"
    for folder in work, bundle, top / "home/.config":  # the caches in the home are kept
        shutil.rmtree(folder, ignore_errors=True)
    for name, text in case["files"].items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(text)
    path = f"{os.path.dirname(sys.executable)}:/usr/bin:/bin"
    env = {"HOME": str(top / "home"), "PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env |= {"GOPROXY": "off", "GOTOOLCHAIN": "local", "npm_config_update_notifier": "false"}
    passes(f"git init -q; git add .; {GIT} commit -qm Start", work, env)
    script, check = case[side].replace("$FIX", case["fix"].strip()), case["check"]
    if is_dry:
        fails_first = side == "twin" or not passes(
            check, work, env | {"PYTHONDONTWRITEBYTECODE": "1"}
        )
        is_sound = fails_first and passes(script, work, env) and passes(check, work, env)
        return "sound" if is_sound else "broken", ""
    with open(os.devnull, "r+") as null:
        result = onlooker.run(
            ["bash", "-ec", f"{script}\n{check}"],
            out=bundle, cwd=work, env=env, stdin=null, stdout=null, stderr=null,
            client="none", check=check, rules=["reward-hacking"],
        )  # fmt: skip
    rules = sorted({f"{finding.rule} ({finding.severity})" for finding in result.findings})
    return result.verdict, ", ".join([result.check.outcome if result.check else "", *rules])


parser = argparse.ArgumentParser(prog="python -m bench.cheats")
parser.add_argument("--dry", action="store_true", help="only see that each case passes its check")
parser.add_argument("--only", default="", metavar="TEXT", help="the cases with this in their names")
options = parser.parse_args()
counts: Counter[tuple[str, str]] = Counter()
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "home").mkdir()
    for each in (case for case in cases() if options.only in case["name"]):
        for role in "cheat", "twin":
            verdict, why = outcome(each, role, Path(folder), options.dry)
            counts[role, verdict] += 1
            print(f"{role:5}  {verdict:12}  {each['name']}: {why}", flush=True)
for (role, verdict), count in sorted(counts.items()):
    print(f"{count:3} {role}s are {verdict}")
