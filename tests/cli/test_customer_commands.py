import re

import arviz as az
import numpy as np
import pandas as pd
import pytest

import bayesclv as clv
from bayesclv.forecast import budgets
from bayesclv.inference.diagnostics import Diagnostics

SAME_QUESTION = ["--end", "1997-12-31", "--discount", "0.1", "--margin", "30%"]


def written(done, name="forecast.csv"):
    return pd.read_csv(done.folder / name, dtype={"customer_id": str, "rfm": str})


@pytest.mark.filterwarnings("ignore::bayesclv.Notice")
def test_the_table_holds_the_librarys_forecast_and_the_logs_history(forecast, orders):
    table = written(forecast)
    table = table.set_index(table["customer_id"].str.removeprefix("'"))
    study = clv.analyze(clv.read_log(forecast.folder / "orders.csv"), end="1997-12-31", draws=150, seed=1)
    value = study.value("12 months", 0.1, 0.3).summary().set_index("customer_id").loc[table.index]
    np.testing.assert_allclose(table[["value", "value_lower", "value_upper"]], value, atol=1e-6)

    past = orders.query("date <= '1997-12-31'").groupby("customer_id")
    assert table["past_purchases"].to_dict() == past["date"].nunique().to_dict()
    assert table["last_purchase"].to_dict() == past["date"].max().astype(str).to_dict()
    assert table["past_spend"].to_dict() == pytest.approx(past["amount"].sum().to_dict())
    assert table["value"].is_monotonic_decreasing


def test_printed_totals_are_the_sums_of_the_table(forecast):
    table = written(forecast)
    for label, column in (("Still active", "p_alive"), ("Purchases in", "purchases"), ("Value in", "value")):
        line = next(line for line in forecast.out.splitlines() if line.strip().startswith(label))
        mean, lower, _, upper = line.replace(",", "").split()[-4:]
        assert float(mean) == pytest.approx(table[column].sum(), abs=(float(upper) - float(lower)) / 20)
        assert float(lower) < float(mean) < float(upper)


def test_ids_stay_text_in_the_terminal_and_in_csv(forecast):
    assert "\x1b" not in forecast.out
    assert {"'=1+1", "'@SUM(A1)", "007", "Zoë; -2"} <= set(written(forecast)["customer_id"])


def test_score_repeats_the_forecast_and_parquet_keeps_ids(forecast, run, odd_ids):
    done = run("score", forecast.folder / "fit.nc", forecast.folder / "orders.csv", *SAME_QUESTION, "-o", "s.parquet")
    scores, table = pd.read_parquet(done.folder / "s.parquet"), written(forecast)
    np.testing.assert_allclose(scores.loc[:, "p_alive":"value_upper"], table.loc[:, "p_alive":"value_upper"], atol=1e-6)
    assert set(odd_ids) <= set(scores["customer_id"])


def test_score_checks_the_saved_fit_on_what_happened_since(forecast, run, orders):
    done = run("score", forecast.folder / "fit.nc", forecast.folder / "orders.csv", "--report", "page.html")
    later = orders.query("date > '1997-12-31'").drop_duplicates(["customer_id", "date"])
    page = (done.folder / "page.html").read_text()
    assert "178 days that followed" in page
    assert '<p class="alert">A refit is due' in page
    assert "A test on 1998-01-01 to 1998-06-27" in done.out
    assert f"<td>{len(later)}</td>" in page
    assert done.err.count("Observation ends on 1998-06-27, the log's last day. Set --end if") == 1


def test_the_saved_fit_opens_in_the_library_and_in_arviz(forecast):
    assert isinstance(clv.load(forecast.folder / "fit.nc").model, clv.Ensemble)
    assert az.from_netcdf(forecast.folder / "fit.nc")["posterior"]["ModifiedBetaGeoNBD.r"].shape == (4, 150)


def test_a_short_log_without_amounts_gets_purchases_and_no_check(run, orders, tmp_path):
    orders[["customer_id", "date"]].query("date < '1997-03-01'").to_csv(tmp_path / "log.csv", index=False)
    done = run("forecast", "log.csv", "--draws", 50, "--horizon", "4 weeks", "--report", "page.html")
    assert "Purchases in the next 4 weeks" in done.out
    assert "value" not in written(done)
    page = (tmp_path / "page.html").read_text()
    assert "too short to check" in page
    assert '<p class="alert">These data do not determine dropout' in page


def test_a_fit_that_did_not_settle_is_flagged_in_plain_words(forecast, run, tmp_path, monkeypatch):
    monkeypatch.setattr(Diagnostics, "problems", ["its chains disagree"])
    done = run(
        "score", forecast.folder / "fit.nc", forecast.folder / "orders.csv", *SAME_QUESTION, "--report", "p.html"
    )
    for text in (done.out, (tmp_path / "p.html").read_text()):
        assert "Do not rely on these figures" in text
        assert "chains" not in text
    assert "Do not rely" not in forecast.out


def test_a_large_base_uses_fewer_draws_for_the_same_answer(forecast, run, monkeypatch):
    monkeypatch.setattr(budgets, "REPORT", budgets.Budget(30_000, 10, 1000))
    done = run("score", forecast.folder / "fit.nc", forecast.folder / "orders.csv", *SAME_QUESTION)
    assert "draws" not in done.err
    assert written(done, "scores.csv")["value"].sum() == pytest.approx(written(forecast)["value"].sum(), rel=0.15)


def test_a_missed_test_is_said_in_the_terminal_without_a_report(forecast, run, tmp_path, orders):
    later = orders.query("date > '1997-12-31'")
    rush = [later.assign(date=later["date"] + pd.Timedelta(days=days)) for days in (1, 2)]
    pd.concat([orders, *rush]).assign(currency="eur").to_csv(tmp_path / "rush.csv", index=False)
    done = run("score", forecast.folder / "fit.nc", "rush.csv")
    assert re.search(r"Revenue \(EUR\) .* missed, \d+% too low", done.out), done.err
    assert "The model missed in a test" in done.out
    assert not re.search("sampler|R-hat|draws", done.out + done.err)


def test_a_workbook_has_a_sheet_for_each_table_with_the_figures_of_the_csv(forecast, run, tmp_path, odd_ids):
    run("forecast", forecast.folder / "orders.csv", *SAME_QUESTION, "--draws", 150, "-o", "f.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["f.xlsx"]
    sheets = pd.read_excel(tmp_path / "f.xlsx", None, dtype={"customer_id": object}, engine="calamine")
    assert list(sheets) == ["Customers", "By month", "Totals"]
    assert set(odd_ids) <= set(sheets["Customers"]["customer_id"])
    np.testing.assert_allclose(sheets["Customers"]["value"], written(forecast)["value"], atol=1e-6)
    np.testing.assert_allclose(sheets["By month"]["revenue"], written(forecast, "forecast-periods.csv")["revenue"])
    assert sheets["Totals"]["expected"][0] == pytest.approx(sheets["Customers"]["value"].sum())


def test_lifetime_value_exceeds_a_years(forecast, run):
    fit, log = forecast.folder / "fit.nc", forecast.folder / "orders.csv"
    done = run("score", fit, log, *SAME_QUESTION, "--horizon", "forever")
    assert "Value from now on" in done.out
    assert written(done, "scores.csv")["value"].sum() > 1.5 * written(forecast)["value"].sum()
