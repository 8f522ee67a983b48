"""Placing a renewals table on the calendar, from its cohorts' labels and its ages."""

import re
from collections.abc import Sequence
from dataclasses import replace

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.dates import iso
from bayesclv.data.periods import first_days, period_numbers
from bayesclv.data.renewal_checks import with_ages
from bayesclv.data.rows import Rows
from bayesclv.data.subscriptions.book import NEVER, Book
from bayesclv.data.subscriptions.plans import MONTHLY, Interval
from bayesclv.data.units import DAYS
from bayesclv.notices import counted, notice, tell

_SOME_YEARS_END = 10_956  # 1999-12-31, which stands in for a day that is not known
_LONGEST_HISTORY = 200 * DAYS["year"]
_MONTH_SPELLINGS = ("%Y-%m", "%Y/%m", "%Y%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%y", "%b-%Y", "%b %y")


def book_of_renewals(rows: Rows, unit: str | None, as_of: int | None) -> Book:
    """The book of a renewals table, whose `rows` may carry a `price`."""
    if "cohort" not in rows:
        rows = replace(rows, frame=rows.frame.with_columns(cohort=nw.lit("all")))
    rows = _without_gaps(with_ages(rows, unit, discrete=True))
    cohort, labels = rows.labels("cohort")
    age, gone = rows.columns["age"].astype(np.int64), rows.numbers("churned") == 1
    reached = np.zeros(len(labels), np.int64)
    np.maximum.at(reached, cohort, age + rows.columns["churned"].astype(np.int64))
    unit = rows.unit or _unit_between(_spans(labels, MONTHLY), reached)
    plan = Interval.read(unit) or MONTHLY
    spans = _spans(labels, plan)
    if reached.max() * plan.length > _LONGEST_HISTORY:
        raise ValueError(f"A cohort has renewed {reached.max():,} times, which is over 200 years. Check the unit.")
    tenure = np.round(rows.non_negative("tenure") * plan.length).astype(np.int64) if "tenure" in rows else None

    wanted, dated, timed, ordered = None, True, True, True
    if spans is not None and unit:
        first, last, faced = spans[0][cohort], spans[1][cohort], age + rows.columns["churned"].astype(np.int64)
        if as_of is None or plan.renewal(first, faced).max() > as_of:  # the table runs on past the day that was given
            wanted, as_of = as_of, _last_day(plan, first, last, faced, tenure, gone)
            if wanted is None:
                tell(f"Observation ends on {iso(as_of)}, by the cohorts' labels and ages. Set as_of= if that is wrong.")
        latest = np.clip(_renewed_on(plan, np.full(len(age), as_of), faced), first, last)
        start = latest if tenure is None else np.where(gone, np.minimum(latest, (first + last) // 2), as_of - tenure)
        if tenure is not None:  # one who left ahead of a renewal that is not yet due must have joined late enough
            start = np.where(gone & (faced == age), np.minimum(latest, as_of - tenure), start)
    else:
        timed = bool((age == reached[cohort])[~gone & (rows.count > 0)].all())
        ordered = timed and len(set(reached)) == len(labels) > 1
        dated = as_of is not None
        as_of = _SOME_YEARS_END if as_of is None else as_of
        start = _renewed_on(plan, np.full(len(age), as_of), reached[cohort] if timed else age + gone)
        if tenure is not None:
            start = np.where(gone, start, as_of - tenure)

    # Days that were rounded or guessed must still give each row its own number of renewals.
    begun, due = plan.renewal(start, age), plan.renewal(start, age + 1)
    end = due if tenure is None else np.clip(start + tenure, begun + (age > 0), due)
    pending = gone & (rows.columns["churned"] == 0)
    until = np.where(gone & ~pending, np.maximum(as_of, due), np.clip(as_of, begun, due - 1))
    entry = rows.columns["entry"].astype(np.int64)
    columns = {
        "start": start,
        "end": np.where(gone, np.minimum(end, np.minimum(until, as_of)), NEVER),
        "since": plan.renewal(start, entry) + (entry > 0),
        "until": until,
        "renews": np.full_like(start, NEVER),
        "plan": 0 * start,
        "person": np.arange(len(start)),
    }
    if stale := rows.count @ (~gone & (due <= as_of) & (tenure is None)):
        notice(f"The table stops following {counted(stale, 'subscriber')} before {iso(as_of)}. They count as active.")
    columns |= {name: values for name, values in rows.columns.items() if name == "price"}
    book = Book(replace(rows, columns=columns), (plan,), as_of, unit, dated, timed, ordered, plan.months)
    if wanted is not None and wanted < start.min():
        raise ValueError(f"No cohort has joined by as_of={iso(wanted)}. The table's first is {labels[0]}.")
    return book if wanted is None else book.cut(wanted)


def period_dates(rows: Rows, ends: np.ndarray) -> dict[str, object]:
    """The coordinate `last_date` of `ends`, in periods after a renewals table's last day, if its cohorts show it."""
    cohort, labels = rows.labels("cohort") if "cohort" in rows else (np.zeros(0, int), ["all"])
    if (plan := Interval.read(rows.unit)) is None or (spans := _spans(labels, plan)) is None:
        return {}
    ages = with_ages(rows, rows.unit, discrete=False)
    age, gone = ages.columns["age"], ages.columns["churned"] == 1
    tenure = np.round(age * plan.length).astype(np.int64) if "tenure" in rows else None
    as_of = _last_day(plan, spans[0][cohort], spans[1][cohort], (age + gone).astype(np.int64), tenure, gone)
    return {"last_date": ("period", np.array([plan.after(as_of, end) for end in ends], "M8[D]").astype("M8[s]"))}


def _without_gaps(rows: Rows) -> Rows:
    """Share those who left between two counts among the renewals that the table skipped, most to the earliest."""
    within = np.where(rows.columns["churned"] == 1, rows.columns["within"], 1).astype(np.int64)
    if (within == 1).all():
        return rows
    source = np.repeat(np.arange(len(rows)), within)
    later = np.arange(len(source)) - (np.cumsum(within) - within)[source]
    age = rows.columns["age"][source] + later
    weight = 1 / ((age + 4) * (age + 5))  # the departures of a typical shifted-beta-geometric
    count = (rows.count / np.bincount(source, weight))[source] * weight
    return replace(rows.taking(source).adding(age=age), count=count)


def _last_day(
    plan: Interval, first: np.ndarray, last: np.ndarray, faced: np.ndarray, tenure: np.ndarray | None, gone: np.ndarray
) -> int:
    """The last day of observation that rows show by their cohorts' spans, the renewals they have faced and tenures."""
    if tenure is None:
        return int((plan.renewal(last + 1, faced) - 1).max())
    # The tenures give a bound, which is met only if someone joined on a cohort's first day.
    bound = int((first + tenure).max())
    months_end = int(first_days(period_numbers(np.array(bound), "month") + 1, "month")) - 1
    return months_end if months_end <= (last + tenure)[~gone].min(initial=bound + 3) else bound


def _renewed_on(plan: Interval, day: np.ndarray, renewals: np.ndarray) -> np.ndarray:
    """The latest start that has had so many renewals by `day`."""
    return plan.day_of(plan.last_slot_of(day) - renewals * plan.stride)


def _spans(labels: Sequence[int | str], plan: Interval) -> tuple[np.ndarray, np.ndarray] | None:
    """The first and last day of each cohort, if the labels are years, quarters, months or dates."""
    texts = pd.Series([re.sub(r"^(Q\d)\W?(\d{4})$", r"\2-\1", str(label).strip()) for label in labels])
    if (quarters := texts.str.extract(r"^(\d{4})\W?Q([1-4])$")).notna().all(axis=None):
        months, length = (quarters.astype(int) @ [12, 3]).to_numpy() - 1970 * 12 - 3, 3
    elif texts.str.fullmatch(r"(19|20)\d\d").all():
        months, length = (texts.astype(int).to_numpy() - 1970) * 12, 12
    else:
        readings = (
            (one, pd.to_datetime(texts, format=one, errors="coerce")) for one in (*_MONTH_SPELLINGS, "%Y-%m-%d")
        )
        spelling, dates = next(((one, dates) for one, dates in readings if (dates.dt.year >= 1900).all()), ("", None))
        if dates is None:
            return None
        days = dates.to_numpy().astype("datetime64[D]").astype(np.int64)
        months, length = period_numbers(days, "month"), 1
        if "%d" in spelling:
            if (period_numbers(days + 1, "month") > months).all() and len(days) > 1:  # named by their last days
                length = int(np.diff(np.unique(months)).min())
                months = months + 1 - length
            elif (days == first_days(months, "month")).all() and len(set(months)) > 1:
                length = int(np.diff(np.unique(months)).min())
            elif len(set(days)) > 1:
                return days, days + np.diff(np.unique(days)).min() - 1
            else:
                return days, plan.renewal(days, 1) - 1
    return first_days(months, "month"), first_days(months + length, "month") - 1


def _unit_between(spans: tuple[np.ndarray, np.ndarray] | None, reached: np.ndarray) -> str | None:
    """The unit of a triangle that names none, where each cohort is as much younger as it is later."""
    if spans is None or len(set(reached)) < 2:
        return None
    days = np.ptp(spans[0]) / np.ptp(reached)
    unit = next((name for name, length in DAYS.items() if abs(days / length - 1) < 0.1), None)
    if unit:
        tell(f"The time between renewals is taken to be a {unit}, from the cohorts' labels.")
    return unit
