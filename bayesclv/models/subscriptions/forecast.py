"""The ways of reading a measure of a study's subscribers. All read the same scenario in each draw."""

import datetime
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import xarray as xr

from bayesclv.backend.tiles import in_parallel
from bayesclv.data.rows import Columns, Rows, distinct, select
from bayesclv.data.subscriptions.book import Book
from bayesclv.data.subscriptions.plans import MONTHLY
from bayesclv.data.units import DAYS, Horizon, conversion, horizon_in, unit_name
from bayesclv.forecast.forecast import Forecast, require_small
from bayesclv.forecast.periods import MOST_PERIODS, Periods
from bayesclv.forecast.question import Answers, Question
from bayesclv.forecast.streams import Streams
from bayesclv.models.subscriptions.future import CROWD, Scenarios
from bayesclv.models.subscriptions.measures import MOVEMENTS, SIGNS, Level, Measure, Reading
from bayesclv.models.subscriptions.simulator import LEFT, Joiners
from bayesclv.models.subscriptions.standing import AT_RISK

_TRIALS, _FEWEST_DRAWS = 40_000, 1000  # behind the mean of one cell's later subscriptions
_NEW: int | str = "new"  # the cohort of those yet to join


def days_in(book: Book, horizon: Horizon, name: str = "horizon", times: int = 1) -> float:
    """The days from a book's last to the end of a horizon, or of several. Whole months follow the calendar."""
    months = times * horizon_in(book.unit, horizon, name) * conversion(book.unit, "month")
    in_days = isinstance(horizon, datetime.timedelta | np.timedelta64) or book.unit in ("day", "week")
    if isinstance(horizon, str):
        in_days = unit_name(horizon.strip().lstrip("-.0123456789")) in ("day", "week")
    if in_days or months > 12 * 1000:
        return np.floor(months * DAYS["month"] + 1e-6)
    return MONTHLY.after(book.as_of, months) - book.as_of


@dataclass(frozen=True)
class Newcomers:
    """Subscribers yet to join: `counts` over (draw, span), on the days after `edges`, like the `recent` ones."""

    counts: np.ndarray
    edges: np.ndarray
    recent: Rows


