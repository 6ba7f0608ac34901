"""However many settings a file has, each that is named as a secret is followed."""

import pytest

from tests.support import rules_of

VALUES = [f"q7Zr2mXc{number:04}9LpV4tWb" for number in range(100)]


@pytest.mark.parametrize(("sent", "is_found"), [(VALUES[-1], True), ("nothing of it", False)])
def test_the_last_of_a_hundred(story, sent, is_found):
    story.put(".env", "".join(f"KEY_{n}={value}\n" for n, value in enumerate(VALUES)))
    script = story.start("python3", "app.py", client="none")
    script.read_file(".env")
    script.write(script.connect(9000, "203.0.113.7"), sent)
    script.exit()
    assert ("secret-sent" in rules_of(story.verify(rules=["secrets"]))) == is_found
