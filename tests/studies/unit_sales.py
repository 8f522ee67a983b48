"""Do the 90% intervals for unit sales hold, and how fast is the fit? Run `python -m tests.studies.unit_sales [tables]`.

Simulated tables have 12 weeks of 2,000 triers, with parameters scattered around CDNOW's. Their counts come either from
the likelihood's own multinomial, or from weeks whose triers all buy, as they do in a shop.
"""

import sys
import time

import numpy as np
import pandas as pd

import bayesclv as clv
from bayesclv.notices import recorded

MODEL = clv.TrialRepeat()
CDNOW = pd.Series([6.9014, 7.1861, 5.0230, 5.5939, 0.12151, -0.29125], MODEL.parameters)


def held(summary, actual):
    return (summary["lower"] <= actual) & (actual <= summary["upper"])


def on_cdnow(table, log):
    """In how many of weeks 13 to 78 the interval held the actual repeat sales."""
    actual = clv.weekly_sales(log, weeks=12, through=78)["repeat"]
    for method in ("nuts", "mle"):
        fit = MODEL.fit(table, method=method, seed=1)
        weekly = held(fit.sales(table, 78, "repeat").summary(), actual)
        running = held(fit.sales(table, 78, "repeat", cumulative=True).summary(), actual.cumsum())
        print(f"CDNOW, {method}: weekly {weekly[12:].sum()} and cumulative {running[12:].sum()} of 66")


def multinomial_table(truth, table, rng):
    """The likelihood's counts. Weeks with fewer buyers than triers are no valid table, and are drawn again."""
    expected = truth.goodness_of_fit(table).counts["expected"].to_numpy().reshape(len(table), -1)
    customers, table = table["triers"].cumsum(), table.copy()
    while True:
        counts = rng.multinomial(customers, expected / expected.sum(axis=1, keepdims=True))
        if (counts[:, 1:].sum(axis=1) >= table["triers"]).all():
            table.iloc[:, 2:] = counts
            return table


def on_simulations(tables):
    rng, scores = np.random.default_rng(1997), []
    for seed in range(tables):
        known = CDNOW * np.exp(0.2 * rng.normal(size=6))
        truth = MODEL.with_parameters(**known)
        table = truth.simulate([2000] * 12, seed=seed)
        sold = truth.sales(table, 78, "repeat", seed=tables + seed).total().item()
        for source, counts in {"multinomial": multinomial_table(truth, table, rng), "shop": table}.items():
            fit = MODEL.fit(counts, seed=seed)
            lower, upper = np.quantile(fit.thin(500).sales(counts, 78, "repeat").total(), [0.05, 0.95])
            health = {"source": source, "sales": lower <= sold <= upper, "healthy": not fit.diagnostics.problems}
            scores.append(dict(held(fit.summary(), known)) | health)
    print(pd.DataFrame(scores).groupby("source").mean().round(2).to_string())


def speed(table):
    """The median over five seeds of the whole warm call."""
    runs = []
    for seed in range(5):
        start = time.perf_counter()
        ess = MODEL.fit(table, seed=seed).diagnostics.ess
        runs.append([seconds := time.perf_counter() - start, ess / seconds])
    seconds, rate = np.median(runs, axis=0)
    print(f"{len(table)} weeks × {table.shape[1] - 2} bins: {seconds:.2f} s, {rate:,.0f} ESS/s")


if __name__ == "__main__":
    with recorded(silent=True):
        master = clv.datasets.cdnow("master")
        weeks = clv.weekly_units(master, weeks=12)
        on_cdnow(weeks, master)
        speed(weeks)
        speed(MODEL.simulate([2000] * 104, top=49, seed=1, **CDNOW))
        on_simulations(int(sys.argv[1]) if sys.argv[1:] else 60)
