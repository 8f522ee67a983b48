"""Scores for a table's rows, handed back in the table's own library."""

from collections.abc import Sequence

import narwhals as nw
import pandas as pd

from bayesclv.data.engines import Table, aggregate, count_of, finished, in_engine_of, open_frame
from bayesclv.data.rows import Columns, Rows
from bayesclv.notices import counted


def row_coordinates(rows: Rows, labels: Sequence[str]) -> dict[str, object]:
    return {name: ("row", rows.frame[name].to_numpy()) for name in labels if name in rows}


def answer_table(rows: Rows, scores: Columns, labels: Sequence[str]) -> Table:
    """The `labels` columns of the table, then the `scores`, which are in the order of `rows`."""
    frame = rows.frame
    series = [nw.new_series(name, values, backend=frame.implementation) for name, values in scores.items()]
    if rows.lazy is None:
        return frame.with_columns(*series).select(*(name for name in labels if name in rows), *scores).to_native()

    keys = [name for name in frame.columns if name != "count"]
    # Blanks match nothing in a join, and the columns that may hold them treat a blank as 0.
    blanks = [nw.col(name).fill_null(0) for name in keys if frame[name].null_count()]
    scored = frame.with_columns(*series).select(*keys, *scores)
    scored = scored.with_columns(*blanks).unique(keys) if blanks else scored
    present = rows.lazy.collect_schema().names()
    kept = [name for name in labels if name in present] or keys
    left = rows.lazy.with_columns(*blanks) if blanks else rows.lazy
    types = left.collect_schema()
    right = in_engine_of(left, scored.to_arrow()).with_columns(nw.col(key).cast(types[key]) for key in keys)
    answers = left.join(right, on=keys, how="left").select(*kept, *scores)
    if unmatched := aggregate(answers, count=count_of(nw.col(next(iter(scores))).is_null()))["count"]:
        raise ValueError(
            f"The lazy table has changed in {counted(unmatched, 'row')} since the question was asked, as the last "
            "digits of a sum can when it is computed again. Write the table out or cache it, and ask again."
        )
    return answers.to_native()


def in_library_of(table: Table, found: pd.DataFrame) -> Table:
    """A pandas answer as a table of the same library as the one that was asked about."""
    return finished(in_engine_of(open_frame(table, "customer table"), found.reset_index(drop=True)))
