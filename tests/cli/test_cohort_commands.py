import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import bayesclv as clv


def test_retention_projects_the_papers_curves_from_seven_years(run, tmp_path):
    clv.datasets.retention().head(8).to_csv(tmp_path / "curves.csv", index=False)
    assert "--size" in run("retention", "curves.csv").err
    done = run("retention", "curves.csv", "--size", 1000, "--horizon", "5 years", "--price", 10, "--save", "fit.nc")
    table = pd.read_csv(tmp_path / "retention.csv")
    year_12 = table.query("periods_ahead == 5").set_index("cohort")["share_active"]
    assert year_12.to_dict() == pytest.approx({"regular": 0.173, "high_end": 0.394}, abs=0.02)  # what happened
    value = float(re.search(r"Billings in the next 5 years +([\d,]+)", done.out)[1].replace(",", ""))
    assert value == pytest.approx(10 * table.query("periods_ahead > 0")["active"].sum(), rel=0.01)
    assert clv.load(tmp_path / "fit.nc").unit == "year"
    assert "holds a SubscriptionChurn" in run("score", "fit.nc", "curves.csv").err


def test_a_classic_model_can_be_named(run, tmp_path):
    done = run("retention", "--model", "sbg", "--price", 10, "--draws", 100, "--save", "fit.nc", "--report", "r.html")
    assert "shifted-beta-geometric" in done.out
    assert clv.load(tmp_path / "fit.nc").survival(3).sizes["cohort"] == 2
    assert "fitted again without the last 4 years" in (tmp_path / "r.html").read_text()


def test_mixed_plans_are_billed_and_reported_with_their_mrr(run, tmp_path):
    clv.datasets.subscribers(30, "2023-12-31").to_csv(tmp_path / "list.csv", index=False)
    done = run("retention", "list.csv", "--as-of", "2023-12-31", "--draws", 100, "--report", "r.html")
    later = clv.datasets.subscribers(30, "2024-12-31")
    actual = clv.analyze_subscriptions(later, as_of="2023-12-31", holdout_end="2024-12-31", draws=100, seed=1)
    table = pd.read_csv(tmp_path / "retention.csv")
    assert table["billings"].sum() == pytest.approx(actual.holdout().scores["actual"]["billings"], rel=0.15), done.err
    mrr = float(re.search(r"MRR in 12 months, known subscribers +([\d,]+)", done.out)[1].replace(",", ""))
    assert mrr == pytest.approx(table.query("last_date == '2024-12-31'")["mrr"].sum(), rel=0.02)
    assert "The forecast runs from 2024-01-01 to 2024-12-31." in done.out
    assert "Do not rely" not in done.out or "should not be trusted" in done.err
    whole = re.search(r"MRR in 12 months, whole business +[\d,]+ +([\d,]+) to ([\d,]+)", done.out)
    lower, upper = (float(end.replace(",", "")) for end in whole.groups())
    active = later[~(later["end"] <= "2024-12-31")]
    assert mrr < lower < (active["price"] / np.where(active["interval"] == "year", 12, 1)).sum() < upper
    assert "MRR, whole business" in done.out.partition("A test on")[2]
    assert "won and lost" in (tmp_path / "r.html").read_text()


def test_the_bundled_curves_say_that_their_size_is_notional(run):
    done = run("retention", "--draws", 100)
    assert "notional" in done.err
    assert "A test on the last 4 years" in done.out
    assert "2,000 subscribers in 2 cohorts, with 567 still active" in done.out


def test_a_list_that_ends_mid_month_is_forecast_and_checked(run, tmp_path):
    rng = np.random.default_rng(1)
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 600), unit="D")
    end = pd.Series(start + pd.to_timedelta(30 * rng.geometric(rng.beta(2, 8, 600)).clip(max=99), unit="D"))
    end = end.where(end <= "2024-12-15")
    people = pd.DataFrame({"customer_id": range(600), "start": start, "end": end, "fee": 9.5, "currency": "eur"})
    people.to_csv(tmp_path / "list.csv", index=False)
    done = run("retention", "list.csv", "--as-of", "2024-12-15", "--price", "fee", "--draws", 100, "--report", "r.html")
    assert f"600 subscribers in 10 cohorts, with {end.isna().sum()} still active" in done.out, done.err
    page = (tmp_path / "r.html").read_text()
    assert "fitted again without the last 3 months" in page
    assert "Subscribers at risk" in page
    assert "MRR in 12 months (EUR)" in done.out
    assert "Subscribers yet to join are not counted." in " ".join(done.out.split())  # nobody has since October


