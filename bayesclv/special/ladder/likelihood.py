"""The ladder's likelihood of the days on which customers bought, with its gradients."""

from functools import partial

import numpy as np

from bayesclv.backend import scratch
from bayesclv.backend.elementary import add, exp, log
from bayesclv.backend.kernels import inlined, kernel
from bayesclv.special.ladder import rungs
from bayesclv.special.ladder.rungs import (
    FICKLE,
    HALVES,
    KINDS,
    LOYAL,
    NEVER,
    RETURN_RATE,
    RUNGS,
    YEARLY,
    YEARLY_RATE,
    YEARLY_SHAPE,
)

_LOG_YEARLY_FACTORIAL = float(np.log(np.arange(1, YEARLY_SHAPE)).sum())
_INVERSES = 1 / np.arange(1, YEARLY_SHAPE + 1)
_VANISHED = 200.0  # a larger exponent would lead to subnormal numbers, which are slow
_RESCALE = 8  # gaps
_NO_YEAR = 36.0  # days; a yearly buyer's density of a shorter gap is under 1e-19


@inlined
def decay(exponent: float) -> float:
    return exp(-(exponent if exponent < _VANISHED else _VANISHED))


@inlined
def _yearly_density(gap: float) -> float:
    phases = YEARLY_RATE * gap
    return YEARLY_RATE * decay(phases + _LOG_YEARLY_FACTORIAL - (YEARLY_SHAPE - 1) * log(phases))


@inlined
def _yearly_survival(silence: float) -> float:
    phases = YEARLY_RATE * silence
    term = total = decay(phases)
    for done in range(YEARLY_SHAPE - 1):
        term *= phases * _INVERSES[done]
        total += term
    return total


