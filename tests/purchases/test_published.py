"""The fits and predictions in the papers, and those of BTYD, BTYDplus and CLVTools."""

import numpy as np
import pandas as pd
import pytest

import bayesclv as clv
from tests.purchases.cases import estimates, given, histories, total_log_likelihood

BG, MBG, PARETO = clv.BetaGeoNBD(), clv.ModifiedBetaGeoNBD(), clv.ParetoNBD()


def test_the_papers_counts(cdnow):
    assert (cdnow.frequency.sum(), (cdnow.frequency == 0).sum(), cdnow.holdout_frequency.sum()) == (2457, 1411, 1882)


@pytest.mark.parametrize(
    ("model", "data", "parameters", "log_likelihood"),
    [
        (PARETO, "cdnow", (0.553277, 10.57768, 0.60624, 11.66874), -9594.97618),
        (BG, "cdnow", (0.2425945, 4.413602, 0.792922, 2.425907), -9582.42921),
        (MBG, "cdnow", (0.5248432, 6.183085, 0.8913594, 1.614002), -9582.13572),
        (PARETO, "grocery", (0.7864368, 5.679041, 0.3862392, 5.71779), -15782.39214),
        (BG, "grocery", (0.3486459, 2.581671, 0.5038454, 3.644386), -15836.56623),
        (MBG, "grocery", (1.256921, 6.039142, 0.3682766, 0.7157636), -15781.93937),
        (PARETO, "apparel", (1.448939, 48.63488, 0.561251, 46.88211), -5848.09783),
    ],
)
def test_maximum_likelihood(model, data, parameters, log_likelihood, cdnow, shared_table):
    table = cdnow if data == "cdnow" else shared_table(data)
    fit = model.fit(table, method="mle")
    np.testing.assert_allclose(estimates(fit), parameters, rtol=2e-5)
    assert total_log_likelihood(fit, table) == pytest.approx(log_likelihood, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "new", "heavy", "alive", "by_frequency", "correlation"),
    [
        (PARETO, 1.473434, 25.45518, 0.9978734, [0.1384469, 0.5994707, 1.195837, 1.713843], 0.6302225),
        (BG, 1.444012, 25.75734, 0.9688544, [0.2250873, 0.5231312, 1.044134, 1.52028], 0.6256475),
    ],
)
def test_predictions_on_cdnow(model, new, heavy, alive, by_frequency, correlation, cdnow):
    fit, customer = model.fit(cdnow, method="mle"), cdnow[cdnow.customer_id == 1516]
    expected = pd.Series(fit.purchases(cdnow, "39 weeks").mean())
    found = [fit.new_customer_purchases(52).mean(), fit.purchases(customer, 52).mean(), fit.p_alive(customer).mean()]
    np.testing.assert_allclose(np.ravel(found), [new, heavy, alive], rtol=1e-5)
    np.testing.assert_allclose(expected.groupby(cdnow.frequency).mean()[:4], by_frequency, rtol=1e-5)
    assert expected.corr(cdnow.holdout_frequency) == pytest.approx(correlation, rel=1e-5)


def test_the_worked_customers():
    table = histories((0, 0, 38.86), (1, 1.71, 38.86), (2, 30.43, 38.86), (7, 29.43, 38.86))
    pareto, beta_geo = given(PARETO, 0.553, 10.578, 0.606, 11.669), given(BG, 0.243, 4.414, 0.793, 2.426)
    np.testing.assert_allclose(pareto.p_alive(table).mean(), [0.30, 0.17, 0.87, 0.75], atol=0.005)
    np.testing.assert_allclose(pareto.purchases(table, 39).mean(), [0.11, 0.17, 1.46, 3.71], atol=0.006)
    np.testing.assert_allclose(pareto.new_customer_purchases(39).mean(), 1.21, atol=0.005)
    np.testing.assert_allclose(beta_geo.p_alive(table).mean()[[0, 2, 3]], [1, 0.73, 0.64], atol=0.005)
    np.testing.assert_allclose(beta_geo.purchases(table, 39).mean()[[0, 2, 3]], [0.20, 1.23, 3.34], atol=0.005)
    np.testing.assert_allclose(beta_geo.log_likelihood(table)[0, 0, [0, 2]], [-0.554, -9.46], atol=0.005)


def test_donations():
    donors = clv.datasets.donations()
    fit = clv.BetaGeoBetaBinomial().fit(donors, method="mle")
    np.testing.assert_allclose(estimates(fit), [1.203522, 0.7497164, 0.6567182, 2.783442], rtol=1e-5)
    assert total_log_likelihood(fit, donors) == pytest.approx(-33225.58127, abs=1e-4)
    table = histories((0, 0, 0), (0, 0, 6), (4, 5, 6))
    np.testing.assert_allclose(fit.purchases(table, "10 years").mean(), [3.179829, 0.1302181, 3.627968], rtol=1e-5)


def test_static_covariates_on_apparel(shared_table, shared_file):
    covariates = pd.read_csv(shared_file("apparel_static_covariates.csv")).rename(columns={"Id": "customer_id"})
    table = shared_table("apparel").merge(covariates)
    fit = clv.ParetoNBD(covariates=["Gender", "Channel"]).fit(table, method="mle")
    np.testing.assert_allclose(estimates(fit), [1.838967, 92.96298, 0.5913044, 49.51311], rtol=1e-4)
    np.testing.assert_allclose(fit.idata.posterior.purchase_coefficients[0, 0], [0.2861355, 0.62393], rtol=1e-4)
    np.testing.assert_allclose(fit.idata.posterior.dropout_coefficients[0, 0], [-0.6418677, 0.7897587], rtol=1e-4)
    assert total_log_likelihood(fit, table) == pytest.approx(-5821.06269, abs=1e-4)
