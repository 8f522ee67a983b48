"""From a list or a table of subscribers to forecasts, in one call."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any, NoReturn, Self, Unpack

import pandas as pd

from bayesclv.business import defaults
from bayesclv.business.subscriptions import Sampling, Subscriptions
from bayesclv.data.checks import require_probability
from bayesclv.data.columns import Column
from bayesclv.data.dates import DateLike, day_number, iso
from bayesclv.data.engines import Table
from bayesclv.data.subscriptions.book import Book
from bayesclv.data.subscriptions.reading import TableColumns, read_book
from bayesclv.data.units import Horizon
from bayesclv.models.base.model import chosen_seed
from bayesclv.models.base.saving import save
from bayesclv.models.subscriptions.fit import ChurnFit
from bayesclv.models.subscriptions.model import SubscriptionChurn
from bayesclv.notices import counted, recorded
from bayesclv.records import Record
from bayesclv.validation.backtest import Ends
from bayesclv.validation.results import Holdout
from bayesclv.validation.subscriptions import backtest_book, require_dates, subscription_targets


@dataclass(frozen=True, repr=False)
class SubscriptionStudy(Subscriptions):
    """A business's subscribers and the models fitted to them. Its questions are about those people.

    Attributes:
        fit: The fit of churn.
        returns: The same model's fit of how soon people come back, or None if nobody has.
        notices: What was said about the data and the fits.
    """

    notices: list[str] = field(default_factory=list)
    later: Book | None = None  # the book through `holdout_end`

    @classmethod
    def of(
        cls,
        book: Book,
        model: SubscriptionChurn | ChurnFit,
        method: str,
        chains: int,
        draws: int | None,
        seed: int | None,
    ) -> Self:
        """The study of a book that has been read. Only departures cost anything, so a list counts for a tenth."""
        draws = defaults.draws_for(len(book.rows) // 10) if draws is None else draws
        return cls.fitted(book, model, method=method, chains=chains, draws=draws, seed=chosen_seed(seed))

    def holdout(self, *, prob: float = 0.9, seed: int | None = None) -> Holdout:
        """The forecast against what happened, for a study made with `holdout_end=`."""
        require_probability(prob)
        if self.later is None:
            raise ValueError(
                "This study has no holdout. Make it with as_of= and a later holdout_end=, or use backtest()."
            )
        targets = subscription_targets(self, self.later, self.later.as_of, seed)
        return Holdout.of(targets, prob, f"{self.fit.model!r} from {iso(self.book.as_of)} to {iso(self.later.as_of)}")

    def backtest(self, horizon: Horizon, ends: Ends = 3, *, prob: float = 0.9) -> pd.DataFrame:
        """Fit again at earlier dates, on nothing after each, and score the forecasts, as `bayesclv.backtest` does.

        `ends` is a list of those dates, or a number of them, a `horizon` apart and back from the last day.
        """
        return backtest_book(self.book, ends, horizon, {repr(self.fit.model): self.fit.model}, prob, self.sampling)

    def update(self, table: Table, **options: Any) -> "SubscriptionStudy":
        """The study of a newer table's subscribers, from the same fits.

        `options` say how to read the table, as for `analyze_subscriptions`. Nothing is learnt from it, so a change in
        churn since the fit is not followed.
        """
        return self._saved().update(table, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fits to one netCDF file, without any subscriber's row.

        `bayesclv.load` opens it, and `update` on the result then gives the study of a table.
        """
        save(self._saved(), path)

    def _saved(self) -> "SavedSubscriptionStudy":
        return SavedSubscriptionStudy(self.fit, self.returns, self.sampling)

    def _lines(self) -> list[str]:
        book, fits = self.book, {"Churn": self.fit, "Returns": self.returns}
        heading = f"Study of {counted(book.rows.count @ book.active, 'active subscription')}"
        described = [f"{name}: {fit.model!r}. {fit.diagnostics or ''}".strip() for name, fit in fits.items() if fit]
        return [heading + (f", observed to {iso(book.as_of)}" if self.as_of else ""), *described, *self.notices]

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        return f"<p>{'<br>'.join(map(escape, self._lines()))}</p>"


