"""Where users wait, with the default models. Run `python -m tests.benchmarks.waiting [calls command million]`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import bayesclv as clv
from bayesclv.notices import recorded
from tests.benchmarks.features import clock
from tests.benchmarks.inputs import simulated_log
from tests.benchmarks.measuring import empty_caches, print_table, run


def calls(folder):
    log, dates = clv.datasets.cdnow("master"), {"end": "1997-09-30", "holdout_end": "1998-06-30"}
    clv.analyze(clv.datasets.cdnow(), draws=50, seed=1, **dates).holdout()  # compiles
    study, seconds = clock(lambda: clv.analyze(log, seed=1, **dates))
    yield ["`analyze` of all of CDNOW", seconds]
    yield ["Its 12-month values with intervals", clock(lambda: study.value("12 months", 0.1).summary())[1]]
    yield ["Its `holdout`, with spend and months", clock(study.holdout)[1]]
    yield ["Its `loo`", clock(lambda: study.fit.loo(study.customers, log=log))[1]]
    yield ["`backtest` of all of CDNOW, 3 × 90 days", clock(lambda: clv.backtest(log, horizon="90 days", seed=1))[1]]
    table = study.customers.assign(age=np.random.default_rng(1).normal(40, 10, study.size))
    model = clv.BetaGeoNBD(covariates="age")
    model.fit(table[:500], method="map").purchases(table[:9], "1 year", 0.1).mean()  # compiles
    fit, seconds = clock(lambda: model.fit(table, seed=1))
    yield ["BG/NBD with a continuous covariate on all of CDNOW", seconds]
    yield ["Its mean purchases", clock(lambda: fit.purchases(table, "1 year", 0.1).mean())[1]]


def command(folder):
    clv.datasets.cdnow("master").to_csv(folder / "cdnow.csv", index=False)
    options = {"cwd": folder, "env": os.environ | empty_caches(folder), "check": True, "capture_output": True}
    for name, files in (
        ("First `bayesclv forecast`, with empty caches", []),
        ("The same on all of CDNOW, warm", ["cdnow.csv"]),
    ):
        line = [sys.executable, "-m", "bayesclv", "forecast", *files]
        yield [name, clock(lambda line=line: subprocess.run(line, **options))[1]]


def million(folder):
    simulated_log(1_000_000).to_parquet(file := folder / "orders.parquet")
    found = run(sys.executable, "large_base", "default", file)
    steps = f"fit {found['fit']:.0f} s, values {found['score']:.0f} s, {found['gb']:.1f} GB, {found['health']}"
    yield [f"A million customers, from Parquet to values with intervals ({steps})", f"{found['seconds']:.0f}"]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calls, command, million)}
    with tempfile.TemporaryDirectory() as name, recorded(silent=True):
        print_table(["Call", "Seconds"], (row for part in sys.argv[1:] or parts for row in parts[part](Path(name))))
