"""The tables, paybacks, checks and pictures of the whole business, on the simulated shop."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bayesclv as clv
from tests.business.conftest import END, LAST

YEAR = "365 days"


def by_hand(log, *keys):
    log = log.assign(period=log.date.dt.to_period("Q").dt.start_time, first=~log.customer_id.duplicated())
    sums = {"revenue": ("amount", "sum"), "orders": ("date", "size"), "new_customers": ("first", "sum")}
    return log.groupby([*keys, "period"]).agg(**sums, buyers=("customer_id", "nunique"))


def test_the_table_has_the_logs_past_and_forecasts_near_its_future(study, log, plan):
    table = study.periods("quarter", YEAR, by="channel", new_customers=plan).set_index(["channel", "period"])
    actual = by_hand(log, "channel")
    ahead = table.forecast.to_numpy()
    assert table.last_date.max() == pd.Timestamp(LAST)
    assert ahead.sum() == 2 * 5
    np.testing.assert_allclose(table[actual.columns][~ahead], actual[~ahead])
    np.testing.assert_allclose(table[actual.columns][ahead], actual[ahead], rtol=0.2)
    np.testing.assert_array_equal(table.new_customers, actual.new_customers)
    assert (table.revenue_lower < table.revenue_upper).tolist() == ahead.tolist()


def test_a_buyer_counts_once_in_a_period_even_if_it_began_before_the_end(study, log):
    table = study.periods("year", "46 days", new_customers=False).set_index("period")
    last = log[log.date <= END].groupby("customer_id").date.max().reindex(study.customers.customer_id).to_numpy()
    chance = 1 - study.fit.purchase_probability(study.customers, "46 days", 0).mean().to_numpy()
    already = last >= np.datetime64("2023-01-01")
    assert table.buyers["2023-01-01"] - already.sum() == pytest.approx(chance[~already].sum(), rel=0.08)


def test_the_cohort_table_says_why_a_cohort_differs(study, log):
    first = log.groupby("customer_id").date.transform("min")
    dearer = log.assign(amount=log.amount * np.where(first.dt.to_period("Q") == "2023Q1", 2, 1))
    table = replace(study, log=dearer).cohorts("quarter", "1 month", new_customers=False).set_index(["cohort", "age"])
    own = table.loc["2023-Q1"].query("not forecast")
    assert (own.customers == first[first.dt.to_period("Q") == "2023Q1"].groupby(log.customer_id).ngroups).all()
    assert own.revenue_per_order_index.mean() == pytest.approx(2, rel=0.1)
    np.testing.assert_allclose(own[["active_share_index", "orders_per_buyer_index"]].mean(), 1, atol=0.1)
    factors = table[["active_share", "orders_per_buyer", "revenue_per_order"]].prod(axis=1)
    np.testing.assert_allclose(factors, table.revenue_per_customer)


def test_payback_is_about_each_channels_own_mean(study, log):
    first = log.groupby("customer_id").date.transform("min")
    seen = log[(first <= END) & ((log.date - first).dt.days <= 365)]
    actual = 0.5 * seen.groupby("channel").amount.sum() / seen.groupby("channel").customer_id.nunique()
    table = study.payback({"web": 45, "fair": 80}, by="channel", margin=0.5, horizon=YEAR).set_index("channel")
    np.testing.assert_allclose(table.value, actual[table.index], rtol=0.1)
    assert (table.value_upper < 1.6 * table.value_lower).all()
    assert table.probability.tolist() == [1, 0]

    months = np.ceil((seen.date - first).dropna().dt.days / 30.4375)[seen.channel == "web"]
    brought = 0.5 * seen.amount.groupby(months).sum().cumsum() / seen.query("channel == 'web'").customer_id.nunique()
    assert table.month["web"] == pytest.approx((brought >= 45).idxmax(), abs=1)
    assert table.month["fair"] == np.inf
    assert study.payback(1, horizon="1 month").month.tolist() == [0]


def test_the_value_of_the_business_is_its_margin_less_its_costs(study, plan):
    costs = {"web": 30, "fair": 5}
    table = study.business_value(costs, by="channel", margin=0.4, horizon=YEAR, new_customers=plan)["mean"]
    years = (plan.date.clip(lower=pd.Timestamp(END)) - pd.Timestamp(END)).dt.days / 365.25 + 0.04
    assert table["cost of winning them"] == pytest.approx(
        -plan.customers @ (plan.channel.map(costs) / 1.1**years), 0.005
    )
    margin = study.value(YEAR, 0.1, 0.4, new_customers=plan).total().mean()
    assert table["total"] == pytest.approx(margin + table["cost of winning them"])
    assert study.business_value(30, margin=0.4, discount=0.3)["mean"]["total"] > 1.5 * table["total"]


def test_bad_costs_are_refused_with_their_cause(study):
    for call, cause in [
        (lambda: study.payback({"web": 1}), "needs by="),
        (lambda: study.payback(-1), "cost is"),
        (lambda: study.payback({"shop": 1}, by="channel"), "labels are: fair, web"),
        (lambda: study.payback(1, by="region"), "keep='region'"),
        (lambda: study.business_value({"web": 1}, by="channel", horizon=YEAR), "nothing for channel='fair'"),
        (lambda: study.periods("2 weeks"), "every must be"),
        (lambda: study.cohorts(horizon=np.inf), "at most 50 years"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_holdouts_and_backtests_score_the_whole_business_beside_last_year(study, log):
    scores = study.holdout(new_customers=True).business
    for column, rows in {"actual": log.date > END, "last_year": log.date.between("2022-11-16", END)}.items():
        won = (rows & ~log.customer_id.duplicated()).sum()
        np.testing.assert_allclose(scores[column], [rows.sum(), log.amount[rows].sum(), won])
    np.testing.assert_allclose(scores.forecast, scores.actual, rtol=0.12)

    table = clv.backtest(log, ends="2022-09-30", horizon="90 days", spend=False, new_customers=True, draws=50, seed=1)
    assert table.target.tolist() == ["purchases", "new customers"]
    assert table.actual[0] == log.date.between("2022-10-01", "2022-12-29").sum()
    assert table.last_year.isna().all()


def test_the_pictures_show_the_tables_numbers(study):
    def axes():
        return Figure().subplots()

    bars = clv.plots.cohort_revenue(study, "year", "1 month", ax=axes()).patches
    total = study.periods("year", "46 days").revenue.sum()
    assert sum(bar.get_height() for bar in bars if hasattr(bar, "get_height")) == pytest.approx(total)
    curves = clv.plots.cohort_curves(study, "year", "1 month", ax=axes()).lines
    assert curves[0].get_ydata()[0] == study.cohorts("year", "1 month").revenue_per_customer[0]
    past, ahead = clv.plots.acquisitions(study, "3 months", ax=axes()).lines
    assert past.get_ydata().sum() == (study.customers.first_date < "2023-11-01").sum()
    np.testing.assert_allclose(ahead.get_ydata(), 10500 * 30.4 / 1080, rtol=0.15)
    net = clv.plots.payback(study, 50, horizon="3 months", ax=axes()).lines[-1].get_ydata()
    assert net[-1] == pytest.approx(study.payback(50, horizon="3 months").value[0] - 50)


@pytest.mark.filterwarnings("ignore::bayesclv.Notice")
def test_a_study_reads_its_own_log_as_it_was_told_to():
    log = clv.datasets.shop(400).astype({"customer_id": str}).replace({"customer_id": {"5": "unknown"}})
    log = log.rename(columns={"channel": "status"})
    options = {"guests": False, "status": False, "keep": "status", "method": "map", "seed": 1}
    study = clv.analyze(log, end="2024-06-30", holdout_end="2024-12-31", **options)
    past = study.periods(new_customers=False).query("~forecast")
    assert past["revenue"].sum() == pytest.approx(log["amount"][log["date"] <= "2024-06-30"].sum())
    assert study.holdout().months is not None
