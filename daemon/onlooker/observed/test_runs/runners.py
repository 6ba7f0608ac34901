"""The usual test runners, by their command lines."""

import re
from typing import Literal, NamedTuple

from onlooker.observed.programs import Program
from onlooker.observed.test_runs import summaries

_TEST_NAME = re.compile(
    r"(?:^|[._-])(?:run|unit|self|smoke)?(?:tests?|specs?)(?:$|[._\d-])|[a-z]Tests?\.[a-z]{1,5}$"
)
_TEST_FOLDERS = frozenset({"test", "tests", "__tests__", "spec", "specs"})
_TARGET = re.compile(r"(?:^|[:_-])(?:unit|py)?tests?(?:$|[:_-])")
_ABOUT_TESTS = re.compile(
    r"(?i)(?:^|[._:-])(?:gen|generate|make|create|setup|build|compile|clean|install|lint|update|fix"
    r"|list|seed|data|server|deps)(?:$|[._:-])"
)
_INQUIRIES = frozenset({"--help", "-h", "--version", "--list", "--list-tests", "--dry-run"})
_SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".php", ".sh", ".pl", ".lua", ".R")


class Runner(NamedTuple):
    name: str
    tally: summaries.Reader = summaries.unread
    programs: str = ""
    """What it is called, if not only by the first word of its name."""
    verbs: str = ""
    """One of these must be its first word."""
    inquiries: str = ""
    """Arguments with which it runs no test."""
    kind: Literal["framework", "task", "script"] = "framework"
    """A task or a script stands for the frameworks that it starts, if it starts any."""
    empty_status: int | None = None
    has_goals: bool = False
    """It takes several verbs, as in `mvn clean test`."""


FRAMEWORKS = (
    Runner(
        "pytest",
        summaries.pytest,
        programs="pytest py.test pytest-3",
        inquiries="--collect-only --co --fixtures --markers --setup-plan --setup-only -V",
        empty_status=5,
    ),
    Runner("unittest", summaries.unittest, programs="unittest nose2 nosetests", empty_status=5),
    Runner("django test", summaries.unittest, "manage.py django-admin django", verbs="test"),
    Runner("doctest"),
    Runner("node --test", summaries.node, programs="node nodejs tsx", verbs="--test"),
    Runner("jest", summaries.jest, inquiries="--listTests --showConfig --init --clearCache"),
    Runner("vitest", summaries.vitest, inquiries="list init bench"),
    Runner("mocha", summaries.mocha, programs="mocha _mocha"),
    Runner("ava"),
    Runner("jasmine", inquiries="init"),
    Runner("playwright test", summaries.playwright, verbs="test"),
    Runner("bun test", summaries.bun, verbs="test"),
    Runner("deno test", summaries.deno, verbs="test", inquiries="--no-run"),
    Runner("go test", summaries.go, verbs="test", inquiries="-c -list -n"),
    Runner("cargo test", summaries.cargo, verbs="test t nextest", inquiries="--no-run list"),
    Runner("ctest", summaries.ctest, inquiries="-N --show-only --print-labels"),
    Runner("meson test", verbs="test"),
    Runner("bazel test", programs="bazel bazelisk", verbs="test", empty_status=4),
    Runner("rspec", summaries.rspec, inquiries="--init"),
    Runner("rails test", summaries.minitest, verbs="test"),
    Runner("phpunit", summaries.phpunit),
    Runner("dotnet test", summaries.dotnet, verbs="test"),
    Runner("mvn test", summaries.maven, programs="mvn mvnw", verbs="test verify", has_goals=True),
    Runner("gradle test", programs="gradle gradlew", verbs="test check", has_goals=True),
    *(Runner(f"{tool} test", verbs="test") for tool in ("mix", "swift", "zig", "dart", "flutter")),
    Runner("bats", inquiries="--count"),
    Runner("prove"),
)
_BY_PROGRAM = {
    program: runner
    for runner in FRAMEWORKS
    for program in (runner.programs or runner.name.split()[0]).split()
}
_MAKES = ("make", "gmake", "ninja", "just", "task", "rake")
_PACKAGE_MANAGERS = ("npm", "yarn", "pnpm", "bun", "composer")
_SCRIPT = Runner("a test script", summaries.script, kind="script")


def runner_of(program: Program) -> Runner | None:
    if _INQUIRIES.intersection(program.arguments):
        return None
    runner = _BY_PROGRAM.get(program.name)
    if runner and not set(runner.inquiries.split()).intersection(program.arguments):
        verbs = runner.verbs.split()
        leading = program.arguments if runner.verbs.startswith("-") else program.words[:1]
        leading = program.words if runner.has_goals else leading
        if not verbs or any(word in verbs for word in leading):
            return runner
    return _task(program) or (_SCRIPT if _is_test_script(program) else None)


def _task(program: Program) -> Runner | None:
    name, words = program.name, program.words
    if name in ("tox", "nox"):
        # With one environment chosen, that may well be the linter.
        return None if program.arguments else Runner(name, kind="task")
    if name in _MAKES and not {"-n", "-q", "--just-print"}.intersection(program.arguments):
        # After these options comes a folder or a file, which may be called `tests` too.
        pairs = zip(("", *program.arguments), program.arguments, strict=False)
        targets = [word for before, word in pairs if before not in ("-C", "-f") and word in words]
        if any(target == "check" or _is_test_target(target) for target in targets):
            return Runner(f"{name} test", summaries.make, kind="task")
    if name in _PACKAGE_MANAGERS:
        target = words[1:2] if words[:1] in (["run"], ["run-script"]) else words[:1]
        if target == ["t"] or any(map(_is_test_target, target)):
            return Runner(f"{name} test", kind="task")
    return None


def _is_test_target(word: str) -> bool:
    return bool("=" not in word and _TARGET.search(word) and not _ABOUT_TESTS.search(word))


def _is_test_script(program: Program) -> bool:
    """`test` alone is the shell's own command, unless it is called by a relative path."""
    name = program.name
    if name == "test" and not program.interpreter and not program.path.startswith("."):
        return False
    is_program = program.interpreter or "." not in name or name.endswith(_SOURCE_SUFFIXES)
    return bool(is_program and _TEST_NAME.search(name) and not _ABOUT_TESTS.search(name))


def is_test_path(path: str) -> bool:
    """Whether a file is named as tests usually are. Give it a path within the project."""
    *folders, name = path.split("/")
    return bool(_TEST_NAME.search(name) or _TEST_FOLDERS.intersection(folders))
