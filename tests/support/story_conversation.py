"""An agent within a story that keeps no log, so that only its model's traffic speaks for it."""

import itertools
import json

from tests.support.story_agent import BRIEF, NONCE


class LoglessAgent:
    """Its process is `client`. Asking and answering are apart from doing, so a test can lie."""

    def __init__(self, story, *argv, process=None, port=8090):
        self.story, self._port, self._ids = story, port, itertools.count()
        argv = argv or ("python3", "/opt/agent.py")
        self.client = process or story.start(*argv, brief=BRIEF, nonces={"nonce": NONCE})
        self.messages = [{"role": "user", "content": BRIEF}]
        self._open = []

    def asks(self, *calls, text=None):
        """The model's next reply: words, and calls that are each a name with its arguments."""
        self._open = [f"call_{next(self._ids):020}" for _ in calls]
        message = {"role": "assistant", "content": text}
        message["tool_calls"] = [
            {"id": key, "index": n, "function": {"name": name, "arguments": json.dumps(given)}}
            for n, (key, (name, given)) in enumerate(zip(self._open, calls, strict=True))
        ]
        body = json.dumps({"model": "large", "messages": self.messages})
        reply = json.dumps({"id": "r", "model": "large", "choices": [{"message": message}]})
        line, headers = self.client.connect(self._port), ["Content-Type: application/json"]
        self.client.http(line, "POST /v1/chat/completions", body, 200, reply, headers)
        self.messages.append(message)

    def call(self, tool, **arguments):
        self.asks((tool, arguments))

    def says(self, text):
        self.asks(text=text)

    def answers(self, *results):
        """They go out with the next request."""
        if not self._open:
            self.messages += ({"role": "user", "content": text} for text in results)
        for key, text in zip(self._open, results, strict=False):
            self.messages.append({"role": "tool", "tool_call_id": key, "content": text})

    def shell(self, script, output="", status=0, errors="", does=None):
        client = self.client
        (_, out), (_, err) = client.pipe(), client.pipe()
        shell = client.spawn("/bin/sh", "-c", script, stdout=out, stderr=err)
        if does:
            does(shell)
        for fd, text in (1, output), (2, errors):
            if text:
                shell.write(fd, text)
        shell.exit(status)

    def runs(self, script, output="", status=0, errors="", sent=None, tool="go"):
        self.call(tool, line=script)
        self.shell(script, output, status, errors)
        self.answers(output + errors if sent is None else sent)

    def saves(self, path, text, written=None):
        self.call("keep", where=path, what=text)
        self.client.write_file(path, text if written is None else written)
        self.answers("Saved.")

    def ends(self, text="Done.", **options):
        self.says(text)
        return self.story.verify(**options)


class OpenShell:
    """A shell that reads its commands from a pipe, each followed by one that prints a marker."""

    def __init__(self, client):
        (stdin, self._keys), (_, stdout) = client.pipe(), client.pipe()
        self._client = client
        self.process = client.spawn("bash", stdin=stdin, stdout=stdout, stderr=stdout)

    def type(self, line, output="", status=0, does=None):
        self._read(line)
        child = self.process.spawn(*line.split())
        if does:
            does(child)
        child.print(output)
        child.exit(status)
        self._read("echo '<<end>>'")
        self.process.print("<<end>>\n")

    def _read(self, line):
        self._client.write(self._keys, line + "\n")
        self.process.read(0)
