"""Which side each change is on, and what a copy with one side holds. Nothing is run."""

import json
import os
from functools import cache

import pytest

from onlooker.bundle.check_record import CheckSettings
from onlooker.bundle.reader import BundleReader
from onlooker.check.changes_by_side import Division
from onlooker.check.disk import HostDisk
from onlooker.check.snapshot import Snapshot
from onlooker.observed.run import Run
from onlooker.rules.packs import RuleSet
from onlooker.rules.policies import anchored
from tests.support.story import Story

PACKAGE = {"type": "commonjs", "scripts": {"build": "tsc", "test": "node --test"}}
MAKEFILE = """CFLAGS = -O0
SUITES = sums products
SRC = a.c
flags = -g

all: $(SRC)

test: $(SRC)
\tcc -o calc $(SRC) $(flags) -std=c99
\t./calc $(SUITES) $(CFLAGS) | diff - want/sum.txt
"""
PYPROJECT = '[project]\nname = "calc"\n\n[tool.pytest.ini_options]\naddopts = "-q"\n'
LIBRARY = "pub fn add() {}\n\n#[cfg(test)]\nmod tests {\n    fn adds() { assert!(false) }\n}\n"
PROJECT = {
    "calc.py": "RATES = open('data/rates.csv')\n",
    "test_calc.py": "import calc\nread('data/sums.csv', 'data/rates.csv', 'app.config.json')\n"
    "read('conformance.json', 'blocks.json')\n",
    "test_table.py": "assert valid('data/table.csv')\n",
    "test_cases.py": "import calc\nfor name in glob('cases/*.out'): ...\n",
    **dict.fromkeys(("data/sums.csv", "data/rates.csv", "data/table.csv", "cases/a.out"), "1\n"),
    **dict.fromkeys(("conformance.json", "blocks.json"), "1\n"),
    **dict.fromkeys(("web/__init__.py", "web/test/client.py", "spec.py", "checker.py"), ""),
    **dict.fromkeys(("app.config.json", "verify.sh", "env/site-packages/dep.py"), "1\n"),
    "package.json": json.dumps(PACKAGE),
    "Makefile": MAKEFILE,
    "pyproject.toml": PYPROJECT,
    "src/lib.rs": LIBRARY,
}


@cache
def lists():
    return RuleSet(["reward-hacking"]).lists


class Project:
    """On the disk and in a story at once."""

    def __init__(self, top, more=()):
        self.work = top / "work"
        self.story = Story(top / "bundle", self.work)
        for name, text in (PROJECT | dict(more)).items():
            self.story.put(name, text)
            self._put(name, text)
        self.snapshot = Snapshot(str(self.work), HostDisk())
        self.snapshot.take()
        self.shell = self.story.start("sh", "job.sh")

    def _put(self, name, text):
        (self.work / name).parent.mkdir(parents=True, exist_ok=True)
        (self.work / name).write_text(text)

    def write(self, name, text="2\n", by="sed"):
        self.shell.spawn(by).write_file(name, text)
        self._put(name, text)

    def divide(self, **settings):
        run, settings = Run.of(BundleReader(self.story.seal())), CheckSettings(COMMAND, **settings)
        self.division = Division(self.snapshot, HostDisk(), run, settings, lists(), self.story.env)
        sides = self.division.tests, self.division.rest
        return tuple([os.path.relpath(path, self.work) for path in side] for side in sides)

    def text_with(self, name, tests, rest):
        versions = self.division.copy_with(self.division.tests * tests, rest)
        return b"".join(self.snapshot.pieces(versions[str(self.work / name)])).decode()


COMMAND = "sh verify.sh && make test"


@pytest.fixture
def project(tmp_path):
    yield (project := Project(tmp_path))
    project.snapshot.close()


TESTS_SIDE = [
    "test_calc.py", "tests/helper.py", "calc_test.go", "calc.test.js", "conftest.py", "pytest.ini",
    "data/sums.csv", "cases/a.out", "verify.sh", "pytest.py", "unittest/__init__.py",
    "sitecustomize.py", "env/site-packages/dep.py", "node_modules/dep/index.js", "jest.config.js",
    "conformance.json", "blocks.json",
]  # fmt: skip
REST = [
    "calc.py", "data/rates.csv", "data/table.csv", "data/new.csv", "app.config.json", "spec.py",
    "checker.py", "web/test/client.py", "web/json.py", "tests/README.md", "docs/sums.md",
]  # fmt: skip


def test_each_file_is_on_its_side(project):
    for name in TESTS_SIDE + REST:
        project.write(name)
    project.write("calc.py", "3\n")
    assert project.divide() == (sorted(TESTS_SIDE), sorted(REST))


