"""Does partial pooling forecast young cohorts better? Run `python -m tests.studies.pooling [triangles]`.

Each simulated triangle has 12 cohorts of 250 to 350 subscribers, which have seen 12, 11, ..., 1 renewals. The score is
the error in the 12-period survival of the three youngest.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import betaln, expit, logit

import bayesclv as clv
from bayesclv.notices import recorded

COHORTS, YOUNGEST, AGE = 12, [10, 11, 12], 12

# The standard deviation between cohorts, of the logit of mean churn and of the log of alpha + beta alike.
SPREADS = {"identical": 0.0, "alike": 0.05, "different": 0.3}


def triangle(spread, rng):
    """A renewals table and the true survival of its youngest cohorts, drawn without the package's own simulator."""
    mean = expit(logit(rng.uniform(0.15, 0.4)) + spread * rng.normal(size=COHORTS))
    concentration = rng.uniform(2, 5) * np.exp(spread * rng.normal(size=COHORTS))
    alpha, beta = mean * concentration, (1 - mean) * concentration
    cohort = np.repeat(np.arange(COHORTS), rng.integers(250, 351, COHORTS))
    lifetime, seen = rng.geometric(np.maximum(rng.beta(alpha[cohort], beta[cohort]), 1e-12)), COHORTS - cohort
    table = pd.DataFrame(
        {"cohort": cohort + 1, "renewals": np.minimum(lifetime - 1, seen), "churned": lifetime <= seen}
    )
    return table, np.exp(betaln(alpha, beta + AGE) - betaln(alpha, beta))[-len(YOUNGEST) :]


def study(spread, triangles, draws=500, seed=2007):
    """The error of each method for each young cohort, whether the 90% interval held, and the divergences."""
    rng, scores = np.random.default_rng([seed, round(100 * spread)]), []
    for number in range(triangles):
        table, truth = triangle(spread, rng)
        with recorded(silent=True):
            fits = {
                "partial": clv.ShiftedBetaGeometric().fit(table, draws=draws, seed=number),
                "complete": clv.ShiftedBetaGeometric(pooling="complete").fit(table, method="mle"),
                "separate": clv.ShiftedBetaGeometric(pooling="none").fit(table, method="mle"),
            }
        curves = {name: fit.survival(AGE, YOUNGEST).sel(period=AGE) for name, fit in fits.items()}
        lower, upper = curves["partial"].quantile([0.05, 0.95], ["chain", "draw"]).to_numpy()
        errors = {name: curve.mean(["chain", "draw"]).to_numpy() - truth for name, curve in curves.items()}
        health = {"held": (lower <= truth) & (truth <= upper), "divergences": fits["partial"].diagnostics.divergences}
        scores.append(pd.DataFrame(errors | health))
    return pd.concat(scores)


def summary(scores):
    errors = scores[["partial", "complete", "separate"]]
    rmse, mae = (errors**2).mean() ** 0.5, errors.abs().mean()
    return {
        **{f"RMSE {name}": value for name, value in rmse.items()},
        "RMSE partial / separate": rmse["partial"] / rmse["separate"],
        "RMSE partial / complete": rmse["partial"] / rmse["complete"],
        "MAE partial / separate": mae["partial"] / mae["separate"],
        "MAE partial / complete": mae["partial"] / mae["complete"],
        "90% intervals held": scores["held"].mean(),
        "fits with divergences": (scores["divergences"] > 0).sum() / len(YOUNGEST),
    }


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    for case in sys.argv[2:] or SPREADS:
        print(f"{case}, {count} triangles\n{pd.Series(summary(study(SPREADS[case], count))).round(4).to_string()}\n")
