"""Sums and extremes by customer. pandas hashes millions of groups slowly, so its rows are sorted once into runs."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.engines import Frame, to_pandas

RUN_START = "_run_start"  # in a frame sorted by customer, true on each customer's first row
CODE = "_customer_code"  # in pandas, text ids as integers in the same order, so that the text is hashed only once
_REDUCTIONS: dict[str, np.ufunc] = {"min": np.fmin, "max": np.fmax, "sum": np.add}
_PART_ROWS, _MOST_PARTS = 1 << 19, 12
_DUCKDB_PART_ROWS = 16_000_000
_THREADS = 2  # more would wait on each other, for the steps that hold Python's lock


def in_parts[Result](rows: Frame, size: int, work: Callable[[Frame], Result]) -> list[Result]:
    """The `work` on each of some parts of the `size` rows, which share no customer. Most frames are one part.

    DuckDB would hold a whole log in memory to group it. In pandas the parts run side by side, in the order of their
    ids, and each reuses the memory of an earlier one, which is much quicker than getting new memory for whole columns.
    """
    native = rows.to_native()
    if rows.implementation.is_duckdb() and (parts := size // _DUCKDB_PART_ROWS) > 1:
        return [work(nw.from_native(native.filter(f"hash(customer_id) % {parts} = {one}"))) for one in range(parts)]
    if rows.implementation.is_pandas() and (parts := min(size // _PART_ROWS, _MOST_PARTS)) > 1:
        return _side_by_side(native, parts, work)
    return [work(rows)]


def _side_by_side[Result](table: pd.DataFrame, parts: int, work: Callable[[Frame], Result]) -> list[Result]:
    ids = table[CODE if CODE in table else "customer_id"]
    keys = ids.to_numpy() if pd.api.types.is_numeric_dtype(ids) else pd.factorize(ids, sort=True)[0]
    sample = keys[:: len(keys) // (100 * parts) + 1]
    lasts = np.unique(np.append(np.quantile(sample, np.arange(1, parts) / parts, method="lower"), keys.max()))

    def work_on(part: int) -> Result:
        is_own = keys <= lasts[part]
        if part:
            is_own &= keys > lasts[part - 1]
        return work(nw.from_native(table.take(np.flatnonzero(is_own)).reset_index(drop=True)))

    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(work_on, range(len(lasts))))


def sum_by_customer_day(rows: Frame, sums: Sequence[str]) -> Frame:
    """One row per `customer_id` and `day`. In pandas it is sorted and marks its runs for the functions below."""
    if not rows.implementation.is_pandas():
        keys = ["customer_id", "day"]
        return rows.group_by(keys).agg(nw.col(*sums).sum()) if sums else rows.select(keys).unique()
    table = rows.to_native()
    codes, ids = _codes(table)
    days = table["day"].to_numpy()
    first = int(days.min())
    day_bits = int(days.max() - first).bit_length()
    codes <<= day_bits
    codes += days - first
    merged, order = _sorted(codes)
    is_new = _changes(merged)
    firsts, extra = order[is_new], np.flatnonzero(~is_new)
    merged, columns = merged[is_new], {}
    for name in sums:
        values = table[name].to_numpy(np.float64)
        columns[name] = values.take(firsts)
        np.add.at(columns[name], extra - np.arange(1, len(extra) + 1), values[order[extra]])
    codes = merged >> day_bits
    merged &= (1 << day_bits) - 1
    merged += first
    labels = pd.Series(codes, copy=False).astype(table["customer_id"].dtype) if ids is None else ids.take(codes)
    return nw.from_native(
        pd.DataFrame({"customer_id": labels, "day": merged, **columns, RUN_START: _changes(codes)}, copy=False)
    )


def with_customer_minimum(frame: Frame, source: str, target: str) -> Frame:
    """Add each customer's least `source` to all their rows."""
    if RUN_START not in frame.columns:
        return frame.with_columns(nw.col(source).min().over("customer_id").alias(target))
    table = frame.to_native()
    starts = np.flatnonzero(table[RUN_START].to_numpy())
    least = np.repeat(np.minimum.reduceat(table[source].to_numpy(), starts), np.diff(starts, append=len(table)))
    return nw.from_native(table.assign(**{target: pd.Series(least, table.index, copy=False)}))


def by_customer(frame: Frame, greatest: dict[str, nw.Expr], sums: dict[str, nw.Expr]) -> Frame:
    """One row per customer, with their `first_day`.

    A filter may have dropped whole customers or their last rows, but not a first row alone.
    """
    if RUN_START not in frame.columns:
        terms = frame.select("customer_id", "first_day", **greatest, **sums)
        return terms.group_by("customer_id").agg(nw.col("first_day", *greatest).max(), nw.col(*sums).sum())
    table = frame.to_native()
    starts = np.flatnonzero(table[RUN_START].to_numpy())
    columns = {name: table[name].array.take(starts) for name in ("customer_id", "first_day")}
    for name, term in (greatest | sums).items():
        reduction = np.maximum if name in greatest else np.add
        columns[name] = reduction.reduceat(frame.select(term.alias(name))[name].to_numpy(), starts)
    return nw.from_native(pd.DataFrame(columns, copy=False))


def rows_by_day(rows: Frame, measures: Sequence[str]) -> tuple[pd.Series, dict[str, float]]:
    """The number of rows on each `day` that has any and, from the same pass, `amount_min`, `amount_sum` and so on."""
    terms = {f"{name}_{how}": (name, how) for name in measures for how in _REDUCTIONS}
    if rows.implementation.is_pandas():
        table = rows.to_native()
        days = table["day"].to_numpy()
        first, last = int(days.min()), int(days.max())
        blocks = np.array_split(days, 1 + len(days) // _PART_ROWS)  # `bincount` copies what it is given
        counts = np.sum([np.bincount(block - first, minlength=last - first + 1) for block in blocks], axis=0)
        daily = pd.Series(counts[counts > 0], np.flatnonzero(counts) + first)
        parts = {term: table[name] for term, (name, _) in terms.items()}
    else:
        by_day = rows.group_by("day").agg(
            nw.len(), **{term: getattr(nw.col(n), how)() for term, (n, how) in terms.items()}
        )
        table = to_pandas(by_day).astype({"day": "int64", "len": "int64"}).set_index("day").sort_index()
        daily, parts = table["len"], {term: table[term] for term in terms}
    return daily, {
        term: float(_REDUCTIONS[how].reduce(parts[term].to_numpy(float))) for term, (_, how) in terms.items()
    }


def _codes(table: pd.DataFrame) -> tuple[np.ndarray, pd.Index | pd.api.extensions.ExtensionArray | None]:
    """Small integers in the order of the ids, and the id of each unless the ids are such integers already."""
    ids = table["customer_id"]
    if CODE in table:
        codes = table[CODE].to_numpy(np.int64) - table[CODE].min()
        some_row = np.zeros(codes.max() + 1, np.int64)
        some_row[codes] = np.arange(len(codes))
        return codes, ids.array.take(some_row)
    if pd.api.types.is_integer_dtype(ids) and ids.min() >= 0 and ids.max() < 2**40:
        return ids.to_numpy(np.int64, copy=True), None
    codes, distinct = pd.factorize(ids, sort=True)
    return codes.astype(np.int64, copy=False), distinct


def _sorted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys and their order. Sorting keys with the row packed in is several times as fast as `argsort`."""
    row_bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + row_bits > 63:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    keys <<= row_bits
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & ((1 << row_bits) - 1)
    keys >>= row_bits
    return keys, order


def _changes(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[True], values[1:] != values[:-1]])
