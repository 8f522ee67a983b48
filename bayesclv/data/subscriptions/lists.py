"""From a list with start and end dates to a book: each subscriber's plan, price and any scheduled cancellation."""

from dataclasses import replace
from typing import TypedDict, cast

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.columns import Column, find_columns, kept_columns, named, tell_recognised, usual_matches
from bayesclv.data.dates import DateLike, day_number, iso, with_days
from bayesclv.data.engines import Frame, is_blank, pick, refuse_where, text_of
from bayesclv.data.ids import spelled_as_in_logs
from bayesclv.data.numerals import with_numbers
from bayesclv.data.orders import LAST_DAY
from bayesclv.data.periods import period_labels
from bayesclv.data.rows import Rows
from bayesclv.data.statuses import FALSE, TRUE
from bayesclv.data.subscriber_checks import column_of_state, day_of_list, plan_columns, with_active_open
from bayesclv.data.subscribers import with_read_dates
from bayesclv.data.subscriptions.book import NEVER, Book
from bayesclv.data.subscriptions.plans import MONTHLY, Interval
from bayesclv.data.units import DAYS
from bayesclv.notices import counted, notice, tell

MOST_PLANS = 12
_PLACEHOLDER = 10 * DAYS["year"]  # an end this far ahead only says that there is none
_LABELS = ("customer_id", "cohort", "interval")  # kept whether or not they are asked for
_RESERVED = (*_LABELS, "active", "next_renewal", "count")


class ListColumns(TypedDict, total=False):
    """How to read a list of subscribers. Columns with usual names are recognised, and False does without one."""

    start: str | None
    end: str | None
    customer: Column
    cohort: Column
    next_renewal: Column
    cancels: Column
    observed_from: DateLike | None
    date_format: str | None


def book_of_list(
    frame: Frame,
    options: ListColumns,
    as_of: DateLike | None,
    unit: str | None,
    interval: Column,
    price: Column,
    keep: list[str],
) -> Book:
    parts = ("start", "end", "customer", "cohort", "next_renewal", "cancels")
    wanted = cast(dict[str, Column], {part: options.get(part) for part in parts})
    found = find_columns(frame.columns, wanted, ("start", "end"))
    prices = usual_matches(frame.columns, "subscription_price") if price is None else [price] if price else []
    if len(prices) > 1:
        raise ValueError(f"The columns {prices} could each be the price. Choose one with price=.")
    if prices:
        found["price"] = named(frame.columns, prices[0], "price")
    plan_found = _plan_columns(frame, interval)
    shown = {"interval": plan_found["interval"]} if "interval" in plan_found else {}
    tell_recognised(found | shown, wanted | {"price": price, "interval": interval})
    observed_from, date_format = options.get("observed_from"), options.get("date_format")
    if observed_from in frame.columns:
        found["from"] = str(observed_from)
    if state := column_of_state(frame.columns, found.values()):
        found["state"] = state
    found |= plan_found
    labels = {"customer_id": "customer", "cohort": "cohort"}
    kept = {name: found[part] for name, part in labels.items() if part in found}
    kept |= kept_columns(frame.columns, [name for name in keep if name not in _LABELS], _RESERVED)
    counts = {"count": "count"} if "count" in frame.columns else {}
    listed = pick(frame, {f"_{part}": name for part, name in found.items()} | kept | counts)
    listed = listed.collect(backend="pyarrow") if isinstance(listed, nw.LazyFrame) else listed
    if not len(listed):
        raise ValueError("The list of subscribers has no rows.")
    listed = with_read_dates(listed, found, date_format)
    opened = with_active_open(listed, found["state"]) if "state" in found else listed

    rows = Rows(listed, None, {}, np.ones(len(listed)))
    rows = replace(rows, count=rows.non_negative("count")) if counts else rows
    start, end, shown_end = (_days(*one) for one in ((listed, "start"), (listed, "end"), (opened, "end")))
    plans, plan = _plans(rows, found, interval, unit, start, end)
    shortest = str(plans[0]).split()[-1].removesuffix("s")
    last = day_of_list(opened, shortest) if as_of is None else day_number(as_of, "as_of", date_format)
    since = np.where(_days(listed, "from") == NEVER, start, _days(listed, "from")) if "from" in found else start
    if observed_from is not None and "from" not in found:
        since = np.full_like(start, day_number(observed_from, "observed_from", date_format))
    columns = {
        "start": start,
        "end": np.where((end > last + _PLACEHOLDER) | ((end <= last) & (shown_end == NEVER)), NEVER, end),
        "since": np.maximum(since, start),
        "until": np.full_like(start, last),
        "renews": _next_renewals(listed, found, last, date_format),
        "plan": plan,
        "person": _people(rows),
    }
    if "price" in found:
        columns["price"] = prices_of(rows, "_price", found["price"])
        if not (interval or unit or "interval" in found) and plans == (MONTHLY,):
            _refuse_hidden_yearly(start, end, columns["price"])
    book = Book(replace(rows, columns=columns), plans, last, unit or "month")
    marked_active = shown_end == NEVER if "state" in found else np.ones(len(end), bool)
    book = _with_cancellations(book, marked_active, _flagged(listed, found, date_format))
    return _labelled(_observed(book), list(kept), None if options.get("cohort") is False else unit or "month")


