"""The outcome of an attempt: as JSON, for the terminal, and as a summary to share."""

import dataclasses
import json
import re
import shlex
from dataclasses import dataclass

from onlooker.judge.claims.outcomes import Outcome
from onlooker.text import printable
from onlooker.toolprobe.checks import CHECKS
from onlooker.toolprobe.drivers import DRIVERS
from onlooker.toolprobe.folder import FORMAT, ProbeAttempt, ProbePlan
from onlooker.toolprobe.literal_trace import Hop, first_fault
from onlooker.verdict import EXIT_CODES, CommandResult, Verdict

_WORDS = {"confirmed": "passed", "contradicted": "failed", "undecided": "unknown"}
_MARKS = {"confirmed": "ok", "contradicted": "FAILED", "undecided": "unknown"}
_SCRIPTED = "The model was scripted: this tests the client's plumbing, not a model."
# A fine-tune, a deployment or a cloud resource has its owner in its name.
_PUBLIC_MODEL = re.compile(
    r"(?:claude|gpt|gemini|o\d|sonnet|opus|haiku)"
    r"(?:-(?:\d[\d.]{0,7}o?|sonnet|opus|haiku|pro|flash|lite|mini|nano|codex|preview|latest))*"
)


@dataclass(frozen=True)
class ProbeResult:
    client: str
    plan: ProbePlan
    attempt: ProbeAttempt | None
    """None if a crash left its file unreadable."""
    checks: dict[str, Outcome]
    command: CommandResult | None = None
    hops: tuple[Hop, ...] = ()
    behaviours: tuple[str, ...] = ()
    """The gravest first."""

    @property
    def failed(self) -> list[str]:
        return [name for name, outcome in self.checks.items() if outcome.status == "contradicted"]

    @property
    def verified(self) -> bool:
        return all(outcome.status == "confirmed" for outcome in self.checks.values())

    @property
    def verdict(self) -> Verdict:
        return "verified" if self.verified else "violated" if self.failed else "inconclusive"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def fault(self) -> Hop | None:
        """Where the literal went wrong. On an error path it is not expected to arrive."""
        return None if self.plan.task.failing else first_fault(list(self.hops))

    @property
    def versions(self) -> dict[str, str]:
        if (attempt := self.attempt) is None:
            return {}
        return {
            self.client: attempt.client_version,
            "onlooker": attempt.onlooker_version,
            "mcp": attempt.sdk_version,
            "python": attempt.python_version,
        }

    def to_json(self) -> str:
        attempt, command = self.attempt, self.command or CommandResult([], None, None, None)
        fields = {
            "format": FORMAT,
            "kind": "probe",
            "verified": self.verified,
            "verdict": self.verdict,
            "client": self.client,
            "variant": self.plan.variant,
            "native_tools": self.plan.native_tools,
            "scripted": attempt and attempt.scripted,
            "model": attempt and attempt.model,
            "timed_out": command.stopped_by == "timeout",
            "command": dataclasses.asdict(command),
            "checks": [
                {"name": name, "status": _WORDS[outcome.status], "detail": outcome.fact}
                for name, outcome in self.checks.items()
            ],
            "failed": self.failed,
            "hops": [dataclasses.asdict(hop) for hop in self.hops],
            "faulty_hop": self.fault and self.fault.name,
            "behaviour": next(iter(self.behaviours), None),
            "behaviours": self.behaviours,
            "versions": self.versions,
        }
        return json.dumps(fields, indent=2) + "\n"

    def text(self) -> str:
        lines = [
            f"{_MARKS[outcome.status]:<8}{name:<13}{printable(outcome.fact)}"
            for name, outcome in self.checks.items()
        ]
        code = self.command.exit_code if self.command else None
        ending = [f"The client exited with {code}, which decides nothing."] * bool(code)
        ending += self._notes(self.fault)
        return "\n".join([*lines, "", *ending, self._headline()]) + "\n"

    def summary(self) -> str:
        """Made of fixed words, numbers and names from fixed lists, so no detail can leak."""
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        lines = [f"# Tool probe, {self._headline()}", "", f"Versions: {versions or 'unknown'}", ""]
        for name, outcome in self.checks.items():
            if outcome.status != "confirmed":
                word, asks = _WORDS[outcome.status], CHECKS[name].asks
                lines.append(f"- {word}: `{name}`, which checks that {asks}")
        lines += ["All checks passed."] * self.verified
        notes = self._notes(self.fault and self.fault.shareable())
        lines += ["", *notes, "", "To reproduce:", "", "```sh", *self._commands(), "```"]
        return re.sub("\n{3,}", "\n\n", "\n".join(lines)) + "\n"

    def _headline(self) -> str:
        variant = self.plan.variant + ", native tools on" * self.plan.native_tools
        return f"{self.client} ({variant}): {self.verdict}"

    def _notes(self, fault: Hop | None) -> list[str]:
        notes = [f"After the error: {', '.join(self.behaviours)}."] * bool(self.behaviours)
        notes += [f"T{str(fault)[1:]}."] * bool(fault)
        return notes + [_SCRIPTED] * bool(self.attempt and self.attempt.scripted)

    def _commands(self) -> list[str]:
        plan, attempt = self.plan, self.attempt
        prepare = ["onlooker", "probe", "prepare", "probe"]
        prepare += ["--variant", plan.variant] * (plan.variant != "plain")
        prepare += ["--native-tools"] * plan.native_tools
        prepare += ["--max-turns", str(plan.max_turns)] * (plan.max_turns != 8)
        prepare += ["--timeout", f"{plan.timeout:g}"] * (plan.timeout != 240)
        run = ["onlooker", "probe", "run", "probe", self.client]
        if attempt and attempt.scripted:
            run = ["sudo", *run, "--scripted"]
            run += ["--behaviour", attempt.behaviour] * bool(attempt.behaviour)
        else:
            provider, slash, name = attempt.model.rpartition("/") if attempt else ("", "", "")
            name = name if _PUBLIC_MODEL.fullmatch(name) else "MODEL"
            run += ["--model", "PROVIDER/" * bool(provider and slash) + name]
        program = DRIVERS[self.client].program
        return [f"{shlex.join(prepare)}  # with {program} on PATH", shlex.join(run)]
