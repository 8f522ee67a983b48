"""The ladder of paces, against SciPy's densities, numerical integration and customers simulated one at a time."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.integrate import quad, simpson

import bayesclv as clv
from bayesclv.business.defaults import PURCHASE_MODEL
from bayesclv.distributions.ladder import Ladder
from bayesclv.special.ladder.counts import log_span_density
from bayesclv.special.ladder.likelihood import log_likelihood
from bayesclv.special.ladder.rungs import KINDS, NEVER, RATES, SHAPES, YEARLY
from tests.purchases.cases import histories
from tests.purchases.test_contract import assert_mean, repeated
from tests.studies.late_start import bias, late_log

IN_DAYS = {
    "pace": 0.02, "pace_sd": 1.0, "dropout": 0.15, "dropout_slope": 0.6, "lapse": 0.2, "lapse_slope": 0.3,
    "steady_share": 0.4, "steady_pace": 2.0, "yearly_share": 0.15, "yearly_dropout": 0.1, "yearly_lapse": 0.2,
    "nonbuyer_share": 0.2, "fickleness": 4.0, "steady_dropout": 0.5, "steady_lapse": 1.5, "daily_return": 0.1,
}  # fmt: skip
IN_WEEKS = IN_DAYS | {"pace": 0.14}
SHOP = IN_DAYS | {"pace": 0.08, "pace_sd": 0.6}  # slow enough that few purchases merge on one day
LADDER = Ladder(**{name: np.array(value) for name, value in IN_DAYS.items()})
USUAL, LAPSE = stats.gamma(SHAPES, scale=1 / RATES), stats.expon(scale=365.25)
TABLE = histories((0, 0, 0), (0, 0, 45), (1, 3, 12), (1, 52, 100), (4, 11, 12), (9, 30, 60))
GAPS = [[], [3], [360, 371], [7] * 20, [1, 500, 2, 40]]
END = "2023-12-31"


@pytest.fixture(scope="module")
def fit():
    return clv.PaceLadder().with_parameters(unit="week", **IN_WEEKS)


@pytest.fixture(scope="module")
def shop():
    firsts = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.arange(2500) % 900, "D")
    log = clv.PaceLadder().simulate_log(
        firsts, "2024-12-31", multiplier=lambda dates: 1 + (dates.month == 6), seed=1, **SHOP
    )
    return log, clv.summarize(log, end=END, holdout_end="2024-12-31")


@pytest.fixture(scope="module")
def posterior(shop):
    return clv.PaceLadder(calendar=True).fit(shop[1], log=shop[0], method="auto", draws=100, seed=1)


def gap_density(gap):
    return (1 - LADDER.lapses()) * USUAL.pdf(gap) + LADDER.lapses() * LAPSE.pdf(gap)


def brute_force(gaps, T):
    leaving, lapsing, silence = LADDER.dropouts(), LADDER.lapses(), T - sum(gaps)
    weights = LADDER.shares() / 2 * (1 - leaving) ** len(gaps) * np.prod([gap_density(gap) for gap in gaps], axis=0)
    weights[:, NEVER] *= not gaps
    waiting = (1 - lapsing) * USUAL.sf(silence) + lapsing * LAPSE.sf(silence)
    return np.log(np.sum(weights * (leaving + (1 - leaving) * waiting)))


def test_each_kind_leaves_and_lapses_as_the_parameters_state():
    gaps, is_steady = (SHAPES / RATES)[:YEARLY], SHAPES[:YEARLY] == 2
    leaving = 0.15 / 0.85 * (gaps / 90) ** 0.6 * 0.5**is_steady * np.array([[4], [1 / 4]])
    lapsing = 0.2 / 0.8 * (gaps / 90) ** 0.3 * 1.5**is_steady
    stays, lapses, ends = (
        1 / (1 + leaving),
        lapsing / (1 + lapsing),
        np.minimum(gaps / 7, 1) ** (np.log(10) / np.log(7)),
    )
    staying = 1 - LADDER.dropouts()
    np.testing.assert_allclose((staying * LADDER.lapses())[:, :YEARLY], stays * lapses * ends, rtol=1e-5)
    np.testing.assert_allclose((staying * (1 - LADDER.lapses()))[:, :YEARLY], stays * (1 - lapses), rtol=1e-5)
    np.testing.assert_allclose(1 / staying[:, YEARLY] - 1, [4 / 9, 1 / 36], rtol=1e-5)


def test_the_likelihood_and_the_distribution_are_scipys_densities_mixed_over_the_kinds(fit):
    expected = np.array([brute_force(gaps, 800) for gaps in GAPS])
    days = [(customer, day) for customer, gaps in enumerate(GAPS) for day in np.cumsum([0, *gaps])]
    log = pd.DataFrame(days, columns=["customer_id", "date"]).assign(
        date=lambda log: pd.to_datetime(log.date, unit="D")
    )
    table = clv.summarize(log, end=pd.to_datetime(800, unit="D"))
    found = fit.log_likelihood(table, log=log).values.ravel()
    np.testing.assert_allclose(found, expected + table.frequency * np.log(7), rtol=1e-9)

    padded = np.array([np.pad(gaps, (0, 21 - len(gaps))) for gaps in [*GAPS, [500, 400], [0, 5]]])
    density = pm.logp(clv.distributions.PaceLadder.dist(T=800, width=21, **IN_DAYS), padded)
    np.testing.assert_allclose(density.eval(mode="FAST_COMPILE"), [*expected, -np.inf, -np.inf], rtol=1e-8)


def test_the_distribution_draws_as_many_purchases_as_the_model_expects(fit):
    gaps = pm.draw(clv.distributions.PaceLadder.dist(T=364, width=6, size=20_000, **IN_DAYS), 1, 1, mode="FAST_COMPILE")
    chances = [fit.purchase_probability(TABLE[:1], 52, n).mean().item() for n in range(6)]
    counts = np.bincount((gaps > 0).sum(axis=1))
    assert stats.chisquare(counts, 20_000 * np.r_[chances, 1 - sum(chances)]).pvalue > 1e-4


def test_the_kernels_gradients_match_differences():
    rng = np.random.default_rng(1)
    days = np.concatenate([np.cumsum([2, *gaps]) for gaps in GAPS]).astype(np.int64)
    data = np.arange(5) % 2, np.cumsum([0, *(len(gaps) + 1 for gaps in GAPS)]), days
    point = [
        *rng.uniform(0.01, 0.4, (2, 2, 2, KINDS)),
        rng.uniform(0.01, 0.4, KINDS),
        rng.uniform(0.5, 1.5, 900).cumsum(),
    ]
    point.append(rng.uniform(1, 3, 5))
    for place, gradient in enumerate(log_likelihood(*point, *data)[1:]):
        move = 1e-6 * rng.normal(size=gradient.shape)
        high, low = (
            log_likelihood(*point[:place], point[place] + sign * move, *point[place + 1 :], *data)[0]
            for sign in (1, -1)
        )
        assert (high - low) / 2 == pytest.approx((gradient * move).sum(), rel=1e-5)


@pytest.mark.parametrize("span", [2.0, 45.0, 730.0, 4000.0])
def test_the_time_that_two_gaps_take_has_the_density_of_their_convolution(span):
    first = np.r_[0, np.geomspace(1e-6, span / 2, 4001)]
    expected = 2 * simpson(gap_density(first[:, None]) * gap_density(span - first[:, None]), x=first, axis=0)
    found = np.exp(log_span_density(np.array([1, 2]), np.array([span, span]), LADDER.lapses()))
    np.testing.assert_allclose(found[:, :NEVER], [gap_density(span)[:NEVER], expected[:NEVER]], rtol=1e-6)


def test_forecasts_from_the_table_alone_match_what_simulated_customers_go_on_to_do(fit):
    table = fit.model.simulate(150_000, 70, holdout=40, seed=1, unit="week", **IN_WEEKS)
    misses = table.holdout_frequency - fit.purchases(table, 40).mean().values
    none = (table.holdout_frequency == 0) - fit.purchase_probability(table, 40, 0).mean().values
    groups = [pd.cut(table.frequency, [-1, 0, 1, 3, 10, 10_000]), table.recency > 45]
    for _, group in pd.DataFrame({"misses": misses, "none": none}).groupby(groups, observed=True):
        assert_mean(group.to_numpy(), 0)


def test_probabilities_sum_to_one_and_give_the_mean(fit):
    chances = np.array([fit.purchase_probability(TABLE, 9, n).mean() for n in range(100)])
    np.testing.assert_allclose(chances.sum(axis=0), 1, atol=1e-6)
    np.testing.assert_allclose(np.arange(100) @ chances, fit.purchases(TABLE, 9).mean(), rtol=1e-4)


def test_discounting_is_the_integral_of_the_curve_even_for_yearly_buyers():
    fit = clv.PaceLadder().with_parameters(unit="year", **IN_DAYS | {"pace": 7, "yearly_share": 0.9})
    rate, table = np.log(1.2), histories((2, 2, 2.5))
    area = quad(lambda t: rate * np.exp(-rate * t) * fit.purchases(table, t).mean().item(), 0, 90, epsrel=1e-3)[0]
    assert fit.purchases(table, np.inf, 0.2).mean().item() == pytest.approx(area, rel=2e-3)


def test_a_lifetimes_purchases_are_the_odds_of_staying(fit):
    expected = LADDER.shares() @ (1 / LADDER.dropouts() - 1).mean(axis=0)
    assert fit.new_customer_purchases(np.inf).mean().item() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("horizon", "discount"), [(30, 0.9), (np.inf, 0.3), (500, 0)])
def test_outcomes_average_to_the_means(fit, horizon, discount):
    draws = repeated(fit, 10_000).purchases(TABLE, horizon, discount).draws().values[0]
    assert_mean(draws, fit.purchases(TABLE, horizon, discount).mean())


def test_p_alive_later_is_the_mean_p_alive_of_simulated_customers_then(fit):
    table = fit.model.simulate(40_000, 30, seed=2, unit="week", **IN_WEEKS)
    assert_mean(fit.p_alive(table).mean().values, fit.p_alive(TABLE[:1], after=30).mean().item())


def test_a_customers_own_traits_and_p_alive_follow_from_bayes_rule(fit):
    table, leaving, lapsing = histories((1, 50, 90)), LADDER.dropouts(), LADDER.lapses()
    before = LADDER.shares() * (1 - leaving) * gap_density(350) * (np.arange(KINDS) != NEVER)
    living = (1 - leaving) * ((1 - lapsing) * USUAL.sf(280) + lapsing * LAPSE.sf(280))
    weights = before * (leaving + living)
    assert weights.sum(axis=0).argmax() == YEARLY
    assert fit.p_alive(table).mean().item() == pytest.approx(np.sum(before * living) / weights.sum(), rel=1e-3)
    for trait, values in {"purchase_rate": 7 * RATES / SHAPES, "dropout": leaving}.items():
        mean = getattr(fit, trait)(table).mean()
        assert mean.item() == pytest.approx(np.sum(values * weights) / weights.sum(), rel=1e-3)
        assert_mean(getattr(repeated(fit, 10_000), trait)(table).draws().values[0], mean)


def test_covariates_act_as_the_shifted_parameters_do(fit):
    shifts = {"purchase_coefficients": {"x": 0.7}, "dropout_coefficients": {"x": -0.9}}
    moved = clv.PaceLadder(covariates="x").with_parameters(unit="week", **IN_WEEKS, **shifts)
    odds = 0.15 / 0.85 * np.exp(-0.9)
    same = fit.model.with_parameters(
        unit="week", **IN_WEEKS | {"pace": 0.14 * np.exp(0.7), "dropout": odds / (1 + odds)}
    )
    found = moved.purchases(pd.concat([TABLE.assign(x=0), TABLE.assign(x=1)]), 52, 0.1).mean()
    np.testing.assert_allclose(
        found, np.r_[[one.purchases(TABLE, 52, 0.1).mean() for one in (fit, same)]].ravel(), 1e-3
    )


@pytest.mark.parametrize(("trait", "question"), [("purchase", "purchase_rate"), ("dropout", "dropout")])
def test_a_traits_spread_has_the_mean_of_a_new_customer(fit, trait, question):
    spread = fit.heterogeneity(fit.read(TABLE), trait)
    assert spread.mean.item() == pytest.approx(getattr(fit, question)(TABLE[:1]).mean().item())
    assert 0.97 < spread.shares.sum() < 1 + 1e-9


def test_answers_stay_in_range_at_any_history_and_parameters():
    rng = np.random.default_rng(3)
    table = histories((0, 0, 5000), (1, 1, 1), (3000, 3000, 3000), (900, 0.5, 4000), (2, 9000, 9000), (40, 41, 9000))
    for _ in range(4):
        values = {name: 1 / (1 + np.exp(rng.uniform(-9, 9))) for name in IN_DAYS}
        slopes = dict(zip(["dropout_slope", "lapse_slope"], rng.uniform(-4, 4, 2), strict=True))
        wild = clv.PaceLadder().with_parameters(unit="day", **values | slopes)
        alive = wild.p_alive(table).mean()
        path = np.array([wild.purchases(table, horizon).mean() for horizon in (0, 1, 30, 1000)])
        assert ((alive >= 0) & (alive <= 1)).all()
        assert (path[0] == 0).all()
        assert (path[1:] >= path[:-1] - 1e-7).all()


def test_a_fit_recovers_the_parameters_and_the_season_of_a_simulated_shop(shop, posterior):
    summary = posterior.summary()
    errors = (summary["mean"] - pd.Series(SHOP)).dropna() / summary["sd"]
    assert errors.abs().max() < 3.5
    assert summary["mean"]["old_customers"] < 0.05
    assert not posterior.diagnostics.divergences
    months = posterior.multiplier().mean(["chain", "draw"]).to_series()
    assert months["2023-06-01"] / months["2023-09-01"] == pytest.approx(2, rel=0.2)
    assert posterior.purchases(shop[1], "366 days").mean().sum() == pytest.approx(shop[1].holdout_frequency.sum(), 0.12)


def test_a_fit_answers_the_checks_and_survives_saving_and_pickling(shop, posterior, tmp_path):
    (log, table), few = shop, posterior.thin(40)
    few.save(tmp_path / "fit.nc")
    undated = table[["frequency", "recency", "T"]]
    for copy in (clv.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(few))):
        np.testing.assert_allclose(copy.purchases(undated, 26).mean(), few.purchases(table, 26).mean())
    replicates = few.pointwise(table, log=log).total()
    assert replicates.mean() == pytest.approx(table.frequency.sum(), rel=0.08)
    counts = clv.frequency_test(few, table).counts
    assert stats.chisquare(counts.observed, counts.expected, sum_check=False).pvalue > 1e-3


def test_a_sample_of_a_lazy_log_gives_the_fit_of_the_same_sample_of_an_eager_one(shop):
    (log, table), model = shop, clv.PaceLadder(calendar=True, most_repeats=2500)
    options = {"method": "laplace", "draws": 25, "seed": 1}
    eager = model.fit(table.sample(frac=1, random_state=1), log=log, **options)
    relation = duckdb.from_df(log)
    lazy = model.fit(clv.summarize(relation, end=END), log=relation, **options)
    np.testing.assert_allclose(lazy.summary()["mean"], eager.summary()["mean"], rtol=1e-4, atol=1e-6)
    assert eager.purchases(table, "366 days").mean().sum() == pytest.approx(table.holdout_frequency.sum(), 0.25)


def test_the_default_is_not_misled_by_a_log_that_starts_four_years_after_the_shop():
    assert abs(bias(PURCHASE_MODEL, late_log("MBG/NBD", seed=1), method="laplace", draws=20)) < 0.08


@pytest.mark.parametrize("end", ["1997-09-30", "1998-06-30"])
def test_a_burst_and_then_silence_does_not_rank_with_the_loyal(end):
    """One of CDNOW's customers spent heavily on most days of one month, and never bought again."""
    study = clv.analyze(clv.datasets.cdnow(), end=end, method="laplace", draws=25, seed=1)
    table = study.customers.assign(bought=study.purchases("12 months").mean(), worth=study.value("12 months").mean())
    burst = table.loc[(table.frequency / (table.recency + 1)).idxmax()]
    loyal = table[(table.frequency >= 10) & (table["T"] - table.recency < 3)]
    assert burst.frequency > 20 < burst["T"] - burst.recency
    assert burst.bought < loyal.bought.min() / 3
    assert burst.worth < loyal.worth.max() / 2