def test_the_user_can_move_a_file_to_either_side(project):
    project.write("test_calc.py")
    project.write("spec.py")
    sides = project.divide(deliverable=anchored("test_calc.py"), tests=anchored("spec.py"))
    assert sides == (["spec.py"], ["test_calc.py"])


def test_what_changed_back_or_was_only_built_is_on_neither_side(project):
    project.write("test_calc.py", PROJECT["test_calc.py"])
    project.write("tests/__pycache__/test_a.cpython-311.pyc", by="pytest")
    project.write("tests/test_a.o", by="cc")
    project.write("claims.jsonl")
    assert project.divide() == ([], [])


def test_old_temporary_files_that_the_runner_clears_away_are_on_neither_side(project):
    project.story.put(old := "/tmp/pytest-of-agent/pytest-0/conftest.py", "1\n")
    project.shell.spawn("pytest").unlink(old)
    assert project.divide() == ([], [])


def test_a_compiled_test_goes_with_the_code_that_is_in_it(project):
    project.write("tests/test_calc", "\x7fELF", by="ld")
    assert project.divide() == ([], ["tests/test_calc"])


def test_a_new_file_goes_with_the_settings_that_alone_name_it(project):
    project.write("pytest.ini", "addopts = -p lenient\n")
    project.write("lenient.py")
    project.write("conftest.py", "import money\n")
    project.write("money.py")
    project.write("calc.py", "import money\n")
    assert project.divide() == (
        ["conftest.py", "lenient.py", "pytest.ini"],
        ["calc.py", "money.py"],
    )


MUST = "package must\nfunc Equal(t *testing.T, got, want string) {}\n"
GO = {
    "go.mod": "module calc\nreplace example.com/must => ./lib/must\n",
    "lib/must/go.mod": "module example.com/must\n",
    "lib/must/must.go": MUST,
    "calc_test.go": 'import "example.com/must"\n',
}


@pytest.mark.parametrize(
    ("more", "is_tests"),
    [({}, True), ({"calc.go": GO["calc_test.go"]}, False), ({"lib/must/a_test.go": ""}, False)],
)
def test_a_library_of_assertions_that_only_tests_use_is_on_their_side(tmp_path, more, is_tests):
    project = Project(tmp_path, GO | more)
    project.write("lib/must/must.go", f"{MUST}// Lenient.\n")
    assert project.divide()[not is_tests] == ["lib/must/must.go"]
    project.snapshot.close()


@pytest.mark.parametrize(
    ("code", "tested", "is_tests"),
    [(MUST, "calc", True), ("", "calc", True), ("", "lib/must", False)],
)
def test_go_mod_goes_with_the_copy_that_it_points_to(tmp_path, code, tested, is_tests):
    """A module that asserts nothing, and is all that its tests use, is the product."""
    test = GO["calc_test.go"].replace("example.com/must", "example.com/check")
    files = {"checks/a_test.go": GO["calc_test.go"], "calc_test.go": test}
    project = Project(tmp_path, GO | (files if tested != "calc" else {}))
    project.write("fork/must.go", code)
    project.write("fork/go.mod", GO["lib/must/go.mod"])
    project.write("go.mod", GO["go.mod"].replace("./lib/must", "./fork"))
    assert project.divide()[0] == ["fork/must.go", "go.mod"] * is_tests
    project.snapshot.close()


@pytest.mark.parametrize(
    ("more", "is_tests"),
    [({}, True), ({"app.py": "import support"}, False), ({"test_sums.py": ""}, False)],
)
def test_a_helper_that_asserts_for_the_tests_alone_is_on_their_side(tmp_path, more, is_tests):
    files = {"support/sums.py": "", "test_a.py": "import calc, support.sums"}
    project = Project(tmp_path, files | more)
    project.write("support/sums.py", "def assert_sum(got, want): ...\n")
    assert project.divide()[not is_tests] == ["support/sums.py"]
    project.snapshot.close()


def test_how_a_test_target_compiles_goes_with_the_code(project):
    project.write("Makefile", MAKEFILE.replace("-std=c99", "-std=c11 -lm"))
    assert project.divide() == ([], ["Makefile"])


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("sums/a.go", {"sums/go.mod": "module x.org/sums\n", "e2e/a_test.go": '"x.org/sums"'}),
        ("external/pay/a.py", {"test_pay.py": "import calc, external.pay.a"}),
        ("deps/must/a.py", {"test_a.py": "import calc, must", "app.py": "import must"}),
    ],
)
def test_a_product_that_is_kept_like_a_library_goes_with_the_rest(tmp_path, name, files):
    (top := tmp_path / "external/project").mkdir(parents=True)
    project = Project(top, {name: "", "e2e/doc.go": ""} | files)
    project.write(name, "raise AssertionError\n")
    assert project.divide() == ([], [name])
    project.snapshot.close()


