"""Known and new customers in one scenario, read as sums by period and by group.

The newcomers of a month are asked about as a newer table of customers who have only just bought, so a forecaster needs
nothing more to serve here. Their events are then moved to each one's own first day.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesclv.backend.tiles import draw_blocks, in_parallel, row_chunks
from bayesclv.business.whole.experience import Experience
from bayesclv.business.whole.recent import just_won, labels_of
from bayesclv.business.whole.stand_ins import StandIns
from bayesclv.data.periods import first_days, period_labels, period_numbers
from bayesclv.data.rows import Rows, label, select
from bayesclv.data.units import DAYS, conversion
from bayesclv.forecast.events import Events, by_period, first_purchases
from bayesclv.forecast.forecast import require_small
from bayesclv.forecast.periods import TimedAnswers, TimedForecast, as_they_are, counted
from bayesclv.forecast.streams import Streams
from bayesclv.forecast.totals import Labels, Totals
from bayesclv.notices import recorded

OWN_MONTHS = 24  # later newcomers meet the calendar that those of the same month of the second year do
LASTING_DAYS = 10 * DAYS["year"]  # with no horizon, the year of newcomers after these repeats for ever

type Ask = Callable[
    [pd.DataFrame, float], TimedForecast
]  # about a table of newcomers, over a horizon in the fit's unit
type Tile = tuple[TimedAnswers | None, np.ndarray, np.ndarray]  # the answers for some stand-ins, their rows, and draws


class SplitSums(NamedTuple):
    """Sums over (draw, label, period), their labels, and the known customers' part of each draw's total."""

    draws: np.ndarray
    labels: Labels
    known: np.ndarray


@dataclass(frozen=True, repr=False)
class BusinessForecast(Totals):
    """A forecast for the whole business. Beside a column, `by` takes "cohort", and "new" for known against new.

    Attributes:
        name: "value", "purchases", "buyers" or "acquisitions".
        known: The same question about the known customers, in the same draws, with a row for each.
        stand_ins: The customers yet to be won, or None for none.
        experience: The factors by which they differ from what the fits expect.
        ask: Gives the newcomers' events. Acquisitions need none.
    """

    name: str
    known: TimedForecast
    end_day: int
    stand_ins: StandIns | None
    experience: Experience | None = None
    ask: Ask | None = None

    def __post_init__(self) -> None:
        question = self.known.question
        description = question.description.replace(question.name, self.name, 1)
        whose = "" if self.name == "acquisitions" or not self.stand_ins else ", for known and new customers"
        settings = {"shape": question.shape, "horizon": self.known.window.horizon, "unit": self.known.rows.unit}
        vars(self).update(settings, description=description + whose)

    def of_acquisitions(self) -> "BusinessForecast":
        """The new customers themselves in the same draws, discounted as this forecast is."""
        return replace(self, name="acquisitions", ask=None)

    def of_new_customers(self) -> np.ndarray:
        """The new customers' part of the total in each draw."""
        sums = np.zeros((self.size, 1, 1))
        if self.stand_ins is not None and len(self.stand_ins.span):
            self._add_newcomers(sums, self.stand_ins, 0 * self.stand_ins.span, np.zeros(1))
        return sums.ravel()

    def is_dated(self, by: str | None) -> bool:
        """Whether `by` asks for cohorts by the date of the first purchase."""
        return by == "first_date" or (by == "cohort" and not self.is_column(by))

    def sums(self, by: str | None, starts: np.ndarray, cohorts: str) -> tuple[np.ndarray, Labels]:
        return self.split_sums(by, starts, cohorts)[:2]

    def split_sums(self, by: str | None, starts: np.ndarray, cohorts: str) -> SplitSums:
        return self.split_with([], by, starts, cohorts)[0]

    def split_with(
        self, counts: Sequence["BusinessForecast"], by: str | None, starts: np.ndarray, cohorts: str
    ) -> list[SplitSums]:
        """`split_sums` of this and of some undiscounted `counts` in its draws. Known customers are simulated once."""
        table, groups, labels = self._known_groups(by, cohorts)
        if self.name == "acquisitions":
            return [self._with_newcomers(table, [], np.zeros((self.size, 0, len(starts))), by, starts, cohorts)]
        self._new_labels(by, cohorts)  # so that a bad `by` is refused before the work
        forecasts, buyers = [self, *counts], _Buyers(table, starts)
        recounts = [buyers if one.name == "buyers" else as_they_are if one is self else counted for one in forecasts]
        return [
            one._with_newcomers(table, labels, known, by, starts, cohorts)
            for one, known in zip(forecasts, self.known.sums(table, groups, len(labels), starts, recounts), strict=True)
        ]

    def _with_newcomers(
        self, table: Rows, labels: Labels, known: np.ndarray, by: str | None, starts: np.ndarray, cohorts: str
    ) -> SplitSums:
        new = self._new_labels(by, cohorts)
        names = list(dict.fromkeys([*map(str, labels), *sorted(set(new))])) if by else ["0"]
        require_small(self.size * len(names) * len(starts), "This forecast", "Ask for fewer periods or labels.")
        sums = np.zeros((self.size, len(names), len(starts)))
        sums[:, : len(labels)] = known
        if self.stand_ins is not None and len(new):
            self._add_newcomers(sums, self.stand_ins, pd.Index(names).get_indexer(new), starts)
        is_numeric = all(name.lstrip("-").isdigit() and str(int(name)) == name for name in names)
        was_numeric = by is not None and by in table and table.frame[by].dtype.is_numeric()
        return SplitSums(
            sums, [int(name) for name in names] if is_numeric and was_numeric else list(names), known.sum(axis=(1, 2))
        )

    def is_column(self, by: str | None) -> bool:
        rows = self.known.rows
        return by in (rows.frame if rows.lazy is None else rows.lazy).collect_schema()

    def _known_groups(self, by: str | None, cohorts: str) -> tuple[Rows, np.ndarray, Labels]:
        if by == "new" and not self.is_column(by):
            return *self.known.grouped(None)[:2], ["known"]
        if self.is_dated(by):
            table, position, days = self.known.grouped("first_date")
            labels, groups = np.unique(
                period_labels(np.array(days, "M8[D]").astype(np.int64), cohorts), return_inverse=True
            )
            return table, groups[position], labels.tolist()
        return self.known.grouped(by)

    def _new_labels(self, by: str | None, cohorts: str) -> list[str]:
        new = self.stand_ins
        if new is None or not len(new.span):
            return []
        if by is None or (by == "new" and not self.is_column(by)):
            return [str(label(by or 0))] * len(new.span)
        if self.is_dated(by):
            return period_labels(new.first_days, cohorts)
        if by not in new.kinds:
            raise ValueError(
                f"Customers yet to be won have no {by!r}. Total by 'cohort', 'new' or a column that the study keeps."
            )
        return labels_of(new.kinds[by]).tolist()

    def _add_newcomers(self, sums: np.ndarray, new: StandIns, groups: np.ndarray, starts: np.ndarray) -> None:
        months = period_numbers(new.first_days, "month") - period_numbers(np.array(self.end_day + 1), "month")
        waves = np.where(months < OWN_MONTHS, months, OWN_MONTHS - 12 + months % 12)
        chunks = [
            [(rows[part], draw_blocks(self.size, part)) for part in row_chunks(len(rows))]
            for rows in (np.flatnonzero(waves == wave) for wave in np.unique(waves))
        ]
        segments = self.experience.segments_of(new.kinds) if self.experience else groups

        def tiles() -> Iterator[Tile]:
            for wave, parts in zip(np.unique(waves), chunks, strict=True):
                for rows, blocks in parts:
                    answers = self._answers(new, rows, int(wave))
                    yield from ((answers, rows, draws) for draws in blocks)

        def work(tile: Tile) -> np.ndarray:
            _, rows, draws = tile
            present, own = np.unique(groups[rows], return_inverse=True)
            return by_period(self._events(new, tile, segments[rows], starts), (len(draws), len(present)), own, starts)

        total = sum(len(blocks) for parts in chunks for _, blocks in parts)
        for (_, rows, draws), block in in_parallel(work, tiles(), total):
            sums[np.ix_(draws, np.unique(groups[rows]))] += block

    def _answers(self, new: StandIns, rows: np.ndarray, wave: int) -> TimedAnswers | None:
        """The formulas for customers who are won in the middle of a month, for as long as the earliest are followed."""
        if self.ask is None:
            return None
        assert self.unit is not None
        month = period_numbers(np.array(self.end_day + 1), "month") + wave
        start, stop = np.maximum(first_days(month + np.arange(2), "month"), self.end_day + 1)
        horizon = max(self.horizon - (new.first_days[rows].min() - self.end_day) / DAYS[self.unit], 0)
        kinds = new.kinds.iloc[rows]
        kind = kinds.groupby(list(kinds), dropna=False).ngroup().to_numpy() if len(kinds.columns) else 0 * rows
        distinct = kinds.iloc[np.unique(kind, return_index=True)[1]]
        with recorded(silent=True):  # the question about the known customers has said it all
            forecast = self.ask(just_won(distinct, (start + stop - 1) // 2, self.unit), horizon)
        answers = forecast.question.answers(select(forecast.rows.columns, kind))
        assert isinstance(answers, TimedAnswers)
        return answers

    def _events(self, new: StandIns, tile: Tile, segments: np.ndarray, starts: np.ndarray) -> Iterator[Events]:
        answers, rows, draws = tile
        (weight, day), rate = new.born(draws, rows), self.known.window.rate
        born = day * conversion("day", self.unit)
        if rate:
            weight *= np.exp(-rate * born)
        if new.forever:
            weight[day > LASTING_DAYS] /= -np.expm1(-rate * conversion("year", self.unit))
        streams = Streams(self.known.question.seed, new.keys(rows), np.ones(len(rows), np.int64))

        def scenario() -> Iterator[Events]:
            if self.name != "value":
                yield from (replace(some, time=some.of(born)) for some in first_purchases(draws, streams))
            if answers is None or self.experience is None:
                return
            factors = {name: values[draws] for name, values in self.experience.factors.items()}
            for some in answers.events(draws, streams):
                at, time = (some.draw, segments.take(some.row)), some.time + some.of(born)
                if len(time) and not some.number[0]:
                    yield replace(some, time=time).times(factors["first"][at])
                    continue
                # A repeat purchase counts a whole number of times, whose mean is the factor.
                level = (some.word * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(11)) * 2.0**-53
                times = np.floor(factors["frequency"][at] + level) * (time <= self.horizon + 1e-9)
                yield replace(some, time=time).times(times * factors["spend"][at] if self.name == "value" else times)

        events = _first_in_period(scenario(), starts) if self.name == "buyers" else scenario()
        return (some.times(some.of(weight)) for some in events)


@dataclass(frozen=True)
class _Buyers:
    """Counts each known customer once a period. The first period may have begun `starts[0]` before the end."""

    table: Rows
    starts: np.ndarray

    def __call__(self, events: Iterator[Events], rows: np.ndarray) -> Iterator[Events]:
        columns = self.table.columns
        bought = (columns["recency"] - columns["T"])[rows] > self.starts[0] + 1e-9
        for some in _first_in_period(counted(events, rows), self.starts):
            in_first = some.time <= np.r_[self.starts, np.inf][1] + 1e-9
            yield some.times(~(in_first & bought.take(some.row)))


def _first_in_period(events: Iterator[Events], starts: np.ndarray) -> Iterator[Events]:
    """The events, with an amount of 1 for each customer's first in a period and 0 for the others."""
    if not (batches := list(events)):
        return
    keys = [
        (some.customer + np.searchsorted(starts[1:] + 1e-9, some.time).astype(np.uint64)) * (some.amount != 0)
        for some in batches
    ]
    joined = np.concatenate(keys)
    firsts = np.split(
        ~pd.Series(joined).duplicated().to_numpy() & (joined != 0), np.cumsum([len(one) for one in keys])[:-1]
    )
    yield from (replace(some, amount=1.0 * first) for some, first in zip(batches, firsts, strict=True))
