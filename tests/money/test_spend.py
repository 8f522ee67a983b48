import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, stats

import bayesclv as clv
from tests.purchases.cases import classic_spend, estimates, given, total_log_likelihood
from tests.purchases.test_contract import assert_mean, repeated
from tests.purchases.test_structure import assert_recovered

CLASSIC = clv.GammaGamma(first_purchase=False)


def amounts(*rows):
    return pd.DataFrame(rows, columns=["frequency", "monetary_value", "count"][: len(rows[0])])


SMALL = amounts(
    (1, 6, 4), (1, 15, 8), (1, 30, 8), (1, 70, 4), (1, 160, 1), (3, 14, 4), (3, 28, 8), (3, 55, 4), (3, 110, 1),
    (8, 20, 3), (8, 33, 4), (8, 70, 2),
)  # fmt: skip
HEAVY_TAILED = amounts(
    (1, 3, 3), (1, 12, 6), (1, 45, 5), (1, 400, 3), (1, 9000, 2), (4, 10, 4), (4, 30, 4), (4, 150, 3), (4, 2500, 2)
)


@pytest.mark.parametrize(
    ("data", "parameters", "log_likelihood"),
    [("cdnow", (6.249572, 3.744225, 15.44352), -4055.91769), ("apparel", (3.099039, 5.653693, 56.50419), -1670.66304)],
)
def test_the_published_fits(data, parameters, log_likelihood, cdnow, shared_table):
    table = cdnow if data == "cdnow" else shared_table(data)
    fit = CLASSIC.fit(table, method="mle")
    np.testing.assert_allclose(estimates(fit), parameters, rtol=1e-5)
    assert total_log_likelihood(fit, table) == pytest.approx(log_likelihood, abs=1e-4)


def test_a_smaller_currency_only_scales_the_forecast():
    posterior = []
    for scale, log_likelihood in ((1, -219.974651), (10_000, -689.702010)):
        table = SMALL.assign(monetary_value=SMALL.monetary_value * scale)
        fit = CLASSIC.fit(table, method="mle")
        np.testing.assert_allclose(estimates(fit), [2.44180, 5.48043, 64.4874 * scale], rtol=1e-5)
        assert total_log_likelihood(fit, table) == pytest.approx(log_likelihood, abs=1e-5)
        assert fit.spend(table).mean()[7] == pytest.approx(47.4648 * scale, rel=1e-5)
        bayesian = clv.GammaGamma().fit(table, seed=scale)
        assert set(bayesian.idata.posterior.data_vars) == {"p", "q", "v"}
        posterior.append(bayesian.spend(table).mean() / scale)
    np.testing.assert_allclose(*posterior, rtol=0.02)


def test_the_first_purchase_tells_one_time_buyers_apart():
    rows = [
        ("A", "2024-01-01", 400),
        ("B", "2024-01-01", 10),
        ("C", "2024-01-01", 100),
        ("C", "2024-01-08", 10),
        ("C", "2024-01-15", 20),
    ]
    table = clv.summarize(pd.DataFrame(rows, columns=["customer_id", "date", "amount"]), end="2024-01-31")
    np.testing.assert_allclose(classic_spend().spend(table).mean(), [40, 40, 20])
    np.testing.assert_allclose(given(clv.GammaGamma(), 4, 3, 20, 4, 1).spend(table).mean(), [280, 20, 42.8571428571])


def test_a_free_order_says_nothing_on_spend():
    table = amounts((2, 0), (0, 0), (3, 10), (2, 15)).assign(paid_repeats=[0, 0, 2, 2])
    np.testing.assert_allclose(classic_spend().spend(table).mean(), [40, 40, 20, 20])
    with pytest.raises(ValueError, match="'monetary_value' is negative"):
        classic_spend().spend(amounts((2, -5)))


@pytest.mark.parametrize(
    ("parameters", "row", "expected"),
    [
        ((3, 0.6, 10), (0, 0), "because q <= 1"),
        ((3, 1, 10), (0, 0), "because q <= 1"),
        ((3, 0.6, 10), (2, 25), 32.1428571429),
        ((0.3, 0.6, 10), (1, 25), r"because p n \+ q <= 1"),
        ((0.3, 0.6, 10), (2, 25), 90),
    ],
)
def test_expected_spend_is_given_only_where_it_exists(parameters, row, expected):
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            classic_spend(*parameters).spend(amounts(row))
    else:
        assert classic_spend(*parameters).spend(amounts(row)).mean() == pytest.approx(expected)


