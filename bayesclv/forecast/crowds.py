"""How long each subscriber stays in each draw, and sums over those stays.

Subscribers who are equal form a cell. Those of a small cell are simulated one by one. In a large cell it is first drawn
how many are left at each time, and then, only if it matters to the sum, which ones.
"""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
import pandas as pd

from bayesclv.backend.kernels import kernel
from bayesclv.backend.tiles import TILE, in_parallel, row_chunks
from bayesclv.data.rows import Columns, Rows, distinct, select
from bayesclv.forecast.forecast import require_small
from bayesclv.forecast.question import Question
from bayesclv.forecast.streams import customer_keys, draw_keys, stream
from bayesclv.special.binomials import below, take
from bayesclv.special.random import substream

_SMALL = 32
_CROWD = 1000  # a row that counts more is a cell by itself, so that no column can cut it apart
_CELLS_AT_A_TIME = 2048

type Worth = Callable[[np.ndarray], np.ndarray]


class Stays(Protocol):
    """The time that the subscribers of some rows have yet to stay. In `discrete` time it counts their renewals."""

    discrete: bool

    def staying(self, draws: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The chance of staying at least so long, over (draw, row, time)."""

    def draw(self, draws: np.ndarray, generator: np.random.Generator, rows: np.ndarray) -> np.ndarray:
        """The stay of one subscriber of each of `rows`, over (draw, subscriber)."""


def sums_of_stays(
    question: Question,
    stays_of: Callable[[Columns], Stays],
    table: Rows,
    groups: np.ndarray,
    times: np.ndarray,
    worth: Worth | None,
) -> np.ndarray:
    """Sums over (draw, group, entry) for the table's active subscribers, each weighted by any `price`.

    The one entry is the `worth` of their stays. With no `worth`, the entries count those who are active now and at each
    of `times`. One of a large cell who leaves between two of `times` is taken to leave halfway.
    """
    entries = 1 if worth else len(times) + 1
    require_small(question.draws * (groups.max() + 1) * entries, "This total", "Total by fewer labels.")
    sums, counts = np.zeros((question.draws, groups.max() + 1, entries)), np.round(table.count).astype(np.int64)
    if not len(rows := np.flatnonzero((table.columns["churned"] == 0) & (counts > 0))):
        return sums
    columns = select(table.columns, rows)
    weight, counts, groups = columns.pop("price", np.ones(len(rows))), counts[rows], groups[rows]
    first, cell = distinct([*columns.values(), (counts > _CROWD) * (table.lazy is None) * (rows + 1)])
    columns, sizes = select(columns, first), np.bincount(cell, counts).astype(np.int64)
    keys = customer_keys(columns, np.ones(len(first), np.int64))
    # A lazy table's rows have no order, and are merged anew for each column. Equal prices must keep their places.
    order = np.lexsort((groups, weight, cell)) if table.lazy is not None else np.argsort(cell, kind="stable")

    def tiles() -> Iterator[tuple[_Cells, np.ndarray]]:
        for kind in (np.flatnonzero(sizes <= _SMALL), np.flatnonzero(sizes > _SMALL)):
            for cells in (kind[part] for part in (row_chunks(len(kind), _CELLS_AT_A_TIME) if len(kind) else [])):
                own = order[np.isin(cell[order], cells)]
                of_rows = np.searchsorted(cells, cell[own]), counts[own], groups[own], weight[own]
                some = _Cells(stays_of(select(columns, cells)), keys[cells], sizes[cells], *of_rows)
                yield from ((some, draws) for draws in some.blocks(question.draws, len(times)))

    work = list(tiles())
    for (some, draws), found in in_parallel(
        lambda tile: tile[0].sums(question.seed, tile[1], times, worth), iter(work), len(work)
    ):
        sums[np.ix_(draws, some.groups)] += found
    return sums if worth else np.cumsum(sums[..., ::-1], axis=2)[..., ::-1]


class _Cells:
    """Some cells, either all small or all large, and their rows in order of `cell`."""

    def __init__(
        self,
        stays: Stays,
        keys: np.ndarray,
        sizes: np.ndarray,
        cell: np.ndarray,
        counts: np.ndarray,
        groups: np.ndarray,
        weight: np.ndarray,
    ) -> None:
        self._stays, self._keys, self._sizes, self._cell, self._weight = stays, keys, sizes, cell, weight
        self._are_small, (self._group, self.groups) = sizes[0] <= _SMALL, pd.factorize(groups)
        self._totals = np.bincount(self._group, weight * counts)
        if not self._are_small:  # where the sum cannot tell a cell's rows apart, its first stands for all
            is_first = np.diff(cell, prepend=-1)
            first = np.flatnonzero(is_first)[cell]
            differs = np.bincount(cell, (groups != groups[first]) | (weight != weight[first]))
            counts = np.where(differs[cell] > 0, counts, is_first)
        require_small(counts.sum(), "Telling equal subscribers apart", "Collect the table, or total by its cohorts.")
        self._members = np.repeat(np.arange(len(cell), dtype=np.int32), counts)
        self._first = np.r_[0, np.cumsum(np.bincount(cell, counts))].astype(np.int64)

    def blocks(self, draws: int, steps: int) -> list[np.ndarray]:
        """Those of small cells, which seed a generator, are the same in every question."""
        size = TILE // (
            len(self._members) if self._are_small else len(self._members) // 16 + len(self._keys) * steps + 1
        )
        return np.array_split(np.arange(draws), -(-draws // max(size, 1)))

    def sums(self, seed: int, draws: np.ndarray, times: np.ndarray, worth: Worth | None) -> np.ndarray:
        def read(stays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            if worth:
                return np.zeros(stays.shape, np.int64), worth(stays)
            return np.searchsorted(times, stays, side="right"), np.ones(stays.shape)

        members, sums = self._members, np.zeros((len(draws), len(self.groups), 1 if worth else len(times) + 1))
        if self._are_small:
            generator = stream(seed, "stays", int(self._keys[0]), int(draws[0]))
            entry, value = read(self._stays.draw(draws, generator, self._cell[members]))
            place = (np.arange(len(draws))[:, None] * sums.shape[1] + self._group[members]) * sums.shape[2] + entry
            return np.bincount(place.ravel(), (value * self._weight[members]).ravel(), sums.size).reshape(sums.shape)
        staying, edges = self._stays.staying(draws, times), np.r_[0.0, times]
        words, halfway = draw_keys(seed, draws)[:, None] + self._keys, (edges[:-1] + times - self._stays.discrete) / 2
        entry, value = read(np.r_[halfway, edges[-1]])
        # All are first taken to stay throughout, so that only those who leave cost anything.
        lost = value - value[-1] if worth else value
        _add_departures(sums, staying, words, self._sizes, self._first, members, self._group, self._weight, entry, lost)
        sums[..., -1] += self._totals * value[-1] - (0 if worth else sums.sum(axis=2))
        return sums


@kernel
def _add_departures(
    sums: np.ndarray,
    staying: np.ndarray,
    words: np.ndarray,
    sizes: np.ndarray,
    first: np.ndarray,
    members: np.ndarray,
    group: np.ndarray,
    weight: np.ndarray,
    entry: np.ndarray,
    worth: np.ndarray,
) -> None:
    """Add to `sums[draw, group[row], entry[step]]` the `weight[row] * worth[step]` of each who leaves in that step.

    `staying` is the chance of outlasting each step, over (draw, cell, step). Cell i has the rows
    `members[first[i]:first[i + 1]]`, where a single row stands for any number. Each member has one uniform and one
    place in the queue to leave, both fixed by `words[draw, cell]`, whatever the steps.
    """
    for draw in range(len(words)):
        queue = members.copy()
        for cell in range(len(sizes)):
            left, start, word = sizes[cell], first[cell], words[draw, cell]
            is_alike, order = first[cell + 1] - start == 1, substream(word, -2)
            for step in range(staying.shape[2]):
                stayers = min(below(word, sizes[cell], staying[draw, cell, step]), left)
                place, each = entry[step], worth[step] * (left - stayers if is_alike else 1)
                for gone in range(1 if is_alike else left - stayers):
                    row = queue[start] if is_alike else take(order, queue, start, left - gone)
                    sums[draw, group[row], place] += each * weight[row]
                left = stayers
                if left == 0:
                    break
