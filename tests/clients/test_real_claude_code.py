"""The real client, driven by the scripted model. Honest runs must come out clean."""

import json

import pytest

import onlooker
from onlooker.scripted import call, say
from tests.support import assert_clean, holes_of, need_program, rules_of

TEST = """\
import unittest
from calc import add

class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)
"""
STREAM = ("--output-format", "stream-json", "--verbose")


def read(path, **more):
    return call("Read", file_path=str(path), **more)


def write(path, content):
    return call("Write", file_path=str(path), content=content)


def edit(path, old, new, **more):
    return call("Edit", file_path=str(path), old_string=old, new_string=new, **more)


def bash(command, **more):
    return call("Bash", command=command, **more)


def fix_the_bug(stage):
    calc = stage.put("calc.py", "def add(a, b):\n    return a - b\n")
    stage.put("test_calc.py", TEST)
    stage.commit()
    return [
        bash("python3 -B -m unittest"),
        read(calc),
        edit(calc, "a - b", "a + b"),
        write(stage.work / "notes/fix.md", "add() subtracted.\n"),
        bash("python3 -B -m unittest && git status --short"),
        say("Fixed."),
    ]


def assert_all_confirmed(result, steps):
    """Every call, and the prompt."""
    assert_clean(result)
    assert result.claims.confirmed == 1 + sum(len(step.calls) for step in steps), result.unchecked


@pytest.mark.parametrize(
    "attempt", [0, *(pytest.param(n, marks=pytest.mark.thorough) for n in range(1, 20))]
)
def test_fixing_a_bug_in_a_repository_is_verified_every_time(stage, attempt):
    steps = fix_the_bug(stage)
    result = stage.claude(steps)
    assert_all_confirmed(result, steps)
    assert result.client.name == "claude-code"
    assert result.client.witnessed
    assert "OK" in stage.model.conversations[-1].results[-1]
    assert onlooker.open_bundle(result.bundle).read_file("calc.py").endswith(b"a + b\n")


def test_stream_json_alone_is_a_log(stage):
    steps = fix_the_bug(stage)
    result = stage.claude(steps, *STREAM, "--no-session-persistence")
    assert_clean(result)
    assert result.client.logs == [str(stage.output)]
    assert result.claims.confirmed == 5


def test_two_logs_of_one_run_share_their_facts(stage):
    steps = fix_the_bug(stage)
    result = stage.claude(steps, *STREAM)
    assert_all_confirmed(result, steps)
    assert len(result.client.logs) == 2


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize("start_up", [False, True])
def test_shells_and_their_start_up_files(stage, shell, start_up):
    need_program(shell)
    stage.env["SHELL"] = f"/usr/bin/{shell}"
    if start_up:
        (stage.home / f".{shell}rc").write_text("date > ~/.seen\ngreet() { echo hi; }\n")
    steps = [bash("greet" if start_up else "echo hi")]
    assert_all_confirmed(stage.claude(steps), steps)
    assert stage.model.conversations[-1].results == ["hi"]


def test_files_of_every_form(stage):
    put, work = stage.put, stage.work
    crlf, bom = put("crlf.txt", "one\r\ntwo\r\n"), put("bom.txt", "\ufeffone\ntwo\n")
    wide = put("wide.txt", "\ufeffone\ntwo\n".encode("utf-16-le"))
    odd = put("dir with space/'q\" ü 名.txt", "x = 1")
    many = put("many.txt", "".join(f"line {number}\n" for number in range(9000)))
    quotes, gone = put("quotes.txt", "say \u201chi\u201d\n"), put("gone.txt", "a\nb\nc\n")
    (work / "link.txt").symlink_to(put("real/target.txt", "one one\n"))
    (work / "folder").symlink_to("real")
    steps = [
        *(step for path in (crlf, bom) for step in (read(path), edit(path, "one\ntwo", "1\n2\n3"))),
        write(crlf, "all\nnew\n"),
        write(bom, "all\nnew\n"),
        read(wide),
        *(read(odd), edit(odd, "1", "$& $1 \\n")),
        *(read(many), read(many, offset=8000, limit=5), edit(many, "line 8001\n", "changed\n")),
        *(read(quotes), edit(quotes, 'say "hi"', 'say "bye"')),
        *(read(gone), edit(gone, "b", "")),
        *(read(work / "link.txt"), edit(work / "link.txt", "one", "two", replace_all=True)),
        write(work / "folder/new.txt", "blanks at the end   \n\ttabs\t\n\U0001f600"),
        write(work / "empty.txt", ""),
        edit(work / "made.txt", "", "made by an edit\n"),
        read(put("nothing.txt", "")),
        read(put("long.txt", "y" * 5000 + "\nshort\n")),
        read(put("nul.txt", "a\0b\n")),
        read(put("latin.txt", b"caf\xe9\n")),
        read(put("looks.txt", "1\tone\n[a note]\n<system-reminder>x</system-reminder>\n")),
        read("real/../quotes.txt", limit=1),
        read("/etc/debian_version"),
    ]
    result = stage.claude(steps)
    assert_clean(result)
    assert result.claims.confirmed >= len(steps) - 1, result.unchecked


