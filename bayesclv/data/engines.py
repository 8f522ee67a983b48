"""The few steps that differ between data-frame engines. Everything else is written once, on narwhals."""

from collections.abc import Iterable, Mapping
from typing import Any

import narwhals as nw
import pandas as pd
import pyarrow as pa

from bayesclv.data.checks import SHOWN_ROWS, refusal

type Table = Any  # a pandas, Polars, PyArrow, DuckDB or PySpark table, as a user gives or gets it
type Frame = Any  # a narwhals DataFrame or LazyFrame

_ENGINES = ("pandas", "polars", "pyarrow", "duckdb", "pyspark", "pyspark[connect]")
_IDS = ("customer_id", "_order")  # these never pass through a float


def open_frame(table: Table, noun: str) -> Frame:
    """A user's table as a narwhals frame, with text for column names."""
    native = nw.to_native(table, pass_through=True)
    if isinstance(native, pd.DataFrame):
        named = [name for name in native.index.names if name is not None and name not in native.columns]
        native = (native.reset_index(named) if named else native).reset_index(drop=True).rename(columns=str)
    frame = nw.from_native(native, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame) or frame.implementation.value not in _ENGINES:
        raise ValueError(
            f"The {noun} must be a pandas, Polars, PyArrow, DuckDB or PySpark table, not {type(table).__name__}. "
            "Read a file with read_log or read_table."
        )
    return frame


def is_lazy(frame: Frame) -> bool:
    return isinstance(frame, nw.LazyFrame)


def pick(frame: Frame, sources: Mapping[str, str]) -> Frame:
    """The columns `sources.values()` under the names `sources.keys()`, with categories and objects made plain."""
    native = frame.to_native()
    if frame.implementation.is_pandas():
        columns = {name: _plain(native[old], is_id=name in _IDS) for name, old in sources.items()}
        return nw.from_native(pd.DataFrame(columns, copy=False))
    if frame.implementation.is_pyarrow():
        return nw.from_native(pa.table({name: _plain_arrow(native[old]) for name, old in sources.items()}))
    if frame.implementation.is_spark_like():  # Spark reads a dot in a bare name as a field of a struct
        frame = nw.from_native(native.select(*(native[f"`{old}`"].alias(name) for name, old in sources.items())))
    else:
        frame = frame.select(nw.col(old).alias(name) for name, old in sources.items())
    coded = [name for name, dtype in frame.collect_schema().items() if dtype in (nw.Categorical, nw.Enum, nw.Unknown)]
    return frame.with_columns(nw.col(*coded).cast(nw.String)) if coded else frame


