"""Forecasts over a stretch of time, which can also be read period by period."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr

from bayesclv.data.periods import first_days, period_numbers, timestamps
from bayesclv.data.rows import Rows
from bayesclv.data.units import ForecastWindow, Horizon, conversion, horizon_in, unit_name
from bayesclv.forecast import events
from bayesclv.forecast.events import Events
from bayesclv.forecast.forecast import Forecast, Reread, require_small
from bayesclv.forecast.passes import outcome_tiles
from bayesclv.forecast.question import Answers, Question
from bayesclv.forecast.streams import Streams

MOST_PERIODS = 4000

type Scenario = Callable[[np.ndarray, Streams], Iterator[Events]]
type Recount = Callable[[Iterator[Events], np.ndarray], Iterator[Events]]  # other amounts, given the rows' positions


def as_they_are(scenario: Iterator[Events], rows: np.ndarray) -> Iterator[Events]:
    return scenario


def counted(scenario: Iterator[Events], rows: np.ndarray) -> Iterator[Events]:
    """The purchases behind a value, not discounted."""
    return (replace(some, amount=1.0) for some in scenario)


@dataclass(frozen=True)
class TimedAnswers(Answers):
    """Answers whose outcomes are sums over `events(draws, streams)`, with their amounts already discounted."""

    events: Scenario

    @classmethod
    def of(cls, expected: Callable[[np.ndarray], np.ndarray], scenario: Scenario, rate: float) -> Self:
        """From the closed form of the discounted mean, and the events as they happen."""

        def discounted(draws: np.ndarray, streams: Streams) -> Iterator[Events]:
            return (some.discounted(rate) for some in scenario(draws, streams))

        def outcomes(draws: np.ndarray, streams: Streams) -> np.ndarray:
            return events.by_row(discounted(draws, streams), (len(draws), len(streams.keys)))

        return cls(expected, outcomes, discounted)


@dataclass(frozen=True)
class Periods:
    """The periods that cover a horizon: their `ends` in the fit's unit, and their coordinates along "period"."""

    ends: np.ndarray
    coords: dict[str, object]

    @classmethod
    def of(cls, every: Horizon, horizon: float, unit: str | None, end_day: int | None) -> Self:
        """A bare word gives the calendar's own periods. `end_day` is the last day of observation, if it is known."""
        word = unit_name(every) if isinstance(every, str) and every.strip().isalpha() else None
        length = horizon_in(unit, f"1 {word}" if word else every, "every")
        if not 0 < horizon <= MOST_PERIODS * length < math.inf:
            raise ValueError(f"by_period needs a finite horizon above 0, of at most {MOST_PERIODS:,} periods.")
        day, labels = conversion("day", unit), None
        if word is None:
            ends = np.minimum(np.arange(1, math.ceil(horizon / length - 1e-9) + 1) * length, horizon)
        elif end_day is None:
            raise ValueError(
                f"every={every!r} means the calendar's {word}s, and the table does not say when observation ended. "
                f"Make it with `summarize`, which adds first_date, or use every='1 {word}'."
            )
        else:
            # "12 months" ends a quarter of a day into a new month, which is no period of its own.
            days = np.arange(end_day + 1, end_day + max(int(horizon / day + 1e-9), 1) + 1)
            labels, first = np.unique(first_days(period_numbers(days, word), word), return_index=True)
            ends = np.r_[first[1:] * day, horizon]
        return cls.ending(ends, unit, end_day, labels)

    @classmethod
    def ending(cls, ends: np.ndarray, unit: str | None, end_day: int | None, labels: np.ndarray | None = None) -> Self:
        """Periods with these `ends`, numbered from 1 or labelled by some days."""
        day = conversion("day", unit)
        coords: dict[str, object] = {
            "period": np.arange(1, len(ends) + 1) if labels is None else timestamps(labels),
            "end": ("period", ends, {"unit": unit or ""}),
        }
        if end_day is not None:
            last = end_day + np.maximum(np.floor(ends / day + 1e-9), 1)
            first = np.minimum(np.r_[end_day, last[:-1]] + 1, last)
            coords |= {"first_date": ("period", timestamps(first)), "last_date": ("period", timestamps(last))}
        return cls(ends, coords)

    @property
    def starts(self) -> np.ndarray:
        return np.r_[0.0, self.ends[:-1]]


class TimedForecast(Forecast):
    """A `Forecast` of purchases or money over a horizon."""

    def __init__(
        self,
        question: Question,
        rows: Rows,
        reread: Reread,
        window: ForecastWindow,
        end_day: Callable[[Rows], int | None],
    ) -> None:
        super().__init__(question, rows, reread)
        self._window, self._end_day = window, end_day
        if window.horizon == math.inf and window.rate == 0:
            # Every outcome would be finite even where their mean is not, so find out now.
            question.finite(self._means)

    @property
    def window(self) -> ForecastWindow:
        return self._window

    def by_period(self, every: Horizon = "1 month", by: str | None = None) -> xr.DataArray:
        """Outcome draws of the whole table's sum in each period, over (chain, draw, period).

        They are the draws of `total()`, split by when the purchases happen, and a period's draws do not depend on the
        horizon. The coordinate `end` is in the fit's unit, and the last period stops at the horizon. Where the table
        has dates, `first_date` and `last_date` give each period's days.

        Args:
            every: A length such as "4 weeks", whose periods are numbered from 1. Or a bare "day", "week", "month",
                "quarter" or "year", for the calendar's own periods, each labelled by its first day.
            by: A column of the table, for one path for each of its labels, over (chain, draw, label, period).
        """
        return self.recounted_by_period(every, by, [as_they_are])[0]

    def recounted_by_period(self, every: Horizon, by: str | None, recounts: Sequence[Recount]) -> list[xr.DataArray]:
        """`by_period` with each of some other amounts, from one simulation."""
        periods = Periods.of(every, self._window.horizon, self._rows.unit, self._end_day(self._rows))
        table, groups, labels = self.grouped(by)
        dims, coords = ["chain", "draw", *([by] if by else []), "period"], {by: labels} if by else {}
        return [
            self._labelled(sums if by else sums[:, 0], dims).assign_coords(coords | periods.coords)
            for sums in self.sums(table, groups, len(labels), periods.starts, recounts)
        ]

    def sums(
        self, table: Rows, groups: np.ndarray, size: int, starts: np.ndarray, recounts: Sequence[Recount]
    ) -> np.ndarray:
        """Outcomes over (recount, draw, group, period), for the rows of `grouped`, in `size` groups of any making."""
        shape = self._question.draws, size, len(starts)
        require_small(math.prod(shape), "by_period", "Ask for fewer periods or labels, or use fit.thin().")

        def work(answers: Answers, rows: np.ndarray, draws: np.ndarray, streams: Streams) -> np.ndarray:
            assert isinstance(answers, TimedAnswers)
            copies = events.copies(answers.events(draws, streams), len(recounts))
            scenarios = [recount(copy, rows) for recount, copy in zip(recounts, copies, strict=True)]
            return events.each_by_period(scenarios, (len(draws), size), groups[rows], starts)

        sums = np.zeros((len(recounts), *shape))
        for _, draws, block in outcome_tiles(self._question, table, self._whole_counts(table), work):
            sums[:, draws] += block
        return sums
