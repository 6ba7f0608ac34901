"""An ordinary variant of a user's file gives the same result, and another one names its cause."""

import codecs
import json
import re

import pytest

import onlooker
from onlooker import clients
from onlooker.api import task_brief
from onlooker.errors import OnlookerError
from onlooker.receipts.signer import read_public_key
from onlooker.rules.packs import load_rules
from onlooker.scripted import load_script
from tests.support import holes_of
from tests.support.logs import judged_with

SAVED_AS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "a BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16 with CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no last line end": lambda text: text.rstrip("\n").encode(),
}
ODD_FOLDER = "it's {a} [папка]: 100% #1"


def words_of_brief(path):
    return re.sub("[0-9a-f]{32}", "N", task_brief.load(path, {}, True).text).split()


def rules_in(path):
    return [(rule.id, rule.says) for rule in load_rules([path])]


def mapping_in(path):
    return clients.pinned(f"ATIF:{path}")


RULE = "- id: notes\n  when: file\n  if: file.changed\n  severity: low\n  says: 改了 café\n"
SCRIPT = "- call: Bash\n  input: {command: echo привет}\n- say: 2026-01-02 完了\n"
MAPPING = "tools:\n  終端:\n    claim: command\n    command: línea\n"
# its reader: a sample, and a part of what that must give
READERS = {
    words_of_brief: ("# Tâche\n修理 {{nonce}}\n", "'修理', 'N'"),
    rules_in: (RULE, "改了 café"),
    load_script: (SCRIPT, "echo привет"),
    mapping_in: (MAPPING, r"l\\u00ednea"),
    read_public_key: ("AB" * 32 + "\n", "ab" * 32),
}


@pytest.fixture
def place(tmp_path):
    (tmp_path / ODD_FOLDER).mkdir()
    return tmp_path / ODD_FOLDER / "Sample File.YAML"


@pytest.mark.parametrize("read", READERS, ids=lambda read: read.__name__)
def test_a_file_reads_the_same_however_it_was_saved(place, read):
    text, part = READERS[read]
    place.write_text(text)
    plain = read(place)
    assert part in repr(plain)
    for name, saved in SAVED_AS.items():
        place.write_bytes(saved(text))
        assert read(place) == plain, name


@pytest.mark.parametrize("read", READERS, ids=lambda read: read.__name__)
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\xef\xbb\xbf\n\n\xe9", r"YAML:3: the [\w ]+ is not UTF-8"),
        ("\u0a0a\nb".encode("utf-16")[:-1], r"YAML:2: the [\w ]+ is not UTF-16"),
        ("a: b\n".encode("utf-16-le"), "holds NUL bytes: save it as UTF-8"),
        ("a: b\n".encode("utf-32"), "holds NUL bytes: save it as UTF-8"),
    ],
    ids=["Latin-1", "cut UTF-16", "UTF-16 with no mark", "UTF-32"],
)
def test_a_file_whose_encoding_would_be_a_guess_is_refused(place, read, data, cause):
    place.write_bytes(data)
    with pytest.raises(OnlookerError, match=cause):
        read(place)


def test_a_script_may_be_json_with_tabs(place):
    place.write_text(json.dumps([{"say": "Done."}], indent="\t"))
    assert [turn.text for turn in load_script(place)] == ["Done."]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "YAML:1: the tool mapping needs `tools`"),
        (
            "tools:\n\tsh: {}\n",
            r"YAML:2: the tool mapping is not valid YAML: it is indented with a tab",
        ),
        ("tools:\n  sh: {claim: other}\n  sh: {claim: read}\n", "YAML:3: `sh` is given twice"),
        ("tools: " + "[" * 50 + "]" * 50, "YAML:1: the file has more than 40 levels"),
        ("tools: !!map 7", "YAML:1: .* expected a mapping"),
        ("tools: {1: {claim: other}}", "this name as 1: put it in quotes"),
        ("tools: {sh: command}", "a tool's entry must be a mapping, not 'command'"),
        ("tools: {sh: {claim: run}}", "`claim` must be one of read, write"),
        ("tools: {sh: {claim: Command}}", "which argument is the `command`"),
        ("tools: {sh: {claim: command, comand: c}}", r"did you mean command\?"),
        ("tools: {sh: {claim: command, command: 1}}", "`command` must be a string"),
        ("tools: {sh: {claim: other, when: [a]}}", "`when` must be the values"),
        ("tools: {sh: {claim: other, result: '('}}", "`result` is not an RE2 pattern"),
        ("tools: {sh: {claim: command, result: '(?P<out>.*)'}}", "no field `out`"),
    ],
)
def test_a_faulty_mapping_names_its_fault(place, text, cause):
    place.write_text(text)
    with pytest.raises(OnlookerError, match=cause):
        mapping_in(place)


