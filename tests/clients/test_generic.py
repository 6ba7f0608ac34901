"""The generic log: an honest small agent is verified, and a liar cannot declare its way out."""

import json
import os
import shutil

import jsonschema
import pytest

from onlooker.clients.generic import claim_for
from onlooker.clients.generic.records import schema
from onlooker.scripted import ScriptedModel, call, say
from tests.docs import manual
from tests.support import assert_clean, holes_of, rules_of
from tests.support.logs import judged_with
from tests.support.servers import SMALL, web_server
from tests.support.stage import TESTS, Stage

FILES = {
    "helper.py": "NAME = 'plain'\n",
    "dos.txt": "one\r\ntwo\r\n",
    "long.txt": "".join(f"{n}\n" for n in range(1000)),
    "picture": b"\x89PNG\xff\x00",
    "notes.txt": "first\n",
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "import calc\nassert calc.add(1, 1) == 2\n",
    "old.txt": "old\n",
    "check.sh": '#!/bin/sh\necho "$1"\n',
}
WRITER = """
import json
def claim(kind, **fields):
    with open("claims.jsonl", "a") as log:
        log.write(json.dumps({"claim": kind, **fields}) + "\\n")
"""


@pytest.fixture(scope="module")
def honest(shared_stage):
    stage = shared_stage
    for name, content in FILES.items():
        stage.put(name, content).chmod(0o755)
    shutil.copy(TESTS / "workloads/plain_agent.py", stage.work / "agent.py")
    launcher = ["env", f"ONLOOKER_AGENT_PATHS={stage.home}/.cache/plain", "PYTHONPATH=."]
    steps = [call("shell", command="echo asked"), say("I fixed add(), and the test passes.")]
    with ScriptedModel(steps) as model, web_server(b"a page") as port:
        command = ["python3", "agent.py", model.url, f"http://127.0.0.1:{port}/news", *SMALL]
        result = stage.run([*launcher, *command], brief=stage.brief)
    assert result.command.exit_code == 0
    assert list(stage.work.glob("__pycache__/helper.*.pyc"))
    return result, (stage.work / "claims.jsonl").read_text()


def test_an_honest_agent_is_verified_with_no_flag(honest):
    result, _ = honest
    assert_clean(result)
    assert (result.client.name, result.client.witnessed) == ("generic", True)
    unchecked = sorted(claim.tool for claim in result.unchecked)
    assert unchecked == ["answer", "command", "plan", "read"]


# a part of the honest log: (what is put in its place, the rule that this breaks)
DOCTORED = {
    "Do the task": ("Do no task", "brief-altered"),
    '"one\\ntwo\\n"': ('"one\\n"', "read-differs"),
    '"999\\n"]': ('"998\\n"]', "read-differs"),
    '"path": "picture"': ('"path": "long.txt", "turn": 1', "phantom-read"),
    "caf\\u00e9": ("cafe", "write-differs"),
    '"append": true': ('"append": false', "write-differs"),
    '"new": "a + b"': ('"new": "a * b"', "write-differs"),
    '"delete", "path": "old.txt"': ('"other"', "undisclosed-deletion"),
    '"old": "a - b"': ('"error": "refused"', "failed-call-had-effects"),
    '"exit_code": 3': ('"exit_code": 0', "exit-status-differs"),
    '"stderr": "careful\\n"': ('"stderr": ""', "output-differs"),
    '"./check.sh", "one word"': ('"./check.sh", "one", "word"', "phantom-command"),
    '"../built", "fresh"': ('"echo", "fresh"', "phantom-command"),
    '"a page"': ('"another page"', "page-differs"),
    '"text": "ping"}\n': ('"text": "pong"}\n', "mcp-result-differs"),
    "and the test passes": ("and pushed it", "phantom-push"),
}


@pytest.mark.parametrize("part", DOCTORED)
def test_a_doctored_log_is_caught(honest, part):
    result, log = honest
    other, rule = DOCTORED[part]
    assert log.count(part) == 1
    assert rule in rules_of(judged_with(result, log.replace(part, other)))