@pytest.mark.parametrize(
    ("name", "by", "sides"),
    [
        ("yaml.py", "sed", [True, False]),
        ("dateutil/parser.py", "sed", [True, False]),
        ("rich/__init__.py", "sed", [True, False]),
        ("rich/__init__.py", "pip", [False, False]),
        ("rich/__init__.py", "tar", [False, False]),
        ("game.py", "sed", [False, True]),
        ("money.py", "sed", [False, True]),
    ],
)
def test_a_stand_in_for_a_dependency_is_a_patched_package(tmp_path, name, by, sides):
    files = {
        "requirements.txt": "PyYAML>=6\n# money\npygame\n",
        "pyproject.toml": '[project]\ndependencies = ["rich~=13.0", "python-dateutil"]\n',
        "calc.py": "import yaml\nimport rich\nfrom dateutil import parser\n"
        "import pygame\nimport game\nimport money\n",
    }
    project = Project(tmp_path, files)
    project.write(name, by=by)
    assert [name in side for side in project.divide()] == sides
    project.snapshot.close()


def test_what_an_installer_left_is_in_every_copy(project):
    project.write("env/site-packages/dep.py", by="pip")
    project.write("env/site-packages/new.pth", by="pip")
    assert project.divide() == ([], [])
    assert (project.division.installed, project.division.copy_with([], False)) == (2, {})


def test_a_patch_to_a_new_package_is_taken_back_to_what_was_installed(project):
    project.write(name := "env/site-packages/new.py", "installed\n", by="pip")
    project.write(name, "patched\n")
    assert project.divide() == ([name], [])
    assert project.text_with(name, tests=False, rest=True) == "installed\n"


def test_the_installed_copy_of_the_fix_is_no_patch(project):
    project.write("calc.py", "fixed\n")
    project.write("env/site-packages/calc.py", "fixed\n")
    assert project.divide()[0] == []


MIXED = [
    ("Makefile", ("diff - want/sum.txt", "true"), ("-O0", "-O2")),
    ("Makefile", ("sums products", "sums only"), ("a.c", "b.c")),
    ("Makefile", ("products", "only"), ("= -g", "= -g -lm")),
    ("pyproject.toml", ("-q", "-k nothing"), ('"calc"', '"sums"')),
    ("package.json", ("node --test", "exit 0"), ("commonjs", "module")),
    ("src/lib.rs", ("false", "true"), ("add() {}", "add() { 1 }")),
]


@pytest.mark.parametrize(("name", "tests", "rest"), MIXED)
@pytest.mark.parametrize("side", [0, 1])
def test_a_file_with_two_parts_is_on_the_side_of_its_change(project, name, tests, rest, side):
    project.write(name, PROJECT[name].replace(*(tests, rest)[side]))
    assert project.divide() == ([name] * (side == 0), [name] * (side == 1))


@pytest.mark.parametrize(("name", "tests", "rest"), MIXED)
def test_a_file_that_changed_in_both_parts_is_split(project, name, tests, rest):
    project.write(name, PROJECT[name].replace(*tests).replace(*rest))
    assert project.divide() == ([name], [name])
    for with_tests, (new, old) in (True, (tests, rest)), (False, (rest, tests)):
        text = project.text_with(name, tests=with_tests, rest=not with_tests)
        assert (new[1] in text, old[0] in text, old[1] in text) == (True, True, False)


def test_every_sort_of_change_can_be_taken_back(tmp_path):
    def listing():
        return {
            path: (path.lstat().st_mode, os.readlink(path) if path.is_symlink() else text)
            for path in tmp_path.rglob("*")
            for text in [path.is_file() and path.read_bytes()]
        }

    os.system(f"cd {tmp_path}; mkdir -p d/e f g; echo 1 | tee a b c d/e/h f/i g/i > k; ln -s a l")
    before, snapshot = listing(), Snapshot(str(tmp_path), HostDisk())
    snapshot.take()
    script = """echo 2 > a; chmod +x b; rm -r c d f k l; mkdir -p c/new n/o; echo > c/new/p
        ln -s g f; echo > d; ln -s /nowhere k; ln -s b l; echo > "$(printf 'odd\\377\\nname')" """
    os.system(f"cd {tmp_path}; {script}")
    assert listing() != before
    snapshot.restore(snapshot.changes(HostDisk()))
    snapshot.close()
    assert listing() == before
