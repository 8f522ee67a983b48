"""Logs that cannot be what they seem: one stray row, a stretch that is missing, or dates rounded to months.

Each check compares the log with itself, so it needs some rows to go on, and a small log passes.
"""

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.dates import iso
from bayesclv.data.engines import aggregate, is_lazy, to_pandas
from bayesclv.data.grouping import sum_by_customer_day, with_customer_minimum
from bayesclv.data.orders import Orders
from bayesclv.notices import counted

FEWEST_ROWS = 30
TRUST_DATES = 'If the dates are right, give trust="dates".'

_MOST_STRAYS = 5
_CHRISTMAS_BREAK = 21  # days
_TAILS = (21, 30, 45, 60, 90, 180, 365)  # days
# Among so many purchases, an amount is refused if it is so many times the next and such a share of the total.
_TOO_LARGE = ((2, 10_000, 0), (FEWEST_ROWS, 100, 0), (FEWEST_ROWS, 10, 0.04), (1000, 5, 0.07))
_SAMPLE = 50_000  # rows


def check_last_days(orders: Orders) -> None:
    """Refuse to take the log's last day as the end of observation, if sales all but stop well before it."""
    if "dates" in orders.trusted:
        return
    last = last_day_before_strays(orders.daily)
    if last is None and (last := _last_day_before_lull(orders.daily)) is not None:
        # The log of a cohort thins out when its newcomers stop, but its repeat purchases go on.
        days = with_customer_minimum(sum_by_customer_day(orders.rows, []), "day", "first_day")
        repeats = to_pandas(days.filter(nw.col("day") > nw.col("first_day")).group_by("day").agg(nw.len()))
        daily = repeats.astype("int64").set_index("day")["len"].reindex(orders.daily.index, fill_value=0)
        last = None if _last_day_before_lull(daily) is None else last
    if last is None:
        return
    late = orders.rows.filter(nw.col("day") > last)
    count, shown = int(orders.daily.loc[last + 1 :].sum()), to_pandas(late.sort("day", descending=True).head(3))
    rows = ", ".join(
        f"customer {who} on {iso(day)}" for who, day in zip(shown["customer_id"], shown["day"], strict=True)
    )
    raise ValueError(
        f"The log all but stops on {iso(last)}: it has only {counted(count, 'row')} in the {orders.last_day - last:,} "
        f"days after ({rows}{', ...' * (count > 3)}), so a date is mistyped or orders are missing. Correct the log, or "
        f'give the last day on which it is complete, as in end="{iso(last)}". If sales really fell so far, give '
        f'end="{iso(orders.last_day)}".'
    )


def check_no_late_strays(orders: Orders) -> None:
    """Refuse a few rows long after all others, for a caller that has no `end=` to stop short of them."""
    if "dates" not in orders.trusted and (last := last_day_before_strays(orders.daily)) is not None:
        raise ValueError(
            f"The log all but stops on {iso(last)}, yet has {counted(orders.daily.loc[last + 1 :].sum(), 'row')} up "
            f"to {iso(orders.last_day)}, so a date is mistyped or orders are missing. Correct the log. {TRUST_DATES}"
        )


def check_reaches_back(orders: Orders, first_day: int, end_day: int) -> None:
    """Refuse to score a log that starts well after the one that was fitted, which ran between those days."""
    is_late = orders.first_day > first_day + max(30, (end_day - first_day) / 10)
    if is_late and orders.account.used >= FEWEST_ROWS and "dates" not in orders.trusted:
        raise ValueError(
            f"This log starts on {iso(orders.first_day)}, but the fitted one on {iso(first_day)}. Without their "
            "earlier orders, old customers would be scored as new. Give each customer's whole history. If all of "
            'them are new since then, give trust="dates".'
        )


def check_history(orders: Orders, through: int) -> None:
    """Refuse what would distort the customers' histories up to a day."""
    orders = orders.until(through)
    if "dates" not in orders.trusted:
        _check_not_monthly(orders.daily)
        _check_first_days(orders)
        _check_no_hole(orders.daily)
    if "ids" not in orders.trusted:
        _check_no_shared_id(orders)
    check_amounts(orders)


def check_amounts(orders: Orders) -> None:
    if "amounts" not in orders.trusted and "amount" in orders.measures:
        _check_largest_amounts(orders)
        _check_not_doubled(orders)


