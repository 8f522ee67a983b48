import datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import bayesclv as clv
from bayesclv.data import grouping
from bayesclv.data.log import daily_totals, purchase_days
from bayesclv.notices import recorded

pytestmark = pytest.mark.filterwarnings("ignore::bayesclv.Notice")

SPLIT = {"end": "2024-02-15", "holdout_end": "2024-03-20"}
BOUNDARIES = """id,date,amount A,2024-01-01T10:00,10 A,2024-01-15T10:00,20 A,2024-01-31T17:00,40 A,2024-02-01T00:00,6
    A,2024-02-01T12:00,14 A,2024-03-10T21:00,50 A,2024-03-11T00:00,999 B,2024-01-20T09:00,12 C,2024-02-05T09:00,30
    C,2024-02-20T09:00,30"""
QUIET = "id,date,amount A,2023-01-02,10 A,2023-01-09,10 A,2023-01-16,10 B,2023-01-23,10"
DAY_FIRST = "id,date,amount A,28/11/2023,10 A,05/12/2023,20 A,03/02/2024,40 B,04/01/2024,15"


def histories(table):
    rows = table.set_index("customer_id")[["frequency", "recency", "T", "monetary_value"]]
    return {name: pytest.approx(tuple(row)) for name, row in rows.iterrows()}


@pytest.fixture(scope="module")
def messy_log():
    """Several orders a day, refunds, free orders, guests and a covariate that changes."""
    rng = np.random.default_rng(1)
    size = 900
    return pd.DataFrame(
        {
            "customer_id": rng.choice([None, *(f"c{i}" for i in range(150))], size),
            "date": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(0, 30, size) * 72 + rng.integers(0, 24, size), "h"),
            "amount": rng.choice([-20.0, -5.0, 0.0, 5.0, 20.0, 32.5], size),
            "channel": rng.choice(["web", "shop", "phone"], size),
        }
    )


def by_plain_loops(log):
    end, holdout_end = (datetime.date.fromisoformat(day) for day in SPLIT.values())
    for name, orders in log.dropna().groupby("customer_id"):
        days = dict(list(orders.groupby(orders["date"].dt.date)))
        net = {day: rows["amount"].sum() for day, rows in days.items()}
        bought = [day for day in days if net[day] > 0 or (days[day]["amount"] == 0).all()]
        if not (before := [day for day in bought if day <= end]):
            continue
        yield {
            "customer_id": name,
            "frequency": len(before) - 1,
            "recency": (before[-1] - before[0]).days / 7,
            "T": (end - before[0]).days / 7,
            "monetary_value": np.mean([net[day] for day in before[1:]] or [0.0]),
            "unit": "week",
            "first_date": np.datetime64(before[0], "us"),
            "first_amount": net[before[0]],
            "paid_repeats": sum(net[day] > 0 for day in before[1:]),
            "refunds": -sum(min(net[day], 0.0) for day in days if day <= end),
            "channel": days[before[0]]["channel"].min(),
            "holdout_frequency": sum(end < day <= holdout_end for day in bought),
            "holdout_T": 34 / 7,
            "holdout_spend": sum(net[day] for day in days if end < day <= holdout_end),
        }


def test_every_engine_agrees_with_plain_loops(engine, collected, messy_log):
    log = engine(messy_log)
    table = clv.summarize(log, keep=["channel"], **SPLIT)
    assert type(table) is type(log)
    assert_frame_equal(collected(table), pd.DataFrame(by_plain_loops(messy_log)))


def test_spark_agrees_with_plain_loops(spark, collected, messy_log):
    spelled = messy_log.assign(
        date=messy_log["date"].dt.strftime("%d %b %Y %H:%M"), amount=messy_log["amount"].map("${:.2f}".format)
    )
    log = spark.createDataFrame(pa.table(spelled.rename(columns={"date": "Order.Date"})))
    table = clv.summarize(log, keep=["channel"], **SPLIT)
    assert type(table) is type(log)
    assert_frame_equal(collected(table), pd.DataFrame(by_plain_loops(messy_log)))


def test_spark_gives_the_same_daily_totals(spark, messy_log):
    assert_frame_equal(daily_totals(spark.createDataFrame(pa.table(messy_log))), daily_totals(messy_log))


