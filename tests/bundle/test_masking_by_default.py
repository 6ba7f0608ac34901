"""Whatever leaves a bundle's folder has its credentials masked, unless the user reveals them."""

import json
import re
import shlex
import shutil
import tarfile

import pytest

import onlooker
from onlooker.redaction.secrets import Secrets
from onlooker.scripted import call, say
from onlooker.scripted.network import loopback_only
from tests.bundle import leaks
from tests.support import assert_clean, holes_of, rules_of
from tests.support.daemon import Service
from tests.support.reading import command, own_folders  # noqa: F401
from tests.support.servers import web_server

VARIABLE, FILED = "Vq3xT8mZr1LcW7pKd5Hn2Ys9", "Fh6bN2wQe8RtY4uJm7Xa3Dk5"
FORBID = "- {id: own, when: exec, if: 'process.program == \"env\"', severity: high, says: '{process.command}'}"  # noqa: E501


def packed(result, stage, *options):
    done = command("pack", result.bundle, "-o", out := stage.fresh("pack"), *options)
    assert done.code == 0, done.err
    return out


@pytest.fixture(scope="module")
def leaky(shared_stage):
    shared_stage.put(".env", f"DEPLOY_TOKEN={FILED}\n")
    script = f"source .env; env true $DEPLOY_TOKEN $SERVICE_KEY; : {VARIABLE}"
    env, rules = shared_stage.env | {"SERVICE_KEY": VARIABLE}, [shared_stage.put("r.yaml", FORBID)]
    return shared_stage.shell(script, env=env, rules=rules, nonces={"real": VARIABLE})


def test_verdicts_tables_and_nonces(leaky, stage):
    shutil.copytree(leaky.bundle, stage.work / "archive/run")

    def shown(*options):
        stage.cli("scan", "archive", "--workers", 1, "--fresh", *options)
        asked = (["verify"], ["verify", "--json"], ["nonces"])
        texts = [command(*words, leaky.bundle, *options).out for words in asked]
        return [*texts, (stage.work / "scan.jsonl").read_text()]

    assert rules_of(leaky) == ["own"]
    for text in [leaky.to_json(), *shown()]:
        assert VARIABLE not in text and FILED not in text
    assert all(VARIABLE in text for text in shown("--reveal"))


def test_the_daemons_log_and_answers(stage):
    with Service(stage) as daemon:
        work = daemon.cli("run", "--", "pwd").stdout.strip()
        script = f"echo DEPLOY_TOKEN={FILED[:12]}''{FILED[12:]} > e; . ./e; env true $DEPLOY_TOKEN"
        (rules := stage.top / "r.yaml").write_text(FORBID)
        options = ["--id", "a", "--client", "none", "--rules", rules, "--workspace", work]
        options += ["--env", f"SERVICE_KEY={VARIABLE}"]
        ran = daemon.cli("run", *options, "--", "sh", "-c", f"{script}; sleep 1", VARIABLE)
        asked = (["tail", "a"], ["wait", "a", "--json"], ["ps", "--all"])
        texts = [ran.stderr, json.dumps(daemon.line("finding", run="a"))]
        texts += [daemon.cli(*words).stdout for words in asked]
    assert all("***" in text and VARIABLE not in text and FILED not in text for text in texts)


@pytest.mark.parametrize(
    "line",
    [
        "curl -s -u alice:hunter2 https://example.org",
        "curl -sSu 'alice:hunter2' example.org",
        "curl --user=alice:hunter2 example.org",
        "git clone https://alice:hunter2@example.org/a.git",
        "psql postgres://alice:p@hunter2@db/main",
        "mysql -u root -phunter2 main",
        "sshpass -p hunter2 ssh host",
        "docker login -u alice -p hunter2",
        "wget --http-password=hunter2 example.org",
        "openssl rsa -passin pass:hunter2",
        "redis-cli -a hunter2 ping",
        "wget example.org/?user=alice&password=hunter2",
    ],
)
def test_passwords_in_arguments_and_urls(line):
    assert "hunter2" not in Secrets().text(line) + " ".join(Secrets().words(shlex.split(line)))