def test_heavy_tails_give_a_notice_and_a_forecast_that_is_steady_across_seeds():
    with pytest.warns(clv.Notice, match="q < 1"):
        maximum, *fits = (CLASSIC.fit(HEAVY_TAILED, method="nuts" if seed else "mle", seed=seed) for seed in range(5))
    np.testing.assert_allclose(estimates(maximum), [3.94637, 0.535239, 2.45038], rtol=1e-4)
    assert all("q < 1" in fit.notices[0] for fit in fits)
    means = [fit.spend(amounts((0, 0))).mean().item() for fit in fits]
    assert 0 < min(means) > 0.92 * max(means)


def test_one_price_for_everything_forecasts_that_price():
    table = amounts((0, 0, 900), (1, 9.99, 500), (5, 9.99, 200)).assign(first_amount=9.99)
    np.testing.assert_allclose(clv.GammaGamma().fit(table, seed=1).spend(table).mean(), 9.99, rtol=1e-3)


def test_spend_that_rises_with_frequency_gets_a_notice():
    x = np.random.default_rng(1).geometric(0.3, 400)
    table = CLASSIC.simulate(x, p=4, q=6, v=20, seed=1)
    with pytest.warns(clv.Notice, match="Spend and frequency are correlated"):
        CLASSIC.fit(table.assign(monetary_value=table.monetary_value * x), method="map")
    assert not CLASSIC.fit(table, method="map").notices


def test_simulated_parameters_and_a_covariate_are_recovered():
    rng, truth = np.random.default_rng(1), {"p": 3, "q": 4, "v": 30, "p_first": 5, "first_ratio": 0.8}
    model = clv.GammaGamma(covariates="member")
    people = pd.DataFrame({"frequency": rng.poisson(1.5, 3000), "member": rng.integers(2, size=3000)})
    table = model.simulate(people, seed=1, **truth, spend_coefficients={"member": 0.4})
    assert_recovered(model.fit(table, seed=1, draws=500), truth | {"spend_coefficients[member]": 0.4})


def test_the_distribution_agrees_with_integrating_over_the_customers_rate():
    p, q, v, p_first, ratio, n = 3.0, 4.0, 30.0, 5.0, 0.8, 2
    distribution = clv.distributions.GammaGammaWithFirstPurchase.dist(p, q, v, p_first, ratio, frequency=n)

    def joint(nu, mean, first):
        amounts = stats.gamma.pdf(mean, n * p, scale=1 / (n * nu)) * stats.gamma.pdf(
            first, p_first, scale=ratio * p / (nu * p_first)
        )
        return stats.gamma.pdf(nu, q, scale=1 / v) * amounts

    exact = integrate.quad(joint, 0, 3, args=(25, 40), epsabs=0, epsrel=1e-11)[0]
    assert pm.logp(distribution, np.array([25.0, 40.0])).eval(mode="FAST_COMPILE") == pytest.approx(
        np.log(exact), rel=1e-9
    )
    classic = clv.distributions.GammaGamma.dist(p, q, v, frequency=n, size=5000)
    mean_spend = stats.betaprime(n * p, q, scale=v / n)
    assert stats.kstest(pm.draw(classic, random_seed=1, mode="FAST_COMPILE"), mean_spend.cdf).pvalue > 1e-3
    np.testing.assert_allclose(pm.logp(classic, np.full(5000, 25.0)).eval(mode="FAST_COMPILE"), mean_spend.logpdf(25))


def test_the_next_purchase_averages_to_the_mean():
    forecast = repeated(classic_spend(4, 6, 20), 20_000).spend(amounts((0, 0), (3, 50)))
    assert_mean(forecast.draws().values[0], forecast.mean())


@pytest.mark.filterwarnings("ignore::bayesclv.Notice")
@pytest.mark.parametrize(
    ("data", "end", "last", "gain"),
    [("cdnow", "1997-09-30", "1998-06-30", 0.05), ("retail", "2011-06-30", "2011-12-09", 0.12)],
)
def test_the_first_purchase_lowers_the_holdout_error(data, end, last, gain, shared_file):
    log = clv.datasets.cdnow("master") if data == "cdnow" else clv.read_log(shared_file("online_retail.csv.gz"))
    table = clv.summarize(log, end=end, holdout_end=last)
    back = table[table.holdout_frequency > 0]
    classic, ours = (
        np.abs(
            model.fit(table, seed=1, draws=250).spend(back).mean() - back.holdout_spend / back.holdout_frequency
        ).mean()
        for model in (CLASSIC, clv.GammaGamma())
    )
    assert ours < (1 - gain) * classic
