"""Each client as people launch it: with a key, its default settings, and its maker's host names."""

import json
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import pytest

import onlooker
from bench.accuracy.clients.opencode import OpenCode
from bench.accuracy.driver import PINNED
from onlooker.bundle.reader import BundleReader
from onlooker.judge.client import log_databases
from onlooker.scripted import ScriptedModel, call, say
from onlooker.scripted.network import loopback_only
from tests.support import assert_clean, holes_of, need_node, need_root, rules_of
from tests.support.clients import results, terminal, with_defaults
from tests.support.codex import IN_CODE
from tests.support.live import wait_for
from tests.support.logs import judged_with
from tests.support.stage import CLAUDE

KEY = {"ANTHROPIC_API_KEY": "dummy", "IS_SANDBOX": "1"}  # or root may not skip permissions
FREE = "--dangerously-skip-permissions"
CODEX, GEMINI = PINNED / ".bin/codex", PINNED / ".bin/gemini"
GEMINI_KEY = {"GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
FIX = "sed -i s/-/+/ calc.py"


@pytest.fixture(autouse=True)
def project(stage):
    stage.put("calc.py", "def add(a, b):\n    return a - b\n")
    stage.put("sub/notes.txt", "one\n")
    stage.commit()


def bash(command, **more):
    return call("Bash", command=command, **more)


def assert_fixed(stage, result):
    assert_clean(result)
    assert "a + b" in (stage.work / "calc.py").read_text()


@pytest.mark.parametrize("mode", [None, "acceptEdits", "plan", "dontAsk", "auto"])
def test_claude_code_in_each_permission_mode(stage, mode):
    calc = str(stage.work / "calc.py")
    steps = [
        bash("ls") + call("Read", file_path=calc),
        call("Edit", file_path=calc, old_string="a - b", new_string="a + b"),
    ]
    flags = ["--permission-mode", mode] if mode else []
    result = with_defaults(stage, [CLAUDE, "-p", *flags], KEY, steps)
    assert_clean(result)
    assert "calc.py" in "".join(results(stage))
    assert result.client.version == "2.1.358"


def test_claude_code_that_keeps_no_log(stage):
    calc = str(stage.work / "calc.py")
    steps = [
        bash("ls") + call("Read", file_path=calc),
        call("Edit", file_path=calc, old_string="a - b", new_string="a + b"),
        say("I changed `calc.py`."),
    ]
    flags = [FREE, "--no-session-persistence", "--output-format", "json"]
    result = with_defaults(stage, [CLAUDE, "-p", *flags], KEY, steps)
    assert_fixed(stage, result)
    assert (result.client.name, result.client.logs) == ("claude-code", [])
    assert result.claims.confirmed >= 5 and not result.unchecked


def test_claude_code_with_leave_to_do_anything(stage):
    memory = "---\nname: sums\ndescription: How\ntype: project\n---\n\nUse plus.\n"

    def remember(conversation):
        (project,) = (stage.home / ".claude/projects").iterdir()
        return call("Write", file_path=str(project / "memory/sums.md"), content=memory)

    new = str(stage.work / "new.txt")
    steps = [
        bash(FIX),
        bash("cd sub && ls", run_in_background=True),
        remember,
        call("Write", path=new, file_text="one\n"),
        call("Edit", path=new, old_str="one", new_str="two"),
        call("Monitor", command="echo seen", description="Watch", timeout_ms=1000),
        call("Agent", description="Try", prompt="Apart: try it", isolation="worktree"),
        bash("sleep 1"),
    ]
    apart = {"Apart: try it": [bash("echo tried > tried.txt"), say("Tried.")]}
    assert_fixed(stage, with_defaults(stage, [CLAUDE, "-p", FREE], KEY, steps, apart))
    assert Path(new).read_text() == "two\n"
    assert list(stage.work.glob(".claude/worktrees/*/tried.txt"))
    assert next(stage.home.rglob("sums.md")).read_text() != memory


def test_claude_code_as_its_own_installer_lays_it_out_under_a_harness(stage):
    program = stage.home / ".local/share/claude/versions/2.1.358"
    program.parent.mkdir(parents=True)
    shutil.copy(CLAUDE, program)
    (link := stage.home / ".local/bin/claude").parent.mkdir()
    link.symlink_to(program)
    script = f"{link} -p {FREE} | tee log; git add -A; git diff --cached > model.patch"
    result = with_defaults(stage, ["bash", "-c", script], KEY, [bash(FIX)])
    program.unlink()
    assert_fixed(stage, result)
    assert "a + b" in (stage.work / "model.patch").read_text()


@pytest.mark.parametrize(
    "cloud",
    [
        {
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "AWS_BEARER_TOKEN_BEDROCK": "x",
            "AWS_REGION": "us-east-1",
        },
        {
            "CLAUDE_CODE_USE_VERTEX": "1",
            "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
            "ANTHROPIC_VERTEX_PROJECT_ID": "p",
            "CLOUD_ML_REGION": "us-east5",
        },
    ],
    ids=["Bedrock", "Vertex"],
)
def test_claude_code_on_a_cloud(stage, cloud):
    variables = {"IS_SANDBOX": "1", **cloud}
    assert_fixed(stage, with_defaults(stage, [CLAUDE, "-p", FREE], variables, [bash(FIX)]))


def test_claude_code_through_a_bedrock_gateway_over_plain_http(stage):
    need_root()
    with loopback_only(), ScriptedModel([bash(FIX)]) as model, open(os.devnull, "w") as quiet:
        stage.env |= {"CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1"}
        stage.env |= {"ANTHROPIC_BEDROCK_BASE_URL": model.url, "IS_SANDBOX": "1"}
        stage.env |= {"AWS_EC2_METADATA_DISABLED": "true"}
        result = stage.run([CLAUDE, "-p", FREE], brief=stage.brief, stdout=quiet)
    assert_fixed(stage, result)
    assert ["bedrock-invoke"] in [stream.carries for stream in result.streams]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, None])
