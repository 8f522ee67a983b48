"""Reading lists and tables of subscribers, against hand calculations."""

import io

import numpy as np
import pandas as pd
import pytest

import bayesclv as clv
from bayesclv.data.dates import day_number, iso
from bayesclv.data.subscriptions.book import NEVER
from bayesclv.data.subscriptions.plans import Interval
from bayesclv.data.subscriptions.reading import read_book
from bayesclv.models.subscriptions.exposures import Exposures

pytestmark = pytest.mark.filterwarnings("ignore::bayesclv.Notice")


def table(text):
    return pd.read_csv(io.StringIO("\n".join(line.strip() for line in text.strip().splitlines())))


def dates(days):
    return [None if day == NEVER else iso(day) for day in days]


def counts(book):
    """Those who faced and those who left, by month and renewal."""
    found = Exposures.of(book, [])
    return pd.DataFrame(vars(found)).groupby(["month", "age"])[["facing", "leaving"]].sum()


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        (
            "month",
            ["month", "Monthly", "1 month", "P1M", "mo", 1, 1.0, "pro_monthly", "Premium (monthly)", "ProMonthly"],
        ),
        ("year", ["year", "ANNUAL", "Pro annual", "12 months", 12, "1y", "yearly-2024", "Pro 12mo", "team-1yr"]),
        ("quarter", ["quarterly", "3-month", "3 month"]),
        ("6 months", ["semi-annual", "half-yearly", "6m"]),
        ("2 weeks", ["fortnightly", "14 days", "bi-weekly"]),
        ("None", ["gold", "", None, "0 months", "1.5 months", "99 years", "holiday", "Moon 10m"]),
    ],
)
def test_intervals_are_read(expected, spellings):
    assert {str(Interval.read(spelling)) for spelling in spellings} == {expected}


def test_one_person_is_known_by_any_spelling_and_guests_are_strangers():
    ids = ["Ann@example.com", "ann@example.com ", "guest", "guest"]
    spells = {"start": ["2024-01-10", "2024-05-10"] * 2, "end": ["2024-02-10", None] * 2}
    book = read_book(pd.DataFrame({"customer_id": ids, **spells}), as_of="2024-06-30")
    assert book.returned.tolist() == [False, True, False, False]


@pytest.mark.parametrize("months", [1, 3, 12])
def test_renewals_fall_where_pandas_puts_them(months):
    plan, starts = Interval(months=months), pd.date_range("2023-12-25", "2024-03-05")
    days = starts.to_numpy().astype("M8[D]").astype(np.int64)
    for number in range(1, 14):
        due = plan.renewal(days, number)
        assert dates(due) == (starts + pd.DateOffset(months=number * months)).strftime("%Y-%m-%d").tolist()
        assert (plan.renewals_by(days, due) == number).all()
        assert (plan.renewals_by(days, due - 1) == number - 1).all()


def test_a_return_is_the_same_person_and_a_change_of_plan_is_no_churn():
    book = read_book(
        table("""
            customer_id,start,end,interval
            a,2024-01-10,2024-03-10,month
            a,2024-05-02,,month
            b,2024-01-20,2024-04-20,month
            b,2024-04-20,,year
            c,2024-02-01,2024-03-01,month
        """),
        as_of="2024-06-30",
    )
    assert book.returned.tolist() == [False, True, False, False, False]
    assert book.churned.tolist() == [True, False, False, False, True]
    assert book.renewals.tolist() == [1, 1, 3, 0, 0]
    assert book.current.tolist() == [1, 3, 4]
    assert book.rows.frame["cohort"].to_list() == ["2024-01"] * 4 + ["2024-02"]
    assert dates(book.lapses["start"]) == ["2024-03-10", "2024-03-01"]
    assert dates(book.lapses["end"]) == ["2024-05-02", None]
    assert book.cut(day_number("2024-04-01", "cut")).active.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"end": ["2024-07-10", None, None, None, "2099-12-31"]}, "2024-07-10"),
        ({"end": None, "cancel_at_period_end": [True, False, False, False, False]}, "2024-07-10"),
        ({"end": None, "cancel_at": ["2024-09-01", None, None, None, None]}, "2024-09-01"),
        ({"end": None, "cancel_at": ["45536", None, None, None, None]}, "2024-09-01"),  # a spreadsheet's date
        ({"end": "2024-07-10"}, None),  # everyone has one, so it is how far they have paid
        ({"end": "2024-07-10", "status": ["canceled", "active", "active", "active", "active"]}, "2024-07-10"),
    ],
)
def test_scheduled_cancellations_are_told_from_days_paid_through(columns, expected):
    book = read_book(pd.DataFrame({"start": ["2024-01-10"] * 5, **columns}), as_of="2024-06-30")
    assert dates(book["end"]) == [expected, None, None, None, None]


