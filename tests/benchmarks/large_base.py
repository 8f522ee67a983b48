"""From a Parquet log to a value with an interval for each customer, in a process of its own."""

import tempfile
import time

import duckdb
import narwhals as nw
import pyarrow.dataset

import bayesclv as clv
from tests.benchmarks.measuring import serve, timed


def in_duckdb(folder):
    return duckdb.read_parquet(f"{folder}/*.parquet")


def in_spark(folder):
    """Spark runs in a process of its own, so its start is timed but its memory and processor time are not counted."""
    from pyspark.sql import SparkSession

    settings = {"ui.enabled": "false", "driver.host": "127.0.0.1", "driver.bindAddress": "127.0.0.1"}
    settings |= {"ui.showConsoleProgress": "false", "sql.shuffle.partitions": "4"}
    builder = SparkSession.builder.master("local[*]")
    return (
        builder.config(map={f"spark.{name}": value for name, value in settings.items()})
        .getOrCreate()
        .read.parquet(folder)
    )


def job(kind, file):
    """`kind` is "classic" or "default" for those models in pandas, or a lazy engine for the default models."""
    marks = [time.perf_counter()]
    if kind == "classic":
        customers = clv.summarize(clv.read_log(file))
        marks.append(time.perf_counter())
        fit, spend = (model.fit(customers, seed=1) for model in (clv.BetaGeoNBD(), clv.GammaGamma()))
    else:
        log = {"default": clv.read_log, "duckdb": in_duckdb, "spark": in_spark}[kind](file)
        marks.append(time.perf_counter())
        study = clv.analyze(log, seed=1)
        customers, fit, spend = study.customers, study.fit, study.spend
    marks.append(time.perf_counter())
    rows = rows_written(clv.value(fit, spend, customers, "12 months", discount=0.1).summary())
    marks.append(time.perf_counter())
    steps = {name: marks[i + 1] - marks[i] for i, name in enumerate(("summarise", "fit", "score"))}
    health = ", ".join(fit.diagnostics.problems + spend.diagnostics.problems) or "clean"
    return steps | {"health": health, "rows": rows, "processor": time.process_time()}


def rows_written(values):
    """The number of values. A lazy table of them is written to Parquet, since until then it is only a plan."""
    if isinstance(frame := nw.from_native(values), nw.DataFrame):
        return len(frame)
    with tempfile.TemporaryDirectory() as folder:
        frame.sink_parquet(f"{folder}/values.parquet")
        return pyarrow.dataset.dataset(f"{folder}/values.parquet").count_rows()


def main(kind, file):
    steps, figures = timed(lambda: job(kind, file))
    return steps | figures


if __name__ == "__main__":
    serve(main)
