"""PyMC-Marketing's and lifetimes' side of each comparison, with their defaults. It runs in their own environment."""

import lifetimes
import nutpie  # noqa: F401 (imports are not timed, on either side)
import pandas as pd
import xarray as xr
from pymc_extras.prior import Prior
from pymc_marketing import clv

from tests.benchmarks.measuring import posterior_figures, serve, timed

MODELS = {
    "bg": (clv.BetaGeoModel, ["r", "alpha", "a", "b"]),
    "mbg": (clv.ModifiedBetaGeoModel, ["r", "alpha", "a", "b"]),
    "pareto": (clv.ParetoNBDModel, ["r", "alpha", "s", "beta"]),
    "spend": (clv.GammaGammaModel, ["p", "q", "v"]),
    "bgbb": (clv.BetaGeoBetaBinomModel, ["alpha", "beta", "gamma", "delta"]),
    "sbg": (clv.ShiftedBetaGeoModel, ["alpha", "beta"]),
}
# Their default priors for spend hold p far from its maximum, and the two posteriors would not agree.
PRIORS = {"spend": {name: Prior("HalfNormal", sigma=25) for name in "pqv"}}


def with_our_draws(name, folder, table):
    """Their model holding our 4,000 draws, so that both sides score the same posterior."""
    model = MODELS[name][0]()
    model.build_model(table[table.frequency * table.monetary_value > 0] if name == "spend" else table)
    model.idata = xr.DataTree.from_dict({"posterior": xr.load_dataset(f"{folder}/{name}.nc", group="posterior")})
    return model


def main(task, name, folder, data):
    table = pd.read_parquet(f"{folder}/{data}.parquet")
    if task == "summarize":
        return timed(
            lambda: clv.rfm_summary(table, "customer_id", "date", "amount", observation_period_end="2017-12-30")
        )[1]
    if task == "mle":
        fitter = {"bg": lifetimes.BetaGeoFitter, "pareto": lifetimes.ParetoNBDFitter}[name]()
        return timed(lambda: fitter.fit(table.frequency, table.recency, table["T"]))[1]
    model, parameters = MODELS[name]
    if task == "map":
        return timed(lambda: model().fit(table, method="map", progressbar=False))[1]
    if task == "nuts":
        options = {"nuts_sampler": "nutpie", "chains": 4, "draws": 1000, "random_seed": 1, "progressbar": False}
        idata, figures = timed(lambda: model(model_config=PRIORS.get(name)).fit(table, method="mcmc", **options))
        return figures | posterior_figures(idata, parameters)

    fit = with_our_draws(name, folder, table)
    spend = with_our_draws("spend", folder, table) if task == "value" else None
    table = table[~table.churned] if name == "sbg" else table
    question = {
        "purchases": lambda: fit.expected_purchases(table, future_t=39),
        "p_alive": lambda: fit.expected_probability_alive(table, **({"future_t": 1} if name == "bgbb" else {})),
        "two_purchases": lambda: fit.expected_purchase_probability(table, n_purchases=2, future_t=39),
        "new_customer": lambda: fit.expected_purchases_new_customer(table[:1], t=39),
        "active": lambda: fit.expected_retention_rate(table, future_t=0),
        "no_purchase": lambda: fit.expected_probability_no_purchase(39, table),
        "spend": lambda: fit.expected_customer_spend(table),
        "value": lambda: spend.expected_customer_lifetime_value(fit, table, 12, 1.1 ** (1 / 12) - 1, time_unit="W"),
        "lifetime": lambda: fit.expected_residual_lifetime(table, discount_rate=1.1 ** (1 / 12) - 1),
    }[task]
    means, figures = timed(lambda: question().mean(("chain", "draw")))
    return figures | {"sum": float(means.sum())}


if __name__ == "__main__":
    serve(main)
