"""Masking a run before it is shipped. The judge's user reads the run, and root only signs."""

import os
import tempfile
from pathlib import Path

from onlooker.api.masked_pack import PackOptions, write_masked
from onlooker.api.verify import Judge
from onlooker.bundle import host_key, pack
from onlooker.bundle import seal as seals
from onlooker.bundle.reader import BundleReader
from onlooker.errors import OnlookerError
from onlooker.recorder.agent_user import drop_privileges
from onlooker.recorder.channel import Channel, Done, Failure, IpcMessage
from onlooker.rules.packs import RuleSet
from onlooker.service.config import Config
from onlooker.service.messages import ForkMasker

_WHOLE, _MASKED = Path("whole"), Path("masked")


class _Unsigned(IpcMessage, frozen=True):
    seal: seals.Seal


def serve(request: ForkMasker, assign: RuleSet, config: Config, daemon: Channel) -> None:
    """Puts the masked pack in the whole one's place. `Failure` means that it never can."""
    path, user = request.pack, config.judge_user
    os.environ["ONLOOKER_KEY_DIR"] = request.key_folder
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as folder:
        os.chdir(folder)
        os.link(path, _WHOLE)
        _WHOLE.chmod(0o644)  # the spool's own folder keeps everyone else out
        os.chown(folder, *user)
        judge = Judge()
        judge.assign = assign
        ours, theirs = Channel.pair()
        if (child := os.fork()) == 0:
            try:
                daemon.close()
                drop_privileges(*user, [])
                theirs.send(_masked(judge))
            finally:
                os._exit(0)
        theirs.close()
        answer = ours.receive(_Unsigned, Done, Failure)
        os.waitpid(child, 0)
        if isinstance(answer, _Unsigned):
            os.chown(folder, 0, 0)
            with (_MASKED / seals.FILE_NAME).open("xb") as file:
                file.write(answer.seal.signed_by(host_key.signing_key()))
            with pack.new_file(Path(path), replace=True) as draft, draft.open("wb") as file:
                file.writelines(pack.pieces(BundleReader(_MASKED).members))
                file.flush()
                os.fsync(file.fileno())
    if answer:
        daemon.send(answer if isinstance(answer, Failure) else Done())


def _masked(judge: Judge) -> IpcMessage:
    try:
        bundle = BundleReader(_WHOLE)
        if bundle.seal and bundle.seal.redaction:
            return Done()
        _MASKED.mkdir()
        return _Unsigned(write_masked(bundle, _MASKED, judge, None, PackOptions()))
    except OnlookerError as error:
        return Failure.of(error)
