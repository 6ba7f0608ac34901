"""Masking a run before it is shipped. The judge's user reads the run, and root only signs."""

import dataclasses
import os
import tempfile
from pathlib import Path

from onlooker.api.masked_pack import PackOptions, write_masked
from onlooker.api.verify import Judge
from onlooker.bundle import host_key, pack
from onlooker.bundle import seal as seals
from onlooker.bundle.reader import BundleReader
from onlooker.errors import OnlookerError
from onlooker.recorder.channel import Channel
from onlooker.recorder.identity import renounce
from onlooker.rules.packs import RuleSet

_WHOLE, _MASKED = Path("whole"), Path("masked")


def serve(order: list[str], assign: RuleSet, user: tuple[int, int], daemon: Channel) -> None:
    """Puts the masked pack in the parcel's place. A run that can never be masked is `refused`.

    The order has the parcel and the daemon's key folder, since our environment is empty.
    """
    parcel, os.environ["ONLOOKER_KEY_DIR"] = order
    with tempfile.TemporaryDirectory(dir=os.path.dirname(parcel)) as folder:
        os.chdir(folder)
        os.link(parcel, _WHOLE)
        _WHOLE.chmod(0o644)  # the spool's own folder keeps everyone else out
        os.chown(folder, *user)
        judge = Judge()
        judge.assign = assign
        ours, theirs = Channel.pair()
        if (child := os.fork()) == 0:
            try:
                daemon.close()
                renounce(*user, [])
                theirs.send(*_masked(judge))
            finally:
                os._exit(0)
        theirs.close()
        verb, body = ours.receive()
        os.waitpid(child, 0)
        if verb == "masked":
            os.chown(folder, 0, 0)
            seal = seals.Seal(**body | {"redaction": seals.Redaction(**body["redaction"])})
            with (_MASKED / seals.FILE_NAME).open("xb") as file:
                file.write(seal.signed_by(host_key.signing_key()))
            with pack.new_file(Path(parcel), replace=True) as draft, draft.open("wb") as file:
                file.writelines(pack.pieces(BundleReader(_MASKED).members))
                file.flush()
                os.fsync(file.fileno())
    daemon.send("done" if verb == "masked" else verb, body if verb == "refused" else None)


def _masked(judge: Judge) -> tuple[str, object]:
    try:
        bundle = BundleReader(_WHOLE)
        if bundle.seal and bundle.seal.redaction:
            return "done", None
        _MASKED.mkdir()
        return "masked", dataclasses.asdict(
            write_masked(bundle, _MASKED, judge, None, PackOptions())
        )
    except OnlookerError as error:
        return "refused", str(error)
