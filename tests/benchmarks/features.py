"""Every model and question on its own, on awkward inputs and at scale.

Run `python -m tests.benchmarks.features [part ...]` on an idle machine. The parts are `models`, `commands`, `scale` and
`kernel`; by default all. All data but CDNOW's are simulated.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import bayesclv as clv
from bayesclv.notices import recorded
from tests.benchmarks.inputs import simulated_log, simulated_subscribers
from tests.benchmarks.measuring import print_table, run


def clock(call):
    start = time.perf_counter()
    result = call()
    return result, f"{time.perf_counter() - start:.2f}"


def purchase_cases():
    cdnow, calendar = clv.datasets.cdnow("master"), clv.ModifiedBetaGeoNBD(calendar=True)
    rng = np.random.default_rng(1)
    table = clv.summarize(cdnow, end="1997-09-30").assign(member=lambda rows: rng.integers(2, size=len(rows)))
    table = table.assign(age=rng.normal(40, 10, len(table)), cohort=table.first_date.dt.strftime("%U"))
    for model in (
        clv.BetaGeoNBD(),
        clv.ParetoNBD(),
        clv.BetaGeoNBD(nonbuyers=True),
        clv.ParetoNBD(covariates="member"),
        clv.BetaGeoNBD(covariates="age"),
        clv.BetaGeoNBD(cohort="cohort"),
        calendar,
    ):
        yield "All of CDNOW", model, table, cdnow
    yield "One customer", clv.ParetoNBD(), table[:1], None
    far = clv.ParetoNBD().simulate(
        5000, rng.integers(1, 700, 5000), seed=1, unit="day", r=0.3, alpha=0.5, s=2, beta=3000
    )
    yield "5,000, α/β = 1/6,000", clv.ParetoNBD(), far, None
    for name, log in (
        ("2,000 near-daily buyers", simulated_log(2000, r=3, alpha=0.6, b=300)),
        ("10,000 over ten years", simulated_log(10_000, years=10)),
    ):
        for model in (clv.ParetoNBD(), calendar):
            yield name, model, clv.summarize(log), log
    yield "11,104 donors", clv.BetaGeoBetaBinomial(), clv.datasets.donations(), None


def fitted(name, model, table, **options):
    model.fit(table, method="laplace", draws=10, **options)  # compiles
    fit, seconds = clock(lambda: model.fit(table, seed=1, **options))
    health = f"{fit.diagnostics.ess:,.0f}{'*' if fit.diagnostics.problems else ''}"
    return fit, [name, f"`{model!r}`", seconds, health]


def readings(forecast):
    return [clock(getattr(forecast(), reading))[1] for reading in ("mean", "summary", "total")]


def model_rows():
    for name, model, table, log in purchase_cases():
        fit, row = fitted(name, model, table, log=log)
        yield row + readings(lambda fit=fit, table=table: fit.purchases(table, "1 year", 0.1))
    table = clv.summarize(clv.datasets.cdnow("master"), end="1997-09-30")
    fit, row = fitted("All of CDNOW", clv.GammaGamma(), table)
    yield row + readings(lambda: fit.spend(table))
    for subscribers, cohorts, model in [
        (10_000, 36, clv.ShiftedBetaGeometric()),
        (1_000_000, 36, clv.ShiftedBetaGeometric()),
        (100_000, 100, clv.ShiftedBetaGeometric()),
        (50_000, 12, clv.BetaDiscreteWeibull()),
        (50_000, 12, clv.ExponentialGamma()),
        (50_000, 12, clv.WeibullGamma()),
    ]:
        table = simulated_subscribers(subscribers, cohorts)
        fit, row = fitted(f"{subscribers:,} in {cohorts} cohorts", model, table, unit="month")
        yield row + readings(lambda fit=fit, table=table: fit.residual_lifetime(table, "1 year", 0.1))
    log = clv.datasets.cdnow("master")
    for weeks, top in ((12, 10), (78, 50)):
        table = clv.weekly_units(log, weeks=weeks, top=top)
        fit, row = fitted(f"CDNOW, {weeks} weeks × {top} bins", clv.TrialRepeat(), table)
        yield row + readings(lambda fit=fit, table=table: fit.sales(table, 104))


def models():
    with recorded(silent=True):
        print_table(["Data", "Model", "`fit`", "ESS", "`mean`", "`summary`", "`total`"], model_rows())


def commands():
    def row(*arguments):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "bayesclv", *arguments]
            runs = [
                clock(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True))[1] for _ in range(2)
            ]
        return [f"`bayesclv {' '.join(arguments)}`", runs[1]]

    lines = (["--help"], ["forecast"], ["forecast", "--report", "page.html"], ["retention"], ["units"])
    print_table(["Command, imports included", "Seconds"], (row(*line) for line in lines))


def scale():
    def rows():
        for customers in (100_000, 1_000_000):
            with tempfile.TemporaryDirectory() as folder:
                log = simulated_log(customers)
                log.to_parquet(file := Path(folder) / "orders.parquet")
                for kind in ("classic", "default"):
                    found = run(sys.executable, "large_base", kind, file)
                    steps = [f"{found[step]:.1f}" for step in ("summarise", "fit", "score", "seconds")]
                    yield [f"{customers:,}", f"{len(log):,}", kind, *steps, f"{found['gb']:.1f}", found["health"]]

    print_table(
        [
            "Customers",
            "Orders",
            "Models",
            "Read and summarise",
            "Fit",
            "Value with intervals",
            "Seconds",
            "GB",
            "Sampler",
        ],
        rows(),
    )


def kernel():
    """The fused sum takes one exp and one log a row, beside two gathers, two scatters and two divisions."""
    from bayesclv.special.two_tables import WeightedLogSum

    rng, rows = np.random.default_rng(1), 10_000
    values, out = rng.random(rows) + 0.5, np.empty(rows)
    tables = [
        rng.normal(size=3000),
        rng.normal(size=1000),
        rng.integers(3000, size=rows),
        rng.integers(1000, size=rows),
        values,
    ]
    calls = {
        "NumPy's exp and log1p": lambda: np.log1p(np.exp(values, out=out), out=out),
        "The fused sum with its gradient": lambda: WeightedLogSum().perform(None, tables, [[None], [None], [None]]),
    }

    def nanoseconds(call):
        call()
        return f"{float(clock(lambda: [call() for _ in range(20_000)])[1]) / 20_000 / rows * 1e9:.1f}"

    print_table(["Loop", "Nanoseconds a row"], ([name, nanoseconds(call)] for name, call in calls.items()))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (models, commands, scale, kernel)}
    for part in [parts[name] for name in sys.argv[1:] or parts]:
        part()
