"""A purchase model's likelihood over many histories, from three small tables. It serves fitting and scoring alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesclv.backend import arrays
from bayesclv.backend.arrays import Array
from bayesclv.data.rows import Columns, distinct
from bayesclv.distributions.purchases import PurchaseProcess, log_last_with_nonbuyers
from bayesclv.effects.structure import Profiles, as_they_are
from bayesclv.inference.graph import Data
from bayesclv.models.purchases.past import SharedClock, State
from bayesclv.special.two_tables import weighted_log_sum

_DAYS = {"recency": "last_day", "T": "end_day"}


@dataclass(frozen=True)
class Lookup:
    """The distinct values of some of a history's columns: one of the `rows` with each, and each row's `index`."""

    rows: np.ndarray
    index: np.ndarray
    x: Array
    process: Callable[[State], PurchaseProcess]
    time: Callable[[State, str], Array]


class Histories:
    """Rows of (frequency, recency, T), or with a `clock` of (frequency, first_day, last_day, end_day)."""

    def __init__(
        self,
        process_type: type[PurchaseProcess],
        columns: Columns,
        profiles: Profiles,
        clock: SharedClock | None,
        data: Data = as_they_are,
    ) -> None:
        self._process_type, self._columns, self._profiles, self._data = process_type, columns, profiles, data
        self.clock = clock
        self.common = self._lookup("common")
        self.last = self._lookup("last", "recency", *(["T"] if process_type.discrete else []))
        self.now = self._waiting() if process_type.remembers_recency else self._lookup("now", "T")

    def log_common(self, state: State) -> Array:
        value = self.common.process(state).log_common(self.common.x)
        return value if state.nonbuyers is None else value + arrays.log1p(-state.nonbuyers)

    def log_last(self, state: State) -> Array:
        process, x = self.last.process(state), self.last.x
        value = process.log_last(x, self.last.time(state, "recency"), self.last.time(state, "T"))
        if state.nonbuyers is None:
            return value
        return log_last_with_nonbuyers(value, process.log_common(0.0), x, state.nonbuyers)

    def log_now(self, state: State) -> Array:
        return self.now.process(state).log_now(self.now.x, self.now.time(state, "T"))

    def log_alive(self, state: State) -> Array:
        return self.now.process(state).log_alive(self.now.x, self.now.time(state, "T"))

    def survivor(self, state: State) -> PurchaseProcess:
        """For each entry of `now`."""
        return self.now.process(state).survivor(self.now.x, self.now.time(state, "T"))

    def log_likelihood(self, state: State) -> np.ndarray:
        """Over (draw, row)."""
        last, now = arrays.take(self.log_last(state), self.last.index), arrays.take(self.log_now(state), self.now.index)
        return arrays.take(self.log_common(state), self.common.index) + np.logaddexp(last, now)

    def total(self, state: State, count: np.ndarray) -> Array:
        """The log-likelihood of so many customers with each history, as a tensor."""
        common = self._data("common_count", np.bincount(self.common.index, count)) * self.log_common(state)
        return common.sum() + self._total_of_rest(state, count)

    def _total_of_rest(self, state: State, count: np.ndarray) -> Array:
        indices = self._data("last_index", self.last.index), self._data("now_index", self.now.index)
        return weighted_log_sum(self.log_last(state), self.log_now(state), *indices, self._data("count", count))

    def _waiting(self) -> Lookup:
        """The table `now` of a process that also needs the time since the last purchase."""
        now = self._lookup("now", "T", "recency")

        def process(state: State) -> PurchaseProcess:
            silent = arrays.maximum(now.time(state, "T") - now.time(state, "recency"), 0.0)
            return replace(now.process(state), silent=silent)  # type: ignore[call-arg]

        return replace(now, process=process)

    def _lookup(self, name: str, *times: str) -> Lookup:
        columns, data, clock = self._columns, self._data, self.clock
        keys = [columns[_DAYS[time] if clock else time] for time in times]
        keys = [clock.index, *keys] if clock and times else keys
        # Neighbours share a vector loop, so those that cost alike go together.
        order = [*keys, columns["frequency"]] if self._process_type.cost_follows_time else [columns["frequency"], *keys]
        order = [self._profiles.index, *order]
        if name != "now" and self._process_type.is_plain_without_repeats():
            order = [key * (columns["frequency"] > 0) for key in order]
        first, index = distinct(order)
        pick = self._profiles.picker(first, data, name)
        given = {} if clock else {time: data(f"{name}_{time}", columns[time][first]) for time in times}
        readers = {time: clock.reader(f"{name}_{time}", first, _DAYS[time]) for time in times} if clock else {}

        def time(state: State, column: str) -> Array:
            return readers[column](state) if column in readers else given.get(column)

        x = data(f"{name}_frequency", columns["frequency"][first])
        return Lookup(first, index, x, lambda state: self._process_type(**pick(state.parameters)), time)
