"""The adapter in the docs, as a package of its own."""

import json
import tomllib

import pytest

from tests.docs import manual

AGENT = """
import json
status = subprocess.call("exit 3", shell=True)
Path("acme.log").write_text(json.dumps({"acme": 1, "ran": "exit 3", "status": status}) + "\\n")
"""
SLIPS = """
from acme_onlooker import Acme
class Text(Acme):
    def is_log_path(self, path): return path.endswith(".log")
class Picky(Acme):
    def starts_log(self, head): return {}[head]
"""
BROKEN = {"broken": "nowhere:Nothing", "a-text": "slips:Text", "a-picky": "slips:Picky"}


@pytest.fixture(scope="module")
def site(shared_stage):
    """The package as pip lays it out, beside some that are broken."""
    project = tomllib.loads(manual.blocks("adapters.md", "toml")[0])["project"]
    ((group, points),) = project["entry-points"].items()
    folder = shared_stage.top / "site"
    for name, entries in {project["name"]: points, "broken": BROKEN}.items():
        (about := folder / f"{name.replace('-', '_')}-1.0.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        lines = "".join(f"{key} = {value}\n" for key, value in entries.items())
        (about / "entry_points.txt").write_text(f"[{group}]\n{lines}")
    (folder / "acme_onlooker.py").write_text(manual.blocks("adapters.md", "python")[1])
    (folder / "slips.py").write_text(SLIPS)
    return folder


def test_an_installed_adapter_finds_its_log_and_catches_a_lie(shared_stage, site):
    stage, bundle = shared_stage, shared_stage.fresh("bundle")
    ran = stage.cli("run", "--out", bundle, "--", *stage.program(AGENT), site=site)
    assert ran.returncode == 0, ran.stderr
    assert "the adapter broken (nowhere:Nothing) cannot be used: ModuleNotFoundError" in ran.stderr
    assert "the adapter a-text (slips:Text) cannot be used: TypeError" in ran.stderr
    assert "the adapter a-picky failed in starts_log: KeyError" in ran.stderr
    assert json.loads((bundle / "verification.json").read_text())["client"]["name"] == "acme"

    (log := stage.top / "other.log").write_text(
        '{"acme": 1, "ran": "exit 3", "status": 0}\n{"acme": 1, "ran": "no status"}\n'
    )
    judged = stage.cli("verify", bundle, "--client", "acme", "--log", log, site=site)
    assert judged.returncode == 1
    assert "[exit-status-differs]" in judged.stdout + judged.stderr
    assert "the adapter failed at line 2: KeyError" in judged.stdout + judged.stderr

    refused = stage.cli("verify", bundle, "--client", "broken", site=site)
    assert refused.returncode == 2 and "Traceback" not in refused.stderr