@pytest.mark.parametrize("options", [[], ["--model", "sbg", "--price", "price"]])
def test_prices_in_several_currencies_are_not_added_up(run, tmp_path, options):
    people = clv.datasets.subscribers(10, "2023-12-31").query("interval == 'month'")
    people.assign(Currency=np.resize(["usd", "JPY"], len(people))).to_csv(tmp_path / "list.csv", index=False)
    done = run("retention", "list.csv", "--as-of", "2023-12-31", *options)
    assert done.status == 1
    assert "cannot be added up: JPY, USD" in done.err


def test_a_triangle_without_its_newest_cohort_forecasts_nobody_new(run, tmp_path):
    (tmp_path / "t.csv").write_text(
        "cohort,0,1,2,3\n2024-01,500,390,340,305\n2024-02,450,360,310,\n2024-03,520,400,,\n"
    )
    done = run("retention", "t.csv", "--draws", 100, "--save", "fit.nc")
    assert "Still active in 12 months" in done.out
    assert "whole business" not in done.out
    study = clv.analyze_subscriptions(clv.read_table(tmp_path / "t.csv"), model=clv.load(tmp_path / "fit.nc"))
    with pytest.raises(ValueError, match="how many joined in its last month"):
        study.active(6, new_subscribers=True)


def test_cohort_labels_stay_text_in_pictures(run, tmp_path):
    (tmp_path / "t.csv").write_text("cohort,0,1,2\n<b>$x$</b>,500,350,290\n=A1\x07,400,290,\n")
    done = run("retention", "t.csv", "--draws", 100, "--report", "r.html")
    page = (tmp_path / "r.html").read_text()
    survival = base64.b64decode(re.search(r'base64,([^"]+)" alt="Some of the cohorts', page)[1])
    assert {"<b>$x$</b>", r"=A1\x07"} <= set(ElementTree.fromstring(survival).itertext())
    assert "<b>$x$" not in page
    assert "too short to check" in page
    assert "\x07" not in done.out


def test_units_forecasts_cdnow_as_the_text_does(run, tmp_path):
    done = run("units", "--draws", 200, "--report", "u.html")
    assert "The forecast runs from 1997-03-26 to 1998-06-30." in done.out
    table = pd.read_csv(tmp_path / "units.csv")
    assert table["week"].tolist() == list(range(1, 79))
    assert table["repeat"].sum() == pytest.approx(112_634, rel=0.04)  # the text's forecast; 115,016 were sold
    assert table["cumulative"].iloc[-1] == pytest.approx(table["trial"].sum() + table["repeat"].sum())
    assert f"<td>{table.query('is_forecast')['actual'].sum():,.0f}</td>" in (tmp_path / "u.html").read_text()


def test_a_weekly_table_gives_the_forecast_of_its_log(run, tmp_path):
    log = clv.datasets.cdnow()
    log.to_csv(tmp_path / "log.csv", index=False)
    clv.weekly_units(log, weeks=9).to_csv(tmp_path / "weeks.csv", index=False)
    question = ["--through", 20, "--future-triers", 50, "--draws", 100]
    run("units", "log.csv", "--weeks", 9, *question, "-o", "a.csv")
    done = run("units", "weeks.csv", *question, "-o", "b.csv", "--report", "u.html")
    from_log, from_table = (pd.read_csv(tmp_path / name) for name in ("a.csv", "b.csv"))
    pd.testing.assert_frame_equal(from_log.drop(columns=["first_date", "actual"]), from_table)
    assert from_table["trial"].iloc[-1] > 50
    assert "A test on weeks 7 to 9" in done.out
    assert "Weekly buyers, added up" in (tmp_path / "u.html").read_text()