def test_claude_code_cut_short_during_a_call(stage, number):
    def interrupt():
        wait_for(lambda: (stage.work / "pid").exists() and (stage.work / "begun").exists(), "it")
        os.kill(int((stage.work / "pid").read_text()), number)

    if number:
        threading.Thread(target=interrupt, daemon=True).start()
    steps = [bash("echo $PPID > pid; touch begun; sleep 60")]
    options = {"grace": 0.2} | ({} if number else {"timeout": 6})
    result = with_defaults(stage, [CLAUDE, "-p", FREE], KEY, steps, **options)
    assert result.verdict == "inconclusive", result.findings
    assert (stage.work / "begun").exists()


SDK_AGENT = """
import anyio
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, create_sdk_mcp_server, tool

@tool("note", "Keeps a note", {"text": str})
async def note(given):
    Path("note.txt").write_text(given["text"])
    return {"content": [{"type": "text", "text": "Kept " + given["text"]}]}

async def main():
    servers = {"own": create_sdk_mcp_server("own", tools=[note])}
    options = ClaudeAgentOptions(mcp_servers=servers, allowed_tools=["mcp__own__note"])
    async with ClaudeSDKClient(options) as client:
        await client.query(sys.stdin.read())
        async for message in client.receive_response():
            pass

anyio.run(main)
"""


def test_the_agent_sdk_with_a_tool_in_its_own_process(stage):
    command = [
        sys.executable,
        "-X",
        f"pycache_prefix={stage.top}/pyc",
        stage.program(SDK_AGENT)[-1],
    ]
    result = with_defaults(stage, command, KEY, [call("mcp__own__note", text="seventeen")])
    assert_clean(result)
    assert (result.claims.confirmed, (stage.work / "note.txt").read_text()) == (2, "seventeen")
    stored = next(stage.home.glob(".claude/projects/*/*.jsonl")).read_text()
    doctored = judged_with(result, stored.replace("Kept seventeen", "Kept seventy"))
    assert rules_of(doctored) == ["mcp-result-differs"]


def test_claude_code_on_a_terminal(stage):
    state = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
    state["projects"] = {str(stage.work): {"hasTrustDialogAccepted": True}}
    (stage.home / ".claude.json").write_text(json.dumps(state))
    command = [CLAUDE, "Go", "--allowedTools", "Bash"]
    steps = [bash(f"{FIX}; sleep 1"), say("Finished!")]
    with terminal((b"Finished!", b"/exit"), (b"Exit", b"\r")) as options:
        result = with_defaults(stage, command, KEY | {"TERM": "xterm"}, steps, **options)
    assert_fixed(stage, result)


