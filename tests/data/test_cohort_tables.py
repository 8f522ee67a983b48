"""Cohort tables mean what their headers say, and a list of subscribers is observed up to the day it was made."""

import numpy as np
import pandas as pd
import pytest

import bayesclv as clv

pytestmark = pytest.mark.filterwarnings("ignore::bayesclv.Notice")


def losses(table):
    """Each cohort's departures in order, and then those still active."""
    return {str(cohort): rows["count"].tolist() for cohort, rows in table.groupby("cohort")}


@pytest.mark.parametrize(
    "text",
    [
        "cohort,0,1,3,6,12 2024-01,1000,800,571,400,250",
        "cohort,m0,m1,m12,m3,m6 2024-01,1000,800,250,571,400",
        "cohort,size,month_1,month_3,month_6,month_12 2024-01,1000,800,571,400,250",
        "cohort,users,M1,M3,M6,M12 2024-01,1000,80%,57.1%,40%,25%",
        "month,2024-01 0,1000 1,800 3,571 6,400 12,250",
        "cohort,month,active 2024-01,0,1000 2024-01,1,800 2024-01,3,571 2024-01,6,400 2024-01,12,250",
    ],
)
def test_skipped_periods_are_kept_apart(typed, text):
    table = clv.renewals_from_table(typed(text))
    expected = [[0, 1, 200], [1, 2, 229], [3, 3, 171], [6, 6, 150], [12, 1, 250]]
    assert table[["renewals", "within", "count"]].to_numpy().tolist() == expected


def test_a_series_labelled_by_period_skips_too():
    assert clv.renewals_from_table(pd.Series({0: 90, 1: 60, 7: 40, 30: 25}))["within"].tolist() == [1, 6, 23, 1]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("cohort,cohort_size,month_1_pct,month_2_pct,month_3_pct a,200,90.0,85.0,70.0", {}),
        ("cohort,m1_rate,m2_rate,m3_rate,size a,0.9,0.85,0.7,200", {}),
        ("cohort,month_1_pct,month_2_pct,month_3_pct a,90,85,70", {"size": 200}),
        ("cohort,size,0,1,2,3 a,200,100,90,85,70", {}),
        ("cohort,size,1,2,3 a,200,90,85,70", {"percent": True}),
        ("cohort,size,1,2,3 a,200,90,85,70 b,900,88,, c,4000,91,,", {}),
        ("cohort,cohort_size,period,retention_pct a,200,1,90 a,200,2,85 a,200,3,70", {}),
    ],
)
def test_percentages_with_no_sign(tmp_path, typed, text, options):
    typed(text).to_csv(tmp_path / "table.csv", index=False)
    for table in (typed(text), clv.read_table(tmp_path / "table.csv")):
        assert losses(clv.renewals_from_table(table, **options))["a"] == [20, 10, 30, 140]


def test_counts_beside_a_size_stay_counts(typed):
    assert losses(clv.renewals_from_table(typed("cohort,size,1,2 a,80,60,50")))["a"] == [20, 10, 50]
    assert losses(clv.renewals_from_table(typed("cohort,size,1,2 a,200,90,85"), percent=False))["a"] == [110, 5, 85]


@pytest.mark.parametrize(
    "text",
    [
        "cohort_month,month_number,active_users 2024-01,0,200 2024-01,1,150 2024-01,2,120 2024-02,0,100 2024-02,1,80",
        """age,cohort,users,retention_rate 1,2024-02,80,0.8 0,2024-02,100,1 2,2024-01,120,0.6 1,2024-01,150,0.75
        0,2024-01,200,1""",
        """cohort,activity_month,n 2024-01,2024-01,200 2024-01,2024-02,150 2024-01,2024-03,120 2024-02,2024-02,100
        2024-02,2024-03,80""",
        "cohort,cohort_size,months_since_signup,retained 2024-01,200,1,150 2024-01,200,2,120 2024-02,100,1,80",
        "cohort,0,1,2 2024-01,200,150,120 2024-02,100,80,0",
        "cohort,0,1,2,3,4 2024-02,100,80,0,0,0 2024-01,200,150,120,0,0",
        "cohort,Jan_1,Jan_8,Jan_15 2024-01,200,150,120 2024-02,,100,80",
        "cohort,jan,feb,mar 2024-01,200,150,120 2024-02,0,100,80",
    ],
)
def test_long_tables_and_zeros_for_the_future(engine, collected, typed, text):
    table = collected(clv.renewals_from_table(engine(typed(text)))).sort_values(["cohort", "renewals"])
    assert losses(table) == {"2024-01": [50, 30, 120], "2024-02": [20, 80]}


def test_zeros_that_have_been_observed_stay(typed):
    table = clv.renewals_from_table(typed("cohort,0,1,2,3 a,9,5,4,2 b,4,1,0,0 c,3,2,0,0"))
    assert losses(table) == {"a": [4, 1, 2, 2], "b": [3, 1, 0], "c": [1, 2]}
    fixed_term = clv.renewals_from_table(typed("cohort,0,1,2,3 a,90,80,0,0 b,70,60,0,0 c,50,40,0,0 d,30,0,0,0"))
    assert losses(fixed_term) == {"a": [10, 80, 0], "b": [10, 60, 0], "c": [10, 40], "d": [30]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cohort,size,1,2,3 a,200,90,85,70", "percent=True or percent=False"),
        ("cohort,1,3,6 a,800,571,400", "starts at period 1.*size="),
        ("cohort,day_0,day_7,month_1 a,90,50,40", "different units"),
        ("cohort,m0,m1,m6,lifetime a,90,50,40,7", "which period 'lifetime'"),
        ("cohort,0,1,2,3 a,900,800,0,0", "from 800 straight to 0"),
        ("cohort,period,active a,0,9 a,0,8", "two rows"),
        ("cohort,period,churned a,0,9 a,1,8", "name the columns"),
    ],
)
def test_a_table_that_can_be_read_in_two_ways_is_refused(typed, text, message):
    with pytest.raises(ValueError, match=message):
        clv.renewals_from_table(typed(text))