def last_day_before_strays(daily: pd.Series) -> int | None:
    """The day before a silence far longer than any in the year before it, which only a few rows follow."""
    days, counts = daily.index.to_numpy(), daily.to_numpy()
    gaps, later = np.diff(days), np.cumsum(counts[::-1])[::-1][1:]
    for i in np.flatnonzero(later <= max(_MOST_STRAYS, counts.sum() / 20)):
        start = int(np.searchsorted(days, days[i] - 365))
        if counts[: i + 1].sum() < FEWEST_ROWS or i - start < 10:
            continue
        recent = daily.loc[days[i] - 59 : days[i]].sum() / min(60, days[i] - days[0] + 1)
        is_break = gaps[i] <= _CHRISTMAS_BREAK and any(iso(day).endswith("12-25") for day in range(*days[i : i + 2]))
        # Where sales come on most days a short silence is telling. Elsewhere it takes half a year.
        unusual = max(10, gaps[:i].max()) if i - start >= FEWEST_ROWS else 180
        is_long = gaps[i] > max(unusual, 3 * gaps[start:i].max())
        if is_long and recent * gaps[i] >= 20 + 10 * later[i] and not is_break:
            return int(days[i])
    return None


def _last_day_before_lull(daily: pd.Series) -> int | None:
    """The day before a last stretch with far fewer rows than the quietest as long in the months before it."""
    counts = daily.reindex(range(daily.index[0], daily.index[-1] + 1), fill_value=0)
    dates = pd.to_datetime(counts.index, unit="D")
    counts = counts[(dates.day_of_year > 3) & (dates.day_of_year < 357)]  # many close from 23 December to 3 January
    for length in [length for length in _TAILS if 3 * length <= len(counts)]:
        totals = counts.rolling(length).sum()
        quietest = totals.rolling(3 * length, min_periods=length).min().shift(length)
        falls = (totals + 1) / (quietest + 1)
        # The further a business has fallen before, as after a season, the further it must fall now.
        deepest = min(1, np.fmin.reduce(falls.iloc[:-length].to_numpy(), initial=1) / 0.6) ** 2
        if quietest.iloc[-1] >= 20 and falls.iloc[-1] < 0.3 * deepest:
            shortfall = np.cumsum((0.5 * quietest.iloc[-1] / length - counts.to_numpy())[::-1][: 2 * length])
            return int(daily.loc[: counts.index[-2 - shortfall.argmax()]].index[-1])
    return None


def _check_not_monthly(daily: pd.Series) -> None:
    later = daily.iloc[1:]  # a single cohort may well start on the first of a month
    dates = pd.to_datetime(later.index, unit="D")
    for on_day in (dates.day == 1, dates.day == 15, dates.is_month_end):
        if on_day.sum() >= 3 and later.sum() >= 100 and later[on_day].sum() >= 0.9 * later.sum():
            raise ValueError(
                f"The dates seem to be rounded to months: {later[on_day].sum():,} rows fall on "
                f"{', '.join(map(iso, later.index[on_day][:3]))} and the like. Export each order's own day, or count "
                f"months with `summarize_opportunities` and fit a BetaGeoBetaBinomial. {TRUST_DATES}"
            )


def _check_first_days(orders: Orders) -> None:
    days, earlier = orders.daily.index.to_numpy(), orders.daily.cumsum().to_numpy()
    for i in np.flatnonzero(earlier[:-1] <= max(_MOST_STRAYS, earlier[-1] / 100)):
        if len(days) - i > FEWEST_ROWS and days[i + 1] - days[i] > max(730, days[-1] - days[i + 1]):
            who = to_pandas(orders.rows.filter(nw.col("day") == int(days[i])).head(1))["customer_id"].iloc[0]
            raise ValueError(
                f"The log has {counted(earlier[i], 'row')} (customer {who} on {iso(days[i])}) years before all the "
                f"rest, which start on {iso(days[i + 1])}. Correct or remove what is mistyped. {TRUST_DATES}"
            )


def _check_no_hole(daily: pd.Series) -> None:
    """Refuse weeks with no row amid steady sales, unless the same weeks are empty in another year."""
    days = daily.index.to_numpy()
    gaps = np.diff(days) - 1
    if len(gaps) < 60:
        return
    holes = np.flatnonzero(gaps >= max(28, 4 * np.sort(gaps)[-6]))
    for i in holes:
        before, after = daily.loc[days[i] - 27 : days[i]], daily.loc[days[i + 1] : days[i + 1] + 27]
        is_steady = min(len(before), len(after)) >= 14
        years = np.abs(days[holes] - days[i]) / 365.25
        if is_steady and not ((years > 0.5) & (np.abs(years - years.round()) < 0.1)).any():
            raise ValueError(
                f"The log has no row from {iso(days[i] + 1)} to {iso(days[i + 1] - 1)}, though it has {before.sum():,} "
                f"in the four weeks before and {after.sum():,} in the four after. Add the missing orders. If the "
                'business was really closed, give trust="dates".'
            )


