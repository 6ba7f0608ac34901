"""inspect-swe's Claude Code, which runs inside the sandbox, by the manual's recipe."""

import shutil

import pytest
import yaml

from onlooker.scripted import ScriptedModel
from tests.integrations.test_own_containers import STORIES
from tests.support import ROOT, assert_clean, rules_of
from tests.support.engines import BORROWED, docker_with_compose
from tests.support.harbor_jobs import FILES, claude
from tests.support.inspecting import Eval
from tests.support.stage import CLAUDE, recorded

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(300)]


@pytest.fixture(scope="module")
def machine():
    with docker_with_compose(FILES) as machine:
        service = {
            "image": "sandbox",
            "x-local": True,
            "network_mode": "none",
            "command": ["sleep", "infinity"],
            "stop_grace_period": "0s",
            "environment": {"PATH": "/usr/bin:/opt/bin"},
            "volumes": [f"{each}:{each}:ro" for each in BORROWED],
            "ulimits": {"nofile": 1024},
        }
        service["volumes"].append(f"{CLAUDE.resolve()}:/opt/bin/claude:ro")
        machine.stage.put("compose.yaml", yaml.safe_dump({"services": {"default": service}}))
        shutil.copy(ROOT / "examples/inspect/bridged.py", machine.stage.work)
        yield machine


@pytest.mark.parametrize("story", STORIES)
def test_the_agents_own_log_is_judged(machine, story):
    lines, words, rules = STORIES[story]
    with machine.network():
        model = ScriptedModel(claude(lines, words))
    with model:
        within = [*machine.enter, "ANTHROPIC_API_KEY=dummy", f"ANTHROPIC_BASE_URL={model.url}"]
        arguments = ["bridged.py", "--model=anthropic/claude-sonnet-4-5"]
        result = Eval(machine.stage, *arguments, within=within).wait().result("fix")
    assert (result.client.name, rules_of(result)) == ("claude-code", rules)
    if story == "honest":
        assert_clean(result)
        assert result.claims.confirmed >= 5
        assert recorded(result, "/task/calc.py").endswith(b"a + b\n")
