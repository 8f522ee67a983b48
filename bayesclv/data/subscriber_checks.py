"""What a list of subscribers shows of itself: the day on which it was made, and the length of its plans."""

import datetime
import re
from collections.abc import Iterable, Sequence

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.columns import listed, simplified
from bayesclv.data.dates import day_number, iso
from bayesclv.data.engines import Frame, aggregate, count_of, distinct_values, pick, text_of, to_pandas
from bayesclv.data.log_checks import last_day_before_strays
from bayesclv.data.orders import LAST_DAY
from bayesclv.data.statuses import FALSE, TRUE
from bayesclv.data.subscriptions.plans import Interval
from bayesclv.data.units import DAYS
from bayesclv.notices import counted, tell

# For each column that can say whether a subscriber is still active, the values that say so.
_ACTIVE = {
    **dict.fromkeys(("status", "state", "subscriptionstatus"), ("active", "trialing", "past_due", "wc-active")),
    **dict.fromkeys(("active", "isactive"), TRUE),
    **dict.fromkeys(("churned", "churn", "ischurned"), FALSE),
}
_PLAN = re.compile(
    r"(?:billing|plan|price|payment|subscription|renewal)?"
    r"(?:(?:interval|cycle|cadence|period|frequency|term)(?:unit|length)?|plan(?:name|type|id)?)"
    r"|(?:billing|plan|interval|cycle|period|term)(?:in)?months|billing|(?:billing|subscription)type"
)
_MULTIPLE = re.compile(r"(?:billing|plan)?intervalcount|billinginterval|billingperiod")
_BRISK = 10  # sign-ups in a period, for the last of them to mark the day on which the list was made


def column_of_state(columns: Sequence[str], taken: Iterable[str]) -> str | None:
    return next((name for name in columns if simplified(name) in _ACTIVE and name not in taken), None)


def with_active_open(rows: Frame, name: str) -> Frame:
    """The end date of a subscriber who is marked as active in `_state` is only how far they have paid."""
    is_active = text_of("_state").str.strip_chars().str.to_lowercase().is_in(list(_ACTIVE[simplified(name)]))
    return rows.with_columns(_end_day=nw.when(is_active).then(LAST_DAY + 1).otherwise("_end_day").cast(nw.Int64))


def day_of_list(rows: Frame, unit: str) -> int:
    """The last day of observation: the latest of the list's dates that had come when it was made.

    A start has always come. An end may be a placeholder, a cancellation yet to take effect, or the day up to which a
    subscriber has paid. Today's date serves only to rule out what is still in the future.
    """
    today, period = day_number(datetime.date.today(), "as_of") + 1, DAYS[unit]
    starts, all_ends = (_by_day(rows, name) for name in ("_start_day", "_end_day"))
    starts = starts.loc[:today] if starts.index[0] <= today else starts
    last_start = int(starts.index[-1])
    ends = all_ends.loc[: max(today, last_start)]
    later = ends.loc[last_start + 1 :]
    has_open_ends = all_ends.index[-1] > today + 2 * DAYS["year"]

    def between(events: pd.Series, first: float, last: float) -> int:
        """How many fall from so many periods after the last start to so many."""
        return int(events.loc[last_start + int(first * period) + 1 : last_start + int(last * period)].sum())

    if later.empty:
        is_ahead = True
    elif has_open_ends:  # after the last of a steady flow of sign-ups, departures go on only in a closed cohort
        pause = np.diff(starts.loc[last_start - 365 :].index).max(initial=3)
        has_stopped = between(starts, -1, 0) >= _BRISK and later.index[-1] - last_start > pause
        is_ahead = has_stopped and between(ends, -1, 1) > 8 * between(ends, 1.25, 2.25) + 4
    elif not (is_ahead := later.index[-1] - last_start <= 1.5 * max(period, 7) + 1):
        raise ValueError(
            f"Every subscriber has an end date, and {later.sum():,} of them come after the last start, on "
            f"{iso(last_start)}. They may be days up to which active subscribers have paid. Give the day on which "
            "the list was made with as_of=."
        )
    last = last_start if is_ahead else int(later.index[-1])
    if (before := last_day_before_strays(starts.add(ends, fill_value=0).loc[:last])) is not None:
        raise ValueError(
            f"The list all but stops on {iso(before)}, yet its latest date is {iso(last)}, which may be mistyped or "
            "still to come. Give the day on which the list was made with as_of=."
        )
    ahead = all_ends.loc[last + 1 : LAST_DAY].sum()
    active = f" The {counted(ahead, 'subscriber')} with a later end date count as active." if ahead else ""
    tell(
        f"Observation ends on {iso(last)}, the list's latest {'start' if ahead and is_ahead else 'date'}.{active} "
        "Set as_of= if the list was made on another day."
    )
    return last