def test_daily_totals_add_up_to_the_customer_table(engine, messy_log):
    expected = pd.DataFrame(by_plain_loops(messy_log))
    totals = daily_totals(engine(messy_log), **SPLIT)
    assert totals["day"].tolist() == list(range(19723, 19803))
    before, after = totals[:46].sum(), totals[46:].sum()
    assert (before["new_customers"], after["new_customers"]) == (len(expected), 0)
    assert (before["repeats"], after["repeats"]) == (expected["frequency"].sum(), expected["holdout_frequency"].sum())
    assert before["repeat_spend"] == pytest.approx(expected["frequency"] @ expected["monetary_value"])
    assert (before["paid_repeats"], before["refunds"]) == (expected["paid_repeats"].sum(), expected["refunds"].sum())
    assert after["repeat_spend"] - after["refunds"] == expected["holdout_spend"].sum()


def test_purchase_days_net_each_day(engine, typed):
    days = purchase_days(engine(typed("id,date,amount A,1970-01-02,5 A,1970-01-02,-7 A,1970-01-04,0 A,1969-12-31,2")))
    rows = days.lazy().collect().sort("day").select("customer_id", "day", "amount", "is_purchase", "first_day").rows()
    assert rows == [("A", -1, 2, True, -1), ("A", 1, -2, False, -1), ("A", 3, 0, True, -1)]


def test_cdnow_matches_the_papers():
    table = clv.summarize(clv.datasets.cdnow(), end="1997-09-30", holdout_end="1998-06-30")
    assert table["customer_id"].tolist() == list(range(1, 2358))
    assert table["frequency"].sum() == 2457
    assert (table["frequency"] == 0).sum() == 1411
    assert table["holdout_frequency"].sum() == 1882
    assert table.loc[0, ["frequency", "recency", "T"]].tolist() == pytest.approx([2, 30.43, 38.86], abs=0.005)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            """id,date,amount A,2024-03-01T09:00,10 A,2024-03-01T18:30,5 A,2024-03-10T23:50,20 A,2024-03-11T00:10,12
            A,2024-03-11T15:00,18 B,2024-03-05T08:00,7 B,2024-03-05T20:00,9""",
            {"end": "2024-03-31"},
            {"A": (2, 10, 30, 25), "B": (0, 0, 26, 0)},
        ),
        (DAY_FIRST, {"date_format": "%d/%m/%Y"}, {"A": (2, 67, 67, 30), "B": (0, 0, 30, 0)}),
        (DAY_FIRST, {}, {"A": (2, 67, 67, 30), "B": (0, 0, 30, 0)}),
        (QUIET, {"end": "2024-01-01"}, {"A": (2, 14, 364, 10), "B": (0, 0, 343, 0)}),
        (QUIET, {"end": datetime.date(2023, 1, 9)}, {"A": (1, 7, 7, 10)}),
        (
            "id,date,amount A,2024-01-01,50 A,2024-01-10,80 A,2024-01-10,-30 A,2024-01-20,40",
            {"end": 20240131},
            {"A": (2, 19, 30, 45)},
        ),
        (
            "id,date,amount A,2024-01-01,400 B,2024-01-01,10 C,2024-01-01,100 C,2024-01-08,10 C,2024-01-15,20",
            {"end": pd.Timestamp("2024-01-31 23:00", tz="America/New_York")},
            {"A": (0, 0, 30, 0), "B": (0, 0, 30, 0), "C": (2, 14, 30, 15)},
        ),
        (
            "id,date,qty,price A,2024-01-01,2,5 A,2024-01-03,4,5 A,2024-01-03,-1,5 A,2024-01-03,-1,-5",
            {},
            {"A": (1, 2, 2, 10)},
        ),
    ],
)
def test_worked_histories(typed, text, options, expected):
    assert histories(clv.summarize(typed(text), unit="day", **options)) == expected


@pytest.mark.parametrize(("unit", "times"), [("week", (3.571429, 12.142857)), ("months", (0.821355, 2.792608))])
def test_times_are_not_rounded(typed, unit, times):
    log = typed("id,date,amount A,2024-01-06,10 A,2024-01-07,20 A,2024-01-31,40")
    assert histories(clv.summarize(log, unit=unit, end="2024-03-31")) == {"A": (2, *times, 30)}


