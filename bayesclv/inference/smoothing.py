"""Pareto-smoothed importance sampling (Vehtari and others 2024) for many rows at once. ArviZ takes them one by one."""

import math

import numpy as np
from scipy.special import boxcox, softmax

_PRIOR_DRAWS, _PRIOR_SHAPE = 10, 0.5  # of the weak prior on k


def smoothed_elpd(log_likelihood: np.ndarray, efficiency: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's log density when it is left out, and its Pareto k, from values over (row, draw).

    A tail that cannot be fitted is left as it is, and its k is NaN.
    """
    draws = log_likelihood.shape[1]
    size = int(3 * math.sqrt(draws / efficiency)) if draws * efficiency > 225 else draws // 5
    least = log_likelihood.min(axis=1)
    weights = np.sort(np.exp(least[:, None] - log_likelihood), axis=1)
    body, cutoff, tail = weights[:, :-size], weights[:, -size - 1, None], weights[:, -size:]
    k, scale = _fitted_pareto(tail - cutoff)
    quantiles = cutoff + scale[:, None] * boxcox(size / np.arange(size - 0.5, 0, -1), k[:, None])
    smoothed = np.where(np.isfinite(k)[:, None], np.minimum(quantiles, 1), tail)
    # A raw weight times its draw's likelihood is the same in every draw.
    above = body.shape[1] + np.where(smoothed == tail, 1, smoothed / tail).sum(axis=1)
    return least + np.log(above / (body.sum(axis=1) + smoothed.sum(axis=1))), k


def _fitted_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape and scale of each row's rising values, by Zhang and Stephens (2009)."""
    size = excess.shape[1]
    points, quartile = 30 + int(math.sqrt(size)), excess[:, int(size / 4 - 0.5), None]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile)
    shapes = np.column_stack([np.log1p(-theta[:, None] * excess).mean(axis=1) for theta in grid.T])
    theta = (grid * softmax(size * (np.log(-grid / shapes) - shapes - 1), axis=1)).sum(axis=1)
    shape = np.where(quartile[:, 0] > excess[:, 0], np.log1p(-theta[:, None] * excess).mean(axis=1), np.nan)
    return (size * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (size + _PRIOR_DRAWS), -shape / theta
