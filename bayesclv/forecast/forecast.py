"""A question about a table's rows, and the ways of reading its answer."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from html import escape
from typing import Literal, Self

import numpy as np
import xarray as xr

from bayesclv.data.answers import answer_table, row_coordinates
from bayesclv.data.checks import require_probability
from bayesclv.data.engines import Table
from bayesclv.data.rows import Rows, distinct, select
from bayesclv.forecast import budgets
from bayesclv.forecast.passes import expected_tiles, outcome_tiles, row_statistics
from bayesclv.forecast.question import Question
from bayesclv.notices import tell

LARGEST_ARRAY = 250_000_000  # values, or 2 GB
MOST_SIMULATED = 10**12  # customers × draws
_REPEATS, _MOST_POINTS = 1000, 10  # an ensemble of point fits has a draw for each member
_ENOUGH_DRAWS = 4000

# From draws over (distinct row, draw), each row's index among those, and the rows' positions, to (statistic, row).
type Reduce = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
type Reread = Callable[[Sequence[str]], Rows]  # a lazy table's rows again, kept apart on further columns


class Forecast:
    """A question about the rows of a table, computed only when one of its methods is called.

    `mean`, `summary` and `total` stream, and never hold rows × draws. The same seed gives the same numbers.
    """

    def __init__(self, question: Question, rows: Rows, reread: Reread | None = None) -> None:
        self._question, self._rows, self._reread = question, rows, reread

    def mean(self) -> xr.DataArray:
        """The expected value for one customer of each row, in the table's order."""
        self._require_order("mean()")
        return self._labelled(self._means[self._kinds[1]], ["row"])

    def summary(self, prob: float = 0.9) -> Table:
        """A table of each row's `mean` and the `lower` and `upper` ends of its central interval.

        The interval is for what will happen to one customer of the row. The table is in the library of the one asked
        about; a lazy one is answered in its own engine.
        """
        require_probability(prob)
        method: Literal["inverted_cdf", "linear"] = (
            "inverted_cdf" if self._question.interval_of == "outcomes" else "linear"
        )
        levels = [(1 - prob) / 2, (1 + prob) / 2]
        lower, upper = self._per_kind(
            lambda values, _: np.quantile(values, levels, axis=1, method=method, overwrite_input=True),
            self._question.interval_of,
            budgets.INTERVALS,
        )
        scores = select({"mean": self._means, "lower": lower, "upper": upper}, self._kinds[1])
        return answer_table(self._rows, scores, self._question.row_labels)

    def probability_above(self, threshold: float) -> xr.DataArray:
        """The chance that the outcome for one customer of each row exceeds `threshold`, such as an acquisition cost."""
        self._require_order("probability_above()")
        chances = self._per_kind(
            lambda values, _: (values > threshold).mean(axis=1)[None], "outcomes", budgets.INTERVALS, 20_000
        )
        return self._labelled(chances[0, self._kinds[1]], ["row"])

    def expected(self) -> xr.DataArray:
        """Draws of the expectation, over (chain, draw, row): the parameters' uncertainty alone."""
        self._require_room("expected()")
        first, kinds = self._kinds
        values = np.empty((self._question.draws, len(first)))
        for rows, draws, block in expected_tiles(self._question, self._rows.columns, first, lambda block: block):
            values[draws, rows] = block
        return self._labelled(values[:, kinds], ["chain", "draw", "row"])

    def draws(self) -> xr.DataArray:
        """Draws of the outcome for one customer of each row, over (chain, draw, row)."""
        self._require_room("draws()")
        values = np.empty((self._question.draws, len(self._rows)))
        single = np.ones(len(self._rows), np.int64)
        for rows, draws, block in outcome_tiles(self._question, self._rows, single):
            values[np.ix_(draws, rows)] = block
        return self._labelled(values, ["chain", "draw", "row"])

    def total(self, by: str | None = None) -> xr.DataArray:
        """Draws of the outcome's sum over all customers, over (chain, draw).

        With `by`, a column of the table, one sum for each of its labels. They come from the same joint draws and add up
        to the total.
        """
        table, groups, labels = self.grouped(by)
        require_small(len(labels) * self._question.draws, f"total(by={by!r})", "Total by fewer labels.")
        totals = np.zeros((self._question.draws, len(labels)))
        for rows, draws, block in outcome_tiles(self._question, table, self._whole_counts(table)):
            totals[draws] += (
                [np.bincount(groups[rows], one, len(labels)) for one in block] if by else block.sum(1)[:, None]
            )
        if by is None:
            return self._labelled(totals, ["chain", "draw"])
        return self._labelled(totals, ["chain", "draw", by]).assign_coords({by: labels})

    def per_row(self, reduce: Reduce, source: Literal["outcomes", "expected"]) -> np.ndarray:
        """Statistics over (statistic, row) of each row's draws, streamed. "expected" uses every draw of the fit."""
        order = np.argsort(self._kinds[1], kind="stable")
        kinds = self._kinds[1][order]

        def reduce_chunk(values: np.ndarray, chunk: slice) -> np.ndarray:
            rows = slice(*np.searchsorted(kinds, [chunk.start, chunk.stop]))
            return reduce(values, kinds[rows] - chunk.start, order[rows])

        budget = budgets.ROW_STATISTICS if source == "outcomes" else budgets.Budget(0, self._question.draws)
        return self._per_kind(reduce_chunk, source, budget)[:, np.argsort(order)]

    def repeated(self) -> Self:
        """The same forecast, with a point fit's one draw repeated so that its totals show the spread of chance."""
        forecast = copy.copy(self)
        if (draws := self._question.draws) <= _MOST_POINTS:
            forecast._question = replace(self._question, shape=(1, _REPEATS // draws * draws))
        return forecast

    @property
    def question(self) -> Question:
        return self._question

    @property
    def rows(self) -> Rows:
        return self._rows

    def __repr__(self) -> str:
        customers = (
            f"{self._rows.count.sum():,.0f} customers" if self._rows.lazy is not None else f"{len(self._rows):,} rows"
        )
        return (
            f"Forecast of {self._question.description}, for {customers}, from {self._question.draws:,} draws.\n"
            "Read it with .mean(), .summary(), .total(), .expected() or .draws()."
        )

    def _repr_html_(self) -> str:
        return f"<p>{escape(repr(self)).replace(chr(10), '<br>')}</p>"

    @cached_property
    def _kinds(self) -> tuple[np.ndarray, np.ndarray]:
        return distinct(self._rows.columns.values())

    @cached_property
    def _means(self) -> np.ndarray:
        sums = np.zeros(len(first := self._kinds[0]))
        for rows, _, block in expected_tiles(self._question, self._rows.columns, first, lambda one: one.sum(axis=0)):
            sums[rows] += block
        return self._question.finite(sums / self._question.draws)

    def _rows_with(self, by: str | None) -> Rows:
        table = self._rows
        if by is not None and by not in table and table.lazy is not None and self._reread is not None:
            table = self._reread([by])
        if by is not None and by not in table:
            raise ValueError(f"The table has no column {by!r} to total by. Its columns are {table.frame.columns}.")
        return table

    def grouped(self, by: str | None) -> tuple[Rows, np.ndarray, list[int | str]]:
        """The rows, each one's position among the labels of column `by`, and those labels."""
        table = self._rows_with(by)
        return (table, np.zeros(len(table), np.int64), [0]) if by is None else (table, *table.labels(by))

    def _per_kind(
        self,
        reduce: Callable[[np.ndarray, slice], np.ndarray],
        source: str,
        budget: budgets.Budget,
        enough: int = _ENOUGH_DRAWS,
    ) -> np.ndarray:
        """`row_statistics` of the distinct rows. A short posterior is repeated until there are `enough` outcomes."""
        question, kinds = self._question, len(self._kinds[0])
        wanted = max(question.draws, enough) if source == "outcomes" else question.draws
        used = min(wanted, budget.draws(kinds))
        if used < min(wanted, _ENOUGH_DRAWS):
            tell(f"Each row's interval uses {used:,} draws, as there are {kinds:,} distinct rows. Means use them all.")
        return row_statistics(question, self._rows.columns, self._kinds[0], reduce, source, used)

    def _whole_counts(self, table: Rows) -> np.ndarray:
        if self._question.simulates_customers and table.count.sum() * self._question.draws > MOST_SIMULATED:
            raise ValueError(
                f"A total over {table.count.sum():,.0f} customers and {self._question.draws:,} draws is past the "
                f"limit of {MOST_SIMULATED:.0e} simulations. Use fewer draws with fit.thin(), or use mean()."
            )
        return np.round(table.count).astype(np.int64)

    def _labelled(self, values: np.ndarray, dims: list[str]) -> xr.DataArray:
        coords: dict[str, object] = row_coordinates(self._rows, self._question.row_labels) if "row" in dims else {}
        if dims[0] == "chain":
            values = values.reshape(*self._question.shape, *values.shape[1 : len(dims) - 1])
            coords |= {"chain": np.arange(values.shape[0]), "draw": np.arange(values.shape[1])}
        return xr.DataArray(self._question.finite(values), dims=dims, coords=coords, name=self._question.name)

    def _require_order(self, request: str) -> None:
        if self._rows.lazy is not None:
            raise ValueError(
                f"A lazy table has no row order, which {request} needs. Use summary(), which keeps the ids."
            )

    def _require_room(self, request: str) -> None:
        self._require_order(request)
        require_small(
            len(self._rows) * self._question.draws,
            request,
            "Use mean(), summary() or total(), which stream, or ask about fewer rows.",
        )


def require_small(values: int, request: str, alternative: str) -> None:
    if values > LARGEST_ARRAY:
        raise ValueError(
            f"{request} would take {values * 8e-9:,.1f} GB, past the limit of {LARGEST_ARRAY * 8e-9:.0f} GB. "
            + alternative
        )
