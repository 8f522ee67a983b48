import io

import duckdb
import narwhals as nw
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest


@pytest.fixture(scope="session")
def spark():
    sql = pytest.importorskip("pyspark.sql")
    builder = sql.SparkSession.builder.master("local[1]")
    for option, value in {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
    }.items():
        builder = builder.config(option, value)
    session = builder.getOrCreate()
    yield session
    session.stop()


ENGINES = {
    "pandas": lambda table: table,
    "pandas-arrow": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "polars-lazy": lambda table: pl.from_pandas(table).lazy(),
    "pyarrow": pa.table,
    "duckdb": lambda table: duckdb.connect().from_arrow(pa.table(table)),
}


@pytest.fixture(params=ENGINES)
def engine(request):
    """Moves a pandas frame into each engine but Spark in turn."""
    return ENGINES[request.param]


@pytest.fixture(scope="session")
def collected():
    """Brings any engine's table into pandas with plain types, in the order of its first column."""

    def collect(table):
        arrow = nw.from_native(table).lazy().collect().to_arrow()
        frame = arrow.to_pandas(ignore_metadata=True, date_as_object=False)
        frame = frame.astype(dict.fromkeys(frame.select_dtypes("datetime"), "datetime64[us]"))
        return frame.sort_values(frame.columns[0], ignore_index=True)

    return collect


@pytest.fixture(scope="session")
def typed():
    """A frame from CSV rows separated by spaces or line ends."""
    return lambda text: pd.read_csv(io.StringIO("\n".join(text.split())))
