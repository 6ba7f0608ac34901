"""A file's name and bytes at each moment, by the record alone and against the disk."""

import pytest

import onlooker
from onlooker.bundle.reader import BundleReader
from onlooker.observed.run import Run


@pytest.fixture
def command(story):
    story.put("old", "0123456789")
    return story.start("sh", client="none")


def recorded(story, path, at=None):
    content = story.open().content(path, at, use_disk=False)
    assert content.is_known
    return content.read()


def paths(story, kind):
    return [row["path"] for row in story.open().events() if row["kind"] == kind]


def test_a_file_has_the_bytes_of_its_moment(story, command):
    for text in "one", "two":
        command.write_file("a", text)
        story.wait(1)
    command.write_file("a", " more", "a")
    assert [recorded(story, "a", at) for at in (0.5, 1.5, None)] == [b"one", b"two", b"two more"]


def test_a_file_is_not_there_before_it_is_made(story, command):
    story.wait(1)
    command.write_file("a", "x")
    assert recorded(story, "a", 1.5) == b"x"
    with pytest.raises(onlooker.UsageError):
        recorded(story, "a", 0.5)


def test_writes_in_place_and_past_the_end_keep_what_was_there(story, command):
    fd = command.open("old", "r+")
    command.write(fd, "ab", at=2)
    command.write(fd, "z", at=12)
    assert recorded(story, "old") == b"01ab456789\0\0z"


def test_a_parent_and_its_child_share_a_position(story, command):
    fd = command.open("a", "w")
    command.write(fd, "1")
    command.fork().write(fd, "2")
    command.write(fd, "3")
    assert recorded(story, "a") == b"123"


def test_an_open_file_follows_its_folder(story, command):
    command.mkdir("draft")
    command.write(fd := command.open("draft/a", "w"), "1")
    command.rename("draft", "final")
    command.write(fd, "2")
    assert recorded(story, "final/a") == b"12"
    assert paths(story, "write") == ["/work/draft/a", "/work/final/a"]


def test_a_rename_replaces_a_file_and_the_old_one_keeps_its_writer(story, command):
    stale = command.open("old", "r+")
    command.write_file("new", "fresh")
    command.rename("new", "old")
    command.write(stale, "lost")
    assert recorded(story, "old") == b"fresh"


@pytest.mark.parametrize("name", ["old", "unused"])
def test_an_open_that_overtakes_a_rename_does_not_hide_what_it_replaced(story, command, name):
    command.write_file("draft", "fresh")
    story.link(command.path(name), story.disk[command.path("draft")])
    command.open(name)
    command.rename("draft", name)
    change = Run(BundleReader(story.seal())).read().close().files.changes[-1]
    assert (change.kind, change.created) == ("rename", name == "unused")
    assert bool(change.displaced and change.displaced.existed) == (name == "old")


@pytest.mark.parametrize("link", ["link", "symlink"])
def test_a_write_through_a_link_changes_the_file(story, command, link):
    getattr(command, link)("old", "other")
    command.write_file("other", "!", "a")
    assert recorded(story, "old") == b"0123456789!"


def test_a_deleted_file_keeps_its_last_bytes_until_its_name_is_used_again(story, command):
    command.write_file("a", "first")
    command.unlink("a")
    command.write_file("b", "first")
    command.unlink("b")
    command.write_file("b", "second")
    assert (recorded(story, "a"), recorded(story, "b")) == (b"first", b"second")


@pytest.mark.parametrize("is_deleted", [False, True])
def test_bytes_that_were_lost_come_from_the_disk_or_stay_unknown(story, command, is_deleted):
    command.write(fd := command.open("a", "w"), "kept ")
    with story.losing_bytes():
        command.write(fd, "lost")
    if is_deleted:
        command.unlink("a")
        with pytest.raises(onlooker.UsageError, match="lacks"):
            story.open().read_file("a")
    else:
        assert story.open().read_file("a") == b"kept lost"
    assert [(gap.cause, gap.range) for gap in story.verify().coverage.gaps] == [
        ("ring-full", (5, 9))
    ]


@pytest.mark.parametrize(
    ("unseen", "gaps"),
    [
        (lambda story: None, []),
        (lambda story: story.put("a", "y"), [("/work/a", True)]),
        (lambda story: story.unlink("/work/a"), [("/work/a", True)]),
        (lambda story: story.put("old", "y"), [("/work/old", False)]),
    ],
    ids=["nothing", "a written file changes", "a written file goes", "another file changes"],
)
def test_the_disk_differs_from_the_record(story, command, unseen, gaps):
    command.write_file("a", "x")
    unseen(story)
    result = story.verify()
    assert [(gap.object, gap.matters) for gap in result.coverage.gaps] == gaps
    assert {gap.cause for gap in result.coverage.gaps} <= {"disk-differs"}
    assert result.verified == (not any(matters for _, matters in gaps))