@partial(kernel, short_loops=True)
def log_likelihood(
    shares: np.ndarray,
    dropout: np.ndarray,
    lapse: np.ndarray,
    clock: np.ndarray,
    count: np.ndarray,
    entry: np.ndarray,
    offsets: np.ndarray,
    days: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The total over some rows, and its gradient in the first five arguments. That in `count` is each row's own.

    It is quickest with the rows in order of their last purchases.

    Args:
        shares: Of the kinds among new customers, over (entry, half, kind).
        dropout: The chance of leaving after each purchase, over (entry, half, kind).
        lapse: Each kind's chance that a gap is a lapse.
        clock: The customers' clock on each day. Its last reading is at the end of observation.
        count: How many customers each row stands for.
        entry: Each row's place in `shares` and `dropout`.
        offsets: Where each row's purchases start in `days`, and where the last row's end.
        days: The position in `clock` of every purchase, first ones included.
    """
    by_shares, by_dropout, by_lapse = np.zeros(shares.shape), np.zeros(shares.shape), np.zeros(KINDS)
    by_clock, rows, total = np.zeros(len(clock)), np.empty(len(count)), 0.0
    longest = 1
    for row in range(len(count)):
        longest = max(longest, offsets[row + 1] - offsets[row])
    # By kind: each half's density of the gaps so far, and the slopes of its log in the chance of a lapse and each gap.
    fickle, loyal, lapse_slope = scratch.zeros(KINDS), scratch.zeros(KINDS), scratch.zeros(KINDS)
    gap_slope = np.empty((longest, KINDS))
    expected = scratch.zeros(KINDS)  # the row's customers of each kind
    # By kind: the chance of the silence for one who stayed, and its slopes in the chance of a lapse and in the time.
    waiting, waiting_by_lapse, waiting_by_time = scratch.zeros(KINDS), scratch.zeros(KINDS), scratch.zeros(KINDS)
    last = -1
    # What all kinds share of a gap is worked out first, in vector instructions, at the place of its first day.
    gaps, returns, yearly = np.empty(len(days)), np.empty(len(days)), np.empty(len(days))
    for place in range(len(days) - 1):
        gaps[place] = abs(clock[days[place + 1]] - clock[days[place]])
    for place in range(len(days) - 1):
        returns[place], density = RETURN_RATE * decay(RETURN_RATE * gaps[place]), _yearly_density(gaps[place])
        yearly[place] = density if gaps[place] > _NO_YEAR else 0.0

    def add_gap(kind: int, value: float, slope: float, returning: float, own: np.uint64, number: int) -> None:
        usual, lapsed = 1 - lapse[kind], lapse[kind] * returning
        density = usual * value + lapsed
        inverse = 1 / density
        fickle[kind] *= (1 - dropout[own, FICKLE, kind]) * density
        loyal[kind] *= (1 - dropout[own, LOYAL, kind]) * density
        lapse_slope[kind] += (returning - value) * inverse
        gap_slope[number, kind] = (usual * slope - RETURN_RATE * lapsed) * inverse

    def set_silence(kind: int, survival: float, density: float, away: float) -> None:
        waiting[kind], waiting_by_lapse[kind] = survival + lapse[kind] * (away - survival), away - survival
        waiting_by_time[kind] = -(1 - lapse[kind]) * density - lapse[kind] * RETURN_RATE * away

    def chance(kind: int, half: int, weight: float, own: np.uint64) -> float:
        leaving = dropout[own, half, kind]
        return shares[own, half, kind] * weight * (leaving + (1 - leaving) * waiting[kind])

    def pull_back(kind: int, half: int, weight: float, own: np.uint64, x: int) -> float:
        """Adds the half's customers to `expected`, and returns their slope in the silence."""
        staying = 1 - dropout[own, half, kind]
        silent, before = dropout[own, half, kind] + staying * waiting[kind], shares[own, half, kind] * weight
        by_shares[own, half, kind] += weight * silent
        expected[kind] += before * silent
        by_dropout[own, half, kind] += before * (1 - silent - x * silent)  # still to be divided by `staying`
        by_lapse[kind] += before * (silent * lapse_slope[kind] + staying * waiting_by_lapse[kind])
        return before * staying * waiting_by_time[kind]

    # The loops stop before the yearly buyers, so that their lengths are whole numbers of vectors.
    for row in range(len(count)):
        own, first, x, scale = np.uint64(entry[row]), offsets[row], offsets[row + 1] - offsets[row] - 1, 0.0
        for kind in range(KINDS):
            fickle[kind], loyal[kind], lapse_slope[kind], expected[kind] = 1.0, 1.0, 0.0, 0.0
        for number in range(x):
            gap, returning = gaps[first + number], returns[first + number]
            for rung in range(RUNGS):
                rate = rungs.RATES[rung]
                density = rate * decay(rate * gap)
                add_gap(rung, density, -rate * density, returning, own, number)
                add_gap(RUNGS + rung, density * rate * gap, density * rate * (1 - rate * gap), returning, own, number)
            density = yearly[first + number]
            add_gap(YEARLY, density, density * ((YEARLY_SHAPE - 1) / gap - YEARLY_RATE), returning, own, number)
            if number % _RESCALE == _RESCALE - 1:
                size = fickle[YEARLY] + loyal[YEARLY]
                for kind in range(YEARLY):
                    size = add(size, fickle[kind] + loyal[kind])
                scale += log(size)
                for kind in range(NEVER):
                    fickle[kind], loyal[kind] = fickle[kind] * (1 / size) + 1e-150, loyal[kind] * (1 / size) + 1e-150

        if last != days[first + x]:
            last = days[first + x]
            silence = clock[-1] - clock[last]
            away = decay(RETURN_RATE * silence)
            for rung in range(RUNGS):
                rate = rungs.RATES[rung]
                survival = decay(rate * silence)
                set_silence(rung, survival, rate * survival, away)
                set_silence(RUNGS + rung, survival * (1 + rate * silence), rate * rate * silence * survival, away)
            set_silence(YEARLY, _yearly_survival(silence), _yearly_density(silence), away)
        likelihood = chance(YEARLY, FICKLE, fickle[YEARLY], own) + chance(YEARLY, LOYAL, loyal[YEARLY], own)
        likelihood += shares[own, FICKLE, NEVER] + shares[own, LOYAL, NEVER] if x == 0 else 0.0
        for kind in range(YEARLY):
            likelihood = add(
                likelihood, chance(kind, FICKLE, fickle[kind], own) + chance(kind, LOYAL, loyal[kind], own)
            )
        rows[row], factor = scale + log(likelihood), count[row] / likelihood
        total += count[row] * rows[row]
        if not count[row]:
            continue

        by_silence = 0.0
        for half in range(HALVES):
            weights = fickle if half == FICKLE else loyal
            by_shares[own, half, NEVER] += factor if x == 0 else 0.0
            by_silence += pull_back(YEARLY, half, factor * weights[YEARLY], own, x)
            for kind in range(YEARLY):
                by_silence = add(by_silence, pull_back(kind, half, factor * weights[kind], own, x))
        by_clock[-1] += by_silence
        by_clock[last] -= by_silence
        for number in range(x):
            by_gap = expected[YEARLY] * gap_slope[number, YEARLY]
            for kind in range(YEARLY):
                by_gap = add(by_gap, expected[kind] * gap_slope[number, kind])
            by_clock[days[first + number + 1]] += by_gap
            by_clock[days[first + number]] -= by_gap
    for own_entry in range(len(shares)):
        for half in range(HALVES):
            for kind in range(NEVER):
                by_dropout[own_entry, half, kind] /= 1 - dropout[own_entry, half, kind]
    return total, by_shares, by_dropout, by_lapse, by_clock, rows
