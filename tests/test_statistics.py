"""Against published figures, other libraries, brute force and simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

from gateway.qa.accuracy import Hypothesis, compare, measure
from gateway.statistics import cutoffs
from gateway.statistics.agreement import fleiss_kappa
from gateway.statistics.proportions import cases_needed, mcnemar, predictive_value, proportion
from gateway.statistics.roc import auroc, compare_aurocs
from gateway.statistics.rule_out import Claim, estimate_rule_out


def binormal(seed, cases=60, controls=90, shift=1.2):
    truth = np.arange(cases + controls) < cases
    return truth, stats.norm.cdf(np.random.default_rng(seed).normal(truth * shift)).round(2) + 0.001


def test_delong_on_hanley_and_mcneils_ct_ratings():
    ratings = np.repeat([1.0, 2, 3, 4, 5] * 2, [33, 6, 6, 11, 2, 3, 2, 2, 11, 33])
    area = auroc(np.arange(109) >= 58, ratings)
    assert (area.value, area.low, area.high) == approx((0.8932, 0.83295, 0.95339), abs=5e-5)


@given(st.integers(0, 999))
def test_auroc_and_youden_equal_scikit_learns(seed):
    truth, scores = binormal(seed)
    assert auroc(truth, scores).value == approx(roc_auc_score(truth, scores))
    false_rate, true_rate, _ = roc_curve(truth, scores)
    flagged = scores >= cutoffs.youden(truth, scores)
    assert flagged[truth].mean() - flagged[~truth].mean() == approx(max(true_rate - false_rate))


def test_the_paired_test_equals_delongs_definition():
    truth, old = binormal(1)
    new = old + binormal(2)[1]
    wins = np.array([(np.sign(s[truth][:, None] - s[~truth]) + 1) / 2 for s in (old, new)])
    covariance = np.cov(wins.mean(axis=2)) / 60 + np.cov(wins.mean(axis=1)) / 90
    gain, error = wins[1].mean() - wins[0].mean(), np.sqrt([1, -1] @ covariance @ [1, -1])
    change, p_value = compare_aurocs(truth, old, new)
    assert (change.value, change.high) == approx((gain, gain + 1.959964 * error))
    assert p_value == approx(2 * stats.norm.sf(abs(gain) / error))
    assert compare_aurocs(truth, old, old)[1] == 1


@given(st.integers(0, 200), st.integers(1, 200))
def test_wilson_and_mcnemar_equal_scipys(hits, misses):
    test, share = stats.binomtest(hits, hits + misses), proportion(hits, hits + misses)
    assert (share.low, share.high) == approx(tuple(test.proportion_ci(method="wilson")))
    assert mcnemar(hits, misses) == approx(test.pvalue)


def test_predictive_values_follow_bayes_and_their_interval_covers_the_truth():
    assert predictive_value(90, 100, 20, 100, 0.05).value == approx(0.045 / (0.045 + 0.19))
    rng = np.random.default_rng(0)
    draws = zip(rng.binomial(200, 0.9, 2000), rng.binomial(300, 0.2, 2000), strict=True)
    intervals = [predictive_value(found, 200, alarms, 300, 0.05) for found, alarms in draws]
    assert np.mean([each.low < 0.045 / 0.235 < each.high for each in intervals]) == approx(
        0.95, abs=0.015
    )
    faultless = predictive_value(50, 50, 0, 50, 0.05)
    assert faultless.low < faultless.value == faultless.high == 1


def test_the_cases_needed_give_about_80_percent_power():
    count = cases_needed(0.96, 0.93)
    found = np.random.default_rng(0).binomial(count, 0.96, 3000)
    assert np.mean([proportion(each, count).low > 0.93 for each in found]) == approx(0.8, abs=0.04)


def test_fleiss_kappa_on_the_textbook_table_of_fourteen_raters():
    table = "0 0 0 0 14  0 2 6 4 2  0 0 3 5 6  0 3 9 2 0  2 2 8 1 1  7 7 0 0 0  3 2 6 3 0"
    table += "  2 5 3 2 2  6 5 2 1 0  0 2 2 3 7"
    assert fleiss_kappa(np.array(table.split(), int).reshape(10, 5)) == approx(0.210, abs=5e-4)
    assert fleiss_kappa(np.array([[3, 0], [2, 0]])) is None


def test_target_sensitivity_and_highest_npv():
    truth, scores = np.array([0, 0, 1, 0, 1, 0, 1, 1], bool), np.arange(1, 9) / 10
    assert cutoffs.for_sensitivity(truth, scores, 0.75) == approx(0.45)
    assert cutoffs.for_sensitivity(truth, scores, 0.76) == approx(0.25)
    assert cutoffs.highest_npv(truth, scores) == approx(0.25)


def test_ruling_out_keeps_its_promise_on_a_known_distribution():
    truth = np.arange(12_000) < 3000
    scores = np.random.default_rng(0).normal(truth * 2.5)
    claim = Claim(misses_per_1000=1, prevalence=0.05)
    estimate = estimate_rule_out(truth, scores, claim)
    assert estimate.misses_per_1000.value == approx(1, abs=0.06)
    assert estimate.normals_cleared.value == approx(
        stats.norm.cdf(2.5 + stats.norm.ppf(0.02)), abs=0.03
    )
    assert claim.positives_needed == 149


def test_misses_are_counted_on_cases_that_did_not_set_the_threshold():
    truth, scores = np.arange(40) < 9, np.linspace(1, 0, 40)
    estimate = estimate_rule_out(truth, scores, Claim(misses_per_1000=1, prevalence=0.05))
    assert estimate.misses_per_1000.value == approx(50 / 7, rel=0.15)  # on the same cases, zero


@pytest.mark.parametrize(
    ("found", "positives", "verdict", "needed"),
    [(990, 1000, "met", None), (800, 1000, "not met", None), (20, 20, "too few cases", 52)],
)
def test_verdicts(found, positives, verdict, needed):
    labels = np.array([1.0] * positives + [0] * 100 + [1, np.nan])
    scores = np.array([0.9] * found + [0.1] * (positives - found + 100) + [np.nan, 0.9])
    accuracy = measure(labels, scores, Hypothesis(), "key", assessed=True)
    assert (accuracy.verdict, accuracy.positives_needed) == (verdict, needed)
    assert (accuracy.positives, accuracy.negatives, accuracy.positives_not_scored) == (
        positives,
        100,
        1,
    )
    assert accuracy.npv.value == approx(0.95 / (0.95 + 0.05 * (1 - found / positives)))


def test_a_comparison_counts_what_was_lost_and_gained():
    labels = np.array([1, 1, 1, 0, 0, 0.0])
    old, new = np.array([[0.9, 0.9, 0.1, 0.9, 0.1, 0.1], [0.1, 0.1, 0.9, 0.1, 0.1, np.nan]])
    paired = compare(labels, old, new, "key")
    assert (paired.cases, paired.positives_lost, paired.positives_gained) == (5, 2, 1)
    assert (paired.negatives_lost, paired.negatives_gained) == (0, 1)
