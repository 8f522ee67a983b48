"""Simulated futures of customers: who is alive, how often they buy, when, and for how much."""

import math
from typing import NamedTuple

import numpy as np

from bayesclv.distributions.purchases import Dropout
from bayesclv.forecast.chance import Chance, first_uniform, restart, steerable_generator
from bayesclv.special.integrals import FORGOTTEN
from bayesclv.special.kernels import inlined, kernel, subroutine

_TIMED_SINGLY = 64  # a customer with more purchases than this has them timed in as many spans instead
_AT_ANY_TIME, _AFTER_A_PURCHASE = int(Dropout.AT_ANY_TIME), int(Dropout.AFTER_A_PURCHASE)


class Customers(NamedTuple):
    """Rows of customers in some draws."""

    alive: np.ndarray  # the probability, over (draw, row)
    mixing: np.ndarray  # a survivor's four parameters, over (parameter, draw, entry)
    entry: np.ndarray  # each row's place in `mixing`
    spend: np.ndarray  # a purchase's shape, then the shape and rate of ν, over (3, draw, row); empty to count purchases


class Timeline(NamedTuple):
    """The time ahead. The customers' clock is piecewise linear, and its last piece has no end."""

    horizon: float
    rate: float
    knots: np.ndarray  # the start of each piece, from 0
    readings: np.ndarray  # the clock at each knot, over (draw, piece)
    speeds: np.ndarray  # over (draw, piece)
    period_ends: np.ndarray  # empty unless the sum by period is wanted


def simulate(
    dropout: Dropout, customers: Customers, timeline: Timeline, draws: np.ndarray, chance: Chance
) -> tuple[np.ndarray, np.ndarray]:
    """Discounted purchases or spend over (draw, row), and the sum of all rows over (draw, period)."""
    generator, state = steerable_generator()
    keys = chance.draw_keys(draws), chance.keys, chance.counts
    return _simulate(generator, state, int(dropout), *customers, *timeline, *keys)


