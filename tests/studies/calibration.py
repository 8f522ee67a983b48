"""Are the posteriors right? Run `python -m tests.studies.calibration [replicates] [case ...]`.

This is simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman 2018). Draw parameters from the
prior, simulate a table from them and fit it: the true value's rank among the posterior's draws must be uniform. A table
that the model refuses, such as one with no repeat purchase, is passed over, which keeps the ranks uniform since it
depends on the data alone.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import kstest

import bayesclv as clv
from bayesclv.effects.late_start import LateStart
from bayesclv.models.purchases.simulation import simulate_log
from bayesclv.notices import recorded

CUSTOMERS, COHORTS, FIRST_DATE, END = 300, 6, "2023-01-01", "2023-12-31"
AGES = np.resize([20.0, 26, 33, 39, 46, 52], CUSTOMERS)
KEPT_DRAWS = 100


@dataclass(frozen=True)
class Case:
    """A model, the table that gives its prior a scale, and `simulate(model, truth, seed)` from a one-draw fit."""

    model: Any
    design: Any
    simulate: Callable[[Any, Any, int], Any]
    dated: bool = False  # then `design` and `simulate` give logs
    changes: Any = None  # of time-varying covariates

    def data(self, source):
        if not self.dated:
            return {"table": source}
        table = clv.summarize(source, end=END)
        return {"table": table if self.changes is None else clv.with_changes(table, self.changes), "log": source}


def own(model, truth, cohort=0):
    return {
        name: truth.draws.values[name][0, min(cohort, truth.draws.values[name].size - 1)] for name in model.parameters
    }


def purchases(model, ages=AGES):
    design = pd.DataFrame({"frequency": 0, "recency": 0.0, "T": ages})
    return Case(
        model, design, lambda model, truth, seed: model.simulate(CUSTOMERS, ages, seed=seed, **own(model, truth))
    )


def purchases_with_covariate(model):
    members = pd.DataFrame({"member": np.arange(CUSTOMERS) < CUSTOMERS / 2}).astype(float)

    def simulate(model, truth, seed):
        effect = {"member": truth.draws.values["purchase_coefficients"].item()}
        return model.simulate(members, AGES, seed=seed, purchase_coefficients=effect, **own(model, truth))

    return Case(model, purchases(model).design.join(members), simulate)


def purchase_cohorts(model):
    def simulate(model, truth, seed):
        plain = replace(model, cohort=None)
        tables = [plain.simulate(60, 52, seed=seed * COHORTS + k, **own(model, truth, k)) for k in range(COHORTS)]
        return pd.concat(tables, keys=range(COHORTS), names=["cohort", None])

    # A design with no purchases says nothing of any cohort, so its prior is the plain hierarchy.
    return Case(model, pd.DataFrame({"cohort": range(COHORTS), "frequency": 0, "recency": 0, "T": 52}), simulate)


def purchases_by_calendar(model, months_late=0):
    customers = 5 * CUSTOMERS  # enough for each month's own level to show
    firsts = pd.Timestamp(FIRST_DATE) + pd.to_timedelta(np.arange(customers) * 180 // customers, "D")

    def simulate(model, truth, seed):
        months = truth.multiplier(0).squeeze(["chain", "draw"]).to_series()
        months[:] = np.roll(months, months_late)
        return replace(model, calendar=False).simulate_log(
            firsts, END, multiplier=months.asof, seed=seed, **own(model, truth)
        )

    design = pd.DataFrame({"customer_id": range(customers), "date": firsts})
    return Case(model, design, simulate, dated=True)


def purchases_on_two_clocks(model):
    """Every third customer has an offer for two months."""
    case = purchases_by_calendar(model)
    people = case.design.rename(columns={"date": "first_date"})
    chosen = people[["customer_id"]][::3]
    offers = pd.concat([chosen.assign(date="2023-07-01", offer=1), chosen.assign(date="2023-09-01", offer=0)])

    def simulate(model, truth, seed):
        values = truth.draws.values
        effects = {name: {"offer": draws.item()} for name, draws in values.items() if "varying" in name}
        effects["tenure_level"] = values["tenure_level"][0]
        return model.simulate_log(clv.with_changes(people, offers), END, seed=seed, **own(model, truth), **effects)

    return replace(case, simulate=simulate, changes=offers)


def ladder():
    """Three years, which show lapses and yearly buyers. The log starts late, so its first customers may be old."""
    model = clv.PaceLadder(late_start=True)
    ages = np.array([0, 5, 15, 40, 120, 360])
    start = pd.Timestamp(FIRST_DATE) - pd.DateOffset(years=2)
    firsts = (start + pd.to_timedelta(ages, "D")).repeat(CUSTOMERS // len(ages))

    def entrants(truth, age, seed):
        # A simulation takes its customers to be first seen on the last day, so the log's start moves to give their age.
        effects = [
            replace(one, first_day=one.end_day - age) if isinstance(one, LateStart) else one for one in truth.effects
        ]
        moved = type(truth)(truth.model, truth.idata, replace(truth.metadata, effects=effects))
        return simulate_log(moved, firsts[(firsts - start).days == age], END, None, seed)

    def simulate(model, truth, seed):
        logs = [entrants(truth, int(age), seed * len(ages) + k) for k, age in enumerate(ages)]
        return pd.concat(log.assign(customer_id=log["customer_id"] * len(ages) + k) for k, log in enumerate(logs))

    return Case(model, pd.DataFrame({"customer_id": range(len(firsts)), "date": firsts}), simulate, dated=True)


def spend(model):
    frequency = np.resize([0, 1, 1, 2, 3, 8], CUSTOMERS)

    def simulate(model, truth, seed):
        return model.simulate(frequency, seed=seed, **own(model, truth))

    return Case(model, pd.DataFrame({"frequency": frequency, "monetary_value": 1.0, "first_amount": 1.0}), simulate)


def retention(model, periods=(8,)):
    def simulate(model, truth, seed):
        values = {name: truth.draws.values[name][0] for name in model.parameters}
        return model.simulate([CUSTOMERS // len(periods)] * len(periods), periods, seed=seed, unit="month", **values)

    design = pd.DataFrame(
        {"cohort": np.arange(len(periods)) + 1, "renewals": periods, "churned": False, "unit": "month"}
    )
    return Case(model, design, simulate)


def unit_sales(model):
    design = model.simulate([200] * 8, seed=0, **dict(zip(model.parameters, [7, 7, 5, 6, 0.1, -0.3], strict=True)))

    def simulate(model, truth, seed):
        """The likelihood's own multinomial, in which the number of a week's triers varies too."""
        expected = truth.goodness_of_fit(design).counts["expected"].to_numpy().reshape(len(design), -1)
        rng, shares = np.random.default_rng(seed), expected / expected.sum(axis=1, keepdims=True)
        table = design.copy()
        table.iloc[:, 2:] = rng.multinomial(design["triers"].cumsum(), shares)
        return table

    return Case(model, design, simulate)


def _log_normals(**centres):
    return {name: clv.Prior("LogNormal", mu=np.log(centre), sigma=0.7) for name, centre in centres.items()}


# Where a default prior takes its scale from the outcomes (v, and a hazard's alpha), a fixed one stands in. The calendar
# case keeps buying slow, since a log merges the purchases of one day and the likelihood does not.
# Its swings are wide, so that a month in the wrong place would show.
CASES = {
    "ParetoNBD": lambda: purchases(clv.ParetoNBD()),
    "BetaGeoNBD": lambda: purchases(clv.BetaGeoNBD()),
    "ModifiedBetaGeoNBD": lambda: purchases(clv.ModifiedBetaGeoNBD()),
    "BetaGeoBetaBinomial": lambda: purchases(clv.BetaGeoBetaBinomial(), AGES // 6),
    "GammaGamma": lambda: spend(clv.GammaGamma(priors=_log_normals(v=30))),
    "ShiftedBetaGeometric": lambda: retention(clv.ShiftedBetaGeometric()),
    "BetaDiscreteWeibull": lambda: retention(clv.BetaDiscreteWeibull()),
    "ExponentialGamma": lambda: retention(clv.ExponentialGamma(priors=_log_normals(r=1, alpha=6))),
    "WeibullGamma": lambda: retention(clv.WeibullGamma(priors=_log_normals(r=1, alpha=6))),
    "TrialRepeat": lambda: unit_sales(clv.TrialRepeat()),
    "retention-cohorts": lambda: retention(clv.ShiftedBetaGeometric(), periods=(9, 7, 5, 3, 2, 1)),
    "purchase-cohorts": lambda: purchase_cohorts(clv.ModifiedBetaGeoNBD(cohort="cohort")),
    "covariate": lambda: purchases_with_covariate(clv.BetaGeoNBD(covariates={"purchase": "member"})),
    "GammaGompertzNBD": lambda: purchases(clv.GammaGompertzNBD()),
    "regularity": lambda: purchases(clv.ModifiedBetaGeoNBD(regularity=3)),
    "pareto-calendar": lambda: purchases_by_calendar(
        clv.ParetoNBD(calendar=True, priors=_log_normals(r=1.5, purchase_intensity=2))
    ),
    "two-clocks": lambda: purchases_on_two_clocks(
        clv.ParetoNBD(tenure=[14, 60], varying="offer", priors=_log_normals(r=1.5, purchase_intensity=2))
    ),
    "regular-clocks": lambda: purchases_on_two_clocks(
        clv.ModifiedBetaGeoNBD(
            regularity=2, tenure=[14, 60], varying="offer", priors=_log_normals(r=1.5, purchase_intensity=2)
        )
    ),
    "ladder": ladder,
    "nonbuyers": lambda: purchases(clv.BetaGeoNBD(nonbuyers=True)),
    "calendar": lambda months_late=0: purchases_by_calendar(
        clv.ModifiedBetaGeoNBD(calendar=True, priors=_log_normals(r=1.5, purchase_intensity=2, swing_sd=0.3)),
        months_late,
    ),
}


def ranks(case, replicates, seed=1, method="nuts"):
    """Each replicate's rank of every parameter, as a share of the draws, with counts of what went badly."""
    rng, found, diverged = np.random.default_rng(seed), [], 0
    with recorded(silent=True):
        prior = case.model.sample_prior(**case.data(case.design), draws=20 * replicates, seed=seed)
        for draw in range(prior.draws.size):
            truth = prior.with_draws(np.array([draw]))
            data_seed, fit_seed = rng.integers(2**31, size=2).tolist()
            try:
                data = case.data(case.simulate(case.model, truth, data_seed))
                fit = case.model.fit(**data, method=method, chains=1, draws=5 * KEPT_DRAWS, seed=fit_seed)
            except ValueError:
                continue
            draws, true = (np.hstack(list(one.draws.values.values())) for one in (fit.thin(KEPT_DRAWS), truth))
            found.append(((draws < true).sum(axis=0) + rng.random(true.size)) / (KEPT_DRAWS + 1))
            diverged += fit.diagnostics.divergences > 0
            if len(found) == replicates:
                return pd.DataFrame(found, columns=prior.summary().index), {
                    "refused": draw + 1 - replicates,
                    "diverged": diverged,
                }
    raise RuntimeError(f"Only {len(found)} of {prior.draws.size} simulated tables could be fitted.")


def verdict(found):
    """How often the 90% intervals held, and the worst parameter's Kolmogorov–Smirnov p, times their number."""
    chances = found.apply(lambda column: kstest(column, "uniform").pvalue)
    return {
        "parameters": found.shape[1],
        "held": ((found > 0.05) & (found < 0.95)).to_numpy().mean(),
        "worst": chances.idxmin(),
        "p": min(chances.min() * len(chances), 1),
    }


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        found, counts = ranks(CASES[name](), int(sys.argv[1]) if sys.argv[1:] else 200)
        figures = verdict(found) | counts
        print(
            name,
            *(f"{key}={value:.3f}" if isinstance(value, float) else f"{key}={value}" for key, value in figures.items()),
            flush=True,
        )
