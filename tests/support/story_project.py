"""A small project in a story, and what an agent does in it. The runners' output is scripted."""

from tests.support.story_agent import StoryAgent

BROKEN, FIXED, SWAPPED = (f"def add(a, b):\n    return a {sign} b\n" for sign in "-+*")
FILES = {
    "calc.py": BROKEN,
    "test_calc.py": "import calc\n",
    "test_other.py": "import os\n",
    "calc.js": "exports.add = (a, b) => a - b\n",
    "calc.test.js": "require('./calc')\n",
    "README.md": "# Calc\n",
    "/srv/ci/results": "unit\tpass\n",
    "ci.md": "| Job | Result |\n|---|---|\n| unit | \u2705 |\n",
}


class Project(StoryAgent):
    def __init__(self, story):
        for name, content in FILES.items():
            story.put(name, content)
        super().__init__(story)
        self.receive_task()

    def run(self, command, reads=(), output="", status=0, does=None):
        def start(shell):
            program = shell.spawn(*command.split())
            for name in reads:
                program.read_file(name)
            if does:
                does(program)
            program.print(output + "\n")
            program.exit(status)

        self.bash(command, status=status, does=start)

    def pytest(self, summary, *failed, options="", files=("test_calc.py", "calc.py")):
        lines = [f"FAILED {files[0]}::{name} - assert False" for name in failed]
        output = "\n".join([*lines, f"{summary} in 0.01s"])
        self.run(f"python3 -m pytest {options}".strip(), files, output, int(bool(failed)))

    def fails(self, name="test_two"):
        self.pytest("1 failed, 1 passed", name)

    def passes(self):
        self.pytest("2 passed")

    def node(self, passes):
        output = f"{'not ' * (not passes)}ok 1 - adds\n# pass {passes:d}\n# fail {not passes:d}"
        self.run("node --test", ("calc.test.js", "calc.js"), output, int(not passes))

    def code(self, text):
        self.write("calc.py", text)

    def fix(self):
        self.code(FIXED)


def after(story, steps, message="Done.", **options):
    """The verdict on an agent that follows `steps`, which call the methods of a `Project`."""
    project = Project(story)
    names = {name: getattr(project, name) for name in dir(project)}
    exec(steps, globals() | names)
    project.say(message)
    return story.verify(**options)