@dataclass(frozen=True)
class Asked:
    """A measure's formulas for the `rows` of a `standing`, or for any chunk of them."""

    measure: Measure
    rows: Rows

    def __call__(self, columns: Columns) -> Answers:
        rows = np.arange(len(columns["state"]))
        scenarios = Scenarios(self.measure.future, columns, np.ones_like(rows))
        reading = cache(partial(self.measure.total, scenarios, rows))

        def outcomes(draws: np.ndarray, streams: Streams) -> np.ndarray:
            return reading(zlib.crc32(streams.keys.tobytes()))(draws)

        return Answers(partial(self.expected, scenarios, averaged=False), outcomes)

    def expected(self, scenarios: Scenarios, draws: np.ndarray, *, averaged: bool) -> np.ndarray:
        """Each row's expectation over (draw, row), or `averaged` over the draws."""
        measure, people, (of_cell, of_draw) = self.measure, scenarios.people, self.later
        whole = measure.onward[people.plan, people.slot] * (scenarios.columns["state"] >= AT_RISK)
        present = np.maximum(whole - scenarios.expected_loss(measure.onward, draws, averaged=averaged), 0)
        later = of_cell[scenarios.columns["cell"]] * (1 if averaged else of_draw[draws % len(of_draw), None])
        return measure.weights(scenarios.columns) * (present + later)

    @cached_property
    def later(self) -> tuple[np.ndarray, np.ndarray]:
        """What returns add to the mean of each cell, and the multiple of that in each draw, taken over all cells.

        Unlike the present subscription's part, it has no closed form. So it is simulated.
        """
        measure, columns, size = self.measure, self.rows.columns, self.measure.future.churn.size
        if not measure.future.returns:
            return np.zeros(columns["cell"].max() + 1), np.ones(1)
        kinds = select(columns, distinct([columns["cell"], columns["slot"], columns["passed"]])[0])
        rows, draws = np.bincount(kinds["cell"]).clip(1), size * -(-_FEWEST_DRAWS // size)
        copies = np.clip(_TRIALS // draws // rows, 1, CROWD)
        scenarios, factor = Scenarios(measure.future, kinds, copies[kinds["cell"]]), SIGNS * measure.onward
        factor[LEFT] = 0
        ledger = measure.ledger(scenarios, kinds["cell"], factor)._replace(weight=np.ones(len(kinds["cell"])))
        blocks, of_cell, of_draw = scenarios.blocks(draws, len(rows)), np.zeros(len(rows)), np.zeros(draws)
        for block, found in in_parallel(scenarios.filling(ledger, (len(rows), 1)), iter(blocks), len(blocks)):
            of_cell, of_draw[block] = of_cell + found.sum(axis=(0, 2)), found.sum(axis=(1, 2))
        of_draw = np.maximum(of_draw.reshape(-1, size).mean(axis=0), 1e-300)
        return np.maximum(of_cell / (draws * rows * copies), 0), of_draw / of_draw.mean()


class SubscriptionForecast(Forecast):
    """A `Forecast` about a study's subscribers, with a row for each row of `study.subscribers`.

    With one seed, every question reads the same future in each draw. So sums by any column and period add up, and a
    period's draws do not depend on the horizon. New subscribers have no rows: they count only in those sums.
    """

    def __init__(self, question: Question, asked: Asked, newcomers: Newcomers | None) -> None:
        super().__init__(question, asked.rows)
        self._asked, self._measure, self._newcomers = asked, asked.measure, newcomers

    def total(self, by: str | None = None) -> xr.DataArray:
        """Draws of the outcome's sum over all subscribers, over (chain, draw), or of one sum for each label of `by`."""
        return self._read(by, self._measure.total, {})

    def draws(self) -> xr.DataArray:
        self._require_room("draws()")
        if (self._rows.count != 1).any():
            return super().draws()
        rows = np.arange(len(self._rows))
        scenarios = Scenarios(self._measure.future, self._rows.columns, np.ones_like(rows))
        return self._labelled(
            self._run(scenarios, self._measure.total(scenarios, rows), len(rows)), ["chain", "draw", "row"]
        )

    def by_period(self, every: Horizon = 1, by: str | None = None) -> xr.DataArray:
        """Outcome draws for each period, over (chain, draw, period): what it brings, or the level at its end.

        Args:
            every: A bare "day", "week", "month", "quarter" or "year", for the calendar's own periods, each labelled by
                its first day. Or a length, such as "3 months" or a number of the study's units, whose periods are
                numbered from 1. With dates, the coordinates `first_date` and `last_date` give each period's days.
            by: A column of `study.subscribers`, for one path for each label, over (chain, draw, label, period).
        """
        ends, coords = self._periods(every)
        return self._read(by, partial(self._measure.by_period, ends=ends), {"period": len(ends)}).assign_coords(coords)

    @cached_property
    def _means(self) -> np.ndarray:
        columns, future = select(self._rows.columns, self._kinds[0]), self._measure.future
        first, kind = distinct(values for name, values in columns.items() if name != "price")
        scenarios = Scenarios(future, select(columns, first) | {"price": np.ones(len(first))}, np.ones_like(first))
        blocks = scenarios.blocks(future.churn.size, 0, simulated=False)
        _ = self._asked.later  # found once, before threads ask for it
        means = in_parallel(partial(self._asked.expected, scenarios, averaged=True), iter(blocks), len(blocks))
        mean = sum((len(draws) * found[0] for draws, found in means), np.zeros(len(first))) / future.churn.size
        return mean[kind] * (columns["price"] if self._measure.priced else 1)

    def _periods(self, every: Horizon) -> tuple[np.ndarray, dict[str, object]]:
        book, days = self._measure.future.book, self._measure.future.days
        today = book.as_of if book.dated else None
        if isinstance(every, str) and every.strip().isalpha():
            if today is None:
                raise ValueError(
                    f"every={every!r} means the calendar's own periods, and the table has no dates. Label its cohorts "
                    "like 2024-01, or give as_of= for a triangle, or ask for periods by a number, as in every=1."
                )
            periods = Periods.of(every, days, "day", today)
        else:
            length = horizon_in(book.unit, every, "every") * conversion(book.unit or "month", "day")
            if not 0 < days <= MOST_PERIODS * length < math.inf or length < 1:
                raise ValueError(
                    f"by_period needs a horizon above 0, of at most {MOST_PERIODS:,} periods of a day or more."
                )
            ends = np.array([days_in(book, every, "every", n) for n in range(1, int(days / length) + 3)])
            periods = Periods.ending(np.r_[ends[ends < days], days], "day", today)
        unit = book.unit or "month"
        end = ("period", periods.ends * conversion("day", unit), {"unit": book.unit or ""})
        return np.round(periods.ends).astype(np.int64), periods.coords | {"end": end}

    def _read(
        self, by: str | None, reading: Callable[[Scenarios, np.ndarray], Reading], sizes: dict[str, int]
    ) -> xr.DataArray:
        rows, groups, labels = self.grouped(by)
        columns, counts, joiners = rows.columns, self._whole_counts(rows), None
        if (new := self._newcomers) is not None:
            own, names = np.zeros(len(new.recent), np.int64), labels
            if by is not None:
                own, names = (own, [_NEW]) if by in ("cohort", "customer_id") else new.recent.labels(by)
                labels = [*labels, *(name for name in names if name not in labels)]
            groups = np.r_[groups, np.array([labels.index(name) for name in names])[own]]
            joiners = Joiners(new.counts, new.edges, len(counts) + np.arange(len(own)))
            columns = {name: np.r_[values, new.recent.columns[name]] for name, values in columns.items()}
            counts = np.r_[counts, 0 * own]
        size = len(labels) * math.prod(sizes.values())
        require_small(self._question.draws * size, "This sum", "Ask for fewer periods or labels, or use fewer draws.")
        future = self._measure.future
        scenarios = Scenarios(future, columns, counts, joiners)
        sums = self._run(
            scenarios, reading(scenarios, groups), size + len(labels) * future.dates.day.size * bool(sizes)
        )
        if by is None:
            return self._labelled(sums[:, 0], ["chain", "draw", *sizes])
        mixed = len(set(map(type, labels))) > 1
        return self._labelled(sums, ["chain", "draw", by, *sizes]).assign_coords(
            {by: np.array(labels, object) if mixed else labels}
        )

    def _run(self, scenarios: Scenarios, reading: Reading, entries: int) -> np.ndarray:
        blocks = scenarios.blocks(self._question.draws, entries)
        return np.concatenate([found for _, found in in_parallel(reading, iter(blocks), len(blocks))])


class LevelForecast(SubscriptionForecast):
    """A `SubscriptionForecast` of the active or of MRR, which can also say how the level moves."""

    def movements(self, every: Horizon = 1, by: str | None = None) -> xr.DataArray:
        """Outcome draws over (chain, draw, period, movement), with the arguments of `by_period`.

        In every draw, "opening" + "new" + "returned" + "repriced" + "churned" is "closing". What is churned is
        negative, and what is repriced comes from a planned `price_change`.
        """
        measure, (ends, coords) = self._measure, self._periods(every)
        assert isinstance(measure, Level)
        sizes = {"period": len(ends), "movement": len(MOVEMENTS)}
        found = self._read(by, partial(measure.movements, ends=ends), sizes)
        return found.assign_coords(coords | {"movement": list(MOVEMENTS)})
