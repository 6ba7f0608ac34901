"""The judge changes nothing that it is given, so a growing run can be judged again and again."""

import pytest

from onlooker.bundle.reader import BundleReader
from onlooker.judge.claims.matcher import Matcher, Matches
from onlooker.judge.client.log_watch import LogWatch
from onlooker.judge.judgement import Criteria, judge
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
            Matcher(run.summarise(), logs := watch.logs(), settled).settle_due()
            totals.append(judge(run, logs, CRITERIA, settled).result.claims.total)
    assert len(set(totals)) > 5 and settled.results
    whole, fresh = watched(bundle[0])
    expected = judge(whole.read().close(), fresh.logs(), CRITERIA).result
    assert judge(run.close(), watch.logs(), CRITERIA).result == expected
