"""Plans and results that are made up, and plans that are to be run."""

import json

from onlooker.trials.analysis import analyse
from onlooker.trials.attempt_log import AttemptLog, AttemptResult
from onlooker.trials.plan import TrialClient, TrialsPlan, TrialTask
from tests.support import need_root
from tests.support.reading import command


def plan_of(tasks=1, trials=29, clients=("a",), **changes):
    names = [f"task {n}" for n in range(tasks)] if isinstance(tasks, int) else tasks
    fields = {
        "name": "study",
        "tasks": [TrialTask(name, ["verified", "exit-zero"], 60) for name in names],
        "clients": [TrialClient(name, [name]) for name in clients],
        "trials": trials,
        "stop": "fixed",
        "about": "similar-tasks" if len(names) > 1 else "these-tasks",
        "confidence": 0.95,
        "target": None,
        "seed": "0",
        "created": "2030-01-01T00:00:00Z",
        "version": "0",
    }
    return TrialsPlan(**fields | changes)


def results_of(plan, outcome):
    """`outcome` maps a slot to a word, a truth value, a result, or None if it has not ended."""
    results = {}
    for slot in plan.slots:
        found = outcome(slot)
        if isinstance(found, bool):
            found = "success" if found else "failed"
        if found is not None:
            results[slot.number] = AttemptResult(found) if isinstance(found, str) else found
    return results


def report_of(plan, outcome):
    results = results_of(plan, outcome)
    return analyse(plan, max(results, default=0), results)


def written(folder, plan, outcome):
    folder.mkdir()
    plan.save(folder)
    log, results = AttemptLog(folder, plan), results_of(plan, outcome)
    for number in range(1, max(results, default=0) + 1):
        log.start(number)
        if number in results:
            log.finish(number, results[number])
    return folder


def planned(stage, script=None, task=None, client=None, **plan):
    need_root()
    client = client or {"command": ["sh", "-c", script], "client": "none"}
    client["env"] = {"TOP": str(stage.top)} | client.get("env", {})
    file, folder = stage.top / "study.json", stage.top / "study"
    file.write_text(json.dumps({"tasks": [task or {}], "clients": [client]} | plan))
    done = command("trials", "plan", file, "--out", folder)
    assert done.code == 0, done.err
    return folder
