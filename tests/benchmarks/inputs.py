"""The benchmarks' data, written once as Parquet files that both sides read."""

import numpy as np
import pandas as pd

import bayesclv as clv

SHOP = {"r": 0.7, "alpha": 3.2, "a": 0.5, "b": 6}  # about ten orders a customer over three years


def simulated_log(customers, *, years=3, seed=1, **parameters):
    """A simulated shop that wins customers evenly, with amounts in cents' precision."""
    rng, days = np.random.default_rng(seed), int(365.25 * years)
    firsts = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, days, customers), "D")
    log = clv.ModifiedBetaGeoNBD().simulate_log(firsts, firsts.max(), seed=seed, **(SHOP | parameters))
    rates = rng.gamma(4, 1 / 30, customers)[log.customer_id - 1]
    return log.assign(amount=rng.gamma(4, 1 / rates).round(2) + 0.01)


def simulated_subscribers(subscribers, cohorts, seed=1):
    """A row per simulated subscriber, in both sides' columns. The youngest cohort has seen one renewal."""
    rng = np.random.default_rng(seed)
    cohort = np.arange(subscribers) % cohorts
    watched, mean = cohorts - cohort, 1 / (1 + np.exp(rng.normal(1.2, 0.2, cohorts)))[cohort]
    lifetime = rng.geometric(np.maximum(rng.beta(4 * mean, 4 * (1 - mean)), 1e-9))
    renewals = np.minimum(lifetime - 1, watched)
    columns = {"renewals": renewals, "churned": lifetime <= watched, "recency": renewals + 1, "T": watched + 1}
    return pd.DataFrame({"customer_id": np.arange(subscribers), "cohort": [f"c{one:03}" for one in cohort], **columns})


def table(name):
    if name in ("sample", "master"):
        return clv.summarize(clv.datasets.cdnow(name), end="1997-09-30")
    if name == "repeaters":
        return table("sample").query("frequency > 0 and monetary_value > 0")
    if name == "donors":
        donors = clv.datasets.donations()
        each = donors.loc[donors.index.repeat(donors.pop("count"))][::10]
        return each.assign(customer_id=np.arange(len(each)))
    if name in ("subscribers", "few_subscribers"):
        return simulated_subscribers(50_000 if name == "subscribers" else 5000, 12)
    if name == "million":
        return clv.summarize(simulated_log(1_000_000), end="2017-12-30")
    return simulated_log(1_000_000)
