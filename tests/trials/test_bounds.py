"""Each bound against its definition, and its coverage worked out exactly where that can be done."""

import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from scipy import special, stats

from onlooker.trials.stats import binomial, clusters, confidence_sequence
from tests.support.reading import assert_refused, command
from tests.support.trials import plan_of, report_of


def exact_tail(successes, trials, rate):
    """The chance of that many successes or more, in rational arithmetic."""
    hit = Fraction(rate)
    terms = (
        math.comb(trials, k) * hit**k * (1 - hit) ** (trials - k)
        for k in range(successes, trials + 1)
    )
    return float(sum(terms))


@pytest.mark.parametrize("risk", [0.2, 0.05, 0.005, 1e-6])
def test_clopper_pearson_is_the_rate_at_which_the_result_has_just_that_chance(risk):
    for trials in 1, 2, 7, 29, 120:
        assert (binomial.lower(0, trials, risk), binomial.upper(trials, trials, risk)) == (0, 1)
        for successes in {1, trials // 3, trials - 1, trials} - {0}:
            lower = binomial.lower(successes, trials, risk)
            upper = binomial.upper(successes - 1, trials, risk)
            assert exact_tail(successes, trials, lower) == pytest.approx(risk, rel=1e-7)
            assert 1 - exact_tail(successes, trials, upper) == pytest.approx(risk, rel=1e-7)


@pytest.mark.parametrize("trials", [10_000, 10**6, binomial.MAX_TRIALS])
def test_so_it_is_for_many_trials(trials):
    """One success has a closed form, and half of them are all but normal."""
    once = -math.expm1(math.log(0.95) / trials)
    assert binomial.lower(1, trials, 0.05) == pytest.approx(once, rel=1e-7, abs=0)
    normal = 0.5 - 0.5 / trials - 1.6448536 * 0.5 / math.sqrt(trials)
    assert binomial.lower(trials // 2, trials, 0.05) == pytest.approx(normal, abs=0.05 / trials)


def test_the_binomial_tail_is_exact_on_both_sides_of_the_mode():
    for successes, rate in itertools.product(range(42), (0, 0.01, 0.5, 0.97, 1)):
        expected = exact_tail(successes, 40, rate)
        assert binomial.at_least(successes, 40, rate) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("size", "exact", "rounded"), [(29, "0.901855", " 0.902 "), (299, "0.990031", " 0.9900 ")]
)
def test_bound_prints_the_number_first(size, exact, rounded):
    done = command("trials", "bound", "--successes", size, "--of", size)
    assert (done.code, done.out.splitlines()[0]) == (0, exact)
    assert rounded in done.out


def test_bound_as_json():
    asked = ("--successes", 17, "--of", 20, "--confidence", "99%", "--json")
    found = command("trials", "bound", *asked).json
    assert found["interval"] == pytest.approx(stats.binomtest(17, 20).proportion_ci(0.99))
    one_sided = stats.binomtest(17, 20, alternative="greater").proportion_ci(0.99)
    assert found["lower"] == pytest.approx(one_sided.low)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--successes", 30, "--of", 29], "cannot be more than"),
        (["--successes", 1, "--of", 10**10], "at most 1,000,000,000"),
        *(
            (["--successes", 1, "--of", 2, "--confidence", level], "--confidence must be")
            for level in ("95", "1", "0.05", "nan", "0,95", "")
        ),
    ],
)
def test_bound_refuses(arguments, cause):
    assert_refused(command("trials", "bound", *arguments), cause)


def test_plan_says_how_many_trials_a_bound_needs():
    assert "takes 29 trials" in command("trials", "plan", "--target", "0.9").out
    assert "takes 299 trials" in command("trials", "plan", "--target", "99%").out
    first, *_ = command("trials", "plan", "--target", "99%", "--json").json["needs"]
    assert (first["failures"], first["fixed"]) == (0, 299)
    for failures in 1, 2, 10:
        needed = binomial.needed(0.9, 0.05, failures)
        short, enough = (exact_tail(n - failures, n, 0.9) for n in (needed - 1, needed))
        assert enough <= 0.05 < short


