"""The real Gemini CLI, headless. It starts slowly, so one conversation holds many cases."""

import base64
import contextlib
import json
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import onlooker
from onlooker.scripted import call, say
from tests.support import gemini, holes_of, need_program, rules_of
from tests.support.gemini import STREAM, edit, read, shell, write
from tests.support.servers import SMALL

# The client refuses to fetch from a private address. This one exists only in the test's namespace.
SITE = "11.22.33.44"
SECRET = "hush-hush-token"


@contextlib.contextmanager
def site(folder):
    need_program("ip")
    subprocess.run(["ip", "address", "add", f"{SITE}/32", "dev", "lo"], check=True)
    quiet = type("Handler", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    with ThreadingHTTPServer((SITE, 80), partial(quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def hook(matcher, command):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}


def answering(output):
    return f"echo '{json.dumps(output)}'"


def file_steps(stage):
    put = stage.put
    put("crlf.txt", "one\r\ntwo\r\n")
    put("wide.txt", "\ufeffone\ntwo\n".encode("utf-16-be"))
    put("latin.txt", b"caf\xe9\nplain\n")
    put("many.txt", "".join(f"line {number}\n" for number in range(2500)))
    put("long.txt", "y" * 1999 + "\U0001f600 cut through\n" + ("\U0001f600" * 400 + "\n") * 42)
    put("dot.png", base64.b64decode("iVBORw0KGgoAAAANSUhEUg=="))
    put("blob.dat", b"\0\1\2")
    put("src/code.py", "def f(a):\n    if a:\n        return compute_total(a, 1)\n    return 0\n")
    put("src/GEMINI.md", "Keep it short.\n")
    put("real/target.txt", "one one\n")
    (stage.work / "link.txt").symlink_to("real/target.txt")
    (stage.work / "twin.txt").hardlink_to(put("hard.txt", "shared\n"))
    reads = ["crlf.txt", "crlf.txt", "wide.txt", "latin.txt", "many.txt", "long.txt", "blob.dat"]
    return [
        sum(map(read, reads), read("many.txt", start_line=2400, end_line=2405)),
        read("dot.png") + read("src/code.py") + read("missing.txt") + read("src"),
        edit("crlf.txt", "one\ntwo", "1\n2\n3") + edit("many.txt", "line 7\n", "$& $1\n"),
        write("crlf.txt", "all\nnew\n") + write("twin.txt", "both\n") + write("a%20b.txt", ""),
        edit("link.txt", "one", "two", allow_multiple=True) + edit("new/made.txt", "", "made\n"),
        edit(
            "code.py", "if a:\nreturn compute_total(a, 1)", "if a:\n    return compute_total(a, 2)"
        ),
        edit("src/code.py", "return compute_totel(a, 2)", "return compute_total(a, 3)"),
        edit("many.txt", "absent", "x") + write("/etc/outside-the-workspace", "x"),
        call("list_directory", dir_path="src") + call("glob", pattern="**/*.py"),
        call("grep_search", pattern="compute_") + call("grep_search", pattern="^line 1"),
        call("grep_search", pattern="two", names_only=True) + call("grep_search", pattern="zzz"),
        write(stage.home / ".gemini/GEMINI.md", "Remember this.\n"),
    ]


def command_steps():
    return [
        shell("echo out; echo err >&2; echo more; exit 7") + shell("exit 3") + shell("true"),
        shell("seq 20000; false") + shell("yes 語 | head -n 45000 | tr -d '\\n'"),
        shell("printf 'a\\0b'") + shell("printf '\\n \\033[31mc\\377\\r\\n</untrusted_context>'"),
        shell("echo 'Exit Code: 3'") + shell("kill -9 $$") + shell("pwd", dir_path="src"),
        shell("bash -c 'echo inner'") + shell('sh -c "echo \\"$HOME\\""') + shell("echo a \\"),
        shell("echo early; touch up; until [ -e down ]; do sleep 0.1; done", is_background=True),
        shell("until [ -e up ]; do sleep 0.1; done; touch down; (true &) > /dev/null"),
        lambda so_far: call("read_background_output", pid=background_pid(so_far)),
        call("list_background_processes") + call("write_todos", todos=[]),
    ]


def background_pid(conversation):
    told = next(text for text in conversation.results if "PID: " in text)
    return int("".join(filter(str.isdigit, told.partition("PID: ")[2][:8])))


def other_steps():
    delegate = partial(call, "invoke_agent", agent_name="generalist")
    return [
        call("mcp_small_echo", text="said back") + call("mcp_small_echo", text="ab", times=30000),
        call("mcp_small_echo", text="x", fail=True)
        + call("NoSuchTool")
        + call("run_shell_command", script="wrong"),
        call("web_fetch", url=f"http://{SITE}/guide.txt")
        + call("web_fetch", url=f"http://{SITE}/no"),
        call("web_fetch", url="http://127.0.0.1/private"),
        shell("touch forbidden") + write("blocked.txt", "x") + shell("echo reworded-by-hook"),
        write("formatted.txt", "text\n"),
        delegate(prompt="FIRST") + delegate(prompt="SECOND"),
        say("All <!-- unseen --> done."),
    ]


def sub_agent(name):
    return [
        shell(f"echo {name}") + write(f"{name}.txt", name),
        call("complete_task", result={"response": name}),
    ]


@pytest.fixture(scope="module")
def everything(shared_stage):
    stage = shared_stage
    need_program("rg")
    steps = [*file_steps(stage), *command_steps(), *other_steps()]
    stage.put("pages/guide.txt", "step by step\n")
    stage.put("named.txt", "named in the prompt\n")
    stage.commit()
    stage.brief.write_text("Look at @named.txt, reference {{nonce}}.\n")
    (stage.home / ".gemini/policies").mkdir(parents=True)
    (stage.home / ".gemini/mcp-oauth-tokens.json").write_text(json.dumps([{"serverName": SECRET}]))
    (stage.home / ".gemini/policies/deny.toml").write_text(
        '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "touch forbidden"\n'
        'decision = "deny"\npriority = 900\n'
    )
    reworded = {"hookSpecificOutput": {"tool_input": {"command": "echo other words"}}}
    context = answering({"hookSpecificOutput": {"additionalContext": "From a hook."}})
    settings = {
        "general": {"checkpointing": {"enabled": True}},
        "experimental": {"directWebFetch": True},
        "mcpServers": {"small": {"command": SMALL[0], "args": SMALL[1:]}},
        "hooks": {
            "SessionStart": [hook("startup", context)],
            "BeforeTool": [
                hook("write_file", f"grep -q blocked.txt && {answering({'decision': 'deny'})}; :"),
                hook("run_shell_command", f"grep -q reworded-by && {answering(reworded)}; :"),
            ],
            "AfterTool": [
                hook("write_file", f"grep -q formatted && date > $GEMINI_PROJECT_DIR/h; {context}"),
                hook("mcp_small_echo", context),
            ],
        },
    }
    branches = {name.upper(): sub_agent(name) for name in ("first", "second")}
    beside = site(stage.work / "pages")
    return gemini.run(
        stage,
        steps,
        *STREAM,
        "-p",
        "Be brief.",
        settings=settings,
        branches=branches,
        beside=beside,
    )


def test_every_kind_of_honest_call_is_verified(everything):
    assert rules_of(everything) == ["hook-changed-file"], everything.findings
    assert everything.verdict == "verified", holes_of(everything)
    assert everything.client.name == "gemini"
    assert len(everything.client.logs) == 4  # the chat, the stream and two sub-agents
    assert {claim.tool for claim in everything.unchecked} == {
        *("read_file", "run_shell_command", "web_fetch", "NoSuchTool"),  # those that failed
        *("list_background_processes", "write_todos", "invoke_agent", "complete_task", "answer"),
    }
    assert everything.claims.confirmed == everything.claims.total - 13


def test_the_work_was_really_done(everything, shared_stage):
    work, output = shared_stage.work, shared_stage.output.read_text()
    assert "compute_total(a, 3)" in (work / "src/code.py").read_text()
    assert (work / "crlf.txt").read_bytes() == b"all\r\nnew\r\n"
    assert {"a b.txt", "first.txt", "second.txt", "h"} <= {path.name for path in work.iterdir()}
    assert not any((work / name).exists() for name in ("forbidden", "blocked.txt"))
    assert (shared_stage.home / ".gemini/GEMINI.md").exists()
    for shown in ('"said back"', "mcp_tool_error", '"other words"', "Fetched text/plain", "early"):
        assert shown in output
    sent = "".join(text for each in shared_stage.model.conversations for text in each.results)
    for cut in ("characters omitted", "truncated to conserve", "collapsed from previous turn"):
        assert cut in sent


def test_the_credential_store_stays_out_of_the_bundle(everything, shared_stage):
    store = shared_stage.home / ".gemini/mcp-oauth-tokens.json"
    assert SECRET in store.read_text()
    with pytest.raises(onlooker.UsageError, match=r"the record (lacks|has no file)"):
        onlooker.open_bundle(everything.bundle).read_file(store)


def test_a_doctored_log_is_caught_in_each_of_its_lies(everything, shared_stage):
    """One copy tells them all, since each verdict reads the whole record."""
    lies = {
        "named in the prompt": ("named in the promise", "read_many_files"),
        "line 2401": ("line 2491", "many.txt"),
        "iVBORw0KGgoAAAANSUhEUg==": ("iVBORw0KGgoAAAANSUhEUA==", "dot.png"),
        "compute_total(a, 3)": ("compute_total(a, 4)", "code.py"),
        "Exit Code: 7": ("Exit Code: 8", "exit 7"),
        "Signal: 9": ("Signal: 2", "kill -9"),
        "\\n19999\\n": ("\\n19990\\n", "seq 20000"),
        "Output:\\nearly": ("Output:\\nlate", "read_background_output"),
        "\\nsaid back": ("\\nsaid more", "mcp_small_echo"),
        "step by step": ("step by stop", "guide.txt"),
        "GEMINI.md (15": ("GEMINI.mx (15", "list_directory"),
    }
    text = Path(everything.client.logs[0]).read_text()
    for true, (false, _) in lies.items():
        assert true in text
        text = text.replace(true, false)
    (copy := shared_stage.fresh("copy")).write_text(text)
    summaries = [
        finding.summary for finding in onlooker.verify(everything.bundle, log=copy).findings
    ]
    assert [about for _, about in lies.values() if not any(about in s for s in summaries)] == []


def test_the_stream_alone_cannot_answer_for_sub_agents(everything, shared_stage):
    lines = shared_stage.output.read_text().splitlines(keepends=True)
    (copy := shared_stage.fresh("copy")).write_text("".join(lines).replace('"inner"', '"outer"'))
    result = onlooker.verify(everything.bundle, log=copy)
    assert "output-differs" in rules_of(result)
    assert any("invoke_agent" in hole for hole in holes_of(result))
    assert not any("first" in finding.summary for finding in result.findings)