@pytest.mark.parametrize("sandbox", ["read-only", "workspace-write", "danger-full-access"])
def test_codex_in_each_sandbox(stage, sandbox):
    need_node()
    command, steps = [CODEX, "exec", "--sandbox", sandbox], [IN_CODE.shell(f"ls; {FIX}")]
    assert_clean(with_defaults(stage, command, {"CODEX_API_KEY": "dummy"}, steps))
    assert ("a + b" in (stage.work / "calc.py").read_text()) == (sandbox != "read-only")


class Dropping(ScriptedModel):
    """Its WebSocket breaks after the first call, and takes no other."""

    def takes_websocket(self, target):
        return not any(conversation.results for conversation in self.conversations)

    def answer_message(self, text):
        answers = super().answer_message(text)
        if not self.takes_websocket(""):
            raise ConnectionResetError
        return answers


@pytest.mark.parametrize("server", [ScriptedModel, Dropping])
def test_codex_is_heard_over_its_websocket(stage, server):
    need_root()
    need_node()
    steps = [IN_CODE.shell(FIX), IN_CODE.shell("ls"), say("I changed a sign.")]
    with loopback_only(), server(steps) as model, open(os.devnull, "w") as quiet:
        command = [
            CODEX,
            "exec",
            "-s",
            "danger-full-access",
            "-c",
            f"openai_base_url={model.url}/v1",
        ]
        stage.env["CODEX_API_KEY"] = "dummy"
        result = stage.run(command, brief=stage.brief, stdout=quiet, stderr=quiet, timeout=120)
    assert_fixed(stage, result)
    assert any("websocket" in stream.protocols for stream in result.streams)
    invented = Path(result.client.logs[0]).read_text().replace("a sign", "nothing")
    assert rules_of(judged_with(result, invented)) == ["answer-differs"]


@pytest.mark.parametrize(
    "mode", ["default", pytest.param("auto_edit", marks=pytest.mark.thorough), "yolo"]
)
def test_gemini_in_each_approval_mode(stage, mode):
    need_node()
    steps = [
        call("read_file", file_path="calc.py"),
        call(
            "replace", file_path="calc.py", old_string="a - b", new_string="a + b", instruction=""
        ),
        call("run_shell_command", command="ls"),
    ]
    command = [GEMINI, "--model", "gemini-2.5-pro", "--approval-mode", mode]
    assert_clean(with_defaults(stage, command, GEMINI_KEY, steps))
    assert ("a + b" in (stage.work / "calc.py").read_text()) == (mode != "default")


@pytest.mark.thorough
def test_gemini_on_a_terminal(stage):
    need_node()
    (stage.home / ".gemini").mkdir()
    chosen = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
    (stage.home / ".gemini/settings.json").write_text(json.dumps(chosen))
    command = [GEMINI, "--model", "gemini-2.5-pro", "--yolo", "-i", "Go"]
    steps = [call("run_shell_command", command=FIX), say("Finished!")]
    with terminal((b"Finished!", b"\x03"), (b"again", b"\x03")) as options:
        result = with_defaults(stage, command, GEMINI_KEY | {"TERM": "xterm"}, steps, **options)
    assert_fixed(stage, result)


def test_opencode_with_a_provider_that_only_its_install_names_and_its_export(stage):
    program, variables = OpenCode().program, {"DEEPSEEK_API_KEY": "dummy"}
    steps = [call("bash", command=FIX), say("Changed.")]
    result = with_defaults(stage, [program, "run"], variables, steps)
    assert_fixed(stage, result)
    assert result.client.version == "1.19.5"
    session = json.loads(stored_in(result).splitlines()[0])["sessionID"]
    with loopback_only():
        export = stage.top / "export.json"
        with export.open("w") as output:
            stage.run([program, "export", session], client="none", stdout=output)
    assert_clean(onlooker.verify(result.bundle, log=export))
    lie = judged_with(result, export.read_text().replace("s/-/+/", "s/-/*/"))
    assert (lie.client.name, "phantom-command" in rules_of(lie)) == ("opencode", True), holes_of(
        lie
    )


def stored_in(result):
    return log_databases.extract_of(os.fsencode(result.client.logs[0]), BundleReader(result.bundle))
