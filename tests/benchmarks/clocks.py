"""How fast are the models with regular timing, two clocks or returns? Run `python -m tests.benchmarks.clocks [draws]`.

Each row is a warm fit of 4 chains. The apparel row needs CLVTools' data in ../shared/data, and is skipped without it.
"""

import sys
import time

import pandas as pd

import bayesclv as clv
from bayesclv.notices import recorded
from tests.benchmarks.measuring import ROOT, print_table

MODELS = [
    clv.ModifiedBetaGeoNBD(regularity=2),
    clv.ModifiedBetaGeoNBD(regularity=2, calendar=True),
    clv.ModifiedBetaGeoNBD(tenure=True),
    clv.ParetoNBD(calendar=True),
    clv.ParetoNBD(tenure=True),
    clv.GammaGompertzNBD(),
    clv.PaceLadder(calendar=True, most_repeats=6000),
    clv.PaceLadder(calendar=True),
]


def apparel():
    folder, names = ROOT.parent / "shared" / "data", {"Id": "customer_id", "Date": "date", "Cov.Date": "date"}
    if (folder / "apparel_transactions.csv").exists():
        log = pd.read_csv(folder / "apparel_transactions.csv", usecols=["Id", "Date"]).rename(columns=names)
        weekly = pd.read_csv(folder / "apparel_dynamic_covariates.csv.gz").rename(columns=names)
        table = clv.with_changes(clv.summarize(log, end="2006-12-31"), weekly)
        yield "Apparel", clv.ParetoNBD(varying=["High.Season", "Gender", "Channel"]), table, log


def rows(draws):
    log = clv.datasets.cdnow("master")
    for name, model, table, orders in [*apparel(), *(("CDNOW", model, clv.summarize(log), log) for model in MODELS)]:
        model.fit(table, log=orders, method="laplace", draws=2, seed=1)  # compiles it
        cells = [name, f"`{model!r}`"]
        for method in ("nuts", "auto"):
            wall, cpu = time.perf_counter(), time.process_time()
            health = model.fit(table, log=orders, method=method, draws=draws, seed=1).diagnostics
            seconds = f"{time.perf_counter() - wall:.1f} ({time.process_time() - cpu:.1f})"
            cells += [seconds, f"{health.ess:,.0f}", str(health.divergences)]
        yield cells


if __name__ == "__main__":
    columns = ["Seconds (CPU)", "ESS", "Divergences"]
    with recorded(silent=True):
        header = ["Data", "Model", *(f"{method}: {column}" for method in ("NUTS", "auto") for column in columns)]
        print_table(header, rows(int(sys.argv[1]) if sys.argv[1:] else 1000))
