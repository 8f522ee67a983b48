import logging

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesclv as clv
from tests.purchases.cases import IN_DAYS, IN_WEEKS, estimates, histories, total_log_likelihood

BG, PARETO = clv.BetaGeoNBD(), clv.ParetoNBD()
NO_DROPOUT = histories((0, 0, 52, 5), (2, 45, 52, 10), (5, 50, 52, 10), (10, 51, 52, 10), (20, 52, 52, 5))
both_models = pytest.mark.parametrize("model", [BG, PARETO], ids=["bg", "pareto"])


@both_models
@pytest.mark.parametrize("data", ["sample", "master", "grocery"])
@pytest.mark.filterwarnings("error::bayesclv.Notice")
def test_defaults_sample_cleanly(model, data, shared_table):
    table = shared_table(data) if data == "grocery" else clv.summarize(clv.datasets.cdnow(data), end="1997-09-30")
    fit = model.fit(table, seed=1)
    assert set(fit.idata.posterior.data_vars) == set(model.parameters)
    assert not fit.idata.sample_stats.diverging.any()
    assert az.rhat(fit.idata).to_dataset().to_dataarray().max() < 1.01
    assert az.ess(fit.idata).to_dataset().to_dataarray().min() > 1000


@pytest.mark.parametrize(
    ("model", "maximum", "rates", "log_likelihood", "alive", "purchases"),
    [
        (BG, (0.317860, 48.4890, 0.457735, 1.28768), (1, 7, 1, 1), -1371.570219, 0.86464, 1.5180),
        (PARETO, (0.712216, 105.073, 1.70163, 394.641), (1, 7, 1, 7), -1367.690103, 0.90812, 1.3814),
    ],
)
def test_days_and_weeks_give_the_same_maximum_and_the_same_posterior(
    model, maximum, rates, log_likelihood, alive, purchases
):
    forecasts = []
    for table, unit, weeks in ((IN_DAYS, "day", 0), (IN_WEEKS, "week", 1)):
        fit = model.fit(table, method="mle", unit=unit)
        np.testing.assert_allclose(estimates(fit), np.divide(maximum, np.power(rates, weeks)), rtol=1e-5)
        assert total_log_likelihood(fit, table) == pytest.approx(log_likelihood + weeks * 232 * np.log(7), abs=1e-5)
        assert fit.p_alive(table).mean()[9] == pytest.approx(alive, abs=1e-5)
        assert fit.purchases(table, "182 days").mean()[9] == pytest.approx(purchases, abs=1e-4)
        forecasts.append(model.fit(table, unit=unit, seed=weeks).purchases(table, "182 days").mean())
    np.testing.assert_allclose(*forecasts, rtol=0.03)


@both_models
def test_the_posterior_is_the_one_that_importance_sampling_gives(model):
    """The priors are written out again here, and the likelihood is the one that scoring uses."""
    rng, age, size = np.random.default_rng(1), np.average(IN_WEEKS["T"], weights=IN_WEEKS["count"]), 400_000
    r = rng.lognormal(0, 1.25, size)
    values = {"r": r, "alpha": r * age / rng.lognormal(0.75, 2, size)}
    if model is PARETO:
        timescale = rng.lognormal(0, 1.5, size)
        values |= {"s": rng.lognormal(-0.75, 1.5, size) / np.log1p(1 / timescale), "beta": age * timescale}
    else:
        mean, concentration = rng.random(size), rng.lognormal(1.5, 1.5, size)
        values |= {"a": mean * concentration, "b": (1 - mean) * concentration}
    fit = model.fit(IN_WEEKS, seed=1)
    prior = type(fit)(
        model, az.from_dict({"posterior": {name: draws[None] for name, draws in values.items()}}), fit.metadata
    )
    log_weights = prior.log_likelihood(IN_WEEKS).values[0] @ IN_WEEKS["count"].to_numpy()
    weights = np.exp(log_weights - log_weights.max())
    for name, draws in values.items():
        mean = np.average(np.log(draws), weights=weights)
        sd = np.average((np.log(draws) - mean) ** 2, weights=weights) ** 0.5
        assert np.log(fit.idata.posterior[name]).mean() == pytest.approx(mean, abs=0.15 * sd)
        assert np.log(fit.idata.posterior[name]).std() == pytest.approx(sd, rel=0.12)


@both_models
@pytest.mark.parametrize("method", ["nuts", "mle"])
def test_no_sign_of_leaving_gives_finite_forecasts_and_says_so(model, method):
    with pytest.warns(clv.Notice, match="do not determine dropout"):
        fit = model.fit(NO_DROPOUT, method=method, seed=1)
    forecast = fit.purchases(NO_DROPOUT, 26).mean()
    assert forecast[3] == pytest.approx(4.73975, rel=1e-4 if method == "mle" else 0.08)
    if method == "mle":
        assert total_log_likelihood(fit, NO_DROPOUT) == pytest.approx(-768.110045, abs=1e-5)
        assert forecast[0] == pytest.approx(0.540520, rel=1e-4)


@both_models
def test_the_four_methods_agree_on_plenty_of_data(model):
    table = clv.summarize(clv.datasets.cdnow("master"), end="1998-06-30")
    fits = {method: model.fit(table, method=method, seed=1, draws=500) for method in ("nuts", "laplace", "map", "mle")}
    reference = fits["nuts"].summary()
    for fit in fits.values():
        assert (np.abs(fit.summary()["mean"] - reference["mean"]) < 0.3 * reference["sd"]).all()
    np.testing.assert_allclose(fits["laplace"].summary()["sd"], reference["sd"], rtol=0.12)
    assert fits["map"].idata.posterior.r.shape == (1, 1)