def prices_of(rows: Rows, column: str, name: str) -> np.ndarray:
    """A column of prices, as numbers or as text such as "$9.99", with NaN where it is blank."""
    frame = with_numbers(rows.frame, {"_number": column}, repr(name))
    bad = ~is_blank(frame, column) & ~nw.col("_number").fill_null(-1).is_between(0, 1e15)
    refuse_where(frame, bad, f"Column {name!r} is not a price of 0 or more", value=column)
    return np.array(frame["_number"].to_numpy(), np.float64)


def _days(frame: Frame, part: str) -> np.ndarray:
    days = frame[f"_{part}_day"].fill_null(NEVER).cast(nw.Int64).to_numpy()
    return np.where(days > LAST_DAY, NEVER, days)


def _plan_columns(frame: Frame, interval: Column) -> dict[str, str]:
    """The column that gives each plan's interval, and any that multiplies it, as Stripe's `interval_count` does."""
    pairs = dict(plan_columns(frame.columns))
    if interval is None:
        certainties = {name: found for name in pairs if (found := _certainty(frame, name))}
        chosen = max(certainties, key=certainties.__getitem__, default=None)
    elif interval is False or (interval not in frame.columns and Interval.read(interval)):
        chosen = None
    else:
        chosen = named(frame.columns, interval, "interval")
    multiple = pairs.get(chosen or "")
    return ({"interval": chosen} if chosen else {}) | ({"multiple": multiple} if multiple else {})


def _certainty(frame: Frame, name: str) -> int:
    """2 if a column names intervals, 1 if it counts their months, and 0 if neither, as a plan's own number does."""
    values = pick(frame, {"value": name}).unique().head(1000).lazy().collect()["value"].drop_nulls().to_list()
    if all(str(value).replace(".", "").isdigit() for value in values):
        return int(bool(values) and any(word in name.lower() for word in ("interval", "month")))
    return 2 * any(map(Interval.read, values))


def _plans(
    rows: Rows, found: dict[str, str], interval: Column, unit: str | None, start: np.ndarray, end: np.ndarray
) -> tuple[tuple[Interval, ...], np.ndarray]:
    if "interval" not in found:
        given = Interval.read(interval or unit)
        return (given or _shown_by_ends(start[end < NEVER], end[end < NEVER]),), np.zeros(len(rows), np.int64)
    name, text = found["interval"], text_of("_interval")
    if "multiple" in found:
        text = nw.concat_str(text_of("_multiple").str.replace(r"\.0$", ""), text, separator=" ")
    codes, spellings = pd.factorize(rows.frame.select(text.alias("text"))["text"].to_pandas())
    intervals = [Interval.read(spelling) for spelling in spellings]
    plans = sorted({one for one in intervals if one}, key=lambda one: one.length)
    plan = np.array([plans.index(one) if one else -1 for one in intervals])[codes]
    if (plan < 0).any():
        fix = 'Write each as "month", "year", "3 months" or their like, or give one for all, as in interval="month".'
        rows.refuse(plan < 0, f"Column {name!r} holds {spellings[codes[plan.argmin()]]!r}, which is no interval,", fix)
    if len(plans) > MOST_PLANS:
        raise ValueError(f"Column {name!r} has {len(plans)} different intervals, past the limit of {MOST_PLANS}.")
    return tuple(plans), plan


def _shown_by_ends(start: np.ndarray, end: np.ndarray) -> Interval:
    plan = Interval(months=_anniversaries(start, end))
    if plan != MONTHLY:
        tell(f'Subscribers leave after whole {plan}s, so that is taken as the plan. If not, give interval="month".')
    return plan


def _anniversaries(start: np.ndarray, end: np.ndarray) -> int:
    """1, unless nearly all of these subscriptions lasted a multiple of 12 or of 3 months."""
    months = (end - start)[end > start] / DAYS["month"]
    for length, fewest in ((12, 5), (3, 20)):
        whole = (months > 1) & (np.abs(months - length * np.round(months / length)) < 0.15)
        if len(months) >= fewest and whole.mean() >= 0.8:
            return length
    return 1


def _refuse_hidden_yearly(start: np.ndarray, end: np.ndarray, price: np.ndarray) -> None:
    """Billing a yearly price every month would multiply its value."""
    is_dear = price > 5 * np.nanquantile(np.r_[price, 0], 0.1)
    ended = is_dear & (end < NEVER)
    if is_dear.any() and _anniversaries(start[ended], end[ended]) == 12:
        raise ValueError(
            "Those who pay the most leave only after whole years, so some plans seem to be yearly. Name the column of "
            'plans with interval=, or give interval="month" if all are billed monthly.'
        )