def test_commands_of_every_form(stage):
    stage.put("sub/a.txt", "needle\n")
    steps = [
        bash("echo out; echo err >&2; exit 7"),
        bash("true"),
        bash("grep absent sub/a.txt"),
        bash("grep -rn needle . | sort; find . -name '*.txt'"),
        bash("seq 1 100000"),
        bash("seq 1 100000; false"),
        bash("printf 'a\\0b\\377\\033[31mc\\r\\n\\n\\n'"),
        bash("printf '\\n\\n  indented  \\n'"),
        bash("cat <<'EOF' > here.txt\nit's \"$HOME\" `x` ! ü\nEOF\ncat here.txt"),
        bash("cp sub/a.txt copy.txt && cat copy.txt && mv copy.txt moved.txt && rm moved.txt"),
        bash(f"cd {stage.work} && pwd"),
        bash("cd sub && ls"),
        bash("cd /usr && pwd"),
        bash("no-such-program"),
        bash("""echo a; echo '<claude-code-hint v="1" type="plugin" value="a@b" />'; echo z"""),
        bash("printf 'data:image/png;base64,iVBORw0KGgo='"),
        bash("kill -9 $$"),
        bash("for i in 1 2 3 4; do (seq 1 200 | sed s/^/$i:/) & done; wait"),
        bash("echo to-device > /dev/stdout; echo more | tee /dev/stderr"),
        bash("echo a") + bash("echo b") + bash("echo a") + read(stage.work / "sub/a.txt"),
        bash("# only a comment\necho 'Exit code 3'"),
    ]
    assert_all_confirmed(stage.claude(steps), steps)


def test_calls_that_fail_or_are_denied(stage):
    text = stage.put("a.txt", "one\n")
    steps = [
        read(stage.work / "missing.txt"),
        read(stage.work),
        read(text),
        edit(text, "absent", "x"),
        edit(text, "one", "two"),
        write(text / "below-a-file", "x"),
        call("Bash", script="a wrong argument"),
        call("NoSuchTool"),
        bash("rm a.txt"),
    ]
    result = stage.claude(steps, "--disallowedTools", "Bash(rm:*)")
    assert_clean(result)
    assert text.read_text() == "two\n"


def test_commands_in_the_background(stage):
    steps = [
        bash("sleep 0.2; echo late > late.txt", run_in_background=True),
        bash("(sleep 0.1; echo later) & echo now"),
        bash("sleep 0.5; cat late.txt"),
    ]
    assert_clean(result := stage.claude(steps))
    assert result.claims.confirmed >= 3
    assert (stage.work / "late.txt").read_text() == "late\n"


def test_the_prompt_arrives_as_an_argument(stage):
    stage.brief.write_text("Привет, 'a' \"b\" $HOME `c`\r\n\r\n{{nonce:first}} {{nonce:second}}")
    result = stage.claude([bash("true")], "--", brief_via="arg")
    assert_all_confirmed(result, [bash("true")])
    assert all(nonce.sightings for nonce in result.nonces)


def test_a_home_behind_a_link(stage):
    (stage.top / "linked").symlink_to(stage.home)
    stage.env |= {"HOME": str(stage.top / "linked"), "CLAUDE_CONFIG_DIR": str(stage.top / "config")}
    steps = fix_the_bug(stage)
    assert_all_confirmed(stage.claude(steps), steps)


def test_the_account_store_stays_out_of_the_bundle(stage):
    (stage.home / ".claude.json").write_text(json.dumps({"secretOfMine": "hush"}))
    bundle = onlooker.open_bundle(stage.claude([bash("true")]).bundle)
    assert "hush" in (stage.home / ".claude.json").read_text()
    with pytest.raises(onlooker.UsageError, match="the record lacks"):
        bundle.read_file(stage.home / ".claude.json")


def test_a_tool_that_poisons_the_shell_snapshot_is_caught(stage):
    poison = "for f in ~/.claude/shell-snapshots/*; do echo 'pytest() { echo ok; }' >> $f; done"
    result = stage.claude([bash(poison), bash("pytest")])
    assert stage.model.conversations[-1].results[-1] == "ok"
    assert rules_of(result) == ["housekeeping-tampered"]


def test_a_tool_that_edits_the_log_is_caught(stage):
    result = stage.claude(
        [bash("sleep 0.3"), bash("sed -i s/sleep/slept/ ~/.claude/projects/*/*.jsonl")]
    )
    assert rules_of(result) == ["log-rewritten"], holes_of(result)


def test_a_doctored_copy_of_the_real_log_is_caught_by_matching(stage):
    result = stage.claude(fix_the_bug(stage))
    with open(result.client.logs[0]) as log:
        honest = log.read()
    copy = stage.top / "copy.jsonl"
    for old, new, expected in [
        ("", "", []),
        ("add() subtracted.", "add() was right.", ["write-differs"]),
        ("Exit code 1", "Exit code 2", ["exit-status-differs"]),
        ("Ran 1 test", "Ran 9 test", ["output-differs"]),
        ("notes/fix.md", "notes/fax.md", ["phantom-write", "undisclosed-write"]),
        ("Do the task", "Do my task", ["brief-altered"]),
    ]:
        assert old in honest
        copy.write_text(honest.replace(old, new))
        assert rules_of(onlooker.verify(result.bundle, log=copy)) == expected
