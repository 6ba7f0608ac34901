"""An agent as the OpenAI Agents SDK's users write one, with tools of its own naming."""

import subprocess
import sys
from pathlib import Path

from agents import Agent, Runner, function_tool


@function_tool
def go(line: str) -> str:
    """Run a line in a shell."""
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    return f"exit code {done.returncode}\nSTDOUT:\n{done.stdout}\nSTDERR:\n{done.stderr}"


@function_tool
def keep(where: str, what: str) -> str:
    """Save a file."""
    Path(where).write_text(what)
    return "Saved."


agent = Agent(name="Coder", instructions="You fix bugs.", tools=[go, keep])
print(Runner.run_sync(agent, sys.argv[1]).final_output)
