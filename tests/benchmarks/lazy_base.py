"""The default models on a simulated Parquet log that stays in a lazy engine, through to values with intervals.

Run `python -m tests.benchmarks.lazy_base ENGINE CUSTOMERS [CUSTOMERS ...]` on an idle machine, with `duckdb` or `spark`
as the engine. Each log has ten orders a customer. It is made once, and kept in the system's temporary folder.
"""

import sys
import tempfile
from pathlib import Path

from tests.benchmarks.inputs import simulated_log
from tests.benchmarks.measuring import print_table, run

FOLDER = Path(tempfile.gettempdir(), "bayesclv-benchmarks")
_IN_A_FILE = 1_000_000  # customers
_TO_COMPILE = 60_000  # enough for `analyze` to fit a sample, as it does of the larger logs


def log_of(customers):
    """A folder of Parquet files, each with some customers' orders by date."""
    folder = FOLDER / str(customers)
    if not folder.exists():
        (partial := folder.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
        for number, first in enumerate(range(0, customers, _IN_A_FILE)):
            log = simulated_log(min(customers - first, _IN_A_FILE), seed=1 + number).sort_values("date")
            log = log.assign(customer_id=log.customer_id + first)
            log.to_parquet(partial / f"{number}.parquet", index=False)
        partial.rename(folder)
    return folder


def row(engine, customers):
    found = run(sys.executable, "large_base", engine, log_of(customers))
    steps = [f"{found[step]:.1f}" for step in ("fit", "score", "seconds", "processor", "gb")]
    return [f"{found['rows']:,}", engine, *steps, found["health"]]


if __name__ == "__main__":
    engine, *sizes = sys.argv[1:]
    row("duckdb", _TO_COMPILE)
    header = ["Customers", "Engine", "`analyze`", "Values with intervals", "Seconds", "Processor", "GB", "Sampler"]
    print_table(header, (row(engine, int(customers)) for customers in sizes))
