"""Whether the installed Inspect has the private names that the recording relies on.

Inspect only warns of a hook that fails, so the task would go on with no record and no policy.
"""

from importlib import import_module
from importlib.metadata import version
from inspect import signature

from onlooker.errors import UsageError

TESTED = "0.3.298"


def require_fit() -> None:
    try:
        _try_names()
    except (ImportError, AttributeError, TypeError) as error:
        raise UsageError(
            f"Onlooker cannot record with Inspect {version('inspect-ai')} ({error}). "
            f"It is tested with {TESTED}: pip install inspect-ai=={TESTED}"
        ) from None


def _try_names() -> None:
    for module in ("logs", "sandboxes"):
        import_module(f"{__package__}.{module}")
    from inspect_ai.scorer._score import _scorers  # noqa: F401
    from inspect_ai.util._sandbox.docker.docker import DockerSandboxEnvironment
    from inspect_ai.util._sandbox.local import LocalSandboxEnvironment

    from onlooker.integrations.inspect_ai.local import RecordedSandbox

    DockerSandboxEnvironment.container_file  # noqa: B018
    local = LocalSandboxEnvironment()
    with local.directory:
        for name in ("_sandbox_tools_used", "_sandbox_tools_dir", "_SANDBOX_TOOLS_DIR_ENV"):
            getattr(local, name)
    theirs, ours = (
        list(signature(each.exec).parameters) for each in (type(local), RecordedSandbox)
    )
    if theirs != ours:
        raise TypeError(f"its sandbox's exec takes {', '.join(theirs[1:])}")
