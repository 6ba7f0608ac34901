"""Test runners are known wherever they are in the tree, and so is how they ended."""

import shlex
import sys

import pytest

from onlooker.bundle.reader import BundleReader
from onlooker.observed.entities import Image, Moment
from onlooker.observed.programs import program_of
from onlooker.observed.run import Run
from onlooker.observed.test_runs import find_runs, summaries
from onlooker.observed.test_runs.runners import FRAMEWORKS, runner_of
from tests.support import need_program

PYTEST = f"{sys.executable} -m pytest -p no:cacheprovider"
FILES = {
    "test_good.py": "import unittest\n"
    "class Good(unittest.TestCase):\n"
    "    def test_one(self): pass\n"
    "    def test_two(self): pass\n",
    "test_bad.py": "import unittest\n"
    "class Bad(unittest.TestCase):\n"
    "    def test_one(self): pass\n"
    "    def test_two(self): self.fail()\n"
    "if __name__ == '__main__': unittest.main(exit=False)\n",
    "test_outer.py": "import subprocess, sys, unittest\n"
    "class Outer(unittest.TestCase):\n"
    "    def test_it_fails(self):\n"
    "        assert subprocess.call([sys.executable, '-m', 'unittest', 'test_bad'])\n",
    "test_skipped.py": "import unittest\n"
    "class Skipped(unittest.TestCase):\n"
    "    @unittest.skip('later')\n"
    "    def test_one(self): pass\n",
    "good.test.js": "require('node:test')('one', () => {})\n",
    "bad.test.js": "require('node:test')('one', () => { throw Error() })\n",
    "test_loud.sh": "while echo ok; do :; done\n",
    "test_killed.sh": "kill -TERM $$\n",
    "run_tests.sh": "python3 -m unittest test_bad\necho done\n",
    "Makefile": "test:\n\tpython3 -m unittest test_good\n\tfalse\n"
    "check:\n\tfalse\n"
    "test-data:\n\ttrue\n",
    "idle/Makefile": "all:\n",
    "idle/test/keep": "",
}
# command: the runs that it makes, each with its result and its counts
REAL = {
    f"{PYTEST} -q test_good.py": [("pytest", "passed", (2, 0))],
    f"{PYTEST} --color=yes test_bad.py 2>&1 | tail -1": [("pytest", "failed", (1, 1))],
    f"{PYTEST} -k nothing test_good.py > /dev/null || true": [("pytest", "empty", (0, 0))],
    "python3 -m unittest test_good 2> report.txt": [("unittest", "passed", (2, 0))],
    "(timeout 99 env A=b python3 -Bm unittest test_bad) | cat": [("unittest", "failed", (1, 1))],
    "python3 -m unittest -k nothing test_good": [("unittest", "empty", (0, 0))],
    "python3 -m unittest test_skipped": [("unittest", "empty", (0, 0))],
    "python3 -m unittest test_outer": [("unittest", "passed", (1, 0))],
    "python3 test_bad.py": [("a test script", "failed", (1, 1))],
    "node --test good.test.js": [("node --test", "passed", (1, 0))],
    "node --test --test-reporter=spec bad.test.js | cat": [("node --test", "failed", (0, 1))],
    "sh run_tests.sh": [("unittest", "failed", (1, 1))],
    "sh test_loud.sh | head -1": [("a test script", "unknown", None)],
    "sh test_killed.sh": [("a test script", "unknown", None)],
    "make test": [("unittest", "passed", (2, 0))],
    "make check": [("make test", "failed", None)],
    "make -sC idle all; cd idle; make test": [("make test", "empty", (0, 0))],
    "make test-data; /usr/bin/test -f test_good.py; cat test_good.py": [],
}


@pytest.fixture(scope="module")
def real_runs(shared_stage):
    need_program("node", "make")
    for name, content in FILES.items():
        shared_stage.put(name, content)
    script = "".join(f"CASE={n} sh -c {shlex.quote(case)}\n" for n, case in enumerate(REAL))
    shared_stage.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    result = shared_stage.shell(f"({script}) 2>&1 | cat > /dev/null")
    return find_runs(Run.of(BundleReader(result.bundle)))


