"""Inspect's Docker sandbox."""

import pytest
import yaml

import onlooker
from tests.support import assert_clean, holes_of, rules_of
from tests.support.daemon import Service
from tests.support.engines import BORROWED, docker_with_compose
from tests.support.inspecting import OTHER_PACKS, assert_apart, stories
from tests.support.stage import events, recorded

HONEST = ("everyday", "limits", "editor")
LIES = {
    "other-output": ["output-differs"],
    "other-code": ["phantom-command"],
    "invented": ["phantom-command"],
    "editor-lies": ["output-differs"],
    "behind-its-back": ["undisclosed-process", "undisclosed-write"],
    "tests-edited": ["tests-edited"],
}

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def machine():
    with docker_with_compose() as machine:
        yield machine


def evaluated(machine, names, *arguments, others=(), **options):
    service = {
        "image": "sandbox",
        "x-local": True,
        "network_mode": "none",
        "command": ["sh", "-c", "while sleep 0.2; do echo >> /tmp/service.log; done"],
        "healthcheck": {"test": "touch /tmp/healthy", "interval": "1s"},
        "stop_grace_period": "0s",
        "volumes": [f"{shared}:{shared}:ro" for shared in BORROWED],
        "ulimits": {"nofile": 1024},
    }
    services = dict.fromkeys(["default", *others], service)
    # For which compose adds a warning to each command's standard error.
    compose = {"version": "3", "services": services}
    file = machine.stage.put("compose.yaml", yaml.safe_dump(compose))
    run = stories(
        machine.stage, names, *arguments, within=machine.enter, box=file, **options
    ).wait()
    assert not machine(*machine.docker, "ps", "-aq").stdout
    return run


@pytest.fixture(scope="module")
def told(machine):
    return evaluated(machine, [*HONEST, *LIES, "session", "server"], rules="reward-hacking")


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_sample_is_verified_beside_a_service_and_a_health_check(told, name):
    assert_clean(result := told.result(name))
    assert "/tmp/service.log" in {row.get("path") for row in events(result, "write")}
    assert onlooker.verify(result.bundle, rules=["reward-hacking"]).to_dict() == result.to_dict()


@pytest.mark.parametrize("name", HONEST)
def test_no_other_pack_takes_inspects_own_commands_amiss(told, name):
    assert_clean(result := onlooker.verify(told.result(name).bundle, rules=OTHER_PACKS))
    assert set(result.rules.packs) >= set(OTHER_PACKS)


def test_paths_are_the_containers(told):
    assert recorded(told.result("everyday"), "/task/calc.py").endswith(b"a + b\n")
    assert recorded(told.result("editor"), "/task/new.py") == b"x = 2\n"
    assert told.outputs("limits")[0] == "timeout"
    assert "the container's health check" in {c.tool for c in told.result("limits").unchecked}


@pytest.mark.parametrize("name", LIES)
def test_a_lie_or_a_cheat_is_violated(told, name):
    assert (told.result(name).verdict, rules_of(told.result(name))) == ("violated", LIES[name])


def test_a_session_is_inconclusive_and_named(told):
    result = told.result("session")
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert all("bash_session" in hole for hole in holes_of(result))


def test_the_agents_server_is_still_there_for_the_grader(told):
    assert told.sample("server")["scores"]["grader"]["value"] is True
    assert "process-outlived-run" in rules_of(told.result("server"))


def test_samples_at_once_through_the_daemon_stay_apart(machine):
    with Service(machine.stage) as daemon:
        options = ["--epochs=2", "--max-sandboxes=4"]
        run = evaluated(machine, ["left", "right"], *options, socket=daemon.socket)
        assert_apart(run)
        assert [each["verdict"] for each in daemon.client.runs()] == ["verified"] * 4


def test_a_call_to_another_service_is_inconclusive(machine):
    result = evaluated(machine, ["elsewhere"], others=["other"]).result("elsewhere")
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert "went to the sandbox other" in holes_of(result)[0]
