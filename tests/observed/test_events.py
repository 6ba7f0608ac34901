"""Processes, connections and losses, as `Bundle.events` lists them."""

import pytest


def rows(story, kind, *keys):
    return [tuple(map(row.get, keys)) for row in story.open().events() if row["kind"] == kind]


def test_a_program_has_its_parent_arguments_environment_and_folder(story):
    command = story.start("sh")
    child = command.spawn("tool", "", "a b", "x" * 40_000, cwd="sub", env={"A": "b=c"})
    assert rows(story, "fork", "pid", "parent")[1:] == [(child.pid, command.pid)]
    assert rows(story, "exec", "argv", "environment", "cwd")[1:] == [
        (["tool", "", "a b", "x" * 40_000], {"A": "b=c"}, "/work/sub")
    ]


@pytest.mark.parametrize(
    ("status", "code", "signal"), [(0, 0, None), (137, 137, None), (-9, 137, 9)]
)
def test_an_exit_status_is_told_from_a_signal(story, status, code, signal):
    story.start("sh", client="none").exit(status)
    ending = story.verify().command
    assert (ending.exit_code, ending.signal) == (code, signal)


def test_a_write_in_many_pieces_is_one_call(story):
    story.start("sh").write_file("a", bytes(100_003))
    assert rows(story, "write", "path", "size", "position") == [("/work/a", 100_003, 0)]


def test_a_failed_open_names_the_path_that_was_meant(story):
    story.start("sh").spawn("cat", cwd="sub").open("../missing")
    assert rows(story, "open", "path", "error") == [("/work/missing", "ENOENT")]


def test_a_name_that_is_not_utf_8_keeps_its_bytes(story):
    story.start("sh").write_file("caf\udce9", "x")
    assert rows(story, "write", "path") == [("/work/caf\udce9",)]
    assert story.open().read_file(b"caf\xe9") == b"x"


def test_bytes_on_a_socket_belong_to_its_peer(story):
    command = story.start("sh", client="none")
    command.http(command.connect(80, "203.0.113.7"), "GET /", reply="fine")
    assert rows(story, "connect", "address", "port") == [("203.0.113.7", 80)]
    assert rows(story, "write", "peer") == rows(story, "read", "peer") == [("203.0.113.7:80",)]
    assert [(s.protocols, s.state) for s in story.verify().streams] == [(["http/1.1"], "decoded")]


def test_a_loss_stands_where_it_happened_with_its_count(story):
    command = story.start("sh")
    command.mkdir("before")
    with story.losing_events("the disk was full"):
        for number in range(7):
            command.mkdir(f"/tmp/{number}")
    command.mkdir("after")
    listed = [row for row in story.open().events() if row["kind"] in ("mkdir", "gap")]
    assert [row["path"] or row["count"] for row in listed] == ["/work/before", 7, "/work/after"]
