"""The GitHub Action's main step.

It is one process, which has loaded its code before the agent starts. The runner obeys what a step
prints and what it leaves in certain files, so the agent is kept from both.
"""

import contextlib
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from onlooker.api.masked_pack import PackOptions, write_redacted
from onlooker.api.views import Viewing
from onlooker.cli import ERROR, run
from onlooker.errors import OnlookerError, UsageError
from onlooker.inherited_process_state import restore_locale
from onlooker.observed.run import Run
from onlooker.progress import silent
from onlooker.redaction.discovery import secrets_in
from onlooker.redaction.patterns import SHORTEST
from onlooker.redaction.secrets import Secrets
from onlooker.reports import saving
from onlooker.reports.report import Report
from onlooker.text import printable, raw

_INPUT = "ONLOOKER_INPUT_"
_RUNNERS_FILES = ("ENV", "PATH", "STATE", "OUTPUT", "STEP_SUMMARY")
_REPORTS = {"sarif": "onlooker.sarif", "junit": "junit.xml", "markdown": "summary.md"}
_PACK = "run.onlooker"
_ANNOTATED = 20


class ActionStep:
    def __init__(self) -> None:
        names = [name for name in os.environ if name.startswith(_INPUT)]
        self._inputs = {name.removeprefix(_INPUT).lower(): os.environ.pop(name) for name in names}
        self._files = {name: Path(os.environ.pop(f"GITHUB_{name}")) for name in _RUNNERS_FILES}
        self._temporary = os.environ["RUNNER_TEMP"]
        self._root = os.fsencode(os.path.realpath(os.environ["GITHUB_WORKSPACE"]))
        lines = map(str.strip, self._inputs["secrets"].splitlines())
        self.secrets = [raw(line) for line in lines if line]

    def perform(self) -> int:
        if any(len(value) < SHORTEST for value in self.secrets):
            raise UsageError(
                f"each line of the input `secrets` must have at least {SHORTEST} bytes"
            )
        options = self._options()
        private = Path(tempfile.mkdtemp(prefix="onlooker-", dir=self._temporary))
        options["out"] = options["out"] or private / "bundle"
        with self._runner_out_of_reach(private):
            result = run.record(**options)
        self._output(verdict=result.verdict, stdout=private / "stdout", stderr=private / "stderr")

        viewing = Viewing(trust=[result.custody.signer] if result.custody.signer else [])
        bundle = viewing.open(result.bundle, silent)
        (secrets := secrets_in(bundle)).add_credentials(self.secrets)
        report = Report(result, Run.of(bundle), secrets, self._root)
        # Made only now, so that the agent cannot have put anything in it.
        public = Path(tempfile.mkdtemp(prefix="onlooker-", dir=self._temporary))
        saving.write(report, {form: public / name for form, name in _REPORTS.items()})
        self._output(folder=public)
        self._announce(report, (public / _REPORTS["markdown"]).read_text("utf-8"))
        chosen = PackOptions(values=self.secrets, hides_host=True)
        seal = write_redacted(bundle, public / _PACK, viewing, chosen)
        print(f"To check the evidence: onlooker verify {_PACK} --trust {seal.signer}")
        return result.exit_code or int(result.command.exit_code != 0)

    def _options(self) -> dict[str, Any]:
        command, words = self._words("command"), self._words("options")
        if not command:
            raise UsageError("the input `command` is empty")
        context = run.run.make_context("run", [*words, "--", *command], help_option_names=[])
        options = dict(context.params)
        if list(options["argv"]) != command:
            raise UsageError("the input `options` holds a word that is no option, nor one's value")
        if context.get_parameter_source("exit_code") is ParameterSource.COMMANDLINE:
            raise UsageError("the action takes no --exit-code: it fails if either fails")
        del options["exit_code"]
        return options

    def _words(self, name: str) -> list[str]:
        try:
            return shlex.split(self._inputs[name].replace("\\\n", ""))
        except ValueError as error:
            raise UsageError(f"the input `{name}` cannot be split: {str(error).lower()}") from None

    @contextlib.contextmanager
    def _runner_out_of_reach(self, private: Path) -> Iterator[None]:
        """Our own streams go to the files too, since a live judge prints findings as they come."""
        own = {1: os.dup(1), 2: os.dup(2)}
        try:
            for stream, name in enumerate(("stdout", "stderr"), 1):
                with (private / name).open("ab") as file:
                    os.dup2(file.fileno(), stream)
            yield
        finally:
            for stream, copy in own.items():
                os.dup2(copy, stream)
                os.close(copy)
            for path in self._files.values():  # each step's are new, and their names can be guessed
                path.unlink(missing_ok=True)
                path.touch(exist_ok=False)

    def _output(self, **values: object) -> None:
        with self._files["OUTPUT"].open("a", encoding="utf-8") as file:
            file.writelines(f"{name}={value}\n" for name, value in values.items())

    def _announce(self, report: Report, summary: str) -> None:
        for entry in [*report.findings, *report.gaps][:_ANNOTATED]:
            _annotate("error" if entry.fails else "warning", f"{entry.line} [{entry.rule}]")
        told = f"{report.verdict}: {report.headline}"
        _annotate("notice" if report.verdict == "verified" else "error", told)
        if report.result.command.exit_code != 0:
            _annotate("error", "the agent's command did not succeed")
            summary += "\n**❌ The agent's command did not succeed, so this step fails.**\n"
        self._files["STEP_SUMMARY"].write_text(summary, "utf-8")


def _annotate(level: str, text: str) -> None:
    """One line, in which neither the runner's present commands nor its older ones can begin."""
    line = printable(text).replace("%", "%25").replace("##[", "## [")
    sys.stdout.buffer.write(f"::{level} title=Onlooker::{line}\n".encode())
    sys.stdout.flush()


def main() -> int:
    restore_locale()
    step = ActionStep()
    try:
        return step.perform()
    except click.ClickException as error:
        message = f"the input `options`: {error.format_message()}"
    except (OnlookerError, OSError) as error:
        message = str(error)
    except Exception as error:  # a traceback could carry the agent's text to the runner
        message = f"internal error: {error!r}"
    known = Secrets()
    for value in step.secrets:
        known.add(value, "credentials")
    _annotate("error", known.text(message))
    return ERROR


if __name__ == "__main__":
    sys.exit(main())
