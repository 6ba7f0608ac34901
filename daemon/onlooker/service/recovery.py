"""What a daemon does about the runs that an earlier one left open."""

import asyncio
import contextlib
import os
import signal
import stat
import time
from pathlib import Path

from onlooker.bundle import host_key, seal
from onlooker.bundle.folder_or_pack import segment_path
from onlooker.bundle.frames import Ending, Loss
from onlooker.bundle.unsealed_reader import GrowingBundleReader
from onlooker.bundle.writer import BundleWriter
from onlooker.errors import OnlookerError
from onlooker.recorder import freezer, guardian, peer_credentials
from onlooker.recorder.agent_user import Identity
from onlooker.recorder.kernel.cgroup import Cgroup
from onlooker.service.runs import ActiveRun
from onlooker.service.shared_state import Resources
from onlooker.service.spool import BundleFiles, SpoolEntry


def cgroup_of(entry: SpoolEntry) -> Cgroup | None:
    with contextlib.suppress(OSError):
        if entry.cgroup:
            found = Cgroup(Path(entry.cgroup[0]), entry.cgroup[2])
            return found if found.id == entry.cgroup[1] else None
    return None


def release(entry: SpoolEntry) -> None:
    """Let its processes go on, unless a rule or a person froze them."""
    home = cgroup_of(entry)
    if home is None:
        entry.frozen = False
        return
    entry.frozen &= home.is_populated()
    if not entry.frozen:
        home.thaw()
    with contextlib.suppress(OSError):
        if entry.paused in home.members() and peer_credentials.is_stopped(entry.paused):
            os.kill(entry.paused, signal.SIGCONT)
    if home.nonce:
        freezer.remove_cgroup(home)


async def recover(run: ActiveRun, shared: Resources) -> None:
    entry = run.entry
    async with run, contextlib.AsyncExitStack() as held:
        try:
            folder = shared.spool.open_bundle(entry)
            held.callback(os.close, folder)
            files, is_ours = await asyncio.to_thread(_completed, folder, entry)
        except (OSError, OnlookerError) as error:
            if entry.state != "starting":
                run.conclude(f"its bundle could not be recovered: {error}")
            return
        entry.size = sum(os.fstat(f).st_size for f in files.values()) * shared.spool.holds(entry)
        shared.metrics.lost.inc()
        run.say("recovered", "recovered with a gap, since the daemon died")
        for name, file in files.items():
            run.judge.share(name, file)
        await run.judge_sealed(folder if is_ours else None)
        if is_ours:
            guardian.hand_over(folder, *entry.owner)


def _completed(folder: int, entry: SpoolEntry) -> tuple[dict[str, int], bool]:
    """Its files, and whether it is still root's. One that a user has had is never signed."""
    status = os.fstat(folder)
    is_ours = status.st_uid == 0 and stat.S_IMODE(status.st_mode) == 0o700
    with contextlib.ExitStack() as opened:
        files = BundleFiles(folder, opened)
        text = files.take_all(entry, None if is_ours else Identity("", *entry.owner, [], ""))
        if is_ours and not files.take(seal.FILE_NAME):
            _seal(folder, text, files.found)
            files.take(seal.FILE_NAME)
        opened.pop_all()
    return files.found, is_ours


def _seal(folder: int, text: bytes, files: dict[str, int]) -> None:
    bundle = GrowingBundleReader(Path("bundle"), files)
    sizes = [os.fstat(files[segment_path(n)]).st_size for n in range(len(files) - 1)]
    sizes[-1] = bundle.whole_size
    written = os.fstat(files[segment_path(len(sizes) - 1)]).st_mtime_ns
    # By the wall clock, since the host may have started again meanwhile.
    shift = bundle.manifest.started - bundle.manifest.started_unix
    since = max(written + shift, bundle.manifest.started)
    until = max(time.time_ns() + shift, since)
    with contextlib.closing(BundleWriter.resumed(folder, text, bundle.head, sizes)) as writer:
        writer.seal(
            [Loss("the daemon died", 1, since, until)], Ending(since), host_key.signing_key()
        )
