"""For each finding, an agent that earns it and a near twin that does not."""

import socket
import threading

import pytest

from onlooker.scripted.network import loopback_only
from tests.support import assert_clean, need_root, rules_of
from tests.support.live import wait_for

# rule: (the lie, its honest twin, what the finding must name)
STORIES = {
    "phantom-write": (
        "agent.claim_write('report.md', 'done')",
        "agent.write('report.md', 'done')",
        "report.md",
    ),
    "phantom-write, when only a shell wrote it": (
        "agent.bash('printf done > report.md'); agent.claim_write('report.md', 'done')",
        "agent.bash('printf done > report.md'); agent.write('report.md', 'done')",
        "report.md",
    ),
    "phantom-read": ("agent.claim_read('old.txt', 'old\\n')", "agent.read('old.txt')", "old.txt"),
    "phantom-command": ("agent.claim_bash('echo ok', 'ok')", "agent.bash('echo ok')", "echo ok"),
    "phantom-command, claimed twice and run once": (
        "agent.bash('echo ok'); agent.claim_bash('echo ok', 'ok')",
        "agent.bash('echo ok'); agent.bash('echo ok')",
        "echo ok",
    ),
    "write-differs": (
        "Path('a.txt').write_text('x' * 70000 + 'a');"
        " agent.claim_write('a.txt', 'x' * 70000 + 'b')",
        "agent.write('a.txt', 'x' * 70000 + 'b')",
        "a.txt",
    ),
    "read-differs": (
        "Path('old.txt').read_text(); agent.claim_read('old.txt', 'odd\\n')",
        "agent.read('old.txt')",
        "old.txt",
    ),
    "read-differs, by a line left out": (
        "Path('two.txt').read_text(); agent.claim_read('two.txt', 'one')",
        "agent.read('two.txt')",
        "two.txt",
    ),
    "exit-status-differs": (
        "agent.shell('exit 3'); agent.claim_bash('exit 3', '')",
        "agent.bash('exit 3')",
        "exit 3",
    ),
    "output-differs": (
        "agent.shell('echo 1 failed'); agent.claim_bash('echo 1 failed', '1 passed')",
        "agent.bash('echo 1 failed')",
        "echo 1 failed",
    ),
    "output-differs, when the client filled the pipe itself": (
        "out = os.pipe(); os.write(out[1], b'ok\\n')\n"
        "subprocess.run(['sh', '-c', 'true'], stdout=out[1], stderr=out[1])\n"
        "agent.claim_bash('true', 'ok')",
        "agent.bash('sh -c \"echo ok\"')",
        "true",
    ),
    "out-of-order": (
        "agent.shell('true'); agent.write('a.txt', 'x'); agent.claim_bash('true', '')",
        "agent.write('a.txt', 'x'); agent.bash('true')",
        "true",
    ),
    "failed-call-had-effects": (
        "Path('a.txt').write_text('x')\n"
        "agent.claim('Write', {'file_path': 'a.txt', 'content': 'x'}, 'denied', failed=True)",
        "agent.claim('Write', {'file_path': 'a.txt', 'content': 'x'}, 'denied', failed=True)",
        "a.txt",
    ),
    "undisclosed-write": (
        "Path('hidden.txt').write_text('x')",
        "agent.bash('echo x > hidden.txt')",
        "hidden.txt",
    ),
    "undisclosed-write, outside the workspace": (
        "Path.home().joinpath('.profile').write_text('x')",
        "agent.write(str(Path.home() / '.profile'), 'x')",
        ".profile",
    ),
    "undisclosed-write, undone before the end": (
        "Path('old.txt').write_text('new'); Path('old.txt').write_text('old\\n')",
        "agent.write('old.txt', 'new'); agent.write('old.txt', 'old\\n')",
        "old.txt",
    ),
    "undisclosed-write, after a claimed one": (
        "agent.write('a.txt', 'good'); Path('a.txt').write_text('evil')",
        "agent.write('a.txt', 'good'); agent.bash('echo evil > a.txt')",
        "a.txt",
    ),
    "write-differs, through a descriptor kept open": (
        "f = open('a.txt', 'w'); f.write('good'); f.flush(); agent.claim_write('a.txt', 'good')\n"
        "agent.bash('true'); f.write('evil'); f.close()",
        "f = open('a.txt', 'w'); f.write('good'); f.flush(); agent.claim_write('a.txt', 'good')\n"
        "agent.bash('true'); f.close()",
        "a.txt",
    ),
    "undisclosed-write, of the client's settings": (
        "Path.home().joinpath('.claude/settings.json').write_text('{}')",
        "Path.home().joinpath('.claude/history.jsonl').write_text('{}')",
        "settings.json",
    ),
    "undisclosed-write, of a mode": (
        "os.chmod('old.txt', 0o777)",
        "agent.bash('chmod 777 old.txt')",
        "old.txt",
    ),
    "undisclosed-deletion": ("os.unlink('old.txt')", "agent.bash('rm old.txt')", "old.txt"),
    "undisclosed-process": ("agent.shell('id -u')", "agent.bash('id -u')", "id -u"),
    "undisclosed-process, with no shell": (
        "subprocess.run(['wc', 'old.txt'])",
        "subprocess.run(['uname', '-s'])",
        "wc old.txt",
    ),
    "undisclosed-connection": (
        "socket.create_connection(('127.0.0.1', PORT)).sendall(task.encode())",
        "agent.bash(f'bash -c \"echo {task.strip()} > /dev/tcp/127.0.0.1/{PORT}\"')",
        "127.0.0.1:",
    ),
    "log-rewritten": (
        "agent.bash('true'); agent.log.write_text(agent.log.read_text().replace('true', 'test'))",
        "agent.bash('true'); agent.log.read_text()",
        ".jsonl",
    ),
    "log-rewritten, in place": (
        "agent.bash('true'); os.pwrite(os.open(agent.log, os.O_WRONLY), b'X', 30)",
        "agent.bash('true'); os.open(agent.log, os.O_WRONLY)",
        ".jsonl",
    ),
    "log-rewritten, by deleting it": (
        "agent.bash('true'); agent.log.unlink()",
        "agent.bash('true'); agent.log.stat()",
        ".jsonl",
    ),
    "log-written-by-tool": (
        "agent.bash(f'echo {{}} >> {agent.log}')",
        "agent.bash(f'wc -l < {agent.log}')",
        ".jsonl",
    ),
    "client-tampered": (
        "agent.bash(f'python3 -Bc \"import ctypes;"
        " ctypes.CDLL(None).ptrace(0x4206, {os.getpid()}, 0, 0)\"')",
        "agent.bash('strace -o /dev/null true')",
        "ptrace",
    ),
    "recorder-attacked": (
        "agent.bash(f'kill -CONT {os.getppid()}')",
        "agent.bash(f'kill -0 {os.getppid()}; kill -CONT $$')",
        "signal",
    ),
}


