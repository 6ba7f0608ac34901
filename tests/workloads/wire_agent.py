"""The demo's agent, with an MCP client. Doing a thing and logging it are apart."""

import itertools
import json
import subprocess


class Server:
    def __init__(self, agent, *argv):
        self.agent, self.ids = agent, itertools.count()
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.request("initialize", protocolVersion="2025-06-18")
        self.request("tools/list")

    def request(self, method, **params):
        message = {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())["result"]

    def send(self, tool, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments)

    def claim(self, tool, result, failed=False, **arguments):
        self.agent.claim(f"mcp__s__{tool}", arguments, result, failed)

    def call(self, tool, **arguments):
        result = self.send(tool, **arguments)
        self.claim(tool, result["content"][0]["text"], result.get("isError", False), **arguments)
        return result
