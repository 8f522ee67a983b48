"""Spend that follows prices, goes with frequency, and is sometimes free. All the shops here are simulated."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesclv as clv
from bayesclv.business.defaults import POINT_SPEND_MODEL, SPEND_MODEL
from bayesclv.data import timing
from tests.money.shops import BUYING, END, LAST, past, shop
from tests.purchases.test_contract import assert_mean, repeated

FIT = clv.ParetoNBD().with_parameters(unit="week", **BUYING)
PRICES = {
    "steady": lambda dates: 1.0,
    "rise": lambda dates: np.where(dates >= "2024-09-01", 1.4, 1),
    "trend": lambda dates: 1.12 ** ((dates - END).dt.days / 365),
    "season": lambda dates: np.where(dates.dt.month >= 11, 1.4, 1),
    "sale": lambda dates: np.where(dates.between("2024-05-01", "2024-05-31"), 0.6, 1),
}


def fitted(log, **options):
    table = clv.summarize(log, end=END, holdout_end=LAST)
    return table, SPEND_MODEL.fit(table, log=log, seed=1, draws=300, method="auto", **options)


def error_per_purchase(spend, table):
    forecast = clv.value(FIT, spend, table, "365 days").mean().sum() / FIT.purchases(table, "365 days").mean().sum()
    return float(forecast / (table.holdout_spend.sum() / table.holdout_frequency.sum())) - 1


@pytest.fixture(scope="module")
def risen():
    log = shop(PRICES["rise"])
    return log, *fitted(log)


@pytest.mark.parametrize(
    ("name", "tolerance", "missed"),
    [("steady", 0.03, 0), ("rise", 0.05, 0.15), ("trend", 0.05, 0.1), ("sale", 0.04, 0)],
)
def test_the_forecast_is_in_the_coming_prices(name, tolerance, missed):
    table, spend = fitted(shop(PRICES[name]))
    assert abs(error_per_purchase(spend, table)) < tolerance
    assert abs(error_per_purchase(clv.GammaGamma().fit(table, method="map"), table)) >= missed


def test_a_season_in_prices_comes_round_and_the_mean_follows_the_outcomes():
    table, spend = fitted(shop(PRICES["season"]))
    worth, bought = (clv.value(FIT, spend, table, "365 days"), repeated(FIT, 1200).purchases(table, "365 days"))
    by_month = worth.by_period("month").mean(["chain", "draw"]) / bought.by_period("month").mean(["chain", "draw"])
    np.testing.assert_allclose(by_month / by_month[:10].mean(), [1] * 10 + [1.4] * 2, rtol=0.07)
    for horizon, discount in [("2 months", 0), ("365 days", 0), (np.inf, 0.3)]:
        worth = clv.value(FIT, spend, table[::5], horizon, discount)
        assert float(worth.total().mean()) == pytest.approx(float(worth.mean().sum()), rel=0.015)


def test_a_change_in_who_buys_is_no_change_in_prices():
    log = shop(PRICES["steady"])
    is_recent = log.groupby("customer_id")["date"].transform("min") >= "2024-01-01"
    levels = fitted(log.assign(amount=log.amount * np.where(is_recent, 2, 1)))[1].idata.posterior.calendar_level
    assert abs(float(levels[..., -6:].mean() - levels[..., :24].mean())) < 0.05


def test_old_and_new_customers_are_in_the_same_prices(risen):
    _, table, spend = risen
    means, is_old = spend.spend(table).mean().values, (table.first_date < "2023-07-01").to_numpy()
    assert means[is_old].mean() == pytest.approx(1.4 * 40, rel=0.06)
    assert means[(table.first_date >= "2024-09-01").to_numpy()].mean() == pytest.approx(1.4 * 40, rel=0.08)
    assert clv.new_customer_value(FIT, spend, 0).mean() == pytest.approx(1.4 * 40, rel=0.06)


def test_a_score_does_not_depend_on_the_batch_the_unit_the_library_or_saving(risen, tmp_path):
    log, table, spend = risen
    spend.thin(50).save(tmp_path / "spend.nc")
    whole, loaded = clv.value(FIT, spend.thin(50), table, 52).mean(), clv.load(tmp_path / "spend.nc")
    in_days = clv.summarize(log, end=END, unit="day")[:7]
    for part in (table[:7], in_days, table[:7].drop(columns=["first_date", "unit"])):
        np.testing.assert_allclose(clv.value(FIT, loaded, part, 52).mean(), whole[:7], rtol=1e-8)
    lazy = clv.value(FIT, loaded, pl.from_pandas(table[:7]).lazy(), 52).summary().collect().sort("customer_id")
    np.testing.assert_allclose(lazy["mean"], whole[:7], rtol=1e-8)
    undated = pd.DataFrame({"frequency": [200], "monetary_value": [70.0]})
    assert loaded.spend(undated).mean() == pytest.approx(70, rel=0.1)


def test_a_sample_of_a_large_log_gives_nearly_the_same(risen, monkeypatch):
    log, table, _ = risen
    monkeypatch.setattr(timing, "_ENOUGH_PURCHASES", len(past(log)) // 3)
    assert abs(error_per_purchase(fitted(log)[1], table)) < 0.08


def test_one_price_for_everything_and_a_log_of_one_month():
    log = past(shop(PRICES["steady"])).drop_duplicates(["customer_id", "date"]).assign(amount=9.99)
    for part in (log, log[log.groupby("customer_id")["date"].transform("min") >= "2024-12-01"]):
        table = clv.summarize(part, end=END)
        spend = SPEND_MODEL.fit(table, log=part, seed=1, draws=300, method="auto")
        np.testing.assert_allclose(spend.spend(table).mean(), 9.99, rtol=0.01)


def test_quick_buyers_who_spend_more_are_not_undervalued():
    rng = np.random.default_rng(1)
    rate = rng.gamma(0.7, 2, 30_000)
    x, later, mean = rng.poisson(rate), rng.poisson(rate), 30 * (0.2 + rate) ** 0.3 / rng.gamma(12, 1 / 11, len(rate))
    table = pd.DataFrame({"frequency": x, "T": 1.0, "first_amount": mean * rng.gamma(2, 1 / 2, len(x))})
    table["monetary_value"] = mean * rng.gamma(2 * x, 1 / 2) / np.maximum(x, 1)
    expected = (0.7 + x) / 1.5
    with pytest.warns(clv.Notice, match="by_frequency=True"):
        plain = clv.GammaGamma().fit(table, method="map")
    paced = POINT_SPEND_MODEL.fit(table, method="map")
    ratios = [expected @ fit.spend(table).mean().values / (later @ mean) for fit in (plain, paced)]
    assert abs(ratios[1] - 1) < 0.02 < 1 - ratios[0]


def test_free_first_orders_are_free(cdnow):
    half_free = cdnow.assign(first_amount=cdnow.first_amount * (cdnow.index % 2))
    spend = clv.GammaGamma().fit(half_free, method="map")
    first_order = clv.new_customer_value(FIT, spend, 0)
    assert first_order.mean() == pytest.approx(half_free.first_amount.mean(), rel=0.04)
    assert first_order.probability_above(0) == pytest.approx(0.5, abs=0.015)


@pytest.fixture(scope="module")
def channels():
    """A third of one channel's first orders are free. Those who began with a free order get more free repeats."""
    rng, size = np.random.default_rng(1), 6000
    channel, x = rng.choice(["web", "other"], size), rng.poisson(3, size)
    began_free = rng.random(size) < np.where(channel == "other", 1 / 3, 0.05)
    chance = rng.beta(1 + 2 * began_free, 5)
    paid = x - rng.binomial(x, chance)
    table = clv.GammaGamma().simulate(paid, p=4, q=6, v=50, seed=1)
    return table.assign(
        frequency=x,
        paid_repeats=paid,
        monetary_value=table.monetary_value * paid / np.maximum(x, 1),
        first_amount=table.first_amount * ~began_free,
        recency=30.0 * (x > 0),
        T=40.0,
        channel=channel,
        chance=chance,
    )


def test_free_orders_are_learnt_by_channel_and_by_customer(channels):
    spend = clv.GammaGamma(covariates="channel", free_orders=True).fit(channels, method="map")
    for channel, group in channels.groupby("channel"):
        first, whole = (clv.new_customer_value(FIT, spend, weeks, channel=channel) for weeks in (0, 52))
        assert first.mean() == pytest.approx(group.first_amount.mean(), rel=0.03)
        per_repeat = (whole.mean() - first.mean()) / FIT.new_customer_purchases(52).mean()
        assert per_repeat == pytest.approx(40 * (1 - group.chance.mean()), rel=0.04)

    worth = clv.value(FIT, spend, channels, 52).mean()
    paid = (worth / FIT.purchases(channels, 52).mean() / spend.spend(channels).mean()).values
    orders = 6 + 2 * (channels.first_amount == 0) + channels.frequency
    assert np.abs(paid - (5 + channels.paid_repeats) / orders).mean() < 0.02
    assert_mean(clv.value(repeated(FIT, 20_000), spend, channels[:8], 52).draws().values[0], worth[:8])
