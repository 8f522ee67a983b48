"""Holding a long log's future years to how much its past years really differed.

A campaign that moves from March to April swings both months and leaves the year as it was. A model of months takes such
swings as independent, and so expects the years to differ far more than they do.
"""

import numpy as np

FEWEST_YEARS = 3
_MOST_CHANGES = 4
_USUAL_CHANGE = 0.15  # in the log of a shop's level, from one year to the next


def steadied(past: np.ndarray, future: np.ndarray, volumes: np.ndarray, year: int) -> np.ndarray:
    """`future`, with each year's level drawn towards that of the last two. Periods keep their swings in their year.

    A usual change counts as one observation beside the past changes from year to year, and the draws shrink until
    their spread matches the average. They are never spread out. The change that they expect is kept as far as it stands
    out from the spread that was taken away, so that a real fall in the last months is still carried forward.

    Args:
        past: The levels so far, over (draw, period).
        future: Whole years of simulated levels.
        volumes: The season of each period, past and future, as a multiplier.
        year: The number of periods in a year.
    """
    seen = past.shape[1]
    start = seen - year * min(seen // year - 1, _MOST_CHANGES + 1)  # the first year has too few buyers to tell
    logs, weights = (part[:, start:].reshape(len(part), -1, year) for part in (np.hstack([past, future]), volumes))
    years = np.log((weights * np.exp(logs)).sum(axis=2) / weights.sum(axis=2))
    before, ahead = np.split(years, [(seen - start) // year], axis=1)
    ahead, changes = ahead - before[:, -2:].mean(axis=1, keepdims=True), np.mean(np.diff(before) ** 2, axis=0)
    expected, variance = np.log(np.exp(ahead).mean(axis=0)), ahead.var(axis=0) + 1e-12
    kept = min((changes.sum() + min(variance[0], _USUAL_CHANGE**2)) / (len(changes) + 1) / variance[0], 1)
    believed = max(1 - (1 - kept) * variance[0] / (expected[0] ** 2 + 1e-12), 0)
    shrunk = np.sqrt(kept) * ahead
    return future + np.repeat(shrunk - np.log(np.exp(shrunk).mean(axis=0)) + believed * expected - ahead, year, axis=1)
