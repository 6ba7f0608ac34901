"""The probes that only the daemon loads. They are here so that each guest's kernel checks them."""

import subprocess
import sys

from tests.support import need_root

LOAD = """
from onlooker.recorder.kernel.probes import JOINING_TRACEPOINTS, MAX_RUNS, Probes
print(JOINING_TRACEPOINTS.keys() <= Probes(MAX_RUNS, joins=True).loaded.programs.keys())
"""


def test_the_kernel_accepts_the_probes_that_join_processes():
    need_root()
    assert subprocess.check_output([sys.executable, "-c", LOAD], text=True) == "True\n"
