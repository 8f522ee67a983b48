"""Where each subscriber stands on the last day of observation: all that their future depends on."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from bayesclv.data.periods import period_numbers
from bayesclv.data.rows import Columns, Rows, distinct, select
from bayesclv.data.subscriptions.book import NEVER, Book
from bayesclv.data.subscriptions.plans import Interval
from bayesclv.models.subscriptions.fit import ChurnFit
from bayesclv.models.subscriptions.simulator import LONGEST_LAPSE

GONE, LAPSED, AT_RISK, LEAVING = range(4)  # the last two are active, and the very last has a scheduled end
QUANTILES = 64
_PILOT_DRAWS = 16
_RECENT_DAYS, _RECENT_PEOPLE, _SAMPLE = 183, 200, 4096  # those to come are like the last half year's, or the last 200


def progress_quantiles(book: Book) -> np.ndarray:
    """Over (plan, quantile), how much of their last term had passed when past subscriptions ended."""
    table, levels = np.ones((len(book.plans), QUANTILES)), (np.arange(QUANTILES) + 0.5) / QUANTILES
    for plan in range(len(book.plans)):
        if (own := book.churned & (book["plan"] == plan) & (book.rows.count > 0)).any():
            table[plan] = np.quantile(book.progress[own], levels, weights=book.rows.count[own], method="inverted_cdf")
    return table


def standing(book: Book, churn: ChurnFit, returns: ChurnFit | None, progress: np.ndarray) -> Rows:
    """A row for each of the book's `current` ones. `progress` has the quantiles of each plan, and then of lapses.

    The columns are `state`; `plan`; `slot` and `age`, of the next renewal or of the lapse's next month; `passed`, the
    quantiles of progress already outlived; `unknown`, the share of the next renewal's departures not yet known; `end`,
    a scheduled one; `price`; `cell`, shared by rows with the same odds; and the churn's kinship, where a lapse has its
    own `cohort`.
    """
    current = book.current
    kin = select(churn.kinship.encode(book), current)
    is_active, end = book.active[current], book["end"][current]
    columns = select(_next_renewals(book, progress), current) | kin
    state = np.where(is_active, np.where(end < NEVER, LEAVING, AT_RISK), GONE)
    if returns is not None and not is_active.all():
        lasting = book.lapses.active
        lapses = _next_renewals(book.lapses, progress[-1:]) | {"cohort": returns.kinship.cohorts.codes(book.lapses)}
        for name, values in lapses.items():
            columns[name][~is_active] = values[lasting]
        columns["returned"][~is_active] = 0
        state[~is_active & (columns["age"] <= LONGEST_LAPSE)] = LAPSED
    columns |= {"state": state, "plan": book["plan"][current], "end": np.where(state == LEAVING, end, 0)}
    count, elapsed = book.rows.count[current], columns.pop("elapsed")
    unknown = (1 - columns["passed"] / QUANTILES) * _not_yet_scheduled(book, churn, columns, count, elapsed)
    cell = _cells(book, churn, columns)
    columns["unknown"] = (np.bincount(cell, unknown * (count + 1e-9)) / np.bincount(cell, count + 1e-9))[cell]
    columns |= {"price": book.prices[current], "cell": cell + 1}
    columns = {name: values * (state != GONE) for name, values in columns.items()}
    return replace(book.taking(current).rows, columns=columns, unit=book.unit)


def joining(book: Book, churn: ChurnFit, *, by_kind: bool) -> Rows:
    """Rows like those of `standing`, for people who join tomorrow and are like those who joined last.

    They are an evenly spaced sample of those or, `by_kind`, one for each plan and its covariates at their mean price.
    """
    firsts = np.flatnonzero(book.first & (book.rows.count > 0))
    firsts = firsts[np.argsort(-book["start"][firsts], kind="stable")]
    enough = np.searchsorted(np.cumsum(book.rows.count[firsts]), _RECENT_PEOPLE)
    recent = firsts[: max(enough + 1, (book["start"][firsts] > book.as_of - _RECENT_DAYS).sum())]
    columns = select(churn.kinship.encode(book) | {"plan": book["plan"], "price": book.prices}, recent)
    first, kind = distinct(columns[key] for key in ("plan", *churn.kinship.covariate_keys))
    count, prices = book.rows.count[recent], columns["price"]
    if not by_kind:
        order = np.lexsort((np.random.default_rng(0).random(len(kind)), prices, kind))
        places = (np.arange(_SAMPLE) + 0.5) / _SAMPLE * count.sum()
        first = order[np.searchsorted(np.cumsum(count[order]), places)]
    price = np.bincount(kind, count * prices) / np.bincount(kind, count) if by_kind else prices[first]
    chosen, none = book.taking(recent[first]), 0 * first
    # The first payment is a renewal numbered 0, at which nobody can leave.
    state = {"state": none + AT_RISK, "slot": chosen.by_plan(Interval.slot_of, none + book.as_of + 1), "age": none}
    state |= {
        "passed": none,
        "unknown": 0.0 * none,
        "end": none,
        "cell": np.arange(len(first)),
        "cohort": none + len(churn.kinship.cohorts.labels),
    }
    return Rows(chosen.rows.frame, None, select(columns, first) | state | {"price": price}, 1.0 + none, book.unit)


def _cells(book: Book, churn: ChurnFit, columns: Columns) -> np.ndarray:
    """Number the rows that have the same odds at every renewal. Months are as fine as the calendar's effect is."""
    in_days = np.array([plan.days > 0 for plan in book.plans])[columns["plan"]] & (columns["state"] != LAPSED)
    due = np.where(in_days, columns["slot"], columns["slot"] // Interval(months=1).stride)
    return distinct([columns["state"], due, *(columns[key] for key in ("plan", "age", "end", *churn.kinship.keys))])[1]


def _next_renewals(book: Book, progress: np.ndarray) -> Columns:
    today, stride = np.full(len(book.rows), book.as_of), np.array([plan.stride for plan in book.plans])[book["plan"]]
    passed = np.maximum(book.by_plan(Interval.renewals_by, book["start"], today), book.renewals)
    slot = book.by_plan(Interval.slot_of, book["start"]) + (passed + 1) * stride
    if (given := book["renews"] < NEVER).any():
        # A plan begun on the 31st that next renews on the 30th is still on its own dates.
        moved = given & (book["renews"] != book.by_plan(Interval.day_of, slot))
        slot = np.where(moved, book.by_plan(Interval.slot_of, book["renews"]), slot)
    begun, due = book.by_plan(Interval.day_of, slot - stride), book.by_plan(Interval.day_of, slot)
    elapsed, outlived = np.clip((book.as_of - begun) / (due - begun), 0, 1), np.zeros(len(slot), np.int64)
    for plan in range(len(book.plans)):
        own = book["plan"] == plan
        outlived[own] = np.searchsorted(progress[plan], elapsed[own], side="right")
    return {"slot": slot, "age": book.renewals + 1, "passed": outlived, "elapsed": elapsed}


def _not_yet_scheduled(
    book: Book, churn: ChurnFit, columns: Columns, count: np.ndarray, elapsed: np.ndarray
) -> np.ndarray:
    """The share of the next renewal's departures that nobody has scheduled yet, so that none is counted twice.

    The share that is scheduled grows through the term as a power of its progress. Each plan's power is the one at which
    the model expects just as many as there are.
    """
    shares, active = np.ones(len(count)), np.flatnonzero(columns["state"] >= AT_RISK)
    if not (columns["state"] == LEAVING).any():
        return shares
    own, month = select(columns, active), int(period_numbers(np.array(book.as_of), "month"))
    first, kin = distinct(own[key] for key in churn.kinship.keys)
    calendar = churn.calendar_odds(month + 1, 1, churn.seed, "churn")
    pilot = np.linspace(0, churn.size - 1, _PILOT_DRAWS).astype(int)
    factors = churn.odds(select(own, first), select(own, first), int(own["age"].max()) + 1, calendar)(pilot)
    odds = factors.age.mean(axis=0)[own["plan"], own["age"]] * factors.kin.mean(axis=0)[kin] * calendar[0].mean()
    odds *= 1 - own["passed"] / QUANTILES
    for position, plan in enumerate(book.plans):
        some = own["plan"] == position
        rows, expected = active[some], (count[active] * odds / (1 + odds))[some]
        known = count[rows] @ ((own["state"][some] == LEAVING) & (own["end"][some] <= plan.day_of(own["slot"][some])))
        if known:
            progress, kind = np.unique(elapsed[rows].clip(0.01), return_inverse=True)
            power = _power(progress, np.bincount(kind, expected), known)
            # Among those who have not scheduled one, that leaves this share of the odds.
            shares[rows] = (1 - progress**power)[kind]
    return shares


def _power(progress: np.ndarray, expected: np.ndarray, known: float) -> float:
    if known >= expected.sum():
        return 0.0
    return (
        1e3 if expected @ progress**1e3 >= known else brentq(lambda power: expected @ progress**power - known, 0, 1e3)
    )