def _people(rows: Rows) -> np.ndarray:
    """A row with a blank or a guest's id, or one that stands for several subscribers, is nobody else's."""
    if "customer_id" not in rows:
        return np.arange(len(rows))
    ids = pd.Index(rows.frame["customer_id"].to_pandas())
    codes = pd.factorize(ids if pd.api.types.is_numeric_dtype(ids) else spelled_as_in_logs(ids, usual_guests=True))[0]
    return np.where((codes < 0) | ids.isna() | (rows.count != 1), len(rows) + np.arange(len(rows)), codes)


def _dates_in(frame: Frame, found: dict[str, str], part: str, date_format: str | None) -> np.ndarray:
    frame = with_days(frame, {f"_{part}_day": f"_{part}"}, repr(found[part]), date_format)
    bad = nw.col(f"_{part}_day").is_null() & ~is_blank(frame, f"_{part}")
    refuse_where(frame, bad, f"Column {found[part]!r} is not a date", value=f"_{part}")
    return _days(frame, part)


def _next_renewals(frame: Frame, found: dict[str, str], as_of: int, date_format: str | None) -> np.ndarray:
    if "next_renewal" not in found:
        return np.full(len(frame), NEVER)
    days = _dates_in(frame, found, "next_renewal", date_format)
    return np.where((days > as_of) & (days <= as_of + _PLACEHOLDER), days, NEVER)


def _flagged(frame: Frame, found: dict[str, str], date_format: str | None) -> np.ndarray:
    """The day of each cancellation in the column of those, or −1 where it is only marked as at the next renewal."""
    if "cancels" not in found:
        return np.full(len(frame), NEVER)
    text = frame.select(text_of("_cancels").str.strip_chars().str.to_lowercase().alias("text"))["text"]
    is_dated = text.str.contains("[0-9]") | (text.str.len_chars() > len("false"))
    if (is_dated & ~text.is_in([*TRUE, *FALSE])).any():
        return _dates_in(frame, found, "cancels", date_format)
    return np.where(text.is_in(list(TRUE)).to_numpy(), -1, NEVER)


def _with_cancellations(book: Book, marked_active: np.ndarray, flagged: np.ndarray) -> Book:
    """Decide what the ends after the last day of observation are: hindsight, days paid through or cancellations."""
    last, start, end, renews = book.as_of, book["start"], book["end"], book["renews"]
    passed = book.by_plan(Interval.renewals_by, start, np.full_like(start, last))
    due = np.where(renews < NEVER, renews, book.by_plan(Interval.renewal, start, passed + 1))
    active = book.active & (start <= last)
    ahead = active & (end < NEVER)
    is_later = (start > last).sum() > 2 + 0.005 * len(start) or (ahead & (end > due + 31)).sum() > 2 + active.sum() / 4
    if is_later:
        if ahead.any():
            tell(f"The list runs on past {iso(last)}, so later ends are taken as not yet known on that day.")
        end, renews, flagged = np.where(ahead, NEVER, end), np.full_like(end, NEVER), np.full_like(end, NEVER)
    elif (ahead & marked_active).sum() > active.sum() / 2:
        tell(f"Most active subscribers have an end after {iso(last)}. It is read as the day to which they have paid.")
        paid = ahead & marked_active
        renews = np.where(paid & (renews == NEVER) & (np.abs(end - due) > 3), end, renews)
        end, due = np.where(paid, NEVER, end), np.where(renews < NEVER, renews, due)
    end = np.where(active & (flagged < NEVER), np.minimum(end, np.where(flagged > last, flagged, due)), end)
    if scheduled := book.rows.count @ (active & (end < NEVER)):
        tell(f"{counted(scheduled, 'active subscriber')} will leave on a known day, and are billed only until then.")
    return replace(book, rows=book.rows.adding(end=end, renews=renews))


def _observed(book: Book) -> Book:
    seen = (book["since"] <= book.as_of) & (book["since"] <= book["end"])
    if not seen.any() or book.as_of > LAST_DAY:
        raise ValueError(f"No subscriber can be observed up to {iso(book.as_of)}. Check as_of= and observed_from=.")
    if not seen.all():
        notice(
            f"Left out {(~seen).sum():,} of the subscribers, who started after {iso(book.as_of)} or left before "
            "observation began."
        )
    return book.taking(np.flatnonzero(seen))


def _labelled(book: Book, kept: list[str], unit: str | None) -> Book:
    """Keep the columns to total by. A person's cohort is the `unit` of time of their first start."""
    frame = book.rows.frame.select(*kept) if kept else book.rows.frame.select("_start")
    series = {"interval": np.array([str(plan) for plan in book.plans], object)[book["plan"]]}
    if "cohort" in kept:
        book.rows.labels("cohort")  # refuses blanks
    elif unit is None:
        series["cohort"] = np.full(len(frame), "all", object)
    else:
        days, position = np.unique(
            pd.Series(book["start"]).groupby(book["person"]).transform("min"), return_inverse=True
        )
        series["cohort"] = np.array(period_labels(days, "month" if unit == "day" else unit), object)[position]
    added = (nw.new_series(name, one, nw.String, backend=frame.implementation) for name, one in series.items())
    frame = nw.maybe_reset_index(frame).with_columns(*added).drop("_start", strict=False)
    return replace(book, rows=replace(book.rows, frame=frame))