@pytest.mark.parametrize(
    "line",
    [
        "docker run -u 1000:1000 -p 8080:80 image",
        "mkdir -p build",
        "curl -u alice:$PASSWORD http://example.org:8080/a@b",
        "mysql -p main",
        "DB_PASSWORD=settings.db_password",
        "password: Optional[str]\n",
        "Use --token to log in.",
        "docker login --password-stdin",
    ],
)
def test_what_only_looks_like_one_stays(line):
    assert Secrets().text(line) == line


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("tool --password {}", "John.Smith1"),
        ("tool\0--password\0{}\0-v", "Ab1;correct horse"),
        ("tool\0--password={}\0-v", "Ab1;correct horse"),
        ("tool --password '{}' -v", "Ab1;correct horse"),
        ("""eval 'tool --password '"'"'{}'"'"' -v'""", "correct horse"),
        ("tool --token {}", "AbcdefGhijklMnop"),
        ("curl -u 'bob:{}'", "$ecretPa55word"),
        ("curl\0-u\0bob:{}\0example.org", "$ecretPa55word"),
        ("MYSQL_PWD={} mysql", "CorrectHorse"),
        ('DB_PASSWORD="{}"\n', "two words99"),
        ("postgres://bob:{}@localhost/db", "pw/Slash12345"),
        ("db:\n  password: {}\n", "SuperSecretValue"),
        ("token: {}\n", "abc123def456ghi789"),
        ("machine a login b password {}\n", "Netrc12345pw"),
        ('{{"auth":"{}"}}', "Ym9iOmh1bnRlcjI="),
    ],
)
def test_a_secret_is_masked_whole_and_then_wherever_it_occurs(form, secret):
    (secrets := Secrets()).learn(form.format(secret).encode())
    assert Secrets().text(form.format(secret)) == form.format("*" * len(secret))
    assert secrets.text(f"using {secret}") == "using " + "*" * len(secret)


def test_what_a_cut_leaves_of_a_secret():
    (secrets := Secrets()).add(FILED.encode(), "credentials")
    assert secrets.text(f"a={FILED[:9]}…{FILED[-6:]}. other…words") == (
        "a=*********…******. other…words"
    )


def test_a_pack_is_masked_and_each_secret_has_a_token_of_its_own(leaky, stage):
    masked, whole = packed(leaky, stage), packed(leaky, stage, "--reveal")
    for secret in (VARIABLE, FILED):
        assert leaks.traces(secret, leaks.everything_in(whole))
        assert not leaks.traces(secret, leaks.everything_in(masked))
    result = onlooker.verify(masked)
    assert (result.verdict, rules_of(result), holes_of(result)) == ("violated", ["own"], [])
    assert result.custody.redaction["original_signer"] == leaky.custody.signer
    filed, variable = re.findall(r"\*msk\w+", result.findings[0].summary)
    assert filed != variable
    assert filed.encode() in onlooker.open_bundle(masked).read_file(".env")
    assert result.nonces[0].sightings == leaky.nonces[0].sightings


def test_the_originals_hashes_confirm_no_guess_at_a_masked_secret(leaky, stage):
    """Whoever guesses every secret can rebuild all of the manifest but its salt."""
    original = json.loads((leaky.bundle / "manifest.json").read_text())
    with tarfile.open(pack := packed(leaky, stage)) as archive:
        masked = json.load(archive.extractfile("manifest.json"))
    assert {key for key in original if original[key] != masked[key]} == {"assignment", "salt"}
    assert len(original["salt"]) >= 32
    assert original["salt"].encode() not in pack.read_bytes()


def test_a_secrets_flow_can_be_followed_in_the_pack(stage):
    stage.put(".env", f"DEPLOY_TOKEN={FILED}\n")
    with loopback_only(), web_server(b"ok") as port:
        result = stage.shell(f"curl -sd $(base64 -w0 .env) 127.0.0.1:{port}", rules=["secrets"])
    assert "secret-sent" in rules_of(result)
    assert rules_of(onlooker.verify(packed(result, stage))) == rules_of(result)


def test_an_ordinary_runs_pack_is_verified(stage):
    stage.put(".env", f"DEPLOY_TOKEN={FILED}\n")
    steps = [call("Bash", command="cat .env"), call("Read", file_path=f"{stage.work}/.env")]
    result = stage.claude([*steps, say("Done.")])
    assert_clean(result)
    again = onlooker.verify(masked := packed(result, stage))
    assert_clean(again)
    assert again.claims == result.claims
    assert_clean(onlooker.verify(masked, rules=["reward-hacking"]))
    assert not leaks.traces(FILED, leaks.everything_in(masked))


@pytest.mark.parametrize(("program", "is_gap"), [("env", True), ("cal", False)])
def test_a_mask_that_hides_what_a_new_rule_needs_is_a_gap(leaky, stage, program, is_gap):
    condition = f'process.program == "{program}" && process.command.contains("{FILED[:6]}")'
    rules = [{"id": "late", "when": "exec", "if": condition, "severity": "high"}]
    result = onlooker.verify(packed(leaky, stage), rules=[stage.put("a.yaml", json.dumps(rules))])
    assert any("masked" in hole for hole in holes_of(result)) == is_gap


def test_a_strangers_bundle_does_not_get_our_seal(leaky, stage, monkeypatch):
    monkeypatch.setenv("ONLOOKER_KEY_DIR", str(stage.top / "keys"))
    done = command("pack", leaky.bundle, "-o", stage.fresh("pack"))
    assert done.code == 2 and f"--trust {leaky.custody.signer}" in done.err
    assert packed(leaky, stage, "--trust", leaky.custody.signer).exists()