def test_an_earlier_as_of_knows_nothing_of_later_ends(business):
    book = read_book(business, as_of="2023-12-31")
    assert (book["end"][book.active] == NEVER).all()
    pd.testing.assert_frame_equal(
        counts(book), counts(read_book(clv.datasets.subscribers(40, "2023-12-31"), as_of="2023-12-31"))
    )


@pytest.mark.parametrize(
    ("columns", "plans"),
    [
        ({"interval": "month", "interval_count": [1, 6]}, ["month", "6 months"]),
        ({"plan": ["Basic monthly", "Pro annual"]}, ["month", "year"]),
        ({"billing_interval": [1, 2], "billing_period": "week"}, ["week", "2 weeks"]),
        ({"term_months": [1, 12]}, ["month", "year"]),
        ({"plan": [1, 2]}, ["month"]),
    ],
)
def test_plans_are_recognised(columns, plans):
    book = read_book(pd.DataFrame({"start": ["2024-01-10"] * 2, "end": None, **columns}), as_of="2024-06-30")
    assert list(map(str, book.plans)) == plans


def test_yearly_prices_are_not_billed_monthly_for_want_of_a_column(business):
    with pytest.raises(ValueError, match="some plans seem to be yearly"):
        read_book(business.drop(columns="interval"), as_of="2024-06-20")
    assert len(read_book(business.query("interval == 'month'").drop(columns="interval"), as_of="2024-06-20").plans) == 1


def test_a_price_that_nobody_asked_for_may_be_blank():
    with pytest.warns(clv.Notice, match="no value or MRR"):
        book = read_book(PAIR.assign(price=[5, None]), as_of="2024-06-30", cohort=False)
    assert "price" not in book.rows.columns
    assert book.rows.labels("cohort")[1] == ["all"]


def test_ends_on_anniversaries_show_a_yearly_plan():
    start = pd.date_range("2020-01-01", periods=20, freq="17D")
    people = pd.DataFrame({"start": start, "end": start + pd.DateOffset(years=2)})
    assert list(map(str, read_book(people, as_of="2024-06-30").plans)) == ["year"]


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_every_form_of_the_same_subscribers_gives_the_same_counts(business, engine):
    people = business.query("interval == 'month'").drop(columns=["customer_id", "interval"])
    expected = counts(read_book(people, as_of="2024-05-31"))
    library = pytest.importorskip(engine)
    other = library.from_pandas(people).lazy() if engine == "polars" else library.from_df(people)
    renewals = clv.renewals(people, as_of="2024-05-31")
    for form in (other, renewals, renewals.drop(columns="tenure")):
        book = read_book(form, as_of="2024-05-31" if form is other else None)
        assert iso(book.as_of) == "2024-05-31"
        pd.testing.assert_frame_equal(counts(book), expected)


@pytest.mark.parametrize(
    ("labels", "as_of", "unit"),
    [
        (["2023-11", "2023-12"], "2024-01-31", "month"),
        (["Nov 2023", "Dec 2023"], "2024-01-31", "month"),
        (["2023-Q3", "2023-Q4"], "2024-03-31", "quarter"),
        ([2021, 2022], "2023-12-31", "year"),
        (["2024-01-01", "2024-01-08"], "2024-01-21", "week"),
    ],
)
def test_a_triangles_labels_date_it(labels, as_of, unit):
    book = read_book(dict(zip(labels, [[200, 150, 120], [100, 80]], strict=True)))
    assert (iso(book.as_of), book.unit, book.dated) == (as_of, unit, True)
    assert counts(book).groupby("age").sum().to_numpy().tolist() == [[300, 70], [150, 30]]
    assert book.history(np.array([book.as_of])) == 200


def test_segments_of_one_age_are_not_taken_for_cohorts_in_time():
    book = read_book(clv.datasets.retention(), size=1000)
    assert (book.dated, book.ordered, book.unit) == (False, False, "year")


PAIR = pd.DataFrame({"start": ["2024-01-10", "2024-02-10"], "end": ["2024-03-10", None]})


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (PAIR.assign(interval=["month", "gold"]), {}, "'gold', which is no interval"),
        (PAIR.assign(interval=["month", None]), {}, "no interval"),
        (PAIR, {"interval": "term"}, "not a column"),
        (PAIR.assign(price=[5, None]), {"price": "price"}, "blank for an active subscriber"),
        (PAIR.assign(price=[5, -1]), {}, "not a price"),
        (PAIR, {"price": -1}, "price is a number"),
        (PAIR, {"size": 100}, "no use with a list"),
        (PAIR, {"begin": "start"}, "not an option"),
        (PAIR, {"as_of": "2020-01-01"}, "No subscriber can be observed"),
        ([100, 80, 70], {"price": "fee"}, "must be one number"),
        ([100, 80, 70], {"interval": "plan"}, "needs a list"),
        ("subscribers.csv", {}, "read_table"),
    ],
)
def test_bad_tables_are_refused(given, options, message):
    with pytest.raises(ValueError, match=message):
        read_book(given, **{"as_of": "2024-06-30"} | options)
