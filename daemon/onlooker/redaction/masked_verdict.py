"""A verdict with the run's secrets masked."""

import dataclasses
from typing import Any

from onlooker.observed.run import Run
from onlooker.progress import Progress, silent
from onlooker.redaction.discovery import SecretFinder, secrets_of_start
from onlooker.redaction.secrets import Secrets
from onlooker.verdict import Verification

_QUOTING = ("findings", "coverage", "unchecked", "nonces", "streams", "checkers", "tests", "check")


def masked_verdict(
    result: Verification,
    run: Run,
    progress: Progress = silent,
    finder: SecretFinder | None = None,
) -> Verification:
    """The whole record is searched only if the verdict quotes from it. A `finder` may have done
    some of that.
    """
    secrets = _quoted_secrets(result, run, finder, progress)
    fields = {name: _masked(getattr(result, name), secrets) for name in _QUOTING}
    shown = dataclasses.replace(result.command, argv=secrets.words(result.command.argv))
    return dataclasses.replace(result, command=shown, **fields)


def _quoted_secrets(
    result: Verification, run: Run, finder: SecretFinder | None, progress: Progress
) -> Secrets:
    bundle, command = run.bundle, run.processes.command
    if result.findings or result.coverage.gaps or result.unchecked or result.tests or result.check:
        return (finder or SecretFinder(bundle)).caught_up(progress)
    environments = (image.environment for image in (command.images if command else ()))
    return secrets_of_start(bundle.manifest.assignment, environments)


def _masked(value: Any, secrets: Secrets) -> Any:
    if isinstance(value, list):
        return [_masked(item, secrets) for item in value]
    if isinstance(value, dict):
        return {key: _masked(item, secrets) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {name: _masked(item, secrets) for name, item in vars(value).items()}
        return dataclasses.replace(value, **fields)
    return secrets.text(value) if isinstance(value, str) else value