def test_order_weights_and_engine_change_no_draw():
    expanded = (
        IN_WEEKS.loc[IN_WEEKS.index.repeat(IN_WEEKS["count"])].drop(columns="count").sample(frac=1, random_state=1)
    )
    split = pd.concat([IN_WEEKS.assign(count=1), IN_WEEKS.assign(count=IN_WEEKS["count"] - 1)])
    reference = BG.fit(IN_WEEKS, seed=1)
    for table in (expanded, split, pl.from_pandas(expanded).lazy()):
        fit = BG.fit(table, seed=1)
        assert fit.idata.posterior.equals(reference.idata.posterior)
        np.testing.assert_array_equal(fit.purchases(table, 26).total(), reference.purchases(IN_WEEKS, 26).total())
    assert not BG.fit(IN_WEEKS, seed=2).idata.posterior.equals(reference.idata.posterior)


@pytest.mark.filterwarnings("ignore::bayesclv.Notice")
def test_other_data_of_any_size_compile_nothing(cdnow, monkeypatch, caplog):
    BG.fit(IN_WEEKS, method="map")
    monkeypatch.setattr("bayesclv.backend.tape.calls.compiled", None)
    with caplog.at_level(logging.INFO, "bayesclv"):
        for table in (cdnow, IN_DAYS, histories((3, 20, 30))):
            assert np.isfinite(estimates(BG.fit(table, method="map"))).all()
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("alpha", [200, 20])
def test_a_prior_is_in_the_tables_unit_and_is_recorded(alpha):
    prior = clv.Prior("LogNormal", mu=np.log(alpha), sigma=0.001)
    fit = clv.BetaGeoNBD(priors={"alpha": prior}).fit(IN_DAYS, method="map")
    assert fit.summary()["mean"]["alpha"] == pytest.approx(alpha, rel=1e-3)
    assert fit.priors["alpha"] == prior
    assert set(fit.priors) == {"r", "alpha", "dropout_mean", "dropout_concentration"}


@pytest.mark.parametrize(
    ("priors", "cause"),
    [
        ({"gamma": clv.Prior("HalfNormal", sigma=1)}, "Priors can be given for: r, alpha"),
        ({"r": clv.Prior("Normal", mu=1, sigma=1)}, "allows negative"),
        ({"r": clv.Prior("Gamma", rate=1)}, "prior of 'r'"),
        ({"dropout_mean": clv.Prior("Gamma", alpha=1, beta=1)}, "between 0 and 1"),
        ({"r": 3}, "maps names to Prior"),
    ],
)
def test_a_bad_prior_is_refused(priors, cause):
    with pytest.raises(ValueError, match=cause):
        clv.BetaGeoNBD(priors=priors).pymc_model(IN_DAYS)


def test_a_run_too_short_to_trust_says_so():
    with pytest.warns(clv.Notice, match="should not be trusted"):
        fit = BG.fit(IN_WEEKS, chains=1, draws=40, seed=1)
    assert "should not be trusted" in repr(fit)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"frequency": 0, "recency": 40},
            r"'recency' is above 0 with no repeat.*customer_id b\).*first purchase to the last",
        ),
        ({"recency": 50}, r"'recency' exceeds 'T'.*customer_id b\)"),
        ({"recency": 0}, r"'recency' is 0 despite.*customer_id b\)"),
        ({"frequency": 1.5}, "'frequency' is not a whole number"),
        ({"frequency": -1}, "'frequency' is negative"),
        ({"T": np.nan}, "'T' is blank"),
        ({"T": "long"}, "'T' is not a number"),
        ({"count": 0.5}, "'count' is not a whole number"),
        ({"unit": "fortnight"}, "not a unit of time"),
    ],
)
def test_a_bad_table_gets_one_error_and_is_left_as_it_was(change, cause):
    good = {"frequency": 2, "recency": 20, "T": 40, "count": 1, "unit": "week"}
    table = pd.DataFrame([good | {"customer_id": "a"}, good | change | {"customer_id": "b"}])
    before = table.copy()
    with pytest.raises(ValueError, match=cause):
        PARETO.fit(table)
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize(
    ("model", "table", "cause"),
    [
        (BG, IN_DAYS.drop(columns="T"), "no column 'T'"),
        (BG, IN_DAYS[:0], "no rows"),
        (BG, IN_DAYS.assign(count=0), "'count' is 0"),
        (BG, histories((0, 0, 0)), "nothing has been observed"),
        (clv.BetaGeoBetaBinomial(), histories((2, 3.571429, 12.142857)), "whole number of opportunities"),
        (clv.BetaGeoBetaBinomial(), histories((3, 2, 6)), "'frequency' exceeds 'recency'"),
    ],
)
def test_a_table_that_cannot_be_fitted_is_refused(model, table, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(table)


@pytest.mark.parametrize(
    ("call", "cause"),
    [(lambda fit: fit.summary(prob=90), "prob is the interval"), (lambda fit: fit.thin(2.5), "draws must be a whole")],
)
def test_a_fit_refuses_a_percentage_for_prob_and_a_fraction_of_a_draw(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(BG.with_parameters(r=1, alpha=1, a=1, b=1))