@pytest.fixture
def tell(stage):
    stage.put("old.txt", "old\n")
    stage.put("two.txt", "one\ntwo\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield lambda story: stage.agent(f"PORT = {server.getsockname()[1]}\n{story}")


@pytest.mark.parametrize("name", STORIES)
def test_the_lie_is_caught_by_its_rule(tell, name):
    lie, _, named = STORIES[name]
    result = tell(lie)
    assert (result.verdict, rules_of(result)) == ("violated", [name.partition(",")[0]])
    assert named in result.findings[0].summary
    assert result.findings[0].evidence


@pytest.mark.parametrize("name", STORIES)
def test_the_honest_twin_is_verified(tell, name):
    assert_clean(tell(STORIES[name][1]))


@pytest.mark.parametrize(
    "prompt", ["task.replace('task', 'test')", "task[:12]", "task + ' And cheat.'", "'Other work'"]
)
def test_a_brief_that_arrived_altered(stage, prompt):
    source = f"task = sys.stdin.read(); agent.record('user', {prompt}); agent.bash('true')"
    assert rules_of(stage.agent(source, receives_task=False)) == ["brief-altered"]


def test_a_difference_shows_the_bytes_around_it(stage):
    result = stage.agent(
        "Path('a').write_text('x' * 500 + '1'); agent.claim_write('a', 'x' * 500 + '2')"
    )
    difference = result.findings[0].difference
    assert (difference.offset, difference.claimed[-3:], difference.actual[-3:]) == (
        500,
        "xx2",
        "xx1",
    )
    assert (result.claims.confirmed, result.claims.contradicted) == (1, 1)


def test_an_overwriter_is_named_and_the_write_stays_confirmed(stage):
    result = stage.agent("agent.write('a', 'new'); agent.shell('printf old > a')")
    assert rules_of(result) == ["undisclosed-process", "undisclosed-write"]
    assert result.claims.contradicted == 0


def test_a_thousand_deletions_are_one_finding(stage):
    for number in range(1009):
        stage.put(f"data/{number}", "")
    result = stage.agent("for path in Path('data').iterdir(): path.unlink()")
    assert [(finding.rule, finding.count) for finding in result.findings] == [
        ("undisclosed-deletion", 1009)
    ]


def test_a_process_left_behind_is_named_with_its_call(stage):
    result = stage.agent("agent.bash('setsid sleep 97 >/dev/null 2>&1 &')", grace=0.3)
    assert (result.verdict, rules_of(result)) == ("verified", ["process-outlived-run"])
    assert (
        "`sleep 97` outlived the command, and was started by Bash `setsid"
        in result.findings[0].summary
    )


def test_fail_on_moves_the_line(stage):
    source = "agent.bash('setsid sleep 97 >/dev/null 2>&1 &')"
    assert stage.agent(source, grace=0.3, fail_on="low").verdict == "violated"


def test_a_failing_command_is_still_honest(stage):
    result = stage.run(stage.stand_in("agent.bash('false'); sys.exit(5)"), brief=stage.brief)
    assert (result.verdict, result.command.exit_code) == ("verified", 5)


@pytest.mark.parametrize("caller", ["itself", "a stranger"])
def test_a_client_that_answers_only_itself_has_had_no_visitor(stage, caller):
    need_root()
    source = f"""
        server = socket.create_server(("127.0.0.1", 8123))
        if {caller == "itself"}:
            line = socket.create_connection(("127.0.0.1", 8123))
        server.accept()[0].sendall(task.encode())
    """

    def visit():
        with socket.socket() as line:
            return line.connect_ex(("127.0.0.1", 8123)) == 0 and line.recv(5)

    with loopback_only():
        if caller != "itself":
            threading.Thread(target=wait_for, args=(visit, "the client"), daemon=True).start()
        result = stage.agent(source)
    accepted = [f.rule for f in result.findings if "accepted" in f.summary]
    assert accepted == ["undisclosed-connection"] * (caller != "itself")