def test_the_default_end_is_the_last_day_and_is_shown(typed):
    with recorded() as said:
        assert clv.summarize(typed(QUIET), unit="day")["T"].tolist() == [21, 0]
    assert "2023-01-23" in said[-1]
    assert "customer='id'" in said[0]


def test_both_ends_include_their_whole_day(typed):
    with pytest.warns(clv.Notice, match="1 customer whose first purchase"):
        table = clv.summarize(typed(BOUNDARIES), unit="day", end="2024-01-31", holdout_end="2024-03-10")
    assert histories(table) == {"A": (2, 30, 30, 30), "B": (0, 0, 11, 0)}
    assert table[["holdout_frequency", "holdout_T", "holdout_spend"]].to_numpy().tolist() == [[2, 39, 70], [0, 39, 0]]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_days_that_refunds_cancel_are_not_purchases(engine, collected, typed, dtype):
    log = typed("""id,date,amount B,2024-01-05,60 B,2024-01-12,-60 C,2024-01-03,20 C,2024-01-08,0.10 C,2024-01-08,0.20
        C,2024-01-08,-0.30 C,2024-01-15,35""").astype({"amount": dtype})
    with pytest.warns(clv.Notice, match="2 customer-days"):
        table = collected(clv.summarize(engine(log), unit="day", end="2024-01-31"))
    assert histories(table) == {"B": (0, 0, 26, 0), "C": (1, 12, 28, 35)}
    assert table["refunds"].tolist() == [60, 0]


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log.assign(amount=log["amount"].astype(str).map(Decimal)),
        lambda log: log.convert_dtypes(),
        lambda log: log.assign(id=pd.Categorical(log["id"], ["Z", "A"]), date=log["date"].astype("category")),
        lambda log: log.assign(date=pd.to_datetime(log["date"]).dt.date),
        lambda log: log.assign(date=pd.to_datetime(log["date"]).astype("datetime64[s]")),
        lambda log: log.assign(date=pd.to_datetime(log["date"] + " 23:30").astype("datetime64[ns]")),
        lambda log: log.assign(date=log["date"].str.replace("-", "").astype(int)),
        lambda log: log.assign(date=log["date"] + "T23:30:00-08:00"),
        lambda log: log.assign(amount=["10,10 €", "20,20 €", "0,10 €", "0,25 €"]),
    ],
)
def test_column_types_do_not_matter(engine, collected, typed, change):
    log = change(typed("id,date,amount A,2024-01-01,10.10 A,2024-01-05,20.20 A,2024-01-09,0.10 A,2024-01-09,0.25"))
    assert histories(collected(clv.summarize(engine(log), unit="day", end="2024-01-31"))) == {"A": (2, 8, 30, 10.275)}


@pytest.mark.parametrize("convert", [lambda log: log, pa.table])
def test_a_timestamp_has_its_day_in_its_own_zone(collected, convert):
    moments = pd.to_datetime(["2024-03-09 01:00", "2024-03-09 23:00", "2024-03-11 23:30"]).tz_localize(
        "America/New_York"
    )
    table = clv.summarize(convert(pd.DataFrame({"customer_id": 1, "date": moments})), unit="day")
    assert collected(table).loc[0, ["frequency", "recency"]].tolist() == [1, 2]


def test_a_log_without_amounts_has_no_money_columns(engine, collected, typed):
    table = clv.summarize(engine(typed(QUIET)[["id", "date"]]), end="2023-01-10", holdout_end="2023-01-23")
    expected = ["customer_id", "frequency", "recency", "T", "unit", "first_date", "holdout_frequency", "holdout_T"]
    assert list(collected(table)) == expected


def test_the_log_is_unchanged_and_its_index_is_ignored(messy_log):
    log = messy_log.set_axis([7] * len(messy_log))
    before = log.copy(deep=True)
    assert_frame_equal(
        clv.summarize(log), clv.summarize(messy_log.sample(frac=1, random_state=1).set_index("customer_id"))
    )
    assert_frame_equal(log, before)


