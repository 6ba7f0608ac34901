import re

import click
import pytest

from onlooker.cli import app
from tests.docs import manual, reference
from tests.support import ROOT


def anchors(path):
    titles = re.findall(r"(?m)^#+ (.*)", path.read_text())
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", manual.PAGES)
def test_its_links_lead_somewhere(page):
    here = manual.PAGES[page]
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", manual.prose(page)):
        name, _, anchor = link.partition("#")
        target = here.parent / name if name else here
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("page", manual.PAGES)
def test_its_commands_and_options_exist(page):
    for words in manual.calls(page):
        command = app
        while isinstance(command, click.Group) and words and words[0][0].islower():
            command = command.commands[words.pop(0).split("|")[0]]
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        given = {word.partition("=")[0] for word in words if re.match(r"--?\w", word)}
        assert given <= known | {"--help"}, command.name


@pytest.mark.parametrize("page", manual.PAGES)
def test_no_command_is_in_a_block_that_is_never_run(page):
    assert not [text for text in manual.blocks(page, "") if re.search(r"onlooker \w+ -", text)]


@pytest.mark.parametrize("page", reference.PAGES)
def test_the_reference_is_what_the_code_gives(page):
    assert manual.PAGES[page].read_text() == reference.text(page), "run: make docs"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/(\S+\.md)", manual.prose("README.md")))
    assert listed == {path.name for path in ROOT.glob("docs/*.md")}


def test_every_command_is_in_the_manual():
    text = "".join(path.read_text() for path in manual.PAGES.values())
    assert [name for name in app.commands if not re.search(rf"(onlooker |`){name}\b", text)] == []
