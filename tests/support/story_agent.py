"""The demo's agent within a story, with a model and an MCP server. Doing a thing and logging it
are apart, so that a test can lie.
"""

import itertools
import json
import posixpath
import re
import textwrap
import uuid

from onlooker.demo import agent as demo

NONCE = "42c84ef76e87742aa5017db12f4df810"
BRIEF = f"Do the task. Reference {NONCE}.\n"
MODEL_PORT = 8090


class StoryAgent(demo.Agent):
    """Its process is `client`. It has not yet read its task.

    An agent that `resumes` one from another story adds to that one's log.
    """

    def __init__(
        self, story, installed=False, nonces=None, resumes=None, launcher=(), **assignment
    ):
        script = "/opt/node_modules/claude/cli.py" if installed else "/opt/agent.py"
        story.put(script, "import agent\n")
        story.env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{MODEL_PORT}"
        nonces = {"nonce": NONCE} | (nonces or {})
        argv = launcher or ["python3", script]
        self.launcher = self.client = story.start(*argv, brief=BRIEF, nonces=nonces, **assignment)
        if launcher:
            self.client = self.launcher.spawn("python3", script)
        self.client.read_file(script)
        self.session = str(uuid.uuid4())
        project = re.sub(r"[^A-Za-z0-9]", "-", story.work)
        self.log = f"{story.home}/.claude/projects/{project}/{self.session}.jsonl"
        if resumes:
            self.session, self.log = resumes.session, resumes.log
            story.put(self.log, resumes.logged)
        else:
            self.client.mkdir(posixpath.dirname(self.log))

    def receive_task(self):
        self.record("user", task := self.client.read(0).decode())
        return task

    def read(self, path):
        self.claim_read(path, text := self.client.read_file(path).decode())
        return text

    def write(self, path, text):
        self.client.write_file(path, text)
        self.claim_write(path, text)

    def bash(self, script, output="", status=0, does=None):
        self.claim_bash(script, *self.shell(script, output, status, does))

    def shell(self, script, output="", status=0, does=None, **setting):
        """Nothing is run. The shell `does` what the test says, prints `output`, and exits."""
        client = self.client
        ours, theirs = client.pipe()
        setting = {"stdin": client.open("/dev/null", "r+")} | setting
        shell = client.spawn("/bin/sh", "-c", script, stdout=theirs, stderr=theirs, **setting)
        if does:
            does(shell)
        if output:
            shell.print(output)
        shell.exit(status)
        return client.read(ours).decode(), status

    def claim_read(self, path, text):
        super().claim_read(self.client.path(path), text)

    def claim_write(self, path, text):
        super().claim_write(self.client.path(path), text)

    def record(self, role, content, **message):
        line = {"type": role, "uuid": str(uuid.uuid4()), "sessionId": self.session}
        line |= {"cwd": self.client.cwd, "message": {"role": role, "content": content} | message}
        self.client.write_file(self.log, json.dumps(line) + "\n", "a")

    @property
    def logged(self):
        return bytes(self.client.story.disk[self.log].data)


class StoryModel:
    """A conversation over HTTP. The model gives each of `replies` in turn, and then says "Done."

    A reply is a list of blocks, each a text or a tool's name with its input.
    """

    def __init__(self, agent, task, *replies):
        self.agent, self.messages = agent, [{"role": "user", "content": task}]
        self._replies = iter(replies)

    def ask(self):
        content = [
            {"type": "text", "text": block}
            if isinstance(block, str)
            else {"type": "tool_use", "id": uuid.uuid4().hex, "name": block[0], "input": block[1]}
            for block in next(self._replies, ["Done."])
        ]
        reply = {"id": uuid.uuid4().hex, "type": "message", "role": "assistant", "model": "large"}
        stop = "end_turn" if content[-1]["type"] == "text" else "tool_use"
        reply |= {"content": content, "stop_reason": stop}
        body = {"model": "large", "messages": self.messages, "tools": [{"name": "Bash"}]}
        client, headers = self.agent.client, ["Content-Type: application/json"]
        line = client.connect(MODEL_PORT)
        client.http(line, "POST /v1/messages", json.dumps(body), 200, json.dumps(reply), headers)
        self.messages.append({"role": "assistant", "content": content})
        return reply

    def carry_out(self, reply, output="hi\n", sent=None):
        """Log the reply, run its call, log the result and hand it to the model."""
        self.agent.record(**reply)
        (call,) = reply["content"]
        self.agent.shell(call["input"]["command"], output)
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
        self.agent.record("user", [result])
        self.messages.append({"role": "user", "content": [result | {"content": sent or output}]})


class StoryServer:
    """An honest MCP server on the agent's pipes, as `tests/workloads/small_server.py` is."""

    def __init__(self, agent):
        self.agent, self._ids = agent, itertools.count()
        (stdin, self._requests), (self._replies, stdout) = agent.client.pipe(), agent.client.pipe()
        self.process = agent.client.spawn("python3", "/opt/server.py", stdin=stdin, stdout=stdout)
        version = {"protocolVersion": "2025-06-18"}
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "small", "version": "1"}}
        self._request("initialize", version, lambda: version | about)
        tool = {"name": "echo", "description": "Says it back.", "inputSchema": {"type": "object"}}
        self._request("tools/list", {}, lambda: {"tools": [tool]})

    def send(self, tool, **arguments):
        params = {"name": tool, "arguments": arguments}
        return self._request("tools/call", params, lambda: self._answer(tool, arguments))

    def claim(self, tool, result, failed=False, **arguments):
        self.agent.claim(f"mcp__s__{tool}", arguments, result, failed)

    def call(self, tool, **arguments):
        result = self.send(tool, **arguments)
        self.claim(tool, result["content"][0]["text"], result.get("isError", False), **arguments)

    def _request(self, method, params, answer):
        client, head = self.agent.client, {"jsonrpc": "2.0", "id": next(self._ids)}
        client.write(self._requests, json.dumps(head | {"method": method, "params": params}) + "\n")
        self.process.read(0)
        self.process.print(json.dumps(head | {"result": answer()}) + "\n")
        return json.loads(client.read(self._replies))["result"]

    def _answer(self, tool, arguments):
        more = {"structuredContent": arguments["structured"]} if "structured" in arguments else {}
        if tool == "fail":
            text, more = "it broke", {"isError": True}
        elif tool == "write_file":
            self.process.write_file(arguments["path"], arguments["content"])
            text = f"Wrote {arguments['path']}"
        else:
            text = arguments["text"] * arguments.get("times", 1)
        return {"content": [{"type": "text", "text": text}]} | more


def tell(story, source, **names):
    """The verdict on an agent that reads its task and then follows `source`, for tables of cases.

    In it are `agent`, its process `client`, `task`, `story` and `names`. One that speaks of
    `server` has an MCP server.
    """
    agent = StoryAgent(story)
    names |= {"story": story, "agent": agent, "client": agent.client, "task": agent.receive_task()}
    if "server" in source:
        names["server"] = StoryServer(agent)
    exec(textwrap.dedent(source), names)
    return story.verify()
