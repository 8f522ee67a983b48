"""From a Parquet log to a value with an interval for each customer, in a process of its own."""

import time

import bayesclv as clv
from tests.benchmarks.measuring import serve, timed


def job(kind, file):
    marks = [time.perf_counter()]
    if kind == "classic":
        customers = clv.summarize(clv.read_log(file))
        marks.append(time.perf_counter())
        fit, spend = (model.fit(customers, seed=1) for model in (clv.BetaGeoNBD(), clv.GammaGamma()))
    else:
        log = clv.read_log(file)
        marks.append(time.perf_counter())
        study = clv.analyze(log, seed=1)
        customers, fit, spend = study.customers, study.fit, study.spend
    marks.append(time.perf_counter())
    clv.value(fit, spend, customers, "12 months", discount=0.1).summary()
    marks.append(time.perf_counter())
    steps = {name: marks[i + 1] - marks[i] for i, name in enumerate(("summarise", "fit", "score"))}
    return steps | {"health": ", ".join(fit.diagnostics.problems + spend.diagnostics.problems) or "clean"}


def main(kind, file):
    steps, figures = timed(lambda: job(kind, file))
    return steps | figures


if __name__ == "__main__":
    serve(main)
