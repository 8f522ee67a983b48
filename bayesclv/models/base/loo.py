"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, streamed over weighted rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDDataLOO

from bayesclv.data.answers import row_coordinates
from bayesclv.forecast.forecast import Forecast
from bayesclv.inference.smoothing import smoothed_elpd
from bayesclv.notices import notice

FEWEST_DRAWS = 100
# Weights whose logs span less than this are within a factor of 1.3 of each other, and have no tail to smooth.
_FLAT = 0.25
SMOOTHED_ROWS = 5000  # a larger table skips such rows
_DEGENERATE = 20  # past this span, a tail that cannot be fitted is one in which a few draws hold all the weight


@dataclass(kw_only=True, repr=False)
class WeightedLOO(ELPDDataLOO):
    """ArviZ's result for a table whose rows may stand for several customers.

    `elpd`, `se` and `p` are those of all the customers. `elpd_i` and `pareto_k` are for one customer of each row, and
    in a large table `pareto_k` is NaN where the weights are too even to need smoothing. `bayesclv.compare` respects
    `count`, which ArviZ's own `compare` does not know of.
    """

    count: np.ndarray

    @property
    def unreliable(self) -> int:
        """How many customers sway the posterior too much to be left out this way."""
        return round(self.count @ (self.pareto_k.to_numpy() > self.good_k))

    def averaged_with(self, others: Sequence["WeightedLOO"]) -> "WeightedLOO":
        """The result of predicting each row by the equal average of several models."""
        results = [self, *others]
        elpd = _log_mean_exp(np.column_stack([result.elpd_i for result in results]))
        k = np.fmax.reduce([result.pareto_k.to_numpy() for result in results])
        total, se = sum_and_error(elpd, self.count)
        p, warning = float(np.mean([one.p for one in results])), any(one.warning for one in results)
        elpd_i, pareto_k = self.elpd_i.copy(data=elpd), self.pareto_k.copy(data=k)
        return replace(self, elpd=total, se=se, p=p, warning=warning, elpd_i=elpd_i, pareto_k=pareto_k)

    def _footer(self) -> str:
        return f"\nPareto k is above {self.good_k:.2f} for {self.unreliable:,} of them."


def psis_loo(pointwise: Forecast, idata: xr.DataTree) -> WeightedLOO:
    """Leave out one customer at a time, never a whole weighted row."""
    rows, draws = pointwise.rows, pointwise.question.draws
    efficiency = _relative_efficiency(idata["posterior"].to_dataset())

    def reduce(values: np.ndarray, source: np.ndarray, _: np.ndarray) -> np.ndarray:
        elpd = -_log_mean_exp(-values)
        found = np.array([elpd, np.full(len(elpd), np.nan), _log_mean_exp(values)])
        span = np.ptp(values, axis=1)
        if (uneven := span > (_FLAT if len(rows) > SMOOTHED_ROWS else 0)).any():
            found[:2, uneven] = smoothed_elpd(values[uneven], efficiency)
        found[2] -= found[0]
        found[1, np.isnan(found[1]) & (span > _DEGENERATE)] = np.inf
        return found[:, source]

    elpd, k, p = pointwise.per_row(reduce, "expected")
    total, se = sum_and_error(elpd, rows.count)
    coords, good_k = row_coordinates(rows, pointwise.question.row_labels), min(1 - 1 / math.log10(draws), 0.7)
    result = WeightedLOO(
        elpd=total,
        se=se,
        p=float(rows.count @ p),
        n_samples=draws,
        n_data_points=round(rows.count.sum()),
        scale="log",
        warning=bool(rows.count @ (k > good_k)),
        good_k=good_k,
        elpd_i=xr.DataArray(elpd, coords, "row", name="elpd_i"),
        pareto_k=xr.DataArray(k, coords, "row", name="pareto_k"),
        count=rows.count,
    )
    if result.warning:
        notice(
            f"{result.unreliable:,} of {result.n_data_points:,} observations sway the fit so much (Pareto k above "
            f"{good_k:.2f}) that their leave-one-out scores are unreliable. A holdout check is then the safer guide."
        )
    return result


def sum_and_error(values: np.ndarray, count: np.ndarray) -> tuple[float, float]:
    """A sum over customers, and its standard error."""
    total, customers = count @ values, count.sum()
    return float(total), math.sqrt(count @ (values - total / customers) ** 2 * customers / max(customers - 1, 1))


def _log_mean_exp(values: np.ndarray) -> np.ndarray:
    top = values.max(axis=1)
    return top + np.log(np.exp(values - top[:, None]).mean(axis=1))


def _relative_efficiency(posterior: xr.Dataset) -> float:
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    if chains == 1 or draws < 8:
        return 1.0
    values = np.concatenate([one.to_numpy().reshape(chains, draws, -1) for one in posterior.values()], axis=2)
    return float(np.mean(array_stats.ess(np.moveaxis(values, 2, 0), method="mean")) / (chains * draws))