def _check_no_shared_id(orders: Orders) -> None:
    """Refuse an id with a large share of all rows, often several a day, such as a till's account for walk-ins."""
    sample = orders.rows.select("customer_id").head(_SAMPLE).group_by("customer_id").agg(nw.len())
    found = aggregate(sample, most=nw.col("len").max(), rows=nw.col("len").sum(), customers=nw.len())
    if found["customers"] < 50 or found["most"] < max(100, int(found["rows"]) / 25):
        return
    each = orders.rows.group_by("customer_id").agg(nw.len(), days=nw.col("day").n_unique())
    top, second = to_pandas(each.top_k(2, by="len")).sort_values("len", ascending=False).to_dict("records")
    busiest_other = aggregate(each.filter(nw.col("len") < top["len"]), days=nw.col("days").max())["days"]
    if top["len"] > max(5 * second["len"], 1.1 * top["days"]) and top["days"] > max(50, 2 * busiest_other):
        raise ValueError(
            f"The id {str(top['customer_id'])!r} has {top['len']:,} rows on {top['days']:,} days, and no other has "
            f'over {second["len"]:,}. If it stands for guests, give guests="{top["customer_id"]}". If it is one '
            "customer, give guests=False."
        )


def _check_largest_amounts(orders: Orders) -> None:
    """Refuse a few days' totals that dwarf all others. An order that was refunded on its own day does no harm."""
    rows = int(orders.daily.sum())
    if orders.largest <= abs(orders.total) * min(0.04, 1000 / orders.account.used) and rows > orders.account.used / 2:
        return
    days = sum_by_customer_day(orders.rows, ["amount"]).with_columns(size=nw.col("amount").abs())
    days = days.filter(nw.col("size") > 0)
    facts = aggregate(days, count=nw.len(), gross=nw.col("size").sum())
    top = to_pandas(days.top_k(_MOST_STRAYS + 1, by="size")).sort_values("size", ascending=False)
    sizes = top["size"].to_numpy(float)
    for strays in range(min(len(sizes) - 1, 1 + facts["count"] // 200), 0, -1):
        ratio, share = sizes[strays - 1] / sizes[strays], sizes[:strays].sum() / facts["gross"]
        if any(facts["count"] >= n and ratio > times and share > part for n, times, part in _TOO_LARGE):
            shown = ", ".join(
                f"{row['amount']:,.2f} for customer {row['customer_id']} on {iso(row['day'])}"
                for row in top.head(strays).to_dict("records")
            )
            raise ValueError(
                f"An amount seems to be mistyped: {shown}. No other comes to more than {sizes[strays]:,.2f}, so this "
                'would sway the whole forecast. Correct or remove it. If it is right, give trust="amounts".'
            )


def _check_not_doubled(orders: Orders) -> None:
    """Refuse days on end with every row there twice, as when exports without order ids overlap."""
    daily = orders.daily
    is_even = daily % 2 == 0
    runs = daily[is_even].groupby((~is_even).cumsum()[is_even])
    # Even counts are free to find, and in a large log only a long run of them is worth a look at the rows.
    shortest = 3 if daily.sum() < 200_000 and not is_lazy(orders.rows) else 14
    days = [int(day) for _, run in runs if len(run) >= shortest and run.sum() >= FEWEST_ROWS for day in run.index]
    if not days:
        return
    rows = orders.rows.filter(nw.col("day").is_in(days)).group_by("customer_id", "day", "amount").agg(nw.len())
    odd = to_pandas(rows.select("day", odd=nw.col("len") % 2).group_by("day").agg(nw.col("odd").sum()))
    is_doubled = pd.Series(daily.index.isin(odd["day"][odd["odd"] == 0]), daily.index)
    for _, run in daily[is_doubled].groupby((~is_doubled).cumsum()[is_doubled]):
        if len(run) >= 3 and run.sum() >= FEWEST_ROWS:
            raise ValueError(
                f"Each row from {iso(run.index[0])} to {iso(run.index[-1])} is there twice ({run.sum():,} rows), as "
                "when two exports overlap. Remove one copy, or name the column of order ids with order=. If they are "
                'all separate sales, give trust="amounts".'
            )
