"""The comparison of the BG/NBD with the Pareto/NBD in Fader, Hardie and Lee (2005)."""

import numpy as np
import pytest
from scipy.stats import f_oneway

import bayesclv as clv
from tests.studies.worlds import world


@pytest.fixture(scope="module")
def checks(published, customers):
    return {name: clv.holdout(fit, customers) for name, fit in published.items()}


@pytest.mark.parametrize(("name", "chi_square", "p_value"), [("BG/NBD", 4.82, 0.19), ("Pareto/NBD", 11.99, 0.007)])
def test_the_histogram_of_frequencies(published, customers, name, chi_square, p_value):
    test = clv.frequency_test(published[name], customers)
    assert (test.chi_square, test.degrees_of_freedom) == (pytest.approx(chi_square, abs=0.01), 3)
    assert test.p_value == pytest.approx(p_value, rel=0.07)


@pytest.mark.parametrize(("name", "shortfall"), [("BG/NBD", 4), ("Pareto/NBD", 2)])
def test_cumulative_sales(published, customers, cdnow, name, shortfall):
    weeks = clv.tracking(published[name], customers, cdnow, cumulative=True)
    assert len(weeks) == 78
    assert weeks["actual"].iloc[[38, 77]].tolist() == [2457, 4339]
    assert round(100 * (1 - weeks["expected"].iloc[-1] / 4339)) == shortfall


@pytest.mark.parametrize(("name", "zero_class", "correlation"), [("BG/NBD", 0.23, 0.626), ("Pareto/NBD", 0.14, 0.630)])
def test_conditional_expectations(checks, customers, name, zero_class, correlation):
    one_time = checks[name].customers["purchases"][customers["frequency"].to_numpy() == 0]
    assert (one_time["actual"].sum(), len(one_time)) == (334, 1411)
    assert round(one_time["forecast"].mean(), 2) == zero_class
    assert round(checks[name].scores["correlation"].item(), 3) == correlation


def test_the_two_forecasts_agree(checks, customers):
    forecasts = [check.customers["purchases"]["forecast"] for check in checks.values()]
    assert round(np.corrcoef(*forecasts)[0, 1], 3) == 0.996
    assert f_oneway(customers["holdout_frequency"], *forecasts).statistic == pytest.approx(2.65, abs=0.01)


def test_the_bg_nbd_forecasts_a_world_of_high_penetration():
    result = world(np.random.default_rng(1), r=0.75, alpha=5, s=0.25, beta=15)
    assert result["penetration"] == pytest.approx(76, abs=2)
    assert result["mape"] < 2.68