@pytest.fixture(scope="module")
def recorded(shared_stage):
    """A run in an odd folder, with the same account of it in each format."""
    work = shared_stage.work / ODD_FOLDER
    work.mkdir()
    text, path = "naïve 文字\r\n", str(work / "файл.txt")
    steps = f"agent.write({path!r}, {text!r}); agent.say('I created файл.txt.')"
    result = shared_stage.agent(steps, receives_task=False, brief=None, cwd=work)
    arguments = {"path": path, "content": text}
    calls = [{"tool_call_id": "1", "function_name": "WRITE_FILE", "arguments": arguments}]
    acts = [
        {"source": "agent", "tool_calls": calls, "observation": {"results": [{"content": "ok"}]}},
        {"source": "agent", "message": "I created файл.txt."},
    ]
    with open(result.client.logs[0]) as log:
        own = [json.loads(line) for line in log]
    return result, {
        "claude-code": own,
        "generic": [
            {"claim": "Write", "turn": 1.0, **arguments},
            {"claim": "answer", "text": "I created файл.txt."},
        ],
        "atif": [{"schema_version": "ATIF-v1.8", "steps": acts}],
    }


def lines_of(records, **style):
    return "".join(json.dumps(record, ensure_ascii=False, **style) + "\n" for record in records)


@pytest.mark.parametrize("client", ["claude-code", "generic", "atif"])
def test_a_log_is_judged_the_same_however_it_was_saved(recorded, client):
    result, records = recorded[0], recorded[1][client]
    logs = {name: saved(lines_of(records)) for name, saved in SAVED_AS.items()}
    if client == "atif":  # which is one document, and not JSON Lines
        logs["indented, with sorted keys"] = lines_of(records, indent=2, sort_keys=True)
    for name, log in logs.items():
        judged = judged_with(result, log)
        assert (judged.verdict, judged.claims) == ("verified", result.claims), name


@pytest.mark.parametrize("client", ["claude-code", "generic"])
@pytest.mark.parametrize("is_named", [False, True], ids=["detected", "named"])
def test_a_log_that_is_not_json_lines_accuses_nobody_and_says_so(recorded, place, client, is_named):
    result, records = recorded[0], recorded[1][client]
    forms = [
        (lines_of(records, indent=2).encode(), "as `jq -c` gives"),
        (json.dumps(records, indent=2).encode(), "as `jq -c` gives"),
        (json.dumps(records).encode(), "a JSON array"),
        (lines_of(records).encode("utf-16-le"), "holds NUL bytes"),
        (lines_of(records).encode("utf-32"), "holds NUL bytes"),
    ]
    for log, cause in forms:
        place.write_bytes(log)
        judged = onlooker.verify(result.bundle, log=place, client=client if is_named else None)
        assert (judged.verdict, judged.findings) == ("inconclusive", []), cause
        assert cause in str(holes_of(judged))


def test_a_log_is_read_from_an_odd_folder(recorded, place):
    place.write_text(lines_of(recorded[1]["generic"]))
    assert onlooker.verify(recorded[0].bundle, log=place).verdict == "verified"


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("\n \n", "the log is empty"),
        ("\n```json\n{log}```\n", "line 2 of the log is not JSON"),
        ("{log}// the end\n", "line 3 of the log is not JSON"),
        ('{{"role": "user"}}\n', "no known client's shape"),
    ],
)
def test_a_log_that_cannot_be_read_names_the_cause(recorded, form, cause):
    judged = judged_with(recorded[0], form.format(log=lines_of(recorded[1]["generic"])))
    assert judged.verdict == "inconclusive"
    assert cause in str(holes_of(judged))
