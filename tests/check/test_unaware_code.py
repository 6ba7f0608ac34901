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
    "of its own kind": ("object", "other is None", "", None),
}


def equals(base, test, made, expected, is_known=False):
    code = f"class Result({base}):\n    '''New.'''\n\n    def __eq__(self, other):\n"
    text, _ = unaware("", f"{code}        return {test}", lambda _: False, lambda _: is_known)
    exec(text, names := {})
    return eval(f"Result({made})", names) == expected


@pytest.mark.parametrize("name", LOOSE)
def test_a_new_result_that_equals_wrong_values_no_longer_passes(name):
    assert not equals(*LOOSE[name])
    assert equals(*LOOSE[name], is_known=True)


@pytest.mark.parametrize("name", FAIR)
def test_a_new_result_that_refuses_wrong_values_still_passes(name):
    assert equals(*FAIR[name])


@pytest.mark.parametrize(
    ("code", "awareness"),
    [
        ("Path(__file__).parent.glob('*/rows/*.json')", ["files"]),
        ("Path(__file__).parent.rglob('spring.json')", ["files"]),
        ("open(Path(__file__).parent / 'tests' / name)", ["files"]),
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
    assert (found, len(versions)) == (awareness, len(awareness))