def _plain_arrow(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if isinstance(column.type, pa.UuidType):
        return pa.chunked_array([[value and str(value) for value in column.to_pylist()]], pa.string())
    is_odd = pa.types.is_dictionary(column.type) or pa.types.is_string_view(column.type) or column.type == pa.null()
    return column.cast(pa.string()) if is_odd else column


def _plain(column: pd.Series, *, is_id: bool) -> pd.Series:
    if isinstance(column.dtype, pd.ArrowDtype):
        values = pa.table({"values": pa.array(column)})["values"]
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        column = pd.Series(pd.arrays.ArrowExtensionArray(_plain_arrow(values)))
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories
        levels = levels.astype("Int64") if levels.dtype == "int64" and column.hasnans else levels
        column = pd.Series(levels.array.take(column.cat.codes.to_numpy(), allow_fill=True))
    if column.dtype != object and not isinstance(column.dtype, pd.PeriodDtype):
        return column
    kind = pd.api.types.infer_dtype(column)
    if kind in ("integer", "boolean"):
        return column.where(column.notna(), pd.NA).convert_dtypes()
    if kind == "floating" or (kind in ("decimal", "mixed-integer-float") and not is_id):
        return pd.to_numeric(column)
    return column.astype(pd.StringDtype("pyarrow", na_value=float("nan")))


def to_pandas(frame: Frame) -> pd.DataFrame:
    """Compute a small result and bring it into pandas."""
    if frame.implementation.is_spark_like():
        return pd.DataFrame(frame.to_native().collect(), columns=frame.columns)
    return (frame.collect() if is_lazy(frame) else frame).to_pandas()


def aggregate(frame: Frame, **aggregates: nw.Expr) -> dict[str, Any]:
    """Several whole-table aggregates from one pass, with None for one that has no value."""
    row = to_pandas(frame.select(**aggregates))
    return {name: None if pd.isna(value := row[name].iloc[0]) else value for name in aggregates}


def distinct_values(frame: Frame, values: nw.Expr, most: int) -> list[Any]:
    """Up to `most` of an expression's different values, without blanks."""
    return to_pandas(frame.select(values.alias("value")).unique().head(most + 1))["value"].dropna().tolist()[:most]


def text_of(name: str) -> nw.Expr:
    """A column of any type as text, empty where it is null."""
    return nw.when(~nw.col(name).is_null()).then(nw.col(name).cast(nw.String)).fill_null("")


def count_of(condition: nw.Expr) -> nw.Expr:
    return condition.cast(nw.Int8).sum().cast(nw.Int64)  # every engine widens a sum, and DuckDB to 128 bits


def stacked(parts: Iterable[Frame]) -> Frame:
    """Frames with the same columns, one below the other."""
    first, *others = parts
    return nw.maybe_reset_index(nw.concat([first, *others])) if others else first


def in_engine_of(frame: Frame, table: pd.DataFrame | pa.Table) -> Frame:
    """A table as a frame of the same engine as `frame`, which must have a row."""
    engine, native = frame.implementation, frame.to_native()
    if engine.is_pandas():
        return nw.from_native(table.to_pandas() if isinstance(table, pa.Table) else table)
    arrow = table if isinstance(table, pa.Table) else pa.Table.from_pandas(table, preserve_index=False)
    if engine.is_spark_like():
        return nw.from_native(native.sparkSession.createDataFrame(arrow))
    if engine.is_duckdb():
        return nw.from_native(_beside_relation(native, arrow))
    eager = nw.from_arrow(arrow, backend=engine)
    return eager.lazy() if is_lazy(frame) else eager


def _beside_relation(relation: Any, bayesclv_arrow_table: pa.Table) -> Any:
    """A relation does not expose its connection, but its queries can name a Python variable, and they keep it alive."""
    from duckdb import CatalogException, ConstantExpression, FunctionExpression

    try:
        return relation.query("bayesclv_relation", "SELECT * FROM bayesclv_arrow_table")
    except CatalogException:  # a locked-down connection reads no variable, so the table is grown, slowly, from one row
        columns = bayesclv_arrow_table.to_pydict().items()
        return relation.limit(1).select(
            *(FunctionExpression("unnest", ConstantExpression(v)).alias(k) for k, v in columns)
        )


def with_mapped(frame: Frame, source: str, target: str, mapping: Mapping[Any, int]) -> Frame:
    """Add the integers that `mapping` gives for `source`, null where it gives none. An eager frame keeps its order."""
    if not mapping:
        return frame.with_columns(nw.lit(None, nw.Float64).alias(target))
    if not is_lazy(frame):
        mapped = nw.col(source).replace_strict(dict(mapping), default=None, return_dtype=nw.Float64)
        return frame.with_columns(mapped.alias(target))
    lookup = in_engine_of(frame, pd.DataFrame({source: list(mapping), target: list(mapping.values())}))
    return frame.join(lookup.with_columns(nw.col(source).cast(frame.collect_schema()[source])), on=source, how="left")


def is_blank(frame: Frame, name: str) -> nw.Expr:
    """Whether a cell is null, NaN or nothing but spaces."""
    column, dtype = nw.col(name), frame.collect_schema()[name]
    if dtype == nw.String:
        return column.fill_null("").str.strip_chars() == ""
    if dtype.is_float() and not frame.implementation.is_pandas():
        return column.is_nan().fill_null(True)
    return column.is_null()


def refuse_where(frame: Frame, bad: nw.Expr, cause: str, *, value: str | None = None, fix: str = "") -> None:
    """Refuse if any row is `bad`. Rows are named by position where they have one, by customer, and by their `value`.

    A frame read from a file carries its own numbering in `_row`, and one that was reordered its old one in `_position`.
    """
    noun = "data row" if "_row" in frame.columns else "customer_id" if is_lazy(frame) else "row"
    if noun == "row":
        frame = frame.rename({"_position": "_row"}) if "_position" in frame.columns else frame.with_row_index("_row")
    rows = frame.filter(bad)
    if not (count := aggregate(rows, count=nw.len())["count"]):
        return
    examples = []
    for row in to_pandas(rows.head(SHOWN_ROWS)).to_dict("records"):
        label = str(row.get("_row", row.get("customer_id", "unknown")))
        if "_row" in row and not pd.isna(row.get("customer_id")):
            label += f" of customer {row['customer_id']}"
        if value:
            label += ": blank" if pd.isna(row[value]) else f": {str(row[value])[:40]!r}"
        examples.append(label)
    raise refusal(cause, int(count), examples, noun, fix)


def finished(frame: Frame, *order: str) -> Table:
    """A result in the user's own library. An eager one is sorted and has a fresh index."""
    if is_lazy(frame):
        return frame.to_native()
    return nw.maybe_reset_index(frame.sort(*order) if order else frame).to_native()
