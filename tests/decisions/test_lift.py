import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesclv as clv
from bayesclv.business.treatment_effect import effect_on_the_treated
from bayesclv.data.experiments import experiment_of
from bayesclv.data.orders import orders_of

WINDOW = {"start": "1997-10-01", "end": "1997-12-31"}


@pytest.fixture(scope="module")
def log():
    return clv.datasets.cdnow()[["customer_id", "date", "amount"]]


@pytest.fixture(scope="module")
def groups(log):
    ids = np.random.default_rng(1).permutation(log["customer_id"].unique())
    return {"treated": ids[:1200], "control": ids[1200:]}


def with_extra_orders(log, buyers):
    return pd.concat([log, pd.DataFrame({"customer_id": buyers, "date": pd.Timestamp("1997-11-15"), "amount": 50.0})])


@pytest.mark.parametrize("forecast", ["right", "reversed", "noise"])
@pytest.mark.parametrize("share", [0.5, 0.85])
def test_the_estimate_is_unbiased_and_its_interval_holds_whatever_the_forecast(forecast, share):
    rng = np.random.default_rng(2)
    errors, scales, plain = [], [], []
    for _ in range(400):
        rate, is_treated = rng.gamma(0.6, 4, 600), rng.random(600) < share
        extra = rng.poisson(0.3 * rate) * is_treated
        outcome = rng.poisson(rate) + extra
        predictor = {"right": rate, "reversed": 1 / (1 + rate), "noise": rng.lognormal(0, 1, 600)}[forecast]
        effect = effect_on_the_treated(outcome, is_treated, predictor[:, None])
        errors.append(effect.mean - extra.sum())
        scales.append(effect.scale)
        plain.append(effect_on_the_treated(outcome, is_treated, np.zeros((600, 0))).scale)
    assert abs(np.mean(errors)) < 0.2 * np.std(errors)
    assert 0.86 < np.mean(np.abs(errors) < 1.645 * np.array(scales)) < 0.99
    assert np.mean(scales) / np.mean(plain) < (0.55 if forecast == "right" else 1.03)


def test_without_predictors_it_is_the_difference_in_means():
    outcome, is_treated = np.arange(40.0) ** 2, np.arange(40) % 4 == 0
    effect = effect_on_the_treated(outcome, is_treated, np.zeros((40, 0)))
    assert effect.mean == pytest.approx(10 * (outcome[is_treated].mean() - outcome[~is_treated].mean()))


def test_ids_from_another_list_are_spelled_as_in_the_log(log, groups):
    log = log.assign(customer_id=log["customer_id"].map("{}@example.com".format))
    treated, control = ([f"{one}@example.com" for one in ids] for ids in groups.values())
    treated = [f" {one.upper()}" for one in treated[:600]] + treated[600:]
    found = experiment_of(orders_of(log), treated, control, 10135, 10226)  # the days of WINDOW
    bought = log[log["date"].between(*WINDOW.values()) & ~log["customer_id"].isin(control)]
    assert found.totals(10135, 10226)["revenue"][found.is_treated].sum() == pytest.approx(bought["amount"].sum())

    offers = pd.DataFrame({"customer_id": treated, "date": "1997-10-01", "offer": 1})
    assert (clv.with_changes(log.drop_duplicates("customer_id"), offers)["offer"] != "0").sum() == 1200


def test_orders_added_to_the_treated_are_the_lift(log, groups):
    quiet = np.setdiff1d(groups["treated"], log["customer_id"][log["date"] == "1997-11-15"])[:300]
    before, after = (
        clv.lift(one, **groups, **WINDOW, horizon="3 months", seed=1) for one in (log, with_extra_orders(log, quiet))
    )
    assert float(after.purchases.mean() - before.purchases.mean()) == pytest.approx(300, abs=1)
    assert float(after.revenue.mean() - before.revenue.mean()) == pytest.approx(300 * 50, rel=0.01)
    assert after.observed["purchases"] - before.observed["purchases"] == 300
    assert after.summary().loc["purchases", "chance_of_gain"] > 0.99
    # The log shows the whole horizon, in which nothing changed.
    np.testing.assert_allclose(after.future_value, before.future_value)


def test_a_campaign_that_has_just_ended_may_or_may_not_last(log, groups):
    ended = with_extra_orders(log[log["date"] <= WINDOW["end"]], groups["treated"][:600])
    future = clv.lift(ended, **groups, **WINDOW, seed=1).future_value
    low, high = np.quantile(future, [0.25, 0.75])
    assert abs(low) < 0.1 * high
    assert high > 10_000


def test_any_library_and_any_spelling_of_the_ids_give_the_same(log, groups):
    plain = log.drop(columns="amount")
    spelt = {"treated": pl.Series(groups["treated"]).cast(pl.String), "control": set(groups["control"] * 1.0)}
    one, other = (
        clv.lift(plain, **groups, **WINDOW, seed=1),
        clv.lift(pl.from_pandas(plain).lazy(), **spelt, **WINDOW, seed=1),
    )
    np.testing.assert_allclose(one.purchases, other.purchases, atol=0.01)
    assert one.revenue is None
    assert list(one.summary().index) == ["purchases"]


def test_a_campaign_for_people_who_had_never_bought_needs_no_forecast():
    log = pd.DataFrame({"customer_id": [*range(60), *range(100, 120)], "date": "2025-03-05", "amount": 10.0})
    with pytest.warns(clv.Notice, match="buying nothing|no future value"):
        found = clv.lift(log, treated=range(100), control=range(100, 200), start="2025-03-01", end="2025-03-05", seed=1)
    assert float(found.purchases.mean()) == pytest.approx(40, abs=0.5)
    assert found.future_value is None


@pytest.mark.parametrize(
    ("typo", "message"),
    [({"date": pd.Timestamp("2008-06-01")}, "all but stops on 1998-06-30"), ({"amount": 5e6}, "seems to be mistyped")],
)
def test_a_mistyped_row_is_refused(log, groups, typo, message):
    stray = pd.DataFrame([{"customer_id": 1, "date": pd.Timestamp("1997-11-15"), "amount": 50.0} | typo])
    with pytest.raises(ValueError, match=message):
        clv.lift(pd.concat([log, stray]), **groups, **WINDOW)


def test_groups_that_differed_beforehand_are_refused(log):
    past = log[log["date"] < WINDOW["start"]].groupby("customer_id").size()
    chosen = np.random.default_rng(1).random(len(past)) < np.where(past > 1, 0.6, 0.4)
    with pytest.raises(ValueError, match="differed before the campaign: the treated had a higher number of purchases"):
        clv.lift(log, treated=past.index[chosen], control=past.index[~chosen], **WINDOW)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"control": range(1, 2000)}, "treated and control share"),
        ({"control": [1, 2]}, "a comparison needs 10"),
        ({"treated": [f"c{n}" for n in range(50)]}, "None of the ids in treated="),
        ({"treated": "treated"}, "a list or one column"),
        ({"treated": [True, False] * 50}, "Give the customers' ids"),
        ({"end": "1997-01-01"}, "is before start"),
        ({"start": "2001-01-01", "end": "2001-02-01"}, "it has no order between"),
        ({"horizon": np.inf}, "needs a horizon"),
    ],
)
def test_bad_input_is_refused(log, groups, change, message):
    with pytest.raises(ValueError, match=message):
        clv.lift(log, **groups | WINDOW | change)
