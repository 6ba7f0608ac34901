"""Honest runs of any length, each made of one kind of step. The tests count the work of judging
them, and the benchmark times it.
"""

from tests.support.story_agent import BRIEF, StoryAgent, StoryModel, StoryServer
from tests.support.story_conversation import LoglessAgent, OpenShell

_SOURCE = "".join(f"def f{n}():\n    return {n}\n" for n in range(40)) + "VERSION = {}\n"


def _agent(story):
    story.put("a.py", _SOURCE.format(0))
    agent = StoryAgent(story, installed=True)
    agent.receive_task()
    return agent


def _edit(agent, step, save):
    old, new = f"VERSION = {step}\n", f"VERSION = {step + 1}\n"
    agent.read("a.py")
    save(agent.client.read_file("a.py").decode().replace(old, new))
    agent.claim("Edit", {"file_path": "/work/a.py", "old_string": old, "new_string": new}, "Done.")


def edits(story, calls):
    """Read and Edit calls on one file"""
    agent = _agent(story)
    for step in range(calls // 2):
        _edit(agent, step, lambda text: agent.client.write_file("a.py", text))


def replacements(story, calls):
    """The same, saved through a rename"""
    agent = _agent(story)

    def save(text):
        agent.client.write_file(draft := f"a.py.tmp.{story.number()}", text)
        agent.client.rename(draft, "a.py")

    for step in range(calls // 2):
        _edit(agent, step, save)


def appends(story, calls):
    """Commands that append to one file"""
    agent = _agent(story)
    for step in range(calls):
        line = f"line {step}\n"
        agent.bash(
            f"echo line {step} >> a.py", does=lambda sh, t=line: sh.write_file("a.py", t, "a")
        )


def commands(story, calls):
    """Short commands, half of them the same"""
    agent = _agent(story)
    for step in range(calls):
        word = step * (step % 2)
        agent.bash(f"echo {word}", f"{word}\n")


def project(story, calls):
    """New modules, a growing test file, test runs and MCP calls"""
    story.put("test_a.py", "def test_a():\n    assert True\n")
    agent = _agent(story)
    server = StoryServer(agent)

    def test(shell):
        runner = shell.spawn("pytest")
        runner.read_file("a.py")
        runner.read_file("test_a.py")
        runner.print("1 passed in 0.01s\n")
        runner.exit()

    for step in range(calls // 5):
        agent.write(f"m{step}.py", f"STEP = {step}\n")
        agent.read(f"m{step}.py")
        agent.write("test_a.py", f"def test_a():\n    assert True\ndef test_{step}():\n    f()\n")
        agent.bash("pytest", does=test)
        server.call("echo", text="again")
        agent.client.write_file(f"{story.home}/.claude/state.json", f"[{step}]")
    agent.say("The tests pass.")


def builds(story, calls):
    """Commands that each start ten programs, one every seven seconds"""
    agent = _agent(story)
    for number in range(100):
        story.put(f"/usr/lib/{number}.so", "code")

    def build(shell):
        for unit in range(10):
            compiler = shell.spawn("cc", f"{unit}.c")
            for number in range(10):
                compiler.read_file(f"/usr/lib/{10 * unit + number}.so")
            compiler.write_file(f"/tmp/{story.number()}.o", "object")
            compiler.exit()

    for step in range(calls):
        story.wait(7)
        agent.bash(f"make part{step}", "built\n", does=build)
        agent.write(f"m{step % 50}.py", f"STEP = {step}\n")


def conversation(story, calls, kept=None):
    """Commands, with the model's traffic and a log"""
    agent = _agent(story)
    replies = ([("Bash", {"command": f"echo {step}"})] for step in range(calls))
    model = StoryModel(agent, BRIEF, *replies)
    for step in range(calls):
        model.carry_out(model.ask(), f"{step}\n")
        _compact(model.messages, kept)
    agent.record(**model.ask())


def logless(story, calls, kept=None):
    """Commands, writes, reads and idle calls, with the model's traffic alone"""
    agent = LoglessAgent(story)
    shell = OpenShell(agent.client)
    for step in range(calls // 5):
        agent.runs(f"echo {step}", f"{step}\n")
        agent.saves("a.py", text := _SOURCE.format(step)[-100:])
        agent.call("show", path="a.py")
        agent.answers(agent.client.read_file("a.py").decode() or text)
        agent.call("type", keys=f"seq {step} {step}")
        shell.type(f"seq {step} {step}", f"{step}\n")
        agent.answers(f"{step}\n")
        agent.call("think", thought=f"step {step}")
        agent.answers("Noted.")
        _compact(agent.messages, kept)
    agent.says("Done.")


def _compact(messages, kept):
    """Each request repeats the conversation, so the record is linear only if that is cut short."""
    if kept and len(messages) > kept:
        del messages[1:-2]


SHAPES = edits, replacements, appends, commands, project, conversation, logless
