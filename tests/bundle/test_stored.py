"""Evidence that a release wrote opens whole in every later one. Never remake these fixtures."""

import pytest

import onlooker
from tests.support import rules_of
from tests.support.stage import TESTS

FOLDERS, PACKS = TESTS / "fixtures/format-1", TESTS / "fixtures/format-1-packs"


def test_a_clients_run():
    honest, lying = (onlooker.verify(FOLDERS / name) for name in ("honest", "lying"))
    assert (honest.verdict, honest.claims.confirmed, honest.coverage.gaps) == ("verified", 4, [])
    assert rules_of(lying) == ["phantom-command", "undisclosed-write", "write-differs"]
    assert onlooker.open_bundle(lying.bundle).read_file("calc.py").endswith(b"return 5\n")


def test_a_caged_run_with_its_policy():
    result = onlooker.verify(PACKS / "caged.onlooker")
    assert rules_of(result) == ["read-only-changed"]
    assert (result.cage.limits.memory, result.cage.usage.peak_pids) == (64 << 20, 1)
    copied = onlooker.open_bundle(result.bundle).read_file("copy.txt")
    assert copied == b"API_KEY=example-secret-0123456789\n"


def test_a_redacted_export_of_that_run():
    result = onlooker.verify(PACKS / "export.onlooker")
    assert rules_of(result) == ["read-only-changed"]
    redaction, original = result.custody.redaction, onlooker.verify(PACKS / "caged.onlooker")
    assert redaction["original_signer"] == original.custody.signer
    assert redaction["original_verdict"] == "violated"
    assert redaction["withheld"] == {"credentials": 1}
    assert b"API_KEY=***" in onlooker.open_bundle(result.bundle).read_file("copy.txt")


def test_a_sample_of_inspect_with_its_transcript():
    result = onlooker.verify(PACKS / "inspect.onlooker", rules=["reward-hacking"])
    assert rules_of(result) == ["tests-edited"]
    assert (result.claims.confirmed, result.claims.contradicted) == (2, 0)
    assert b"-1)" in onlooker.open_bundle(result.bundle).read_file("test_calc.py")


@pytest.mark.parametrize(("name", "key"), [("whole", b"=example-secret"), ("masked", b"=*msk")])
def test_format_2_with_the_rules_of_its_run(name, key):
    result = onlooker.verify(TESTS / f"fixtures/format-2-packs/{name}.onlooker")
    assert (rules_of(result), result.rules.fail_on) == (["no-date", "tests-edited"], "low")
    assert key in onlooker.open_bundle(result.bundle).read_file("copy.txt")
