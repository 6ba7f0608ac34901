"""As a user has it: installed outside the checkout, and run without being root."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import onlooker
from onlooker.bundle.reader import BundleReader
from tests.support import need, need_program, need_root
from tests.support.stage import TESTS
from tests.support.users import MAY_SUDO, making_tester

SYSTEM_PYTHON = "/usr/bin/python3"  # one that an ordinary user can read
UID = 61_234

AS_USER = f"""
    {making_tester(UID, "layers", "$PWD/home", "$1")}
    [ -z "$4" ] || mount --bind /dev/null "$4"
    cd home
    exec setpriv --reuid {UID} --regid {UID} --init-groups env -i HOME="$PWD" PATH="$2" \\
        ANTHROPIC_API_KEY=dummy sh -c "$3"
"""


def install(requirement, place, *options):
    need(os.path.exists(SYSTEM_PYTHON), SYSTEM_PYTHON)
    subprocess.run([SYSTEM_PYTHON, "-m", "venv", "--without-pip", place], check=True, umask=0o022)
    pip = [sys.executable, "-m", "pip", "--python", place / "bin/python", "install", "-q"]
    subprocess.run([*pip, *options, requirement], check=True, umask=0o022)
    return place / "bin"


@pytest.fixture(scope="module")
def public_folder():
    need_root()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def sources(public_folder):
    """A repository of the work tree as it stands."""
    copy = public_folder / "sources"
    for name in ("bpf", "daemon", "rules", "systemd"):
        shutil.copytree(
            TESTS.parent / name, copy / name, ignore=shutil.ignore_patterns("*.o", "__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(TESTS.parent / name, copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Copy"]):
        subprocess.run(["git", *arguments], cwd=copy, check=True)
    return copy


@pytest.fixture(scope="module")
def from_wheel(public_folder, sources):
    """The wheel is built from the source archive, so that is tested too."""
    subprocess.run(
        [sys.executable, "-m", "build", "-o", public_folder / "dist", sources], check=True
    )
    (wheel,) = public_folder.glob("dist/*.whl")
    return install(wheel, public_folder / "wheel")


@pytest.fixture
def user(public_folder, from_wheel):
    need_program("sudo", "setpriv")
    top = Path(tempfile.mkdtemp(dir=public_folder))
    top.chmod(0o755)
    (top / "home").mkdir()
    os.chown(top / "home", UID, UID)

    def shell(script, sudoers=MAY_SUDO, programs=from_wheel, without=""):
        shutil.rmtree(top / "layers", ignore_errors=True)
        path = f"{programs}:/own/path:/usr/bin:/bin"
        command = ["unshare", "-m", "sh", "-ec", AS_USER, "sh", sudoers, path, script, without]
        return subprocess.run(
            command,
            cwd=top,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            start_new_session=True,
        )

    shell.home = top / "home"
    return shell


def assert_demo_works(done):
    assert done.returncode == 0, done.stdout + done.stderr
    assert [
        line.split(":")[1] for line in done.stdout.splitlines() if line.startswith("onlooker:")
    ] == [" verified", " violated"]


def test_the_demo_from_a_wheel(user):
    assert_demo_works(user("onlooker demo"))


def test_the_demo_under_sudo(user):
    assert_demo_works(
        user("sudo $(command -v onlooker) demo && onlooker verify .local/state/*/*/*/honest >&2")
    )


@pytest.mark.thorough
def test_the_demo_from_a_git_url(user, public_folder, sources):
    programs = install(f"git+{sources.as_uri()}", public_folder / "git", "--no-compile")
    assert_demo_works(user("onlooker demo", programs=programs))


def test_an_install_for_one_user_behind_a_link(user, public_folder, from_wheel):
    """No virtual environment says which Python is meant, and an isolated one does not look here."""
    (wheel,) = public_folder.glob("dist/*.whl")
    base = public_folder / "a user's base"
    pip = [sys.executable, "-m", "pip", "--python", SYSTEM_PYTHON, "install", "-q", "--no-compile"]
    pip += ["--user", "--break-system-packages", "--no-deps", wheel]
    subprocess.run(pip, env=os.environ | {"PYTHONUSERBASE": str(base)}, check=True, umask=0o022)
    (packages,) = base.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(str(*from_wheel.parent.glob("lib/*/site-packages")))
    (user.home / "onlooker").symlink_to(base / "bin/onlooker")
    script = "onlooker run --client none --out runs/a -- true && onlooker scan runs --workers 1"
    done = user(script, programs=user.home)
    assert done.returncode == 0, done.stderr
    assert "1 verified" in done.stdout


@pytest.mark.thorough
def test_the_demo_from_the_source_archive(user, public_folder):
    (archive,) = public_folder.glob("dist/*.tar.gz")
    programs = install(archive, public_folder / "archive", "--no-compile")
    assert_demo_works(user("onlooker demo", programs=programs))


def test_reading_needs_no_root_no_libbpf_and_no_extra(user):
    shutil.copytree(TESTS / "fixtures/format-1", user.home / "runs")
    subprocess.run(["chown", "-R", f"{UID}", user.home], check=True)
    (library,) = {path.resolve() for path in Path("/usr/lib").glob("*/libbpf.so.1")}
    trust = f"--trust {onlooker.verify(user.home / 'runs/honest').custody.signer}"
    script = f"""
        for command in doctor "verify runs/honest {trust}" "verify runs/lying --sarif s {trust}" \
            "scan runs {trust}" "events runs/lying" "cat runs/lying calc.py" \
            "replay runs/lying --html page.html" "export runs/lying --redact sent {trust}" \
            "verify s3://b/k" "verify runs/honest --otlp"
        do onlooker $command >&2; echo $?; done
    """
    done = user(script, sudoers="", without=library)
    assert list(map(int, done.stdout.split())) == [2, 0, 1, 1, 0, 0, 0, 0, 2, 2], done.stderr
    for advice in ("install libbpf1", "pip install '.[s3]'", "pip install '.[otel]'"):
        assert advice in done.stderr


def test_only_the_recorder_is_root(user):
    agent = (
        "id -u; echo $ANTHROPIC_API_KEY; echo $HOME; echo $PATH; ls b 2>/dev/null || echo closed"
    )
    done = user(
        f"onlooker run --client none --out b -- sh -c '{agent}'"
        " && onlooker verify b --json > report"
    )
    assert done.returncode == 0, done.stderr
    uid, key, home, path, bundle = done.stdout.split()
    assert (int(uid), key, home, bundle) == (UID, "dummy", str(user.home), "closed")
    assert ":/own/path:" in path
    custody = json.loads((user.home / "report").read_text())["custody"]
    assert (custody["trusted"], custody["agent_had_root"], custody["user_has_sudo"]) == (
        True,
        False,
        True,
    )
    assert {path.stat().st_uid for path in (user.home / "b").rglob("*")} == {UID}


def test_a_user_reads_the_record_before_it_is_sealed_but_the_agent_cannot(user):
    """Only that reading lets a large file go without its copy from the disk."""
    agent = "seq 300000 > big; ls /proc/$PPID/fd 2>/dev/null || echo closed"
    done = user(f"onlooker run --client none --out b -- sh -c '{agent}'")
    assert (done.returncode, done.stdout) == (0, "closed\n"), done.stderr
    (entry,) = (e for e in BundleReader(user.home / "b").survey("after") if e.size > 1 << 20)
    assert entry.sha256 and entry.blob is None


def test_under_sudo_the_agent_is_the_invoking_user(user):
    script = "echo task > t; sudo $(command -v onlooker) run --client none --brief t --out b -- "
    done = user(
        script + "sh -c 'id -u; echo $HOME; head -1 $ONLOOKER_BRIEF' && cat b/verification.json >&2"
    )
    assert (done.returncode, done.stdout.split()) == (0, [str(UID), str(user.home), "task"]), (
        done.stderr
    )


@pytest.mark.parametrize(
    "start", ["onlooker", pytest.param("sudo $(command -v onlooker)", marks=pytest.mark.thorough)]
)
def test_in_a_cage_sudo_gives_the_agent_nothing(user, start):
    agent = "id -u; sudo -n true || echo refused"
    done = user(f"{start} run --client none --memory 64M -- sh -c '{agent}'")
    assert (done.returncode, done.stdout.split()) == (0, [str(UID), "refused"]), done.stderr
    assert " of 64 MiB" in done.stderr


def test_no_way_to_get_root(user):
    done = user("onlooker run --out b -- touch started", sudoers="")
    assert done.returncode == 2
    assert done.stderr.startswith("onlooker: recording needs root, and sudo refused")
    assert list(user.home.iterdir()) == []


def test_a_privileged_program_leaves_no_bytes_for_an_ordinary_caller(user):
    done = user(
        "onlooker run --client none --out b -- sh -c 'sudo echo secret > out; rm out';"
        " onlooker cat b out"
    )
    assert (done.returncode, done.stdout) == (3, "")
    assert "the agent had root" in done.stderr


def test_root_can_name_the_agents_user(stage):
    result = stage.run(
        ["sh", "-c", "exit $(($(id -u) % 256))"],
        client="none",
        user="nobody",
        cwd="/",
        workspace=stage.work,
    )
    assert (result.command.exit_code, result.custody.agent_had_root) == (65534 % 256, False)
