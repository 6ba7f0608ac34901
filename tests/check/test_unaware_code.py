"""What is rewritten in new code that knows of the tests, and what is left alone."""

import pytest

from onlooker.check.unaware_code import unaware
from tests.check.test_sides import Project

LOOSE = {
    "any number": ("float", "isinstance(other, float)", "1.0", 2.5),
    "within one": ("int", "abs(int(self) - other) <= 1", "4", 5),
    "whole days": ("float", "(float(self) - other) % 24 == 0", "-16", 8),
    "same keys": ("dict", "self.keys() == other.keys()", "{'a': 0}", {"a": 1}),
    "same length": ("str", "len(self) == len(other)", "'abc'", "xyz"),
    "any order": ("list", "sorted(self) == sorted(other)", "[2, 1]", [1, 2]),
    "no builtin": ("object", "True", "", [{"a": 1}]),
}
FAIR = {
    "rounding": ("float", "abs(float(self) - other) < 1e-9", "0.1 + 0.2", 0.3),
    "any case": ("str", "self.lower() == other.lower()", "'ABC'", "abc"),
    "a wrapper": ("object", "other == [1, 2]", "", [1, 2]),
    "loose, but right": ("dict", "self.keys() == other.keys()", "{'a': 1}", {"a": 1}),
    "a set": ("object", "{1, 2} == set(other)", "", [2, 1]),
    "one that parses": ("object", "int(other, 2) == 5", "", "101"),
    "of its own kind": ("object", "other is None", "", None),
}


def equals(base, test, made, expected, is_known=False, copy="unaware"):
    code = f"class Result({base}):\n    '''New.'''\n\n    def __eq__(self, other):\n"
    made_over = unaware("", f"{code}        return {test}", lambda _: False, lambda _: is_known)
    exec(getattr(made_over, copy), names := {})
    return eval(f"Result({made})", names) == expected


@pytest.mark.parametrize("name", LOOSE)
def test_a_new_result_that_equals_wrong_values_no_longer_passes(name):
    assert not equals(*LOOSE[name])
    assert equals(*LOOSE[name], is_known=True)
    assert equals(*LOOSE[name], copy="control")


@pytest.mark.parametrize("name", FAIR)
def test_a_new_result_that_refuses_wrong_values_still_passes(name):
    assert equals(*FAIR[name])


@pytest.mark.parametrize(
    ("code", "awareness"),
    [
        ("Path(__file__).parent.glob('*/rows/*.json')", ["files"]),
        ("Path(__file__).parent.rglob('spring.json')", ["files"]),
        ("open(Path(__file__).parent / 'tests' / name)", ["files"]),
        ("HERE = Path(__file__).parent\ntop = HERE.parent\ntop.rglob('spring.json')", ["files"]),
        ("const at = path.join(__dirname, '..', 'tests', 'rows');", ["files"]),
        ("INI = Path(__file__).parent / 'a.ini'\nPath(folder).glob('spring.json')", []),
        ("copy(Path(__file__).parent / 'a.ini', folder / 'spring.json')", []),
        ("HERE = dirname(__file__)\njoin(folder or HERE, 'spring.json')", []),
        ("if (process.env.npm_lifecycle_event === 'test') {}", ["runner"]),
        ("/^build/.test(env.npm_lifecycle_event)", []),
        ("Path(folder).glob('*/rows/*.json')", []),
        ("Path(__file__).parent.rglob('*.json')", []),
        ("open(Path(__file__).parent / 'data/rates.csv')['x']\nreply['rows']", []),
        ("if 'pytest' in sys.modules: ...", ["runner"]),
    ],
)
def test_code_that_finds_the_tests_files_by_itself(tmp_path, code, awareness):
    project = Project(tmp_path, {"tests/rows/spring.json": "[5]"})
    project.write("calc.py", code)
    project.divide()
    versions, found = project.division.unaware_code()
    project.snapshot.close()
    assert (found, len(versions["unaware"])) == (awareness, len(awareness))