@dataclass(frozen=True, repr=False)
class SavedSubscriptionStudy(Record):
    """What a file keeps of a `SubscriptionStudy`: its fits, and nothing about any subscriber."""

    fit: ChurnFit
    returns: ChurnFit | None
    sampling: Sampling

    def update(self, table: Table, *, keep: str | Iterable[str] = (), **options: Any) -> SubscriptionStudy:
        """The study of a table's subscribers, as for `SubscriptionStudy.update`."""
        with recorded() as notices:
            book = read_book(table, keep=_kept(keep, self.fit), **options)
            study = SubscriptionStudy.fitted(book, self.fit, self.returns, **self.sampling)
        return replace(study, notices=[*self.fit.notices, *notices])

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A saved study has no {name}. Give it subscribers first: study = study.update(table).")

    def __repr__(self) -> str:
        return f"Saved study of subscriptions, from {self.fit.model!r}. Give it subscribers with .update(table)."


def analyze_subscriptions(
    table: Table,
    *,
    as_of: DateLike | None = None,
    holdout_end: DateLike | None = None,
    price: float | Column = None,
    interval: Column = None,
    unit: str | None = None,
    model: SubscriptionChurn | ChurnFit | None = None,
    keep: str | Iterable[str] = (),
    method: str = "auto",
    chains: int = 4,
    draws: int | None = None,
    seed: int | None = None,
    **columns: Unpack[TableColumns],
) -> SubscriptionStudy:
    """Read subscribers in any usual form, and fit their churn and, if some have come back, their returns.

    Args:
        table: A list with a row for each subscription, a cohort triangle, a long table, curves or a renewals table.
        as_of: The last day of observation. By default the one that the table shows.
        holdout_end: The last day of a later period to check the forecast on, with `SubscriptionStudy.holdout`.
        price: What a renewal costs: a number, or the name of a column. A column with a usual name is recognised.
        interval: The time between renewals, such as "year" or "3 months", or the column of a list that gives each
            subscriber's own. By default a column with a usual name, or else the `unit`.
        unit: What a horizon given as a number counts. For a table it is also the time between renewals, and by default
            the one that the table shows. For a list it is by default a month.
        model: By default `SubscriptionChurn()`. An earlier study's `fit` is used as it is, with no new fit.
        keep: Further columns to carry into `subscribers`, such as one to total by.
        method: How to fit, as for `fit`. There is no point fit.
        chains: The number of chains.
        draws: The draws kept in each chain. By default 1,000, falling to 250 for a list of over 120,000.
        seed: Fixes the fits and their forecasts.
        **columns: How to read the table. `start`, `end`, `customer`, `cohort`, `tenure`, `churned`, `observed_from` and
            `date_format` are as in `renewals`, and `size` and `percent` as in `renewals_from_table`. `next_renewal`
            names a column of dates, and `cancels` a column of scheduled ends: dates, or true for the next renewal.
    """
    model = SubscriptionChurn() if model is None else model
    if not isinstance(model, SubscriptionChurn | ChurnFit):
        raise ValueError(
            "model is a SubscriptionChurn or its fit. A classic model takes a renewals table itself, as in "
            "ShiftedBetaGeometric().fit(renewals(subscribers))."
        )
    if holdout_end is not None and as_of is None:
        raise ValueError("holdout_end= needs as_of=, the last day that the fit may see.")
    kept = _kept(keep, model)
    with recorded() as notices:
        last, later = holdout_end or as_of, None
        book = read_book(table, as_of=last, unit=unit, interval=interval, price=price, keep=kept, **columns)
        if as_of is not None and holdout_end is not None:
            book, later = _earlier(book, day_number(as_of, "as_of", columns.get("date_format"))), book
        study = SubscriptionStudy.of(book, model, method, chains, draws, seed)
    return replace(study, notices=notices, later=later)


def _kept(keep: str | Iterable[str], model: SubscriptionChurn | ChurnFit) -> list[str]:
    return [*([keep] if isinstance(keep, str) else keep), *model.table_columns]


def _earlier(book: Book, as_of: int) -> Book:
    require_dates(book)
    if not book["since"].min() <= as_of < book.as_of:
        raise ValueError(f"as_of must be from {iso(book['since'].min())}, when the data begin, to before holdout_end.")
    return book.cut(as_of)