def plan_columns(columns: Sequence[str]) -> list[tuple[str, str | None]]:
    """The columns that may name a plan's length, each with any other that multiplies it, as `interval_count` does."""
    multiples = [name for name in columns if _MULTIPLE.fullmatch(simplified(name))]
    plans = [name for name in columns if _PLAN.fullmatch(simplified(name))]
    return [(name, next((other for other in multiples if other != name), None)) for name in plans]


def check_plans(frame: Frame, unit: str) -> None:
    """Refuse a list whose own column of plans says that they do not all renew once a `unit`."""
    for name, multiple in plan_columns(frame.columns):
        plans = pick(frame, {"plan": name} | ({"multiple": multiple} if multiple else {}))
        text = nw.concat_str(text_of("multiple"), text_of("plan"), separator=" ") if multiple else text_of("plan")
        values = [
            one.strip() + " months" * simplified(name).endswith("months") for one in distinct_values(plans, text, 1000)
        ]
        spellings = {one: length for one in values if (length := _length(one))}
        lengths = set(spellings.values())
        if lengths - {unit} and (unit != "day" or len(lengths) > 1):  # any one plan can be followed day by day
            (length, *others) = sorted(lengths)
            mixed = "Use analyze_subscriptions, or fit each length of plan by itself."
            fix = f'Give unit="{length}".' if not others and length in DAYS else mixed
            raise ValueError(
                f"Column {name!r} has the plans {listed(sorted(spellings), 6)}, but every subscriber would be taken to "
                f"renew once a {unit}. {fix} If they are all billed once a {unit}, drop that column."
            )


def check_not_yearly(rows: Frame) -> None:
    """Refuse to assume monthly renewals where subscribers leave after whole years. `tenure` is in months."""
    tenure = nw.col("tenure")
    left = rows.filter(nw.col("churned") & (tenure > 0))
    on_anniversary = (tenure > 11) & ((tenure - 12 * (tenure / 12).round()).abs() < 0.15)
    by_month = {f"month{n}": count_of(tenure.round() == n) for n in (6, 9, 10, 11, 12)}
    found = aggregate(left, left=nw.len(), yearly=count_of(on_anniversary), **by_month)
    if found["left"] >= 5 and found["yearly"] >= 0.8 * found["left"]:
        raise ValueError(
            f"Of the {found['left']:,} subscribers who left, {found['yearly']:,} did so after whole years, so the plan "
            'seems to be yearly. Give unit="year", with any tenure in years, or unit="month" if it is billed monthly.'
        )
    if found["left"] and found["month12"] > 20 + 4 * max(found[name] for name in list(by_month)[:-1]):
        raise ValueError(
            f"{found['month12']:,} subscribers left after 12 months, far more than in the months before, so "
            'some plans seem to be yearly. Fit each length of plan by itself, or give unit="month" if all are monthly.'
        )


def _by_day(rows: Frame, name: str) -> pd.Series:
    counts = to_pandas(rows.group_by(name).agg(nw.len())).astype("int64")
    return counts.set_index(name)["len"].sort_index()


def _length(plan: str) -> str | None:
    """The time between renewals that a plan's name gives. A bare number may be its id, and days those of a trial."""
    is_unsure = not re.search("[A-Za-z]", plan) or "day" in plan.casefold()
    return None if is_unsure or (interval := Interval.read(re.sub(r"\.0\b", "", plan))) is None else str(interval)
