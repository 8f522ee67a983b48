"""Fits against the papers, hand calculations and independent likelihoods."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.special import betaln, expit

import bayesclv as clv

AGES = {1: [420, 280, 210, 168], 2: [420, 280, 210], 3: [420, 280], 4: [420]}
COMPLETE = clv.ShiftedBetaGeometric(pooling="complete")


def total_log_likelihood(fit, table):
    return float(fit.log_likelihood(table)[0, 0].to_numpy() @ table["count"])


def graph_likelihood(model, table, **values):
    """The likelihood that `fit` would sample, at values of the free variables, without compiling it."""
    graph = model.pymc_model(table)
    given = {graph[name]: np.asarray(value, float) for name, value in values.items()}
    return graph["likelihood"].eval(given, mode="FAST_COMPILE")


@pytest.mark.parametrize(
    ("segment", "parameters", "log_likelihood", "year_12"),
    [("regular", [0.704, 1.182], -1680.26519, 0.170), ("high_end", [0.668, 3.806], -1611.15815, 0.378)],
)
def test_seven_years_give_the_published_fit(from_counts, segment, parameters, log_likelihood, year_12):
    table = from_counts({segment: 10 * clv.datasets.retention()[segment].to_numpy()[:8]})
    fit = clv.ShiftedBetaGeometric().fit(table, method="mle")
    assert fit.summary()["mean"].round(3).tolist() == parameters
    assert total_log_likelihood(fit, table) == pytest.approx(log_likelihood, abs=1e-4)
    assert round(fit.survival(12).sel(cohort=segment, period=12).item(), 3) == year_12
    assert fit.churn_distribution().loc[segment, "shape"] == "reverse J"


def test_four_years_give_the_published_discrete_weibull_fits(from_counts):
    data = clv.datasets.retention()
    table = from_counts({segment: 10 * data[segment].to_numpy()[:5] for segment in ("regular", "high_end")})
    fit = clv.BetaDiscreteWeibull(pooling="none").fit(table, method="mle")
    found = fit.idata["posterior"].to_dataset()[["alpha", "beta", "c"]].squeeze().to_dataarray()
    np.testing.assert_allclose(found.sel(cohort="regular"), [0.5230314, 0.8942862, 1.196396], rtol=1e-5)
    np.testing.assert_allclose(found.sel(cohort="high_end"), [0.2593354, 1.722549, 1.584362], rtol=1e-5)
    assert total_log_likelihood(fit, table) == pytest.approx(-1401.38305 - 1222.74932, abs=1e-4)
    with pytest.raises(ValueError, match="'new' was not in the fit"):
        fit.survival(3, "new")


def test_cohorts_of_different_ages(from_counts):
    table = from_counts(AGES)
    fit = COMPLETE.fit(table, method="mle")
    np.testing.assert_allclose(fit.summary()["mean"], [1, 2], rtol=1e-6)
    assert total_log_likelihood(fit, table) == pytest.approx(-1222.00004198, abs=1e-7)
    np.testing.assert_allclose(fit.survival(4, "any").squeeze(), [1, 2 / 3, 1 / 2, 2 / 5, 1 / 3], rtol=1e-6)
    expected = (fit.active(table, 1).mean().to_numpy() * table["count"]).groupby(table["cohort"]).sum()
    np.testing.assert_allclose(expected, [140, 168, 210, 280], rtol=1e-6)
    assert not fit.notices


@pytest.mark.parametrize("method", ["nuts", "mle"])
def test_one_renewal_fixes_only_the_mean_and_says_so(from_counts, method):
    with pytest.warns(clv.Notice, match=r"only the mean churn, alpha / \(alpha \+ beta\)"):
        fit = clv.ShiftedBetaGeometric().fit(from_counts({3: AGES[3]}), method=method, seed=1)
    assert fit.churn_distribution().loc[3, "mean"] == pytest.approx(1 / 3, abs=0.003)


def test_no_churn_at_all_is_fitted_with_a_notice(from_counts):
    with pytest.warns(clv.Notice, match="No subscriber has churned"):
        fit = COMPLETE.fit(from_counts({1: [200, 200, 200]}).query("count > 0"), seed=1)
    assert fit.survival(2).sel(period=2).mean() > 0.98


def test_the_posterior_matches_a_grid(from_counts):
    active = np.array([60, 41, 33, 27, 25])
    logit, log_size = np.meshgrid(np.linspace(-3, 2, 300), np.linspace(-4, 9, 300))
    mean, size = expit(logit), np.exp(log_size)
    a, b = (mean * size)[..., None], ((1 - mean) * size)[..., None]
    survival = np.exp(betaln(a, b + np.arange(13)) - betaln(a, b))
    density = np.log(-np.diff(survival[..., :5])) @ -np.diff(active) + active[-1] * np.log(survival[..., 4])
    weights = np.exp(density) * mean * (1 - mean) * stats.norm(1.5, 1.5).pdf(log_size)
    expected = np.average(survival[..., 12], weights=weights)
    spread = np.average((survival[..., 12] - expected) ** 2, weights=weights) ** 0.5
    found = clv.ShiftedBetaGeometric().fit(from_counts({1: active}), seed=1).survival(12).sel(period=12)
    assert found.mean() == pytest.approx(expected, abs=0.1 * spread)
    assert found.std() == pytest.approx(spread, rel=0.07)


def test_left_truncation_is_not_mistaken_for_loyalty():
    everyone = COMPLETE.simulate(200_000, 12, alpha=0.8, beta=2, seed=1)
    fit = COMPLETE.fit(everyone.query("renewals >= 3").assign(entry=3), method="mle")
    np.testing.assert_allclose(fit.summary()["mean"], [0.8, 2], rtol=0.12)


@pytest.mark.parametrize("method", ["nuts", "laplace", "map", "mle"])
def test_a_continuous_model_recovers_its_covariate_in_any_unit(method, tmp_path):
    model, rng = clv.WeibullGamma(covariates="annual"), np.random.default_rng(1)
    truth = {"r": 1.2, "alpha": 20.0, "c": 1.4}
    people = pd.DataFrame({"annual": rng.integers(0, 2, 3000)})
    table = model.simulate(
        people, rng.uniform(5, 30, 3000), churn_coefficients={"annual": -0.7}, unit="week", seed=1, **truth
    )
    table["tenure"] = np.ceil(table["tenure"] * 7) / 7
    fit = model.fit(table, method=method, draws=500, seed=1)
    assert fit.summary().loc["churn_coefficients[annual]", "mean"] == pytest.approx(-0.7, abs=0.15)
    curve = fit.survival(20, annual=0).mean(["chain", "draw"]).squeeze()
    np.testing.assert_allclose(curve, (20 / (20 + np.arange(21) ** 1.4)) ** 1.2, atol=0.03)

    fit.save(tmp_path / "fit.nc")
    assert clv.load(tmp_path / "fit.nc").survival(3, annual=1).identical(fit.survival(3, annual=1))
    if method == "map":
        daily = model.fit(table, method=method, unit="day").survival("20 weeks", annual=0)
        np.testing.assert_allclose(daily.squeeze()[::7], curve, rtol=1e-5)


def test_the_continuous_likelihood_reads_exact_and_grouped_ages():
    table = pd.DataFrame(
        {"renewals": [0, 2, 3], "churned": [True, True, False], "entry": [0, 1, 2], "count": [2, 3, 4]}
    )
    lomax, model = (
        stats.lomax(0.8, scale=3),
        clv.ExponentialGamma(priors={"r": clv.Prior("HalfFlat"), "alpha": clv.Prior("HalfFlat")}),
    )
    grouped = np.log([lomax.cdf(1), lomax.sf(2) - lomax.sf(3), lomax.sf(3)]) - lomax.logsf([0, 1, 2])
    exact = np.log([*lomax.pdf([0.4, 2.5]), lomax.sf(3.2)]) - lomax.logsf([0, 1.5, 2.1])
    for rows, expected in ((table, grouped), (table.assign(tenure=[0.4, 2.5, 3.2], entry_tenure=[0, 1.5, 2.1]), exact)):
        np.testing.assert_allclose(model.with_parameters(r=0.8, alpha=3).log_likelihood(rows)[0, 0], expected)
        assert graph_likelihood(model, rows, r=0.8, alpha=3) == pytest.approx(expected @ table["count"])


def test_a_weibull_takes_a_tenure_of_zero_as_the_first_day():
    table = pd.DataFrame({"tenure": [0.0], "churned": True})
    found = clv.WeibullGamma().with_parameters(r=1, alpha=3, c=0.5, unit="week").log_likelihood(table)
    assert found.item() == pytest.approx(stats.burr12(0.5, 1, scale=9).logcdf(1 / 7))
    with pytest.raises(ValueError, match="'tenure' is 0"):
        clv.WeibullGamma().with_parameters(r=1, alpha=3, c=0.5).log_likelihood(table)


def test_a_categorical_covariate_shifts_the_logit_of_mean_churn():
    table = pd.DataFrame({"renewals": 0, "churned": [True, True, False], "plan": ["a", "b", "b"]})
    model = clv.ShiftedBetaGeometric(covariates="plan")
    found = graph_likelihood(model, table, churn_mean=0.5, churn_concentration=3, churn_effects=[-1.0])
    assert found == pytest.approx(np.log(0.5 * expit(-1)))


@pytest.mark.parametrize("convert", [pl.from_pandas, lambda table: pl.from_pandas(table).lazy(), duckdb.from_df])
def test_subscribers_in_any_library_fit_as_their_counts(from_counts, convert):
    counts = from_counts(AGES)
    people = counts.loc[counts.index.repeat(counts["count"])].drop(columns="count").sample(frac=1, random_state=1)
    fit = COMPLETE.fit(convert(people), method="laplace", draws=50, seed=1)
    assert fit.idata.equals(COMPLETE.fit(counts, method="laplace", draws=50, seed=1).idata)
    assert fit.active(convert(people), 3).total("cohort").equals(fit.active(counts, 3).total("cohort"))
    assert fit.value(convert(people), 9, 6).total().equals(fit.value(counts, 9, 6).total())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="churned"), "no column 'churned'"),
        (lambda table: table.drop(columns="renewals"), "no column 'renewals'"),
        (lambda table: table.assign(churned=2), "'churned' is neither true nor false"),
        (lambda table: table.assign(renewals=table["renewals"] - 1), r"'renewals' is negative in 4 rows \(row 0, 4"),
        (lambda table: table.assign(renewals=0.5), "'renewals' is not a whole number"),
        (lambda table: table.assign(entry=2), "'entry' exceeds 'renewals'"),
        (lambda table: table.assign(unit=["month"] + 9 * ["year"]), "cannot be converted"),
        (lambda table: table.query("cohort == 4"), "nothing to fit"),
    ],
)
def test_bad_tables_are_refused(from_counts, change, message):
    with pytest.raises(ValueError, match=message):
        COMPLETE.fit(change(from_counts(AGES)))


def test_leaving_ahead_of_a_renewal_not_yet_due_is_worth_nothing_but_does_not_bias_the_fit():
    dates = {"start": ["2024-01-10"] * 3, "end": ["2024-01-20", "2024-02-20", None]}
    table = clv.renewals(pd.DataFrame(dates), start="start", end="end", as_of="2024-02-29")
    fit = COMPLETE.with_parameters(alpha=1, beta=2, unit="month")
    np.testing.assert_allclose(np.exp(fit.log_likelihood(table)[0, 0]), [1 / 3, 2 / 3, 2 / 3])
    np.testing.assert_allclose(fit.active(table, 1).mean(), [0, 0, 3 / 4])


def test_curves_fitted_by_regression_miss_year_twelve_by_the_published_amounts():
    survival, years = clv.datasets.retention()["high_end"].to_numpy() / 100, np.arange(8)
    linear, quadratic = (np.polyval(np.polyfit(years, survival[:8], degree), 12) for degree in (1, 2))
    exponential = np.exp(np.polyval(np.polyfit(years, np.log(survival[:8]), 1), 12))
    np.testing.assert_allclose(
        np.array([linear, exponential, quadratic]) / survival[12] - 1, [-0.81, -0.3, 0.92], atol=0.01
    )
