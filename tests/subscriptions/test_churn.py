"""The model of churn finds what was simulated, and its checks score what happened."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import betaln

import bayesclv as clv
from bayesclv.models.subscriptions.model import log_beta_binomial

pytestmark = pytest.mark.filterwarnings("ignore::bayesclv.Notice")


@pytest.mark.parametrize(
    ("odds", "sd", "facing", "leaving"), [(0.1, 0.04, 900, 70), (3, 0.5, 4, 4), (1e-3, 0.01, 1e6, 0)]
)
def test_the_likelihood_is_beta_binomial(odds, sd, facing, leaving):
    a, b = (1 + odds) / sd**2, (1 + 1 / odds) / sd**2
    coefficient = -np.log(facing + 1) - betaln(leaving + 1, facing - leaving + 1)
    found = log_beta_binomial(*np.array([[odds], [sd], [facing], [leaving]], float)) + coefficient
    assert found.item() == pytest.approx(stats.betabinom.logpmf(leaving, facing, a, b), rel=1e-6)


def test_a_spike_an_event_and_a_covariate_are_found():
    rng, rows = np.random.default_rng(1), []
    for cohort, month in enumerate(pd.period_range("2022-01", "2024-06", freq="M")):
        for is_student in (0, 1):
            left = 2000
            for age in range(1, 30 - cohort):
                odds = 0.8 / (4 + age) * np.exp(0.4 * is_student + 1.0 * (age == 12) + 0.7 * (cohort + age in (14, 22)))
                gone = rng.binomial(left, odds / (1 + odds))
                rows.append((str(month), is_student, age - 1, True, gone))
                left -= gone
            rows.append((str(month), is_student, 29 - cohort, False, left))
    table = pd.DataFrame(rows, columns=["cohort", "student", "renewals", "churned", "count"]).assign(unit="month")
    days = pd.date_range("2022-01-01", "2024-12-31")
    events = pd.DataFrame({"date": days, "rise": 1 * days.strftime("%Y-%m").isin(["2023-03", "2023-11", "2024-09"])})
    model = clv.SubscriptionChurn(calendar=clv.Calendar(covariates=events), covariates="student")
    study = clv.analyze_subscriptions(table, model=model, draws=100, seed=1)
    means = study.fit.summary()["mean"]
    assert means["calendar_coefficients[rise]"] == pytest.approx(0.7, abs=0.1)
    assert means["churn_coefficients[student]"] == pytest.approx(0.4, abs=0.05)
    churn = study.fit.churn_by_age(13).mean(["chain", "draw"]).to_numpy()[0]
    odds = churn / (1 - churn)
    assert np.log(odds[11] / np.sqrt(odds[10] * odds[12])) == pytest.approx(1, abs=0.15)
    churned = -study.active(6).movements("month").sel(movement="churned").mean(["chain", "draw"])
    assert churned[2] / np.sqrt(churned[1] * churned[3]) == pytest.approx(np.exp(0.7), rel=0.15)


def test_a_holdout_scores_what_the_same_people_did(business):
    options = {"as_of": "2023-12-31", "draws": 100, "seed": 1}
    study = clv.analyze_subscriptions(business, holdout_end="2024-05-31", **options)
    scores = study.holdout().scores
    known = business[business["customer_id"].isin(business.query("start <= '2023-12-31'")["customer_id"])]
    active = known[(known["start"] <= "2024-05-31") & ~(known["end"] <= "2024-05-31")]
    billed = 0
    for interval, spells in known.groupby("interval"):
        for months in range(0, 48, 12 if interval == "year" else 1):
            day = spells["start"] + pd.DateOffset(months=months)
            billed += spells["price"][day.between("2024-01-01", "2024-05-31") & ~(spells["end"] <= day)].sum()
    mrr = (active["price"] / np.where(active["interval"] == "year", 12, 1)).sum()
    assert scores["actual"][["active", "billings", "mrr"]].tolist() == pytest.approx([len(active), billed, mrr])
    assert (abs(scores["forecast"] - scores["actual"]) < scores["upper"] - scores["lower"]).all()
    # Nothing after as_of reaches the fit, and a backtest at that date is the same check.
    again = clv.backtest(business, ends="2023-12-31", horizon="5 months", draws=100, seed=1, method="auto")
    np.testing.assert_allclose(again["forecast"], scores["forecast"])


def test_a_saved_fit_gives_the_same_answers(study, business, tmp_path):
    study.fit.save(tmp_path / "fit.nc")
    again = clv.analyze_subscriptions(business, as_of="2024-06-20", model=clv.load(tmp_path / "fit.nc"), seed=1)
    np.testing.assert_allclose(again.value(12).total(), study.value(12).total())


def test_a_saved_study_gives_the_same_answers_and_fits_nothing(study, business, tmp_path, monkeypatch):
    study.save(tmp_path / "study.nc")
    saved = clv.load(tmp_path / "study.nc")
    with pytest.raises(AttributeError, match=r"study\.update\(table\)"):
        saved.value(12)
    monkeypatch.setattr(clv.SubscriptionChurn, "fit", None)
    again = saved.update(business, as_of="2024-06-20", keep="channel")
    np.testing.assert_allclose(again.value(12).total("channel"), study.value(12).total("channel"))

    newer = clv.datasets.subscribers(40, "2024-09-30")
    later = again.update(newer, as_of="2024-09-30")
    active = (~(newer["end"] <= "2024-09-30")).sum()
    assert later.subscribers["active"].sum() == active
    assert 0.9 * active < later.active(1).total().mean() < 1.05 * active


def test_the_pictures_show_the_studys_numbers(study):
    matplotlib.use("agg")
    mrr = study.mrr(6, new_subscribers=True)
    forecast, so_far = clv.plots.subscribers(study, mrr).lines
    assert so_far.get_ydata()[-1] == pytest.approx(forecast.get_ydata()[0])
    assert forecast.get_ydata()[-1] == pytest.approx(mrr.total().mean())
    bars = sum(bar.get_height() for bar in clv.plots.movements(study, mrr).patches)
    assert bars == pytest.approx(forecast.get_ydata()[-1] - forecast.get_ydata()[0])
    assert len(clv.plots.churn_by_age(study).get_legend().get_texts()) == 2
    matplotlib.pyplot.close("all")
