import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bayesclv as clv
from bayesclv.backend.tiles import CORES
from bayesclv.validation.purchases import HeldOut
from bayesclv.validation.scores import draw_scores, pit_shares

KNOWN = {"r": 0.6, "alpha": 10, "s": 0.7, "beta": 12}
BOUNDARIES = """id,date,amount
A,2024-01-01 10:00,10
A,2024-01-15 10:00,20
A,2024-01-31 17:00,40
A,2024-02-01 00:00,6
A,2024-02-01 12:00,14
A,2024-03-10 21:00,50
A,2024-03-11 00:00,999
B,2024-01-20 09:00,12
C,2024-02-05 09:00,30
C,2024-02-20 09:00,30"""


def test_crps_and_pit_match_their_definitions():
    rng = np.random.default_rng(1)
    draws, source, actual = rng.poisson([[0.2], [3], [40]], (3, 37)) * 1.0, rng.integers(3, size=60), rng.poisson(3, 60)
    actual[:2] = -1, 500
    crps, lower, upper = draw_scores(draws, source, actual)
    own, grid = draws[source], np.arange(-1, 501)
    cdf = (own[:, :, None] <= grid).mean(axis=1)
    np.testing.assert_allclose(crps, ((cdf - (actual[:, None] <= grid)) ** 2).sum(axis=1), atol=1e-12)
    np.testing.assert_allclose(lower * 38, (own < actual[:, None]).sum(axis=1))
    np.testing.assert_allclose(upper * 38 - 1, (own <= actual[:, None]).sum(axis=1))


def test_pit_shares_are_the_mean_of_randomised_histograms():
    lower, upper, count, edges = np.array([0, 0.3]), np.array([0.85, 0.42]), np.array([3, 1]), np.linspace(0, 1, 6)
    values = np.random.default_rng(1).uniform(lower.repeat(count), upper.repeat(count), (50_000, 4))
    np.testing.assert_allclose(
        pit_shares(lower, upper, count, edges), np.histogram(values, edges)[0] / values.size, atol=0.004
    )


def test_the_true_model_is_calibrated_and_a_wrong_one_is_not():
    table = clv.ParetoNBD().simulate(8000, 40, holdout=30, seed=1, **KNOWN)
    right, wrong = (clv.holdout(clv.ParetoNBD().with_parameters(**KNOWN | change), table) for change in ({}, {"s": 3}))
    np.testing.assert_allclose(right.pit(), 0.1, atol=0.008)
    scores = right.scores.loc["purchases"]
    assert scores["coverage"] == pytest.approx(0.9, abs=0.006)
    assert abs(scores["actual"] - scores["forecast"]) < scores["upper"] - scores["lower"]  # 3.3 standard deviations
    assert scores["held"] == (scores["lower"] <= scores["actual"] <= scores["upper"])
    assert scores["mae"] < scores["naive_mae"]
    # Mostly zeros: plain intervals would hold for over 90% even under the wrong model.
    assert wrong.pit()[-1] > 0.15
    assert wrong.scores["crps"].item() > scores["crps"]
    assert not wrong.scores["held"].item()


def test_both_boundaries_and_a_late_customer(published, spend):
    log = pd.read_csv(io.StringIO(BOUNDARIES))
    with pytest.warns(clv.Notice, match="1 customer whose first purchase came after"):
        table = clv.summarize(log, unit="day", end="2024-01-31", holdout_end="2024-03-10")
    check = clv.holdout(published["Pareto/NBD"], table, spend=spend, log=log)
    purchases, revenue, mean = check.customers.values()
    assert purchases["actual"].to_dict() == {"A": 2, "B": 0}
    assert revenue["actual"].tolist() == [70, 0]
    np.testing.assert_array_equal(mean["actual"], [35, np.nan])
    np.testing.assert_allclose(purchases["naive"], [2 / 30 * 39, 0])
    np.testing.assert_allclose(revenue["naive"], [60 / 30 * 39, 0])
    np.testing.assert_allclose(purchases["forecast"], published["Pareto/NBD"].purchases(table, "39 days").mean())
    assert check.scores["actual"]["purchases"] == 2
    assert check.scores["customers"].tolist() == [2, 2, 1]
    assert check.months["actual"].tolist() == [1, 1, 20, 50]
    with pytest.raises(ValueError, match="no length"):
        clv.summarize(log, end="2024-03-10", holdout_end="2024-03-10")


def test_the_months_show_a_peak_that_the_year_hides():
    dates = [f"{year}-{month:02}-15" for year in (2022, 2023, 2024) for month in range(1, 13)]
    dates += [f"{year}-12-{day:02}" for year in (2022, 2023, 2024) for day in (5, 10, 20)]
    log = pd.MultiIndex.from_product([range(100), ["2021-12-31", *dates]], names=["customer_id", "date"]).to_frame(
        index=False
    )
    table = clv.summarize(log, unit="day", end="2023-12-31", holdout_end="2024-12-31")
    steady = clv.BetaGeoNBD().with_parameters(unit="day", r=30e5, alpha=730e5, a=1e-6, b=1e3)
    check = clv.holdout(steady, table, log=log)
    assert check.scores["forecast"].item() == pytest.approx(1504.109589, rel=1e-5)
    assert check.scores["held"].item()
    months = check.months.loc["purchases"].loc[["2024-01", "2024-12"]]
    assert months["actual"].tolist() == [100, 400]
    np.testing.assert_allclose(months["forecast"], 127.397, rtol=0.01)
    assert not months["held"].any()
    assert "2024-12" in repr(check)
    assert "2024-12" in check._repr_html_()


