"""A random sample of a log's customers, which is the same in every engine."""

from dataclasses import replace

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.engines import Frame, Table, in_engine_of, is_lazy, open_frame, to_pandas
from bayesclv.data.grouping import CODE
from bayesclv.data.orders import Orders
from bayesclv.notices import tell


def sample_of(customers: Table, orders: Orders, size: int) -> tuple[Table, Orders]:
    """The rows and the orders of the `size` customers whose ids have the least hashes, both in pandas.

    A hash has nothing to do with how a customer buys, and needs no seed. A table that is no larger is kept as it is.
    """
    table = open_frame(customers, "customer table")
    ids = to_pandas(table.select("customer_id"))
    if len(ids) <= size:
        return customers, orders
    tell(f"The models are fitted to a random {size:,} of the customers, and forecast them all.")
    least = np.argpartition(pd.util.hash_array(ids["customer_id"].to_numpy(), categorize=False), size)[:size]
    chosen = ids.iloc[least].reset_index(drop=True)
    own, rows = (to_pandas(_rows_of(frame, chosen)) for frame in (table, orders.rows.drop(CODE, strict=False)))
    sampled = replace(orders, rows=nw.from_native(rows.reset_index(drop=True)), daily=rows.groupby("day").size())
    return own.sort_values("customer_id", ignore_index=True), sampled


def _rows_of(frame: Frame, ids: pd.DataFrame) -> Frame:
    if is_lazy(frame):
        return frame.join(in_engine_of(frame, ids), on="customer_id", how="semi")
    return frame.filter(nw.col("customer_id").is_in(ids["customer_id"].tolist()))  # a join would copy the whole log
