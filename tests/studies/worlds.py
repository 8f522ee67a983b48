"""Can the BG/NBD forecast Pareto/NBD customers? Run `python -m tests.studies.worlds [seed]`.

This is section 6 of Fader, Hardie and Lee (2005): 81 simulated worlds of 4,000 households, a maximum-likelihood fit to
weeks 1 to 52, and the MAPE of its cumulative repeat sales over weeks 53 to 104. Penetration and the buyers' mean
frequency are those of the first 52 weeks.
"""

import itertools
import sys

import numpy as np
import pandas as pd

import bayesclv as clv
from bayesclv.notices import recorded

HOUSEHOLDS, CALIBRATION, WEEKS = 4000, 52, 104
SHAPES, RATES = (0.25, 0.5, 0.75), (5, 10, 15)


def world(rng, r, alpha, s, beta):
    active = np.minimum(rng.exponential(1 / np.maximum(rng.gamma(s, 1 / beta, HOUSEHOLDS), 1e-12)), WEEKS)
    buyer = np.repeat(np.arange(HOUSEHOLDS), rng.poisson(rng.gamma(r, 1 / alpha, HOUSEHOLDS) * active))
    time = rng.random(len(buyer)) * active[buyer]
    seen = pd.Series(time)[time <= CALIBRATION].groupby(buyer[time <= CALIBRATION])
    table = seen.agg(frequency="size", recency="max").reindex(range(HOUSEHOLDS), fill_value=0).assign(T=CALIBRATION)

    model, weeks = clv.BetaGeoNBD(), np.arange(CALIBRATION + 1.0, WEEKS + 1)
    with recorded(silent=True):
        estimates = model.fit(table, method="mle").draws.values
    expected = HOUSEHOLDS * model.process(**estimates).expected(weeks)[0]
    return {
        "mape": 100 * np.mean(np.abs(expected / np.searchsorted(np.sort(time), weeks) - 1)),
        "penetration": 100 * seen.ngroups / HOUSEHOLDS,
        "frequency": seen.size().mean(),
    }


def worlds(seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame([world(rng, *cell) for cell in itertools.product(SHAPES, RATES, SHAPES, RATES)])


if __name__ == "__main__":
    results = worlds(int(sys.argv[1]) if sys.argv[1:] else 1).sort_values("mape", ascending=False)
    rows = {
        "all 81": results.mean(),
        "worst 10": results[:10].mean(),
        "other 71": results[10:].mean(),
        "least": results.min(),
        "most": results.max(),
    }
    print(pd.DataFrame(rows).T.round(2).to_string())
