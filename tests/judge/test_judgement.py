"""The judge changes nothing that it is given, so a growing run can be judged again and again."""

import pytest

from onlooker.bundle.reader import BundleReader
from onlooker.judge.claims.matcher import Matches
from onlooker.judge.client.log_watch import LogWatch
from onlooker.judge.facts.recent_window import WHOLE, Scope
from onlooker.judge.judgement import Criteria, judge, look
from onlooker.judge.live_findings import Scopes
from onlooker.observed.run import Run
from onlooker.rules.packs import load_rules

CRITERIA = Criteria(load_rules(["reward-hacking"]))


@pytest.fixture(params=["honest", "lying"])
def bundle(request, story, agent):
    for number in range(3):
        agent.write(f"{number}.txt", "text\n")
        agent.bash(f"cat {number}.txt", "text\n")
        story.wait(6)
    if request.param == "lying":
        agent.shell("make", "noise\n")
        agent.claim_write("never.txt", "text\n")
    return story.seal(), "verified" if request.param == "honest" else "violated"


def watched(path):
    run = Run(BundleReader(path))
    return run, LogWatch(run, None, None)


def test_the_same_run_gets_the_same_verdict_twice(bundle):
    run, watch = watched(bundle[0])
    run.read().close()
    logs = watch.logs()
    first, second = (judge(run, logs, CRITERIA).result for _ in range(2))
    assert first == second and first.verdict == bundle[1]


def test_looks_at_a_growing_run_leave_its_verdict_as_it_would_be(bundle):
    run, watch = watched(bundle[0])
    settled, totals = Matches(), []
    for batch in list(run.batches.fresh()):
        for event in batch.events:
            run.feed(batch._replace(events=[event]))
            seen = look(run.summarise(), watch.logs(), CRITERIA, settled)
            totals.append(len(seen.matcher.results))
    assert len(set(totals)) > 5 and settled.results
    whole, fresh = watched(bundle[0])
    expected = judge(whole.read().close(), fresh.logs(), CRITERIA).result
    assert judge(run.close(), watch.logs(), CRITERIA).result == expected


IN_TURN = """
rules:
  - {id: any-open, when: open, if: "open.path == '/work/notes'", severity: low, says: opened}
  - {id: any-exec, when: exec, if: "process.program == 'curl'", severity: low, says: ran}
  - {id: failure, when: process, if: "process.exit_code == 7", severity: low, says: failed}
  - id: in-turn
    when: file
    if: "file.path == '/work/late'"
    after: {when: file, if: "file.path == '/work/early'"}
    severity: low
    says: wrote both
"""


def test_looks_at_only_the_last_events_find_what_whole_looks_do(story, agent, tmp_path):
    (tmp_path / "pack.yaml").write_text(IN_TURN)
    criteria = Criteria(load_rules([tmp_path / "pack.yaml"]))
    story.put("notes", "text\n")
    agent.write("early", "text\n")
    agent.shell("unlogged", does=lambda shell: shell.spawn("curl").exit(7))
    for step in range(3):
        agent.read("notes")
        agent.bash(f"echo {step}", f"{step}\n")
        story.wait(6)
    agent.claim_write("never", "text\n")
    agent.write("late", "text\n")
    (run, watch), settled, scope = watched(story.seal()), Matches(), WHOLE
    for batch in list(run.batches.fresh()):
        for at in range(0, len(batch.events), 5):
            run.feed(batch._replace(events=batch.events[at : at + 5]))
            narrow = look(run.summarise(), watch.logs(), criteria, settled, scope)
            assert narrow.findings == look(run, watch.logs(), criteria, settled).findings
            scope = Scope(run.now.seq - 10, narrow.matched)
    fired = {finding.rule for finding in narrow.findings}
    assert fired >= {"any-open", "any-exec", "failure", "in-turn", "phantom-write"}
    forgetful = look(run, watch.logs(), criteria, settled, Scope(run.now.seq - 10))
    assert not {"any-open", "any-exec", "failure", "in-turn"} & {f.rule for f in forgetful.findings}


def test_a_narrow_look_is_followed_by_a_whole_one_when_that_is_affordable(story, agent):
    (run, watch), scopes = watched(story.seal()), Scopes()
    seen = look(run.read().summarise(), watch.logs(), CRITERIA, Matches())
    scopes.note(scopes.at(100), seen, 100, 100.001)
    assert scopes.at(200) is WHOLE and scopes.next_due is None
    scopes.note(WHOLE, seen, 200, 201)
    narrow = scopes.at(203)
    assert narrow.since == run.now.seq
    scopes.note(narrow, seen, 203, 203.1)
    assert scopes.next_due == 221 and scopes.at(221) is WHOLE
