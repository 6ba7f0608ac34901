"""The capture tests on other kernels. Emulation is slow, so only `make test-kernels` runs all."""

import os
import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.kernels import guest
from tests.support import need_root
from tests.support.stage import TESTS

# Between them they use every program of the probes.
QUICK = [
    "../cage/test_limits.py",  # for cgroup v2, which the guests have alone
    "test_routes.py::test_the_record_alone_gives_the_file",
    "test_routes.py::test_those_routes_leave_no_gap",
    "test_routes.py::test_a_connection_through_io_uring_is_named_with_its_peer",
    "test_events.py::test_exec_keeps_whole_arguments_environment_and_folder",
    "test_events.py::test_datagrams_without_connect",
    "test_events.py::test_the_bundle_names_the_loader_that_the_kernel_needs",
    "../traffic/test_tls.py::test_a_program_is_opened_and_no_other_process_is[curl]",
]


# The slowest first. Each is a kernel series, and whether its BTF is left in view.
GUESTS = {"6.1-bcc": ("6.1", False), "6.1": ("6.1", True), "6.12": ("6.12", True)}


def pytest_generate_tests(metafunc):
    """Each guest takes minutes of CPU, so the quick run has only the oldest kernel."""
    if "guests" in metafunc.fixturenames:
        metafunc.parametrize("name", GUESTS if metafunc.config.option.whole_guests else ["6.1"])


@pytest.fixture(scope="module")
def guests(request):
    """The chosen guests, side by side."""
    need_root()
    whole = request.config.getoption("--whole-guests")
    chosen = [f"tests/recorder/{name}" for name in (["", QUICK[0], QUICK[-1]] if whole else QUICK)]
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "--timeout=900", "-m", "not heavy"]
    options += ["--disable-plugin-autoload", "-p", "timeout"]  # the others take long to import
    command = shlex.join([sys.executable, "-m", "pytest", *options, *chosen])
    wanted = {item.name for item in request.session.items}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        running = {}
        for name, (series, btf) in GUESTS.items():
            if f"test_capture[{name}]" in wanted:
                guest.fetch(series)
                hiding = "" if btf else guest.without_btf(series)
                modules = "modprobe -a loop xfs" if whole else ""  # for the reflink's disk
                script = f"uname -r\n{modules}\n{hiding}\nCI=1 {command}"
                running[name] = pool.submit(guest.run, series, script, 7200 if whole else 1500)
        yield running


@pytest.mark.timeout(0)  # the guest has its own limit
def test_capture(guests, name):
    status, output = guests[name].result()
    print(output)
    assert status == 0
    assert output.startswith(GUESTS[name][0] + ".")


def test_bcc_is_asked_for_each_structure_that_the_probes_read():
    core = (TESTS.parent / "bpf/core.h").read_text().split("#pragma clang attribute")[1]
    asked = (TESTS.parent / "daemon/onlooker/recorder/kernel/kernel_types.c").read_text()
    missing = set(re.findall(r"^struct (\w+) \{", core, re.MULTILINE))
    missing -= set(re.findall(r"struct (\w+) \w+;", asked))
    assert missing == {  # each is a member of another, and comes in with it
        "cgroup", "fdtable", "hlist_bl_node", "in6_addr", "path", "qstr", "sock", "sock_common",
        "sockaddr_un", "thread_info", "upid",
    }  # fmt: skip