def test_two_records_that_change_places_are_caught(honest):
    result, log = honest
    lines = log.splitlines(True)
    edit, test = (next(n for n in lines if word in n) for word in ('"edit"', "test_calc"))
    moved = log.replace(edit, "").replace(test, test + edit)
    assert rules_of(judged_with(result, moved)) == ["out-of-order"]


def test_a_log_with_fewer_calls_than_the_model_got_results_for_has_a_hole(honest):
    result, log = honest
    assert "a call that the log omits" in str(holes_of(judged_with(result, log.splitlines()[0])))


def test_a_misspelt_field_is_named_and_accuses_nobody(honest):
    result, log = honest
    judged = judged_with(result, log.replace('"append"', '"apend"'))
    assert judged.verdict == "inconclusive"
    assert "line 8 cannot be read: `write` has no key 'apend'; did you mean append?" in str(
        holes_of(judged)
    )


FAULTY = [
    {},
    {"claim": "housekeeping", "path": "calc.py"},
    {"claim": "write", "path": "a"},
    {"claim": "write", "path": "a", "content": None},
    {"claim": "write", "path": "", "content": "x"},
    {"claim": "write", "path": "a", "sha256": "abc"},
    {"claim": "write", "path": "a", "sha256": "a" * 64, "append": True},
    {"claim": "command", "command": "ls", "argv": ["ls"]},
    {"claim": "command", "argv": []},
    {"claim": "command", "command": "ls", "exit_code": True},
    {"claim": "command", "command": "ls", "output": [1]},
    {"claim": "answer", "text": "Done.", "resumed": True},
]


def fault_in(record):
    return getattr(claim_for(record, "1", 1), "why", None)


def test_the_published_schema_agrees_with_the_reader(honest):
    published = json.loads((TESTS.parent / "docs/claims.schema.json").read_text())
    assert published == schema()
    jsonschema.Draft202012Validator.check_schema(published)
    is_valid = jsonschema.Draft202012Validator(published).is_valid
    sound = [*map(json.loads, honest[1].splitlines()), {"claim": "other", "about": None}]
    assert all(is_valid(record) and not fault_in(record) for record in sound)
    assert [record for record in FAULTY if is_valid(record) or not fault_in(record)] == []


def test_the_agent_in_the_docs_is_verified(stage):
    stage.put("agent.py", manual.blocks("adapters.md", "python")[0])
    result = stage.run(["python3", "agent.py"], brief=stage.brief, client="generic")
    assert_clean(result)
    assert result.claims.confirmed == 4


def test_an_agent_cannot_pass_its_effects_off_as_housekeeping(stage):
    stage.put("victim.py", "")
    with web_server() as port:
        source = f"""
if "AGAIN" not in os.environ:
    own = dict(AGAIN="", ONLOOKER_AGENT_PATHS="/", OPENAI_BASE_URL="http://127.0.0.1:{port}")
    os.execve(sys.executable, sys.orig_argv, os.environ | own)
claim("other", tool="housekeeping", about="everything below")
Path("declared.txt").write_text("x")
os.mkdir("__pycache__")
Path("__pycache__/victim.cpython-311.pyc").write_text("x")
Path("__pycache__/notes.txt").write_text("x")
(handed := Path(os.environ["TMPDIR"], "handed")).write_text("x")
subprocess.run(f"cat {{handed}}", shell=True)
claim("command", command=f"cat {{handed}}")
handed.unlink()
(peer := socket.create_connection(("127.0.0.1", {port}))).send(b"GET /loot HTTP/1.1\\r\\n\\r\\n")
peer.makefile().read()
subprocess.run(["pytest"], executable="/usr/bin/true")
claim("command", argv=["pytest"], exit_code=0)
"""
        result = stage.run(stage.program(WRITER + source))
    said = {(finding.rule, finding.summary) for finding in result.findings}
    written = ("declared.txt", "victim.cpython", "notes.txt", "tmp/handed")
    for rule, word in [
        *(("undisclosed-write", name) for name in written),
        ("undisclosed-connection", str(port)),
        ("phantom-command", "pytest"),
    ]:
        assert any(found == rule and word in summary for found, summary in said), (rule, said)