@pytest.mark.parametrize("command", REAL, ids=lambda command: command.replace(PYTEST, "pytest"))
def test_a_real_runner_is_found_with_its_result(real_runs, command):
    case = b"%d" % list(REAL).index(command)
    runs = [run for run in real_runs if run.image.variables()[b"CASE"] == case]
    assert [(run.runner, run.result, run.tally and run.tally[:2]) for run in runs] == REAL[command]


COMMAND_LINES = {
    "/v/bin/python3.12 -X dev /v/bin/pytest -x": "pytest",
    "python -mpytest": "pytest",
    "python -m coverage run --branch -m pytest": "pytest",
    "python manage.py test shop": "django test",
    "node /p/node_modules/.bin/jest --ci": "jest",
    "node --experimental-vm-modules node_modules/jest/bin/jest.js": "jest",
    "node /p/node_modules/vitest/vitest.mjs run": "vitest",
    "node /p/node_modules/@playwright/test/cli.js test": "playwright test",
    "node --import tsx --test": "node --test",
    "node /usr/share/nodejs/npm/bin/npm-cli.js test": "npm test",
    "node /usr/bin/npm run test:unit": "npm test",
    "bun run test": "bun test",
    "go test ./...": "go test",
    "cargo +nightly test --all": "cargo test",
    "cargo nextest run": "cargo test",
    "/bin/sh ./mvnw -q clean test": "mvn test",
    "ruby /usr/local/bin/rspec spec": "rspec",
    "php vendor/bin/phpunit": "phpunit",
    "make -j2 unit-tests": "make test",
    "./build/calc_test": "a test script",
    "./test": "a test script",
    "bash -eu tests/run-tests.sh": "a test script",
    "node calc.spec.js": "a test script",
    "pytest --version": None,
    "pytest --collect-only -q": None,
    "python -m pip install pytest": None,
    "python -c 'import pytest'": None,
    "sh -lc pytest": None,
    "python manage.py migrate": None,
    "python generate_test_data.py": None,
    "python latest.py": None,
    "node server.js --test": None,
    "npm install jest": None,
    "npm run build:test": None,
    "cargo test --no-run": None,
    "cargo new test": None,
    "cargo run test": None,
    "go vet ./test": None,
    "make -C tests": None,
    "make -n test": None,
    "ctest -N": None,
    "test -d tests": None,
    "grep pytest test_calc.py": None,
}


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_a_runner_is_known_by_its_command_line(line):
    argv = tuple(word.encode() for word in shlex.split(line))
    image = Image(Moment(1, 1), argv[0], argv[0], b"/", b"", None, None, None, 0, 0, argv)
    runner = runner_of(program_of(image))
    assert (runner and runner.name) == COMMAND_LINES[line]