@kernel
def _simulate(
    rng: np.random.Generator,
    state: np.ndarray,
    dropout: int,
    alive: np.ndarray,
    mixing: np.ndarray,
    entry: np.ndarray,
    spend: np.ndarray,
    horizon: float,
    rate: float,
    knots: np.ndarray,
    readings: np.ndarray,
    speeds: np.ndarray,
    period_ends: np.ndarray,
    draw_keys: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    totals, by_period = np.zeros(alive.shape), np.zeros((len(alive), len(period_ends)))
    horizon = min(horizon, FORGOTTEN / rate + 1) if rate else horizon
    timed = rate > 0 or len(period_ends) > 0
    for draw in range(len(alive)):
        reading, speed, periods = readings[draw], speeds[draw], by_period[draw]
        span = _read(knots, reading, speed, horizon)
        for row in range(len(keys)):
            for customer in range(counts[row]):
                key = keys[row] + np.uint64(customer)
                if first_uniform(draw_keys[draw], key) >= alive[draw, row]:
                    continue
                restart(state, draw_keys[draw], key)
                at = entry[row]
                first, second, third, fourth = (
                    mixing[0, draw, at],
                    mixing[1, draw, at],
                    mixing[2, draw, at],
                    mixing[3, draw, at],
                )
                n, active, ends_buying = _count(rng, dropout, first, second, third, fourth, span)
                if n == 0:
                    continue
                shape, amount = 0.0, n
                if spend.size:
                    shape = spend[0, draw, row]
                    amount = (
                        rng.standard_gamma(n * shape) * spend[2, draw, row] / rng.standard_gamma(spend[1, draw, row])
                    )
                if timed:
                    purchases = (n, active, ends_buying, shape, amount)
                    amount = _place(rng, dropout, purchases, rate, knots, reading, speed, period_ends, periods)
                totals[draw, row] += amount
    return totals, by_period


@inlined
def _count(
    rng: np.random.Generator, dropout: int, first: float, second: float, third: float, fourth: float, span: float
) -> tuple[float, float, bool]:
    """A living customer's purchases, the time over which they fall evenly, and whether the last one ends that time."""
    if dropout == _AT_ANY_TIME:
        active = min(span, fourth * math.expm1(rng.standard_exponential() / third))
        return _poisson(rng, rng.standard_gamma(first) / second * active), active, False
    if dropout == _AFTER_A_PURCHASE:
        offered = _poisson(rng, (rng.standard_gamma(first) + 1e-300) / second * span)
        limit = _first_success(rng, third, fourth) if offered > 1 else math.inf
        if limit >= offered:
            return offered, span, False
        return limit, span * _beta(rng, limit, offered - limit + 1), True
    active = min(np.floor(span + 1e-9), _first_success(rng, third, fourth), 1e15)
    return _binomial(rng, active, _beta(rng, first, second)), active, False


@subroutine
def _place(
    rng: np.random.Generator,
    dropout: int,
    purchases: tuple[float, float, bool, float, float],
    rate: float,
    knots: np.ndarray,
    reading: np.ndarray,
    speed: np.ndarray,
    period_ends: np.ndarray,
    periods: np.ndarray,
) -> float:
    """Share an amount among the purchases, time them, add them to their periods and return their present value."""
    left, active, ends_buying, shape, amount = purchases
    discrete = dropout != _AT_ANY_TIME and dropout != _AFTER_A_PURCHASE
    in_spans = left > _TIMED_SINGLY
    width = _time_of(knots, reading, speed, active) / _TIMED_SINGLY if in_spans else 0.0
    present, step = 0.0, 0
    while left > 0:
        taken = 1.0
        if discrete:
            step += 1
            start = stop = float(step)
            taken = 1.0 if rng.random() * (active - step + 1) < left else 0.0
        elif ends_buying or not in_spans:
            start = stop = _time_of(knots, reading, speed, active if ends_buying else active * rng.random())
            ends_buying = False
        else:
            start, stop, step = step * width, (step + 1) * width, step + 1
            passed = _read(knots, reading, speed, start)
            share = (_read(knots, reading, speed, stop) - passed) / (active - passed)
            taken = left if step == _TIMED_SINGLY else _binomial(rng, left, min(share, 1.0))
        if taken == 0:
            continue
        if taken == left:
            part = amount
        else:
            part = amount * (_beta(rng, taken * shape, (left - taken) * shape) if shape else taken / left)
        amount, left = amount - part, left - taken
        fading = rate * (stop - start)
        part *= math.exp(-rate * start) * (-math.expm1(-fading) / fading if fading else 1.0)
        present += part
        if len(periods):
            _spread(period_ends, periods, start, stop, part)
    return present


@subroutine
def _spread(ends: np.ndarray, periods: np.ndarray, start: float, stop: float, amount: float) -> None:
    period = _piece(ends, start - 1e-9) + 1 if ends[0] <= start - 1e-9 else 0
    while period < len(ends) - 1 and ends[period] < stop - 1e-9:
        part = amount * (ends[period] - start) / (stop - start)
        periods[period] += part
        amount, start, period = amount - part, ends[period], period + 1
    periods[min(period, len(ends) - 1)] += amount


@inlined
def _piece(starts: np.ndarray, value: float) -> int:
    low, size = 0, len(starts)
    while size > 1:
        half = size >> 1
        low, size = (low + half if starts[low + half] <= value else low), size - half
    return low


@inlined
def _read(knots: np.ndarray, reading: np.ndarray, speed: np.ndarray, time: float) -> float:
    piece = _piece(knots, time)
    return reading[piece] + (time - knots[piece]) * speed[piece]


@inlined
def _time_of(knots: np.ndarray, reading: np.ndarray, speed: np.ndarray, shown: float) -> float:
    piece = _piece(reading, shown)
    return knots[piece] + (shown - reading[piece]) / speed[piece]


@inlined
def _poisson(rng: np.random.Generator, mean: float) -> float:
    return float(rng.poisson(min(mean, 1e15)))


@subroutine
def _binomial(rng: np.random.Generator, trials: float, chance: float) -> float:
    return float(rng.binomial(int(trials), chance))


@subroutine
def _beta(rng: np.random.Generator, a: float, b: float) -> float:
    return rng.beta(a, b)


@inlined
def _first_success(rng: np.random.Generator, a: float, b: float) -> float:
    """A geometric count whose chance is drawn from Beta(a, b)."""
    return np.floor(rng.standard_exponential() / -math.log1p(-_beta(rng, a, b))) + 1
