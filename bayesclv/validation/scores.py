"""Scores of a forecast against what happened. Nothing here knows a model."""

import numpy as np

from bayesclv.forecast.forecast import Forecast
from bayesclv.notices import recorded


def draw_scores(draws: np.ndarray, source: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """The CRPS of each `actual` value and the two ends of its PIT, against its `source` row of `draws`.

    The CRPS is E|X − y| − E|X − X′| / 2 (Gneiting and Raftery 2007). A value that ties with some draws, as 0 purchases
    does, has a randomised PIT that is uniform between the two ends.
    """
    draws, size = np.sort(draws, axis=1), draws.shape[1]
    below, through = (_rank(draws, source, actual, passes) for passes in (np.less, np.less_equal))
    sums = np.pad(np.cumsum(draws, axis=1), ((0, 0), (1, 0)))
    distance = (sums[source, -1] - 2 * sums[source, below] + (2 * below - size) * actual) / size
    half_spread = draws @ (2 * np.arange(size) + 1.0 - size) / size**2
    return np.array([distance - half_spread[source], below / (size + 1), (through + 1) / (size + 1)])


def row_scores(forecast: Forecast, actual: np.ndarray) -> dict[str, np.ndarray]:
    """`draw_scores` for each of a forecast's rows, without holding rows × draws."""
    with recorded(silent=True):  # it would speak of its draws, once for each target and cut-off
        scores = forecast.per_row(lambda draws, source, rows: draw_scores(draws, source, actual[rows]), "outcomes")
    return dict(zip(("crps", "pit_lower", "pit_upper"), scores, strict=True))


def pit_shares(lower: np.ndarray, upper: np.ndarray, count: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The share of randomised PIT values between each pair of `edges`, averaged exactly over the randomisation."""
    return np.diff([np.average(np.clip((edge - lower) / (upper - lower), 0, 1), weights=count) for edge in edges])


def point_scores(predicted: np.ndarray, actual: np.ndarray, count: np.ndarray) -> dict[str, float]:
    """The errors per customer. The correlation is NaN where either side does not vary."""
    errors, weights = predicted - actual, count / count.sum()
    x, y = predicted - weights @ predicted, actual - weights @ actual
    varies = np.ptp(predicted[count > 0]) > 0 and np.ptp(actual[count > 0]) > 0
    return {
        "mae": weights @ np.abs(errors),
        "rmse": np.sqrt(weights @ errors**2),
        "bias": weights @ errors,
        "correlation": weights @ (x * y) / np.sqrt((weights @ x**2) * (weights @ y**2)) if varies else np.nan,
    }


def total_scores(draws: np.ndarray, actual: float, prob: float) -> dict[str, float | bool]:
    """How the draws of one sum compare with the actual sum."""
    lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], method="inverted_cdf")
    return {
        "actual": actual,
        "forecast": draws.mean(),
        "lower": lower,
        "upper": upper,
        "held": bool(lower <= actual <= upper),
        "total_crps": draw_scores(draws.reshape(1, -1), np.zeros(1, int), np.array([actual]))[0, 0],
    }


def _rank(ordered: np.ndarray, source: np.ndarray, actual: np.ndarray, passes: np.ufunc) -> np.ndarray:
    """A binary search for every value at once, each in its own row of `ordered`."""
    size, found = ordered.shape[1], np.zeros(len(actual), np.int64)
    for bit in reversed(range(size.bit_length())):
        trial = np.minimum(found + (1 << bit), size)
        found = np.where(passes(ordered[source, trial - 1], actual), trial, found)
    return found