def test_guests_are_left_out_with_a_notice(engine, collected):
    log = pd.DataFrame({"id": ["A", None, " "], "date": ["2024-01-01", None, "2024-01-02"], "amount": [1, 2, None]})
    with pytest.warns(clv.Notice, match="2 of 3 rows"):
        assert collected(clv.summarize(engine(log)))["customer_id"].tolist() == ["A"]


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ("B,,5", "date"),
        ("B,2024-02-30,5", "date"),
        ("B,9999-12-31,5", "date"),
        ("B,2024-01-02,", "amount"),
        ("B,2024-01-02,inf", "amount"),
        ("B,2024-01-02,ca.5", "amount"),
    ],
)
def test_a_bad_cell_is_refused_with_its_column_and_row(engine, typed, row, column):
    with pytest.raises(ValueError, match=rf"'{column}' .* in 1 row \((row 1 of customer|customer_id) B"):
        clv.summarize(engine(typed(f"id,date,amount A,2024-01-01,10 {row}")))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (QUIET, {"end": "2022-12-31"}, "no purchase on or before"),
        (QUIET, {"end": "01/02/2023"}, "end='01/02/2023' is not a date"),
        (QUIET, {"holdout_end": "2023-02-01"}, "needs end="),
        (QUIET, {"customer": "who"}, "customer='who' is not a column"),
        (QUIET, {"keep": ["amount"]}, "Rename"),
        (QUIET, {"date_format": "dd/mm/yyyy"}, "strptime codes"),
        (BOUNDARIES, {"end": "2024-03-10", "holdout_end": "2024-03-10"}, "no length"),
        (DAY_FIRST.replace("A,28/11/2023,10", ""), {}, 'day-first or month-first.*date_format="%d/%m/%Y"'),
        ("id,date,amount", {}, "no rows"),
        ("id,date,amount A,2024-01-01,-5", {}, "every day nets to a refund"),
        ("id,date,total,revenue A,2024-01-01,5,4", {}, "Choose one with amount="),
        ("id,when A,2024-01-01", {}, "Name it with date="),
        ("id,date A,17", {}, "not a date"),
    ],
)
def test_refusals_name_the_cause(typed, text, options, message):
    with pytest.raises(ValueError, match=message):
        clv.summarize(typed(text), **options)


@pytest.mark.parametrize("offset", [-5, 2**39, 2**62])
def test_integer_ids_of_any_size(offset):
    log = clv.datasets.cdnow()
    moved = clv.summarize(log.assign(customer_id=log["customer_id"] + offset))
    assert_frame_equal(moved.assign(customer_id=moved["customer_id"] - offset), clv.summarize(log))


@pytest.mark.parametrize("ids", [str, int, float])
def test_a_large_log_is_summarised_in_parts_with_the_same_result(monkeypatch, collected, messy_log, ids):
    log = messy_log.dropna()
    # The last customers come after the end, so one part has nobody to keep.
    late = pd.DataFrame({"customer_id": [f"c{i}" for i in range(900, 999)], "date": pd.Timestamp("2024-03-01")})
    log = pd.concat([log, late.assign(amount=5.0, channel="web")], ignore_index=True)
    log["customer_id"] = log["customer_id"].str[1:].astype(ids)
    with recorded() as whole:
        totals = daily_totals(log, **SPLIT)
    monkeypatch.setattr(grouping, "_PART_ROWS", 50)
    with recorded() as in_parts:
        assert_frame_equal(daily_totals(log, **SPLIT), totals)
    assert in_parts == whole
    assert_frame_equal(clv.summarize(log, keep=["channel"], **SPLIT), expected := pd.DataFrame(by_plain_loops(log)))
    monkeypatch.setattr(grouping, "_DUCKDB_PART_ROWS", 400)
    relation = duckdb.connect().from_arrow(pa.table(log))
    assert_frame_equal(collected(clv.summarize(relation, keep=["channel"], **SPLIT)), expected)
    assert_frame_equal(daily_totals(relation, **SPLIT), totals)


def test_no_customer_is_lost_where_a_lazy_engines_sums_vary_between_scans(messy_log):
    def jittered(relation, name):
        return relation.select(f"* REPLACE ({name} * (1 + 1e-12 * random()) AS {name})")

    log = messy_log.assign(amount=messy_log["amount"].abs() + 1)
    customers = clv.summarize(jittered(duckdb.connect().from_arrow(pa.table(log)), "amount"))
    spend = clv.GammaGamma().with_parameters(p=6, q=4, v=15)
    assert len(spend.spend(customers).summary()) == log["customer_id"].nunique()
    with pytest.raises(ValueError, match=r"has changed in \d+ rows since the question was asked"):
        spend.spend(jittered(customers, "monetary_value")).summary()
