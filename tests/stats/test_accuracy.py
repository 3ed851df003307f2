import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from photopeak.stats.bootstrap import bootstrap
from photopeak.stats.diagnostic import Confusion
from photopeak.stats.intervals import wald, wilson
from photopeak.stats.roc import auc, auc_standard_error, hanley_mcneil_p, roc_curve

scored_cases = st.lists(st.tuples(st.booleans(), st.integers(0, 6))).map(
    lambda cases: np.array([*cases, (True, 3), (False, 2)]).T
)


@given(st.integers(0, 500), st.integers(1, 500))
def test_wilson_agrees_with_scipy(count, others):
    estimate = wilson(count, count + others)
    expected = binomtest(count, count + others).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(expected)


def test_a_measure_of_nothing_is_absent():
    measures = Confusion.of([0, 0], [0, 1]).measures()
    assert measures["sensitivity"] is measures["positive_likelihood_ratio"] is None
    assert measures["specificity"].value == 0.5
    assert bootstrap(lambda rows: auc(np.zeros(3)[rows], rows), [1, 2, 3], 20) is None


def test_the_training_column_of_yeh_et_al():
    measures = Confusion(420, 50, 1028, 102).measures(wald)
    assert f"{measures['sensitivity']}" == "0.80 (0.77 to 0.84)"
    assert f"{measures['positive_likelihood_ratio']}" == "17.35 (13.19 to 22.81)"
    assert f"{measures['negative_likelihood_ratio']}" == "0.20 (0.17 to 0.24)"


@given(scored_cases)
def test_roc_agrees_with_scikit_learn(cases):
    curve = roc_curve(*cases)
    ours = curve.false_positive_rate, curve.sensitivity, curve.thresholds
    np.testing.assert_allclose(ours, metrics.roc_curve(*cases, drop_intermediate=False))
    assert auc(*cases) == pytest.approx(metrics.roc_auc_score(*cases))


def test_the_standard_error_at_chance_is_that_of_mann_and_whitney():
    assert auc_standard_error(0.5, 30, 70) == pytest.approx(np.sqrt(101 / (12 * 30 * 70)))


def test_equal_correlated_areas_differ_about_one_time_in_twenty():
    rng, truth = np.random.default_rng(0), np.arange(200) < 80

    def p_value(advantage):
        shared = truth + rng.normal(size=200)
        first, second = shared + 0.6 * rng.normal(size=(2, 200))
        return hanley_mcneil_p(truth, first + advantage * truth, second)

    assert 0.02 < np.mean([p_value(0) < 0.05 for _ in range(400)]) < 0.08
    assert p_value(1) < 0.001


def test_repeating_each_patients_row_does_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=200)
    once = bootstrap(lambda rows: values[rows].mean(), np.arange(200))
    fourfold = bootstrap(lambda rows: values[rows // 4].mean(), np.arange(800) // 4)
    assert (fourfold.low, fourfold.high) == pytest.approx((once.low, once.high))
    assert once.high - once.low == pytest.approx(2 * 1.96 * values.std() / 200**0.5, rel=0.08)