def test_establishments_read_alike_long_and_wide(shared_file):
    long = pd.read_csv(shared_file("subscriptions/establishments.csv"))
    wide = long.pivot(index="cohort", columns="age", values="active")
    for table in (long, wide.fillna(0)):
        pd.testing.assert_frame_equal(clv.renewals_from_table(table), clv.renewals_from_table(wide))


@pytest.mark.parametrize("ahead", ["2099-12-31", "9999-12-31", "2024-04-10"])
def test_an_end_that_is_still_to_come_does_not_move_observation(engine, collected, typed, ahead):
    text = f"customer_id,start,end 1,2024-01-10,2024-03-10 2,2024-02-10,{ahead} 3,2024-03-10,{ahead}"
    table = collected(clv.renewals(engine(typed(text))))
    assert table[["churned", "renewals"]].to_numpy().tolist() == [[True, 1], [False, 1], [False, 0]]


@pytest.fixture(scope="module")
def subscribers():
    """Monthly plans on 2024-12-31, with each one's `paid` date and the `end` of those who have left."""
    rng = np.random.default_rng(1)
    start = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(np.r_[730, rng.integers(0, 731, 1500)], "D"))
    months = rng.geometric(rng.beta(2, 10, len(start))).clip(max=99)
    end = pd.Series([day + pd.DateOffset(months=n) for day, n in zip(start, months, strict=True)])
    renewal = pd.to_datetime(start.dt.strftime("2025-01-%d"))
    return pd.DataFrame({"start": start, "end": end.where(end <= "2024-12-31"), "paid": end.clip(upper=renewal)})


@pytest.mark.parametrize("share", [1, 0.1])
def test_paid_through_dates_and_cancellations_ahead_count_as_active(subscribers, share):
    end = subscribers["end"].fillna(subscribers["paid"].sample(frac=share, random_state=1))
    pd.testing.assert_frame_equal(clv.renewals(subscribers.assign(end=end)), clv.renewals(subscribers))


def test_a_closed_cohort_is_followed_to_its_last_departure(subscribers):
    cohort = subscribers[subscribers["start"] < "2023-07-01"]
    assert clv.renewals(cohort)["churned"].sum() == cohort["end"].count()
    paid_through = cohort.assign(end=cohort["paid"])
    with pytest.raises(ValueError, match=r"Every subscriber has an end date.*as_of="):
        clv.renewals(paid_through)
    marked = paid_through.assign(status=np.where(cohort["end"].isna(), "Active", "Canceled"))
    pd.testing.assert_frame_equal(clv.renewals(marked), clv.renewals(cohort))


@pytest.mark.parametrize(
    ("plans", "fix"),
    [
        ({"interval": ["year", "year"]}, 'unit="year"'),
        ({"Plan": ["Pro Annual", "Basic (monthly)"]}, "each length of plan by itself"),
        ({"interval": ["month", "month"], "interval_count": [12, 12]}, 'unit="year"'),
        ({"Plan": ["Bimonthly", "Bi-monthly"]}, "each length of plan by itself"),
        ({"term_months": [1, 12]}, "each length of plan by itself"),
        ({"billing_period": ["month", "month"], "billing_interval": [1, 2]}, "each length of plan by itself"),
    ],
)
def test_plans_that_are_not_monthly_are_refused(engine, plans, fix):
    with pytest.raises(ValueError, match=fix):
        clv.renewals(engine(pd.DataFrame({"tenure": [1, 2], "churned": [True, False], **plans})))


def test_ends_on_anniversaries_show_a_yearly_plan():
    start = pd.Series(pd.date_range("2020-01-01", periods=20, freq="17D"))
    plans = pd.DataFrame({"start": start, "end": (start + pd.DateOffset(years=2))[::2]})
    with pytest.raises(ValueError, match='unit="year"'):
        clv.renewals(plans)
    assert clv.renewals(plans.assign(interval="year"), unit="year").query("churned")["renewals"].tolist() == [1] * 10
    assert clv.renewals(plans, unit="month").query("churned")["renewals"].tolist() == [23] * 10


def test_a_rush_of_departures_at_a_year_shows_mixed_plans():
    tenure = np.r_[np.random.default_rng(1).geometric(0.1, 500), [12] * 150]
    with pytest.raises(ValueError, match="some plans seem to be yearly"):
        clv.renewals(pd.DataFrame({"tenure": tenure, "churned": True}))
    assert len(clv.renewals(pd.DataFrame({"tenure": tenure[:500], "churned": True}))) == 500


def test_life_policies_need_no_option(shared_file):
    policies = clv.read_table(shared_file("subscriptions/life_policies.csv.gz"))
    assert clv.renewals(policies)["churned"].sum() == policies["end"].count()