def test_what_the_ladder_cannot_do_is_refused(shop):
    with pytest.raises(ValueError, match="log="):
        clv.PaceLadder().fit(shop[1])
    with pytest.raises(ValueError, match="does not agree"):
        clv.PaceLadder().fit(shop[1], log=shop[0][::2])
    with pytest.raises(ValueError, match="needs a unit"):
        clv.PaceLadder().with_parameters(**IN_DAYS)
    with pytest.raises(ValueError, match="no tenure"):
        clv.PaceLadder(tenure=True)


@pytest.mark.parametrize("covariates", [(), "x"])
def test_chunks_that_share_their_counts_have_the_means_of_a_table_of_their_own(covariates, monkeypatch):
    shifts = {"purchase_coefficients": {"x": 0.3}, "dropout_coefficients": {"x": -0.5}} if covariates else {}
    own = clv.PaceLadder(covariates=covariates).with_parameters(unit="week", **IN_WEEKS, **shifts)
    table = TABLE.assign(x=np.arange(len(TABLE)))
    whole = own.purchases(table, 52, 0.1).mean()
    monkeypatch.setattr("bayesclv.forecast.passes.row_chunks", lambda rows: [slice(i, i + 1) for i in range(rows)])
    np.testing.assert_allclose(own.purchases(table, 52, 0.1).mean(), whole, rtol=1e-9)
