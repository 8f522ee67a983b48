"""The purchase clock while customers were observed: the one that they share, or each one's own. It serves fitting and
scoring alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesclv.backend.arrays import Array, take
from bayesclv.data.rows import Columns
from bayesclv.effects.effect import Variables
from bayesclv.effects.schedule import Schedule
from bayesclv.effects.structure import Parameters, as_they_are
from bayesclv.inference.graph import Data
from bayesclv.models.purchases.tracks import Line, Tracks, aged

_DAYS = ("first_day", "previous_day", "last_day", "end_day")


@dataclass(frozen=True)
class State:
    """Values of everything that the likelihood depends on.

    Attributes:
        parameters: The process's parameters, for each profile.
        variables: The model's variables, for the effects over time.
        nonbuyers: The share who never buy again, if the model has one.
        readings: With effects over time, the shared clock on each of the `days` of a `SharedClock`.
    """

    parameters: Parameters
    variables: Variables
    nonbuyers: Array = None
    readings: Array = None


@dataclass(frozen=True)
class Timeline:
    """What makes a model's clocks depend on dates.

    Attributes:
        day_length: In the fit's unit.
        changes: The days after which the shared clock changes speed, rising.
        schedules: What gives customers clocks of their own.
        days: Those on which the shared clock is known. By default it is read on just the days that are needed.
    """

    day_length: float
    changes: np.ndarray
    schedules: Sequence[Schedule]
    days: np.ndarray | None = None

    def clock(self, columns: Columns, data: Data = as_they_are) -> "SharedClock":
        return (OwnClocks if self.schedules else SharedClock)(self, columns, data)


class SharedClock:
    """Customers who differ only in when their clock started. Rows with one `index` have one clock."""

    def __init__(self, timeline: Timeline, columns: Columns, data: Data, *further_days: np.ndarray) -> None:
        self._columns, self._data, self.index = columns, data, columns["first_day"]
        needed = [*(columns[name] for name in _DAYS if name in columns), *further_days]
        self.days = np.unique(np.concatenate(needed)) if timeline.days is None else timeline.days

    def moments(self, days: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.days, days)

    def reader(self, name: str, rows: np.ndarray | slice, column: str) -> Callable[[State], Array]:
        """The purchase clock of some rows on the day in one of their columns."""
        return self.between(name, rows, "first_day", column)

    def between(self, name: str, rows: np.ndarray | slice, *columns: str) -> Callable[[State], Array]:
        """How far their purchase clock runs from the day in one column to the day in another."""
        start, stop = (self._data(f"{name}_{key}", self.moments(self._columns[key][rows])) for key in columns)
        return lambda state: take(state.readings, stop) - take(state.readings, start)


class OwnClocks(SharedClock):
    """Customers on `tracks`, each with a clock for purchases and one for dropout."""

    def __init__(self, timeline: Timeline, columns: Columns, data: Data) -> None:
        first, end = columns["first_day"], columns["end_day"]
        self.tracks = tracks = Tracks(timeline.schedules, columns, first, end, ahead=False, data=data)
        super().__init__(timeline, columns, data, tracks.start, timeline.changes.clip(first.min(), end.max()))
        self.index, ends = tracks.index, {"start": tracks.start, "stop": tracks.stop}
        self._ends = [data(f"piece_{name}", self.moments(days)) for name, days in ends.items()]
        origin = tracks.origin[tracks.track]
        self._ages = [data(f"piece_{name}_age", (days - origin) * timeline.day_length) for name, days in ends.items()]

    def purchase(self, state: State) -> Line:
        return self.tracks.line("purchase", state.variables, *(take(state.readings, end) for end in self._ends))

    def dropout(self, state: State) -> Line:
        growth = state.parameters.get("growth")
        return self.tracks.line("dropout", state.variables, *(aged(growth, age) for age in self._ages))

    def reader(self, name: str, rows: np.ndarray | slice, column: str) -> Callable[[State], Array]:
        days = self._columns[column][rows]
        piece = self._data(f"{name}_{column}_piece", self.tracks.piece(self.index[rows], days))
        day = self._data(f"{name}_{column}", self.moments(days))

        def read(state: State) -> Array:
            offset, speed = self.purchase(state)
            return take(offset, piece) + take(speed, piece) * take(state.readings, day)

        return read

    def between(self, name: str, rows: np.ndarray | slice, *columns: str) -> Callable[[State], Array]:
        start, stop = (self.reader(name, rows, column) for column in columns)
        return lambda state: stop(state) - start(state)
