from functools import partial

import numpy as np
import pandas as pd
import pytest

import bayesclv as clv
from bayesclv.business import defaults
from bayesclv.forecast import budgets
from bayesclv.notices import recorded

QUICK = {"method": "laplace", "chains": 1, "draws": 100, "seed": 1}
FROM_THE_PAST = ["customers", "forecast", "lower", "upper", "naive"]


@pytest.fixture(scope="module")
def log(cdnow):
    return cdnow[cdnow["customer_id"] % 4 == 0]


def backtest(*arguments, **options):
    with recorded(silent=True):
        return clv.backtest(*arguments, **QUICK | options)


def test_it_scores_each_cut_off_as_a_holdout_would(log):
    models = {"plain": clv.BetaGeoNBD()}
    scores = backtest(log, ends=2, horizon=13, model=models, spend=clv.GammaGamma())
    assert scores["end"].astype(str).tolist() == ["1997-12-30"] * 2 + ["1998-03-31"] * 2
    assert scores["target"].tolist() == ["purchases", "revenue"] * 2
    later = log[log["date"] > "1998-03-31"]
    assert scores["actual"][2:].tolist() == pytest.approx(
        [later.groupby(["customer_id", "date"]).ngroups, later["amount"].sum()]
    )
    table = clv.summarize(log, end="1998-03-31", holdout_end="1998-06-30")
    with recorded(silent=True):
        check = clv.holdout(models["plain"].fit(table, **QUICK), table)
    pd.testing.assert_series_equal(scores.iloc[2, 4:], check.scores.iloc[0], check_names=False)


def test_it_does_not_speak_of_its_draws(log, monkeypatch):
    monkeypatch.setattr(budgets, "ROW_STATISTICS", budgets.Budget(500, 250))  # as if the base were large
    with recorded(silent=True) as said:
        clv.backtest(log, ends=1, horizon=13, model=clv.BetaGeoNBD(), spend=False, **QUICK | {"draws": 300})
    assert not [message for message in said if "draws" in message]


def test_nothing_after_a_cut_off_reaches_its_fit(log):
    """With the default models, whose calendar effects read the log itself."""
    after = log["date"] > "1997-09-30"
    future = log[after].assign(amount=log["amount"] * 7 - 100, customer_id=log["customer_id"] + 4)
    changed = pd.concat([log[~after], future, future.assign(date=future["date"] + pd.Timedelta(days=3))])
    one, other = (backtest(orders, ends=["1997-09-30"], horizon="60 days") for orders in (log, changed))
    pd.testing.assert_frame_equal(one[FROM_THE_PAST], other[FROM_THE_PAST])
    assert (one["actual"] != other["actual"]).all()


def test_any_engine_and_any_names(log, elsewhere):
    options = {"ends": "1997-12-31", "horizon": "30 days", "model": clv.BetaGeoNBD(), "method": "map", "spend": False}
    renamed = log.rename(columns={"customer_id": "who", "date": "on"})
    pd.testing.assert_frame_equal(
        backtest(log, **options), backtest(elsewhere(renamed), customer="who", date="on", **options)
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ends": ["1998-06-01"]}, "not all in the log"),
        ({"ends": ["1996-06-01"]}, "Nothing has been observed"),
        ({"ends": 10**9}, "would fit"),
        ({"ends": []}, "empty"),
        ({"ends": ["soon"]}, "not a date"),
        ({"horizon": np.inf}, "shorter than the log"),
        ({"model": clv.GammaGamma()}, "such as ParetoNBD"),
        ({"model": clv.BetaGeoBetaBinomial()}, "opportunities"),
        ({"spend": clv.GammaGamma(), "amount": False}, "no amounts"),
    ],
)
def test_refusals(log, options, cause):
    with pytest.raises(ValueError, match=cause):
        clv.backtest(log, **{"horizon": "90 days"} | options)


def triangle(*cohorts):
    return clv.renewals_from_table(
        pd.DataFrame([dict(enumerate(active)) for active in cohorts]).reset_index(names="cohort")
    )


def test_a_split_table_is_the_triangle_as_it_stood():
    table = triangle([420, 280, 210, 168], [400, 270, 200], [300, 190], [100])
    split = clv.split_renewals(table, end=1)
    keys = ["cohort", "renewals", "churned"]
    earlier = triangle([420, 280], [400])
    pd.testing.assert_series_equal(split.groupby(keys)["count"].sum(), earlier.groupby(keys)["count"].sum())
    assert split["count"] @ split["holdout_active"] == 168 + 200
    assert split["count"] @ split["holdout_renewals"] == 210 + 168 + 270 + 200


def test_a_split_list_of_subscribers_is_the_list_as_it_stood():
    rng = np.random.default_rng(1)
    starts = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(365, size=3000), "D")
    people = pd.DataFrame({"start": starts, "end": starts + pd.to_timedelta(rng.geometric(1 / 300, 3000), "D")})
    with recorded(silent=True):
        now, then = (clv.renewals(people, as_of=day) for day in ("2023-12-31", "2023-08-31"))
        midway = clv.renewals(people, as_of="2023-12-15")
    split = clv.split_renewals(now, end=7)
    assert split["renewals"].tolist() == then["renewals"].tolist()
    assert split["churned"].tolist() == (then["churned"] & ~then["pending"]).tolist()
    with pytest.raises(ValueError, match="younger than their cohort"):
        clv.split_renewals(midway, end=7)


def test_a_retention_backtest_projects_the_papers_twelve_years():
    active = (clv.datasets.retention()["high_end"] * 10).round().astype(int).tolist()
    options = {"ends": [7], "horizon": 5, "method": "mle"}
    scores = backtest(triangle(active), **options).set_index("target")
    # Fader and Hardie (2007) fit alpha = 0.668 and beta = 3.806 to the first seven years.
    staying = np.cumprod([(3.806 + year - 1) / (0.668 + 3.806 + year - 1) for year in range(8, 13)])
    assert scores["actual"].tolist() == [394, sum(active[8:])]
    assert scores["forecast"].tolist() == pytest.approx([491 * staying[-1], 491 * staying.sum()], rel=1e-3)
    assert scores["naive"]["active"] == pytest.approx(491 * (1 - 509 / sum(active[:7])) ** 5)
    other = backtest(triangle([*active[:8], 5, 4, 3, 2, 1]), **options).set_index("target")
    pd.testing.assert_frame_equal(scores[["forecast", "naive"]], other[["forecast", "naive"]])


def test_cut_offs_are_not_counted_back_from_a_mistyped_date():
    log = clv.datasets.cdnow()
    log.loc[0, "date"] = pd.Timestamp("2008-06-01")
    with pytest.raises(ValueError, match="all but stops on 1998-06-30"):
        clv.backtest(log, horizon="90 days")


def test_a_large_base_is_fitted_on_a_sample_and_scored_whole(monkeypatch):
    run = partial(clv.backtest, clv.datasets.cdnow(), ends=1, horizon="90 days", draws=50, seed=1)
    whole, fitted, fit = run(), [], clv.GammaGamma.fit
    monkeypatch.setattr(defaults, "FITTED_CUSTOMERS", 1500)
    monkeypatch.setattr(
        clv.GammaGamma, "fit", lambda model, table, **options: fitted.append(len(table)) or fit(model, table, **options)
    )
    scores = run()
    assert fitted == [1500]
    assert scores["customers"].tolist() == [2357, 2357]
    assert scores["forecast"].to_numpy() == pytest.approx(whole["forecast"].to_numpy(), rel=0.12)
