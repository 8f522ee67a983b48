"""A study that is brought up to a newer log. The shop is simulated."""

import numpy as np
import pandas as pd
import pytest

import bayesclv as clv
from bayesclv.business.defaults import POINT_SPEND_MODEL, SPEND_MODEL

END, MODEL = pd.Timestamp("2024-12-31"), clv.ModifiedBetaGeoNBD(calendar=True)


def shop(later=1.0):
    """Its customers buy `later` times as fast after `END`."""
    rng = np.random.default_rng(1)
    first = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 800, 4000), "D")
    months = np.exp(np.cumsum(rng.normal(0, 0.08, 24)))

    def multiplier(dates):
        dates = pd.DatetimeIndex(dates)
        return months[np.clip((dates.year - 2023) * 12 + dates.month - 1, 0, 23)] * np.where(dates > END, later, 1)

    log = clv.ModifiedBetaGeoNBD().simulate_log(
        first, "2025-05-31", multiplier=multiplier, seed=1, r=1, alpha=8, a=0.5, b=6
    )
    return log.assign(amount=rng.gamma(4, 10, len(log)))


def analyzed(log, end, model=MODEL):
    return clv.analyze(log[log["date"] <= end], end=end, model=model, spend=POINT_SPEND_MODEL, seed=1, draws=300)


def total(study):
    return float(study.purchases("6 months").mean().sum())


@pytest.fixture(scope="module")
def study():
    return analyzed(shop(), END)


def test_a_week_on_it_agrees_with_a_refit_and_shows_who_moved(study, tmp_path):
    log, end = shop(), END + pd.Timedelta(days=7)
    study.save(tmp_path / "study.nc")
    newer = clv.load(tmp_path / "study.nc").update(log[log["date"] <= end], end=end)
    assert total(newer) == pytest.approx(total(analyzed(log, end)), rel=0.05)
    assert (newer.end, newer.refit_due) == (end, [])
    assert newer.size > study.size

    moved = newer.movers()
    assert len(moved) == study.size
    assert moved["change"].abs().is_monotonic_decreasing
    assert (moved["bought_since"][:20] > 0).all()
    before = study.value("12 months").mean().to_series().set_axis(study.customers["customer_id"])
    assert moved["value_before"].sum() == pytest.approx(before.sum(), rel=0.03)


@pytest.mark.filterwarnings("ignore::bayesclv.Notice")
def test_it_learns_a_slump_and_asks_for_a_refit(tmp_path):
    log, end, model = shop(later=0.5), "2025-03-15", clv.Ensemble([MODEL])
    study, known = analyzed(log, END, model), log[log["date"] <= end]
    with pytest.warns(clv.Notice, match=r"A refit is due: its customers' purchases came out \d\d% below"):
        newer = study.update(known, end=end)
    actual = log["customer_id"][log["date"] > end].isin(known["customer_id"]).sum()
    learnt, unaware = (fit.purchases(newer.customers, "77 days").mean().sum() for fit in (newer.fit, study.fit))
    assert abs(learnt - actual) < 0.6 * (unaware - actual)  # part of a slump is always taken to be passing
    months = newer.fit.multiplier(0).mean(["chain", "draw"])
    assert float(months.sel(month="2025-02-01") / months.sel(month="2024-12-01")) == pytest.approx(0.5, abs=0.08)

    # Every update starts from the fit, so neither a step between nor saving changes anything.
    study.update(known[known["date"] <= "2025-01-20"]).save(tmp_path / "study.nc")
    assert total(clv.load(tmp_path / "study.nc").update(known, end=end)) == pytest.approx(total(newer), rel=1e-9)
    assert total(study.update(known[known["date"] <= "2025-01-20"]).update(known, end=end)) == total(newer)


@pytest.mark.filterwarnings("ignore::bayesclv.Notice")
def test_age_and_new_prices_are_reasons_to_refit(study):
    log = shop()
    reasons = study.update(log.assign(amount=log["amount"] * np.where(log["date"] > END, 1.4, 1))).refit_due
    assert reasons[0] == "the fit is 151 days old"
    assert "spend per purchase came out" in reasons[-1]


@pytest.mark.filterwarnings("ignore::bayesclv.Notice")
def test_it_learns_new_prices(tmp_path):
    def spend(study):
        return float(study.spend.spend(study.customers).mean().mean())

    log = shop()
    study = clv.analyze(log[log["date"] <= END], end=END, model=MODEL, spend=SPEND_MODEL, seed=1, draws=100)
    dearer = log.assign(amount=log["amount"] * np.where(log["date"] > END, 1.3, 1))
    newer = study.update(dearer)
    assert spend(study.update(log)) == pytest.approx(40, rel=0.03)
    assert spend(newer) == pytest.approx(1.3 * 40, rel=0.03)
    # Those who have bought since are worth no more for having paid the new prices.
    bought = newer.customers["customer_id"].isin(log["customer_id"][log["date"] > END]).to_numpy()
    means = newer.spend.spend(newer.customers).mean().to_numpy()
    assert means[bought].mean() == pytest.approx(means[~bought].mean(), rel=0.02)
    newer.save(tmp_path / "study.nc")
    assert spend(clv.load(tmp_path / "study.nc").update(dearer)) == pytest.approx(spend(newer), rel=1e-9)


def test_the_same_log_gives_the_same_study_and_a_part_of_it_is_refused(study):
    log = shop()
    assert total(study.update(log[log["date"] <= END], end=END)) == total(study)
    with pytest.raises(ValueError, match="whole history"):
        study.update(log[log["date"] > END])
    with pytest.raises(ValueError, match="has seen a newer log"):
        study.movers()
