"""The passes of a question over its rows and draws, a tile at a time and on every core.

A pass is over the rows at some `positions` of a table's columns. They are copied a chunk at a time, never all at once.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from bayesclv.backend.tiles import TILE, draw_blocks, in_parallel, row_chunks
from bayesclv.data.rows import Columns, Rows, distinct, select
from bayesclv.forecast.question import Answers, Question
from bayesclv.forecast.streams import Streams, customer_keys, row_keys

type Simulate = Callable[[Answers, np.ndarray, np.ndarray, Streams], np.ndarray]  # given a tile's rows and draws


def expected_tiles(
    question: Question, columns: Columns, positions: np.ndarray, reduce: Callable[[np.ndarray], np.ndarray]
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Each tile's rows and draws, and `reduce` of its expectations."""
    return _tiles(question, columns, positions, lambda answers, _, draws: reduce(answers.expected(draws)))


def outcome_tiles(
    question: Question, table: Rows, counts: np.ndarray, simulate: Simulate | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each tile's positions in `table` and its draws, and its outcomes or what else is to `simulate`."""
    order = np.argsort(distinct(table.columns.values())[1], kind="stable")
    keys, counts = _customer_keys(question, table, np.maximum(counts, 1))[order], counts[order]

    def work(answers: Answers, rows: slice, draws: np.ndarray) -> np.ndarray:
        streams = Streams(question.seed, keys[rows], counts[rows])
        found = simulate(answers, order[rows], draws, streams) if simulate else answers.outcomes(draws, streams)
        return question.finite(found)

    return ((order[rows], draws, found) for rows, draws, found in _tiles(question, table.columns, order, work))


def row_statistics(
    question: Question,
    columns: Columns,
    positions: np.ndarray,
    reduce: Callable[[np.ndarray, slice], np.ndarray],
    source: str,
    used: int,
) -> np.ndarray:
    """Over (statistic, row), `reduce` of so many draws over (row, draw) and of their rows."""
    draws = np.arange(used) * max(question.draws, used) // used

    def work(rows: slice) -> np.ndarray:
        answers = question.answers(own := select(columns, positions[rows]))
        streams = Streams(question.seed, row_keys(own), np.ones(rows.stop - rows.start, np.int64))
        values = np.empty((rows.stop - rows.start, used))
        for block in draw_blocks(used, rows):
            found = answers.outcomes(draws[block], streams) if source == "outcomes" else answers.expected(draws[block])
            values[:, block[0] : block[-1] + 1] = found.T
        return reduce(question.finite(values), rows)

    chunks = row_chunks(len(positions), max(4 * TILE // used, 1))
    return np.concatenate([result for _, result in in_parallel(work, iter(chunks), len(chunks))], axis=1)


def _tiles(
    question: Question,
    columns: Columns,
    positions: np.ndarray,
    work: Callable[[Answers, slice, np.ndarray], np.ndarray],
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    chunks = [(rows, draw_blocks(question.draws, rows)) for rows in row_chunks(len(positions))]

    def tasks() -> Iterator[tuple[Answers, slice, np.ndarray]]:
        for rows, blocks in chunks:
            answers = question.answers(select(columns, positions[rows]))
            yield from ((answers, rows, draws) for draws in blocks)

    total = sum(len(blocks) for _, blocks in chunks)
    return ((rows, draws, found) for (_, rows, draws), found in in_parallel(lambda task: work(*task), tasks(), total))


def _customer_keys(question: Question, table: Rows, counts: np.ndarray) -> np.ndarray:
    """The order of ties is the same in every question, and does not depend on the order of the rows."""
    if not question.stream_columns:
        return customer_keys(table.columns, counts)
    ties = [
        pd.to_numeric(table.frame[name].to_pandas(), errors="coerce").to_numpy(np.float32, na_value=0)
        for name in question.tie_columns
        if name in table
    ]
    if table.lazy is not None:
        ties.append(row_keys(table.columns))
    elif (ids := table.ids) is not None:
        ties.append(pd.util.hash_array(ids, categorize=False))
    return customer_keys({name: table.columns[name] for name in question.stream_columns}, counts, ties)
