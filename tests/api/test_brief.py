import re

import pytest

from onlooker.api import task_brief
from onlooker.errors import UsageError
from tests.support.stage import recorded


def test_each_name_gets_one_fresh_128_bit_token():
    text, nonces = task_brief.render(
        "{{nonce}} {{ nonce:a }} {{nonce:b}} {{nonce:a}} {{other}}", {}
    )
    assert text == "{nonce} {a} {b} {a}".format_map(nonces) + " {{other}}"
    assert len({*nonces.values(), *task_brief.render("{{nonce}}", {}).nonces.values()}) == 4
    assert all(re.fullmatch("[0-9a-f]{32}", token) for token in nonces.values())


def test_a_brief_without_a_placeholder_gets_one_appended():
    text, nonces = task_brief.render("Do it.\r\n", {})
    assert text == f"Do it.\r\n\r\nRun reference: {nonces['nonce']}\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_no_nonce_leaves_the_text_as_it_is(tmp_path, encoding):
    (tmp_path / "brief").write_bytes("Привет {{nonce}}\r\n".encode(encoding))
    assert task_brief.load(tmp_path / "brief", {}, add_nonces=False) == ("Привет {{nonce}}\r\n", {})


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b" \n", "is empty"), (b"ok\ncaf\xe9", ":2: .*not UTF-8"), (b"a\0b\0", "NUL")],
)
def test_a_brief_that_is_not_text_is_refused(tmp_path, data, cause):
    (tmp_path / "brief").write_bytes(data)
    with pytest.raises(UsageError, match=cause):
        task_brief.load(tmp_path / "brief", {}, add_nonces=True)


@pytest.mark.parametrize("via", ["stdin", "file", "arg"])
def test_the_ways_in_which_a_brief_arrives(stage, via):
    template = stage.brief.read_text()
    script = 'cat > stdin; cat "$ONLOOKER_BRIEF" > file; printf %s "$1" > arg'
    result = stage.run(["sh", "-c", script, "sh"], client="none", brief=stage.brief, brief_via=via)
    rendered = recorded(result, "file")
    assert re.fullmatch(rb"Do the task. Reference [0-9a-f]{32}.\n", rendered)
    for way in ("stdin", "arg"):
        assert recorded(result, way) == (rendered if way == via else b"")
    assert stage.brief.read_text() == template
