"""The verdict among a trial's rewards, where Harbor shows it and takes its mean."""

import json
from pathlib import Path

from harbor.models.job.result import JobResult
from harbor.models.trial.result import TrialResult
from harbor.utils.pass_at_k import compute_pass_at_k_by_evals

from onlooker.verdict import EXIT_CODES

_KEYS = {word: f"verdict_{word}" for word in EXIT_CODES}
"""They sort after `reward`, since Harbor shows only the first while a job runs."""


def of_task(result: TrialResult) -> dict[str, float]:
    given = result.verifier_result.rewards if result.verifier_result else None
    return {key: value for key, value in (given or {}).items() if key not in _KEYS.values()}


def add_verdict(result: TrialResult, verdict: str, saved: Path) -> None:
    """Harbor has `saved` the result already, and has taken the secrets out of that copy."""
    if own := of_task(result):
        scores = own | {key: int(word == verdict) for word, key in _KEYS.items()}
        document = json.loads(saved.read_bytes())
        result.verifier_result.rewards = document["verifier_result"]["rewards"] = scores
        saved.write_text(json.dumps(document, indent=4))


def restore_pass_at_k(job: JobResult, folder: Path) -> None:
    """Harbor leaves it out if a trial has more than one reward."""
    trials = [trial.model_copy(deep=True) for trial in job.trial_results]
    for trial in filter(of_task, trials):
        trial.verifier_result.rewards = of_task(trial)
    if figures := compute_pass_at_k_by_evals(trials):
        document = json.loads((saved := folder / "result.json").read_bytes())
        for name, by_k in figures.items():
            job.stats.evals[name].pass_at_k = document["stats"]["evals"][name]["pass_at_k"] = by_k
        saved.write_text(json.dumps(document, indent=4))
