"""A study's future through some day: its calendar, and the simulation and the means of any of its rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesclv.backend.tiles import TILE
from bayesclv.data.periods import period_numbers
from bayesclv.data.rows import Columns, distinct, select
from bayesclv.data.subscriptions.book import Book
from bayesclv.data.subscriptions.plans import MONTHLY, Interval
from bayesclv.forecast.streams import draw_keys
from bayesclv.models.subscriptions.fit import ChurnFit
from bayesclv.models.subscriptions.simulator import (
    LONGEST_LAPSE,
    Cells,
    Dates,
    Events,
    Joiners,
    Ledger,
    Odds,
    People,
    simulate,
)
from bayesclv.models.subscriptions.standing import AT_RISK, LAPSED, LEAVING, QUANTILES

CROWD = 64  # a row that counts more subscribers than this is simulated as one crowd
_MARGIN = 2 * MONTHLY.stride  # slots


@dataclass(frozen=True)
class Future:
    """The `days` after a book's last, under the fits of its `churn` and of any `returns`.

    `progress` has the quantiles of each plan's last terms, and then those of lapses.
    """

    book: Book
    churn: ChurnFit
    returns: ChurnFit | None
    progress: np.ndarray
    days: int
    seed: int

    @property
    def plans(self) -> tuple[Interval, ...]:
        return *self.book.plans, MONTHLY

    @cached_property
    def origins(self) -> np.ndarray:
        """The slot of each plan from which the simulator counts: a term before the last day of observation."""
        return np.array([plan.slot_of(np.array(self.book.as_of)) - plan.stride - 3 for plan in self.plans])

    @cached_property
    def dates(self) -> Dates:
        today, plans = self.book.as_of, self.plans
        slot = np.array([plan.slot_of(today + np.arange(self.days + 1)) for plan in plans]) - self.origins[:, None]
        stride = np.array([plan.stride for plan in plans])
        slots = self.origins[:, None] + np.arange((slot[:, -1] + 2 * stride).max() + _MARGIN)
        day = np.array([plan.day_of(own) for plan, own in zip(plans, slots, strict=True)])
        month = np.maximum(period_numbers(day, "month") - self.first_month, 0)
        return Dates(self.days, stride, day - today, month, slot, self.progress)

    @property
    def first_month(self) -> int:
        return int(period_numbers(np.array(self.book.as_of), "month"))

    @cached_property
    def calendars(self) -> list[tuple[np.ndarray, np.ndarray]]:
        months = int(self.dates.month.max()) + 1
        fits = {"churn": (self.churn, months), "returns": (self.returns, months + LONGEST_LAPSE)}
        return [fit.calendar_odds(self.first_month, n, self.seed, name) for name, (fit, n) in fits.items() if fit]


class Scenarios:
    """The futures of some rows of a `standing`, each of which stands for `counts` subscribers.

    Attributes:
        people: Those rows, as the simulator knows them.
    """

    def __init__(self, future: Future, columns: Columns, counts: np.ndarray, joiners: Joiners | None = None) -> None:
        self.future, self.columns, self.counts = future, columns, counts
        dates, state, kinship = future.dates, columns["state"], future.churn.kinship
        self._clock = np.where(state == LAPSED, len(future.plans) - 1, columns["plan"])
        slot = np.clip(columns["slot"] - future.origins[self._clock], dates.stride[self._clock], dates.day.shape[1] - 1)
        profiles, profile = distinct([0 * state, *(columns[key] for key in kinship.covariate_keys)])
        self.people = People(columns["plan"], profile, slot, columns["passed"], self._endings(slot))
        self._cells, kin = self._cells_in(AT_RISK, kinship.keys)
        oldest = int(self._cells.age.max(initial=0)) + dates.day.shape[1] // int(dates.stride[:-1].min()) + 2
        self._odds = future.churn.odds(select(columns, kin), select(columns, profiles), oldest, future.calendars[0])
        self._lapsed, kin = self._cells_in(LAPSED, ["cohort"])
        self._return_odds: Callable[[np.ndarray], Odds] | None = None
        if future.returns:
            anyone = select(columns, profiles[:1])
            self._return_odds = future.returns.odds(
                select(columns, kin), anyone, LONGEST_LAPSE + 1, future.calendars[1]
            )
        none = np.zeros(0, np.int64)
        self._joiners = joiners or Joiners(np.zeros((1, 0), np.int64), none, none)
        self._room = (len(self._cells.members) + len(self.people.ending) + 1024) * (4 if future.returns else 1)
        self._width = oldest * len(future.plans) + len(self._cells.size) + dates.month.max() + 512

    def blocks(self, draws: int, entries: int, *, simulated: bool = True) -> list[np.ndarray]:
        """The draws' numbers in blocks of a modest size and time, if each fills a ledger of so many entries."""
        size = max(min(4 * TILE // (entries + self._width), 40 * TILE // self._room if simulated else draws), 1)
        return np.array_split(np.arange(draws), -(-draws // size))

    def filling(self, ledger: Ledger, shape: tuple[int, int], key: int = 0) -> Callable[[np.ndarray], np.ndarray]:
        """A function from draws to what their events add to a ledger, over (draw, group, entry).

        Another `key` gives other luck.
        """
        # Events name kinds of row, which are few enough to stay in the processor's cache.
        future, (first, kind) = self.future, distinct([*self.people[:-1], ledger.group, ledger.weight])
        ledger = ledger._replace(group=ledger.group[first], weight=ledger.weight[first])
        ending = np.column_stack([kind[self.people.ending[:, 0]], self.people.ending[:, 1:]])
        people = People._make([*(values[first] for values in self.people[:-1]), ending])
        cells, lapsed = (
            one._replace(members=kind[one.members].astype(np.int32)) for one in (self._cells, self._lapsed)
        )
        counts, edges, rows = self._joiners
        months = future.dates.month[-1, future.dates.slot[-1, -1]] + 1 if self._return_odds else 0

        def entries(draws: np.ndarray) -> np.ndarray:
            odds, joiners = self._odds(draws), Joiners(counts[draws % len(counts)], edges, kind[rows])
            given = future.dates, people, cells, odds, lapsed, self._return_odds(draws) if self._return_odds else odds
            words, back = draw_keys(future.seed, draws) + np.uint64(key), np.zeros((months, LONGEST_LAPSE + 1))
            members = np.empty(max(len(cells.members), len(lapsed.members)), np.int32)
            while True:
                room, found = self._room, np.zeros((len(draws), *shape))
                events = Events(
                    np.zeros(1, int), np.empty((room, 4), np.int32), np.empty(room, int), np.empty(room, "u8")
                )
                if simulate(found, ledger, words, *given, joiners, events, members, back):
                    return found
                self._room = 2 * room

        return entries

    def expected_loss(self, factor: np.ndarray, draws: np.ndarray, *, averaged: bool) -> np.ndarray:
        """The expected `factor[plan, slot]` of the end of each row's present subscription, if that is in the horizon.

        It is over (draw, row), or `averaged` over the draws. Each row must count one subscriber.
        """
        dates, people, cells = self.future.dates, self.people, self._cells
        loss = np.zeros((1 if averaged else len(draws), len(people.slot)))
        row, slot = people.ending[:, 0], people.ending[:, 1]
        loss[:, row] = factor[people.plan[row], slot]
        rows, cell = cells.members, np.repeat(np.arange(len(cells.size)), np.diff(cells.first))
        plan, found = people.plan[rows], np.zeros((len(loss), len(rows)))
        for step, leaving in enumerate(self._departures(draws)):
            slot = np.minimum(people.slot[rows] + step * dates.stride[plan], dates.day.shape[1] - 1)
            worth = factor[plan, slot] * self._in_horizon(plan, slot, people.passed[rows] * (step == 0))
            found += (leaving.mean(axis=0, keepdims=True) if averaged else leaving)[:, cell] * worth
        loss[:, rows] = found
        return loss

    def _departures(self, draws: np.ndarray) -> Iterator[np.ndarray]:
        """The chance of leaving at each renewal in turn, over (draw, cell)."""
        dates, cells, odds = self.future.dates, self._cells, self._odds(draws)
        staying, stride, last = np.ones((len(draws), len(cells.size))), dates.stride[cells.plan], dates.day.shape[1] - 1
        kin, share, slot, age = odds.kin[:, cells.kin], cells.unknown, cells.slot, cells.age
        while (dates.day[cells.plan, slot - stride] <= dates.horizon).any():
            chance = odds.age[:, cells.plan, age] * odds.month[:, dates.month[cells.plan, slot]] * kin * share
            staying = staying / (1 + chance)
            yield staying * chance
            share, slot, age = np.ones(1), np.minimum(slot + stride, last), age + 1

    def _in_horizon(self, plan: np.ndarray, slot: np.ndarray, passed: np.ndarray) -> np.ndarray:
        """The chance that an end in the term that closes at `slot` comes by the horizon."""
        dates = self.future.dates
        begun, due = dates.day[plan, slot - dates.stride[plan]], dates.day[plan, slot]
        chance = (due <= dates.horizon).astype(float)
        if len(open_ := np.flatnonzero((begun <= dates.horizon) & (due > dates.horizon) & (dates.horizon > 0))):
            share = (dates.horizon - begun[open_] + 0.5) / (due - begun)[open_]
            reached = (dates.progress[plan[open_]] < share[:, None]).sum(axis=1)
            chance[open_] = np.maximum(reached - passed[open_], 0) / np.maximum(QUANTILES - passed[open_], 1)
        return chance

    def _endings(self, slot: np.ndarray) -> np.ndarray:
        dates, columns = self.future.dates, self.columns
        day = columns["end"] - self.future.book.as_of
        rows = np.flatnonzero((columns["state"] == LEAVING) & (day <= dates.horizon) & (self.counts > 0))
        plan, day = columns["plan"][rows], day[rows]
        terms = np.maximum(-((slot[rows] - dates.slot[plan, day]) // dates.stride[plan]), 0)
        return np.column_stack([rows, slot[rows] + terms * dates.stride[plan], day, self.counts[rows], rows])

    def _cells_in(self, state: int, keys: list[str]) -> tuple[Cells, np.ndarray]:
        """The cells of the rows in one state, and a row for each of their kin."""
        columns, rows = self.columns, np.flatnonzero((self.columns["state"] == state) & (self.counts > 0))
        if not len(rows):
            none = np.zeros(0, np.int64)
            return Cells(np.zeros(1, int), none.astype(np.int32), none, none, none, none, 1.0 * none, none), none
        is_crowd = self.counts[rows] > CROWD
        first, cell = distinct([columns["cell"][rows], is_crowd * (rows + 1)])
        order, copies, typical = np.argsort(cell, kind="stable"), np.where(is_crowd, 1, self.counts[rows]), rows[first]
        size, slot = np.zeros(len(first), np.int64), self.people.slot[typical]
        np.add.at(size, cell, self.counts[rows])
        np.minimum.at(slot, cell, self.people.slot[rows])
        of_kin, kin = distinct(columns[key][typical] for key in keys)
        members = np.repeat(rows[order], copies[order]).astype(np.int32)
        starts = np.r_[0, np.cumsum(np.bincount(cell, copies))].astype(np.int64)
        own = columns["age"][typical], columns["unknown"][typical]
        return Cells(starts, members, size, self._clock[typical], slot, *own, kin), typical[of_kin]