def test_counts_stand_for_repeated_rows(published, customers):
    rows = customers[["frequency", "recency", "T", "holdout_frequency", "holdout_T"]]
    merged = rows.value_counts().reset_index()
    assert len(merged) < len(rows)
    one, other = (clv.holdout(published["BG/NBD"], table).scores for table in (rows, merged))
    pd.testing.assert_frame_equal(one, other)


def test_every_engine_scores_alike(published, customers, spend, elsewhere):
    tables = customers[:300], elsewhere(customers[:300])
    one, other = (clv.holdout(published["BG/NBD"], table, spend=spend).scores for table in tables)
    pd.testing.assert_frame_equal(one, other)


def test_memory_does_not_follow_customers_by_draws():
    table = clv.ParetoNBD().simulate(8000, np.linspace(20, 40, 8000), holdout=4, seed=1, **KNOWN)
    fit = clv.ParetoNBD().with_parameters(**KNOWN)
    tracemalloc.start()
    clv.holdout(fit, table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * 8000 * 4000 * 8 + 50e6 * max(CORES - 2, 0)


def test_opportunities_are_checked_too():
    known, model = {"alpha": 1.2, "beta": 0.75, "gamma": 0.66, "delta": 2.8}, clv.BetaGeoBetaBinomial()
    table = model.simulate(20_000, np.resize([3, 6], 20_000), holdout=5, seed=1, **known)
    fit = model.with_parameters(**known)
    np.testing.assert_allclose(clv.holdout(fit, table).pit(), 0.1, atol=0.01)
    counts = clv.frequency_test(fit, table).counts
    assert counts.index[-1] == "6+"
    assert (abs(counts["observed"] - counts["expected"]) < 3.5 * counts["expected"] ** 0.5).all()


def test_expected_frequencies_and_sales_match_a_simulation_with_covariates_and_nonbuyers():
    model = clv.ModifiedBetaGeoNBD(covariates={"purchase": "member"}, nonbuyers=True)
    known = {"r": 2, "alpha": 60, "a": 1, "b": 4, "nonbuyer_share": 0.3, "purchase_coefficients": {"member": 0.5}}
    firsts = pd.DataFrame({"first_date": np.resize(pd.date_range("2023-01-01", periods=60), 30_000)})
    log = model.simulate_log(firsts.assign(member=firsts.index % 7 == 0), "2024-06-30", seed=1, **known)
    table = clv.summarize(log, end="2023-12-31", holdout_end="2024-06-30", keep="member")
    fit = model.with_parameters(unit="week", **known)
    assert clv.frequency_test(fit, table).chi_square < 20
    periods = clv.tracking(fit, table, log, "60 days")
    assert periods["days"].tolist() == [5, *[60] * 9, 2]
    np.testing.assert_allclose(periods["expected"][1:-1], periods["actual"][1:-1], rtol=0.07)
    np.testing.assert_allclose(periods["forecast"][7:-1], periods["actual"][7:-1], rtol=0.07)
    assert periods["forecast"][:7].isna().all()


def test_refusals(published, customers, cdnow, spend):
    fit = published["BG/NBD"]
    cases = {
        "no column 'holdout_frequency'": lambda: clv.holdout(fit, customers.drop(columns="holdout_frequency")),
        "'holdout_T' differs": lambda: clv.holdout(fit, customers.assign(holdout_T=customers["T"])),
        "no column 'holdout_spend'": lambda: clv.holdout(fit, customers.drop(columns="holdout_spend"), spend=spend),
        "purchase or retention model": lambda: clv.holdout(spend, customers),
        "fit of a GammaGamma": lambda: clv.holdout(fit, customers, spend=fit),
        "between 0 and 1": lambda: clv.holdout(fit, customers, prob=90),
        "summarised from": lambda: clv.holdout(fit, customers[:100], log=cdnow),
        "at least a day": lambda: clv.tracking(fit, customers, cdnow, 0),
        "from 1 to 50": lambda: clv.frequency_test(fit, customers, top=10**9),
    }
    for cause, call in cases.items():
        with pytest.raises(ValueError, match=cause):
            call()


def test_reliability_passes_the_true_model_and_catches_one_that_writes_customers_off():
    values = {"r": 0.9, "alpha": 5, "s": 0.7, "beta": 30}
    table = clv.ParetoNBD().simulate(20_000, 40, holdout=40, seed=1, unit="week", **values)
    fits = [clv.ParetoNBD().with_parameters(unit="week", **values | change) for change in ({}, {"s": 3, "beta": 10})]
    right, wrong = (clv.holdout(fit, table).reliability for fit in fits)
    assert right.chance_gap < 0.012 < 0.1 < wrong.chance_gap
    assert right.undead == 0 < 5 < wrong.undead
    assert "too low" in wrong.verdict

    chance = 1 - fits[0].purchase_probability(table, 40, 0).mean().values
    assert right.groups.bought.iloc[-1] == pytest.approx(
        (table.holdout_frequency.iloc[chance.argsort()[-2000:]] > 0).mean()
    )
    assert right.groups.customers.tolist() == pytest.approx([2000] * 10)
    points = clv.plots.reliability(clv.holdout(fits[0], table[:500]), ax=Figure().subplots()).containers[0].lines[0]
    assert len(points.get_xdata()) == 10


def test_the_totals_that_share_a_simulation_are_each_forecasts_own():
    dates = {"end": "1997-09-30", "holdout_end": "1998-06-30"}
    study = clv.analyze(clv.datasets.cdnow(), model=clv.BetaGeoNBD(), spend=clv.GammaGamma(), draws=50, seed=1, **dates)
    held = HeldOut.read(study.fit, study.customers, study.spend.needed_columns)
    for target in held.simulated(held.targets(study.spend, None))[:2]:
        np.testing.assert_allclose(target.totals(), target.forecast.total(), rtol=1e-12)