def worst_miss_with_unequal_rates(method):
    size, worst = 6, 0
    bounds = np.array([method({1: k, 0: size - k}, 0.05) for k in range(size + 1)])
    for rates in itertools.combinations_with_replacement([0, 0.0505, 0.3, 0.6, 0.9, 1], size):
        chances = np.ones(1)
        for rate in rates:
            chances = np.convolve(chances, [1 - rate, rate])
        worst = max(worst, chances[bounds > np.mean(rates)].sum())
    return worst


def test_the_average_of_unequal_tasks_is_covered():
    assert worst_miss_with_unequal_rates(binomial.average_rate) <= 0.05
    assert worst_miss_with_unequal_rates(binomial.one_rate) > 0.05


def test_gaffkes_bound_is_a_quantile_of_the_dirichlet_mean():
    values = [0, 0.2, 0.4, 0.4, 0.8, 1, 1, 1]
    means = stats.dirichlet.rvs([1] * 9, 200_000, random_state=1) @ [*values, 0]
    assert clusters.lower(Counter(values), 0.05) == pytest.approx(
        np.quantile(means, 0.05), abs=2e-3
    )
    assert clusters.lower({0.5: 400, 0: 100}, 0.05) == pytest.approx(
        stats.beta.ppf(0.05, 400, 101) / 2, abs=1e-6
    )


@pytest.mark.parametrize("tasks", [2, 3, 5, 8])
def test_the_clustered_bound_covers_whatever_the_tasks_are_like(tasks):
    """Exactly, for 1,771 distributions of a task's share of successes in three repeats."""
    shares = np.arange(4) / 3

    def splits(total):
        return np.array(
            [c for c in itertools.product(range(total + 1), repeat=4) if sum(c) == total]
        )

    samples, laws = splits(tasks), splits(20) / 20
    bounds = np.array([clusters.lower(dict(zip(shares, s, strict=True)), 0.05) for s in samples])
    ways = math.factorial(tasks) / special.factorial(samples).prod(1)
    chances = ways * (laws[:, None] ** samples).prod(2)
    misses = (chances * (bounds > (laws @ shares)[:, None])).sum(1)
    assert 0.03 < misses.max() <= 0.05


def test_the_effective_size_follows_the_analysis_of_variance():
    successes, repeats = [5, 5, 4, 1, 0, 3], 5
    ratio = stats.f_oneway(*([1] * k + [0] * (repeats - k) for k in successes)).statistic
    correlation = (ratio - 1) / (ratio + repeats - 1)
    assert clusters.clustering(successes, repeats) == pytest.approx(
        (correlation, 30 / (1 + 4 * correlation))
    )
    assert clusters.clustering([5, 0, 5, 0], 5) == (1, 4)
    assert clusters.clustering([3, 3, 3, 3], 5) == (0, 20)
    assert clusters.clustering([5, 5, 5, 5], 5) == (None, 4)


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.9, 0.99])
def test_the_bets_are_fair_at_the_true_rate(rate):
    wealth = [math.exp(confidence_sequence.log_wealth({1: k, 0: 25 - k}, rate)) for k in range(26)]
    assert stats.binom.pmf(range(26), 25, rate) @ wealth == pytest.approx(1)


@pytest.mark.parametrize(("wins", "losses"), [(6, 0), (5, 0), (12, 4), (3, 14), (4, 4), (0, 0)])
def test_the_paired_test_on_one_task_is_mcnemars(wins, losses):
    failing = {"b": range(wins), "a": range(wins, wins + losses)}
    plan = plan_of(trials=40, clients="ab")
    pair = report_of(plan, lambda slot: slot.repeat not in failing[slot.client.name]).comparison
    expected = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1
    assert pair.p_value == pytest.approx(expected)
    assert (pair.first_ahead, pair.second_ahead) == (wins, losses)
    assert pair.difference == pytest.approx((wins - losses) / 40)
    assert pair.better == (None if expected > 0.05 else "a" if wins > losses else "b")
    assert (pair.interval[0] < 0 < pair.interval[1]) == (pair.better is None)
