"""Our side of each comparison."""

import nutpie  # noqa: F401 (imports are not timed, on either side)
import pandas as pd

import bayesclv as clv
from tests.benchmarks.measuring import posterior_figures, serve, timed

MODELS = {
    "bg": clv.BetaGeoNBD(),
    "mbg": clv.ModifiedBetaGeoNBD(),
    "pareto": clv.ParetoNBD(),
    "spend": clv.GammaGamma(first_purchase=False),
    "bgbb": clv.BetaGeoBetaBinomial(),
    "sbg": clv.ShiftedBetaGeometric(pooling="none"),  # as theirs is
}


def main(task, name, folder, data):
    table, summarize, value = pd.read_parquet(f"{folder}/{data}.parquet"), clv.summarize, clv.value
    if task == "summarize":
        return timed(lambda: summarize(table, end="2017-12-30"))[1]
    if task == "analyze":
        log, analyze = clv.datasets.cdnow(data), clv.analyze
        study, figures = timed(lambda: analyze(log, end="1997-09-30", seed=1))
        return figures | {"problems": study.fit.diagnostics.problems + study.spend.diagnostics.problems}
    model = MODELS[name]
    if task == "mle":
        return timed(lambda: model.fit(table, method="mle"))[1]
    if task == "nuts":
        fit, figures = timed(lambda: model.fit(table, seed=1))
        return figures | posterior_figures(fit.idata, list(model.parameters))

    fit, spend = (clv.load(f"{folder}/{one}.nc") for one in (name, "spend"))
    table = table[~table.churned] if name == "sbg" else table
    question = {
        "purchases": lambda: fit.purchases(table, 39),
        "p_alive": lambda: fit.p_alive(table),
        "no_purchase": lambda: fit.purchase_probability(table, 39, 0),
        "two_purchases": lambda: fit.purchase_probability(table, 39, 2),
        "new_customer": lambda: fit.new_customer_purchases(39),
        "active": lambda: fit.active(table, 1),
        "spend": lambda: fit.spend(table),
        "value": lambda: value(fit, spend, table, "12 months", discount=0.1),
        "lifetime": lambda: fit.residual_lifetime(table, float("inf"), discount=0.1),
    }[task]
    means, figures = timed(lambda: question().mean())
    return figures | {"sum": float(means.sum())}


if __name__ == "__main__":
    serve(main)