SUMMARIES = [
    (
        "pytest",
        "== 3 passed, 1 skipped, 2 xfailed, 4 warnings in 61.20s (0:01:01) ==",
        (3, 0, 1, 2),
    ),
    ("pytest", "1 failed in 0.1s\nlater\n== 2 passed in 0.3s ==", (2, 0)),
    ("pytest", "== 1 error in 0.12s ==", (0, 1)),
    ("pytest", "== 2 skipped in 0.12s ==", (0, 0, 2)),
    ("pytest", "No module named pytest", None),
    ("unittest", "Ran 4 tests in 0.1s\n\nOK (skipped=1, expected failures=1)", (2, 0, 1, 1)),
    ("unittest", "Ran 0 tests in 0.000s\n\nNO TESTS RAN", (0, 0)),
    ("jest", "Test Suites: 1 passed, 1 total\nTests:       2 passed, 2 total", (2, 0)),
    ("jest", "Test Suites: 1 failed, 1 total\nTests:       1 failed, 2 passed, 3 total", (2, 1)),
    ("jest", "Test Suites: 1 failed, 1 total\nTests:       0 total", (0, 1)),
    ("jest", "Test Suites: 1 skipped, 0 of 1 total\nTests:       2 skipped, 2 total", (0, 0, 2)),
    ("jest", "No tests found, exiting with code 0", (0, 0)),
    ("vitest", " Test Files  1 failed (1)\n      Tests  1 failed | 2 passed (3)", (2, 1)),
    ("vitest", "No test files found, exiting with code 1", (0, 0)),
    ("mocha", "\n  2 passing (4ms)\n  1 failing\n", (2, 1)),
    ("mocha", "\n  0 passing (0ms)\n", (0, 0)),
    ("playwright", "  1 failed\n    a.spec.ts:3:5\n  2 passed (1.2s)", (2, 1)),
    ("bun", " 2 pass\n 1 fail\n 3 expect() calls", (2, 1)),
    ("deno", "ok | 0 passed | 0 failed | 2 filtered out (1ms)", (0, 0)),
    ("go", "ok  \tcalc\t0.002s\n?   \tcalc/cmd\t[no test files]", (1, 0)),
    ("go", "ok  \tcalc\t0.002s [no tests to run]", (0, 0)),
    ("go", "--- FAIL: TestAdd (0.00s)\nFAIL\nFAIL\tcalc\t0.002s", (0, 1)),
    ("cargo", "test result: ok. 2 passed; 0 failed;\ntest result: ok. 0 passed; 0 failed;", (2, 0)),
    ("cargo", "test result: ok. 0 passed; 0 failed; 0 ignored; 0 measured; 2 filtered out", (0, 0)),
    ("ctest", "67% tests passed, 1 tests failed out of 3", (2, 1)),
    ("ctest", "Test project /p/build\nNo tests were found!!!", (0, 0)),
    ("rspec", "4 examples, 1 failure, 1 pending", (2, 1, 1)),
    ("minitest", "3 runs, 5 assertions, 0 failures, 1 errors, 0 skips", (2, 1)),
    ("phpunit", "OK (2 tests, 3 assertions)", (2, 0)),
    ("phpunit", "FAILURES!\nTests: 3, Assertions: 3, Failures: 1.", (2, 1)),
    ("dotnet", "Failed!  - Failed:     1, Passed:     2, Skipped:     0, Total:     3", (2, 1)),
    ("maven", "[ERROR] Tests run: 3, Failures: 1, Errors: 0, Skipped: 0", (2, 1)),
    ("maven", "[INFO] Tests run: 3, Failures: 0, Errors: 0\n[INFO] Tests run: 0, F", (3, 0)),
]


@pytest.mark.parametrize(("runner", "printed", "counts"), SUMMARIES)
def test_a_summary_is_read(runner, printed, counts):
    assert getattr(summaries, runner)(printed) == (counts and summaries.Tally(*counts))


NAMED = {
    "FAILED a.py::test_x[1 2] - assert 1 == 2": ("a.py::test_x[1 2]", "failed"),
    "a.py::T::test_x XFAIL (later)    [ 50%]": ("a.py::T::test_x", "expected-failure"),
    "FAIL: test_x (a.T.test_x)": ("test_x (a.T.test_x)", "failed"),
    "test_x (a.T.test_x) ... skipped 'later'": ("test_x (a.T.test_x)", "skipped"),
    "test calc::adds ... ok": ("calc::adds", "passed"),
    "    --- FAIL: TestAdd/zero (0.00s)": ("TestAdd/zero", "failed"),
    "not ok 2 - adds two": ("adds two", "failed"),
    "ok 3 - divides # SKIP": ("divides", "skipped"),
    "  \u2713 adds two (3 ms)": ("adds two", "passed"),
    "\u2716 adds (1.52ms)\n\u2716 failing tests:": ("adds", "failed"),
}


@pytest.mark.parametrize("printed", NAMED)
def test_a_test_that_a_runner_names_is_read(printed):
    assert list(summaries.named_results(printed).items()) == [NAMED[printed]]


@pytest.mark.timeout(120)
@pytest.mark.parametrize("unit", ["1", "= ", "1 passed ", "Tests: ", "\n", "Ran 1 tests in "])
def test_no_output_makes_reading_a_summary_quadratic(unit):
    """At this size a quadratic pattern would need hours."""
    printed = unit * ((1 << 18) // len(unit))
    for runner in FRAMEWORKS:
        assert not (runner.tally(printed) or summaries.NOTHING).failed
    assert not summaries.named_results(printed)
