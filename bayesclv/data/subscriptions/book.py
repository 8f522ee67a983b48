"""Every subscription that a business has had, in one form whatever table it came from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayesclv.data.rows import Rows
from bayesclv.data.subscriptions.plans import MONTHLY, Interval

NEVER = 10**6  # a day in the year 4707
_GRACE = 1  # a subscription that starts within so many days of another's end is a change of plan


@dataclass(frozen=True)
class Book:
    """A row for each subscription, or for `count` equal ones.

    Attributes:
        rows: The labels and covariates as they came, and these `columns`, with dates as day numbers: `start`; `end`,
            which is `NEVER` if none is known; `since` and `until`, the first and last days on which an end would have
            been seen; `renews`, the next renewal if the table gave it, or else `NEVER`; `plan`, a position among
            `plans`; `person`, shared by one person's rows; and, if it is known, `price`.
        plans: The billing intervals, from the shortest.
        as_of: The last day of observation. An `end` after it is a scheduled cancellation.
        unit: What a horizon given as a number counts, or None if the table did not say.
        dated: Whether `as_of` is known. If not, some day stands in for it.
        timed: Whether it is known how long ago each subscription began. If not, the days only give the right ages.
        ordered: Whether the cohorts follow one another in time, and are not segments of one age.
        step: The months in each cohort of a table, within which its days are guesses. It is 0 if they are exact.
    """

    rows: Rows
    plans: tuple[Interval, ...]
    as_of: int
    unit: str | None
    dated: bool = True
    timed: bool = True
    ordered: bool = True
    step: int = 0

    def __getitem__(self, column: str) -> np.ndarray:
        return self.rows.columns[column]

    def taking(self, rows: np.ndarray, **columns: np.ndarray) -> Self:
        """The rows at some positions, with these columns replaced."""
        return replace(self, rows=self.rows.taking(rows).adding(**columns))

    def by_plan(self, method: Callable[..., np.ndarray], *arguments: np.ndarray) -> np.ndarray:
        """A method of `Interval`, applied to each row's arguments with that row's plan."""
        found = np.empty(len(self.rows), np.int64)
        for position, plan in enumerate(self.plans):
            own = self["plan"] == position
            found[own] = method(plan, *(values[own] for values in arguments))
        return found

    def cut(self, day: int) -> Self:
        """The book as it stood at the end of an earlier day. Nothing was then known of later ends."""
        known = np.flatnonzero(self["since"] <= day)
        end, until = self["end"][known], np.minimum(self["until"][known], day)
        earlier = self.taking(known, end=np.where(end <= day, end, NEVER), until=until, renews=np.full_like(end, NEVER))
        return replace(earlier, as_of=day)

    @cached_property
    def renewals(self) -> np.ndarray:
        """How many times each subscription is known to have renewed."""
        last = np.minimum(self["end"] - ~self.switched, self["until"])
        return self.by_plan(Interval.renewals_by, self["start"], last)

    @cached_property
    def churned(self) -> np.ndarray:
        """Whether it ended at, or ahead of, a renewal that has since come due.

        Counting those who left ahead of a renewal, before the others have reached it, would overstate churn.
        """
        due = self.by_plan(Interval.renewals_by, self["start"], self["until"])
        return (self["end"] <= self["until"]) & ~self.switched & (self.renewals < due)

    @cached_property
    def progress(self) -> np.ndarray:
        """The share of its last term that had passed when it ended or, if it has not, when it was last watched."""
        begun, due = (self.by_plan(Interval.renewal, self["start"], self.renewals + n) for n in (0, 1))
        return (np.minimum(self["end"], self["until"]) - begun) / (due - begun)

    @property
    def active(self) -> np.ndarray:
        return self["end"] > self.as_of

    @cached_property
    def prices(self) -> np.ndarray:
        """Each row's price, or its plan's mean where one who has left has none on record. With no prices, 1."""
        if "price" not in self.rows.columns:
            return np.ones(len(self.rows))
        price, plan = self["price"], self["plan"]
        known = ~np.isnan(price) * self.rows.count
        means = np.bincount(plan, known * np.nan_to_num(price)) / np.maximum(np.bincount(plan, known), 1e-300)
        return np.where(np.isnan(price), means[plan], price)

    def history(self, days: np.ndarray, *, priced: bool = False) -> np.ndarray:
        """The number of active subscriptions at the end of some rising `days` or, if `priced`, their MRR."""
        worth = self.rows.count * (self.prices / self.months if priced else 1)
        began, ended = (
            np.bincount(np.searchsorted(days, self[name]), worth, len(days) + 1) for name in ("start", "end")
        )
        return np.cumsum(began - ended)[:-1]

    @property
    def months(self) -> np.ndarray:
        """The length of each row's term."""
        return np.array([plan.length / MONTHLY.length for plan in self.plans])[self["plan"]]

    @cached_property
    def returned(self) -> np.ndarray:
        """Whether it began after its person had been without any subscription, or followed on from one that did."""
        lapsed = pd.Series(self._gaps > _GRACE).iloc[self._order]
        return lapsed.groupby(self["person"][self._order]).cummax().sort_index().to_numpy()

    @property
    def first(self) -> np.ndarray:
        """Whether it is its person's first."""
        return self._gaps == -NEVER

    @cached_property
    def switched(self) -> np.ndarray:
        """Whether its end was only a change of plan."""
        switched = np.zeros(len(self.rows), bool)
        earlier, later = self._order[:-1], self._order[1:]
        seamless = np.abs(self["start"][later] - self["end"][earlier]) <= _GRACE
        switched[earlier] = seamless & (self["person"][earlier] == self["person"][later]) & ~self.active[earlier]
        return switched

    @cached_property
    def current(self) -> np.ndarray:
        """The positions of the active subscriptions and, for each person who has none, of the last to have ended."""
        order = np.lexsort((self["end"], self["person"]))
        kept = self.active
        kept[order[np.diff(self["person"][order], append=-1) != 0]] = True
        return np.flatnonzero(kept)

    @cached_property
    def lapses(self) -> Self:
        """Each stretch that a person spent without a subscription, as a monthly one that ends when they return."""
        ended, lasting = np.flatnonzero(self._gaps > _GRACE), self.current[~self.active[self.current]]
        start = np.r_[self["start"][ended] - self._gaps[ended], self["end"][lasting]]
        end = np.r_[self["start"][ended], np.full(len(lasting), NEVER)]
        dates = {"start": start, "since": start, "end": end, "until": np.full_like(end, self.as_of)}
        lapses = self.taking(np.r_[ended, lasting], **dates, plan=0 * end, person=np.arange(len(end)))
        return replace(lapses, plans=(MONTHLY,))

    @cached_property
    def _order(self) -> np.ndarray:
        return np.lexsort((self["end"], self["start"], self["person"]))

    @cached_property
    def _gaps(self) -> np.ndarray:
        """The days from the last end of its person's earlier subscriptions to its start, or −`NEVER` if it is first."""
        person, gaps = self["person"][self._order], np.empty(len(self.rows), np.int64)
        apart = person * 4 * NEVER  # keeps the running maximum within each person
        covered = np.maximum.accumulate(self["end"][self._order] + apart) - apart
        since = np.maximum(self["start"][self._order] - np.roll(covered, 1), 1 - NEVER)
        gaps[self._order] = np.where(np.diff(person, prepend=-1) == 0, since, -NEVER)
        return gaps