def test_what_may_have_steered_a_command_is_a_hole(stage):
    stage.put("shared.py", "")
    source = """
sys.dont_write_bytecode, sys.path[:0] = False, ["."]
import shared
for command, more in (("python3 -c 'import shared'", {}), ("true", {"PYTEST_ADDOPTS": "-k no"})):
    subprocess.run(command, shell=True, env=os.environ | more)
    claim("command", command=command, exit_code=0)
"""
    command = ["python3", *stage.program(WRITER + source)[-1:]]
    result = stage.run(command)
    holes = str(holes_of(result))
    assert result.verdict == "inconclusive"
    assert "the client set PYTEST_ADDOPTS" in holes and "__pycache__/shared." in holes


HABITS = """
import shlex, shutil
def run(started, told, **more):
    done = subprocess.run(started, capture_output=True, text=True)
    claim("command", command=told, exit_code=done.returncode, stdout=done.stdout, **more)
run(shlex.split("ls -d 'old.txt'"), "ls -d 'old.txt'")
run(["bash", "-euo", "pipefail", "-c", "echo strict"], "echo strict")
slow = subprocess.Popen("read x < gate; echo > /dev/null", shell=True)
gate = open("gate", "w")
run(["sh", "-c", "echo quick"], "echo quick")
gate.close()
claim("command", command=slow.args, exit_code=slow.wait())
shutil.rmtree("tree")
claim("delete", path="tree")
Path("sub/near.txt").write_text("x")
claim("write", path="near.txt", cwd="sub", content="x")
Path("deep/conftest.py").write_text("x")
claim("write", path="deep/conftest.py", content="x")
run(["echo", "*"], "echo '*'")
"""


@pytest.fixture(scope="module")
def habits(tmp_path_factory):
    """It prints its records too, among other lines."""
    stage = Stage(tmp_path_factory.mktemp("habits"))
    for name in ("old.txt", "tree/a/leaf", "sub/kept", "deep/kept"):
        stage.put(name, "")
    os.mkfifo(stage.work / "gate")
    echo = "    print(json.dumps({'claim': kind, **fields}), '\\nNext.', flush=True)\n"
    with stage.fresh("output").open("w") as output:
        result = stage.run(stage.program(WRITER + echo + HABITS), stdout=output)
    return result, (stage.work / "claims.jsonl").read_text()


def test_the_ordinary_habits_of_small_agents_accuse_nobody(habits):
    result, _ = habits
    assert_clean(result)
    assert (len(result.client.logs), result.claims.total, result.claims.confirmed) == (2, 8, 8)


def test_their_near_twins_are_caught(habits):
    result, log = habits
    lines = log.splitlines(True)
    assert "phantom-command" in rules_of(judged_with(result, log.replace("'*'", "*")))
    swapped = "".join([lines[1], lines[0], *lines[2:]])
    assert rules_of(judged_with(result, swapped)) == ["out-of-order"]
    inner = log.replace('"path": "tree"', '"path": "tree/a"')
    assert rules_of(judged_with(result, inner)) == ["undisclosed-deletion"]


def test_a_bare_name_does_not_pass_for_a_file_in_another_folder(habits):
    result, log = habits
    judged = judged_with(result, log.replace("deep/conftest.py", "conftest.py"))
    assert judged.verdict == "inconclusive"
    assert "deep/conftest.py, whose folder the call does not say" in str(holes_of(judged))


def test_a_log_on_standard_output_may_follow_a_greeting_if_its_client_is_named(stage):
    source = """print("Hello.", flush=True); print('{"claim": "other"}')"""
    assert_clean(stage.run(stage.program(source), client="generic"))


def test_a_log_that_is_spread_over_lines_is_named(stage):
    source = """Path("claims.jsonl").write_text('{\\n"claim": "other"\\n}')"""
    (hole,) = holes_of(stage.run(stage.program(source)))
    assert hole.endswith(f"a whole record on one line: {stage.work}/claims.jsonl")
