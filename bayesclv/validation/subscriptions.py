"""What a study of subscriptions said at an earlier date, beside what the same people went on to do."""

import datetime
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesclv.business.subscriptions import Sampling, Subscriptions
from bayesclv.data.checks import require_probability
from bayesclv.data.dates import DateLike, day_number, iso
from bayesclv.data.subscriptions.book import Book
from bayesclv.data.subscriptions.plans import Interval
from bayesclv.data.units import DAYS, Horizon
from bayesclv.models.subscriptions.forecast import days_in
from bayesclv.models.subscriptions.model import SubscriptionChurn
from bayesclv.notices import attributed
from bayesclv.progress import Progress
from bayesclv.validation.results import Holdout, Target


def require_dates(book: Book) -> None:
    if not book.timed:
        raise ValueError("A check needs to know when each subscriber left: give a list with dates, or a cohort table.")


def backtest_book(
    book: Book,
    ends: int | DateLike | Iterable[DateLike],
    horizon: Horizon,
    models: Mapping[str, SubscriptionChurn],
    prob: float,
    sampling: Sampling,
) -> pd.DataFrame:
    """The table that `backtest` gives, for a book of subscriptions."""
    require_probability(prob)
    require_dates(book)
    cut_offs, scores, progress = _cut_offs(book, ends, horizon), [], Progress("Backtesting")
    for done, end in enumerate(cut_offs, 1):
        then = book.cut(end)
        # A table with no dates counts its cut-offs in periods from its first cohort's start.
        label = pd.Timestamp(iso(end)) if book.dated else int(then.renewals.max())
        for name, model in models.items():
            with attributed(f"{name}, fitted to {iso(end) if book.dated else f'period {label}'}"):
                earlier = Subscriptions.fitted(then, model, **sampling)
            last = min(end + int(days_in(then, horizon)), book.as_of)
            found = Holdout.of(subscription_targets(earlier, book, last, None), prob, "").scores.reset_index()
            scores.append(pd.DataFrame({"end": label, "model": name}, found.index).join(found))
        progress.report(done / len(cut_offs))
    return pd.concat(scores, ignore_index=True)


def _cut_offs(book: Book, ends: int | DateLike | Iterable[DateLike], horizon: Horizon) -> list[int]:
    first, days = int(book["since"].min()), days_in(book, horizon)
    span = f"The data run from {iso(first)} to {iso(book.as_of)}." if book.dated else ""
    if not 1 <= days < book.as_of - first:
        raise ValueError(f"horizon={horizon!r} must be at least a day, and shorter than the data. {span}")
    if isinstance(ends, numbers.Integral):
        if not 1 <= int(ends) < (book.as_of - first) / days:
            raise ValueError(f"ends={ends} asks for that many cut-offs a horizon apart, and they do not fit. {span}")
        return [book.as_of + int(days_in(book, horizon, times=-back)) for back in range(int(ends), 0, -1)]
    listed = ends if isinstance(ends, Iterable) and not isinstance(ends, str) else [ends]
    cut_offs = sorted({day_number(end, "ends") for end in listed})
    if not book.dated or not cut_offs:
        raise ValueError("ends is a number of cut-offs or, for a table with dates, the last day before each forecast.")
    if cut_offs[0] <= first or cut_offs[-1] + days_in(replace(book, as_of=cut_offs[-1]), horizon) > book.as_of:
        raise ValueError(f"Each cut-off needs data before it, and a whole horizon of them after it. {span}")
    return cut_offs


def subscription_targets(earlier: Subscriptions, book: Book, last: int, seed: int | None) -> list[Target]:
    """The targets through day `last`, for a study of `book` as it stood earlier.

    The baseline has each plan go on at its past churn rate, and nobody return.
    """
    then = earlier.book
    cut, current = then.as_of, then.current
    start, end, today = book["start"], book["end"], np.full(len(book.rows), last)
    if (book.active & (book.by_plan(Interval.renewals_by, start, today) > book.renewals) & (book.rows.count > 0)).any():
        raise ValueError(f"The table stops following some cohorts before {iso(last)}, so what they did is not known.")
    # A later subscription counts for its person's last row. Those of people not yet known count for nobody.
    owner = np.full(book["person"].max() + 1, len(current))
    owner[then["person"][current]] = np.arange(len(current))
    owner, known = owner[book["person"]], np.flatnonzero(book["since"] <= cut)
    owner[known[current]] = np.arange(len(current))

    def billed_by(days: np.ndarray) -> np.ndarray:
        return book.by_plan(Interval.renewals_by, start, np.minimum(days, end - 1)) + (start <= days)

    def of_rows(values: np.ndarray) -> np.ndarray:
        return np.bincount(owner, values, len(current) + 1)[:-1]

    billed, active = billed_by(today) - billed_by(0 * today + cut), (start <= last) & (end > last)
    staying, renewing = _at_past_rates(then, last)
    horizon = datetime.timedelta(days=last - cut) if then.unit else round((last - cut) / DAYS["month"])
    targets = [
        Target("active", earlier.active(horizon, seed=seed), of_rows(active), staying[current]),
        Target("renewals", earlier.renewals(horizon, seed=seed), of_rows(billed), renewing[current]),
    ]
    if earlier.has_prices:
        price, mrr, rows = book.prices, book.prices / book.months, known[current]
        targets += [
            Target(
                "billings", earlier.value(horizon, seed=seed), of_rows(price * billed), price[rows] * renewing[current]
            ),
            Target("mrr", earlier.mrr(horizon, seed=seed), of_rows(mrr * active), mrr[rows] * staying[current]),
        ]
    return targets


def _at_past_rates(book: Book, last: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's chance of being active on day `last`, and its expected renewals until then."""
    plan, count, today = book["plan"], book.rows.count, np.full(len(book.rows), last)
    faced = book.renewals + book.churned - book.by_plan(Interval.renewals_by, book["start"], book["since"] - 1)
    churn = (np.bincount(plan, count * book.churned) / np.maximum(np.bincount(plan, count * faced), 1)).clip(1e-12, 1)[
        plan
    ]
    staying = (1 - churn) ** np.maximum(book.by_plan(Interval.renewals_by, book["start"], today) - book.renewals, 0)
    return book.active * staying, book.active * (1 - churn) * (1 - staying) / churn
