"""Where on the ladder a customer stands at the end of observation: their kind, and the phase that they are in.

A row's weight for each kind is the product of three small tables, which it finds by its three `places`:

- the chance of being of the kind and having stayed after every purchase, as `staying` over (half, draw, place, kind),
  or of having left after the last, as `gone` over (draw, place, kind);
- the `evidence` of its recency, over (place, kind);
- the chance of its silence for one who stayed, as `waiting` over (draw, place, kind).
"""

import numpy as np

from bayesclv.backend import scratch
from bayesclv.backend.elementary import add
from bayesclv.backend.kernels import kernel
from bayesclv.special.ladder.likelihood import decay
from bayesclv.special.ladder.rungs import (
    FICKLE,
    FIRST_PHASES,
    HALVES,
    KINDS,
    LOYAL,
    NEVER,
    RATES,
    RETURN_RATE,
    RUNGS,
    SECOND_PHASES,
    SHAPES,
    YEARLY,
    YEARLY_RATE,
    YEARLY_SHAPE,
)
from bayesclv.special.random import uniform

_KIND, _PHASE, _HALF = 101, 102, 103  # the uniforms of a customer's word that choose each
_LANES = 8  # numbers in a vector instruction
_PADDED = -(-KINDS // _LANES) * _LANES
_WITH_TOTALS = _PADDED + _LANES
_INVERSES = 1 / np.arange(1, YEARLY_SHAPE + 1)


@kernel
def after_purchases(
    shares: np.ndarray, dropout: np.ndarray, log_staying: np.ndarray, group: np.ndarray, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`staying` and `gone`, for places with a `group` and `x` repeats, from tables over (draw, group, half, kind)."""
    staying, gone = np.empty((HALVES, len(shares), len(x), KINDS)), np.zeros((len(shares), len(x), KINDS))
    for draw in range(len(shares)):
        for place in range(len(x)):
            own, repeats = group[place], x[place]
            for half in range(HALVES):
                for kind in range(KINDS):
                    before = shares[draw, own, half, kind] * decay(-repeats * log_staying[draw, own, half, kind])
                    staying[half, draw, place, kind] = before * (1 - dropout[draw, own, half, kind])
                    gone[draw, place, kind] += before * dropout[draw, own, half, kind]
    return staying, gone


@kernel
def silences(silence: np.ndarray, profile: np.ndarray, lapse: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`waiting`, times the mean value of the customer's phase in each of some tables: over (table, draw, place, kind).

    Args:
        silence: The time since the last purchase, over (draw, place).
        profile: Each place's position in `values`.
        lapse: Over (draw, kind).
        values: Over (table, draw, profile, phase).
    """
    draws, places = silence.shape
    found, first, yearly = (
        np.empty((len(values), draws, places, KINDS)),
        scratch.zeros(RUNGS),
        scratch.zeros(YEARLY_SHAPE),
    )
    usual = scratch.zeros(KINDS)
    for draw in range(draws):
        for place in range(places):
            time, own = silence[draw, place], profile[place]
            for rung in range(RUNGS):
                first[rung] = decay(RATES[rung] * time)
            yearly[0] = term = decay(YEARLY_RATE * time)
            for done in range(YEARLY_SHAPE - 1):
                yearly[done + 1] = term = term * (YEARLY_RATE * time * _INVERSES[done])
            away = decay(RETURN_RATE * time)
            for table in range(len(values)):
                value, out = values[table, draw, own], found[table, draw, place]
                for rung in range(RUNGS):
                    steady = RUNGS + rung
                    usual[rung] = first[rung] * value[FIRST_PHASES + rung]
                    usual[steady] = first[rung] * (
                        value[FIRST_PHASES + steady] + RATES[rung] * time * value[SECOND_PHASES + steady]
                    )
                total = yearly[0] * value[FIRST_PHASES + YEARLY]
                for done in range(YEARLY_SHAPE - 1):
                    total = add(total, yearly[done + 1] * value[SECOND_PHASES + YEARLY + done])
                usual[YEARLY] = total
                for kind in range(KINDS):
                    out[kind] = (1 - lapse[draw, kind]) * usual[kind] + lapse[draw, kind] * away * value[kind]
                out[NEVER] = 0.0
    return found


@kernel
def averages(
    staying: np.ndarray,
    evidence: np.ndarray,
    places: np.ndarray,
    fickle: np.ndarray,
    loyal: np.ndarray,
    gone: np.ndarray,
    waiting: np.ndarray,
    order: np.ndarray,
) -> np.ndarray:
    """Over (row, draw), the mean of a value that is 0 for those who have left.

    `fickle` and `loyal` are `waiting` times its mean in each half. Rows are taken in an `order` that brings equal
    places together, since they share their work. Here `evidence` has each row's own, in that order.
    """
    means, top, bottom = np.empty((len(places), len(gone))), scratch.zeros(KINDS), scratch.zeros(KINDS)
    first = 0
    while first < len(order):
        start, silence, stop = places[order[first], 0], places[order[first], 2], first + 1
        while stop < len(order) and places[order[stop], 0] == start and places[order[stop], 2] == silence:
            stop += 1
        for draw in range(len(gone)):
            for kind in range(KINDS):
                one, other = staying[FICKLE, draw, start, kind], staying[LOYAL, draw, start, kind]
                top[kind] = one * fickle[draw, silence, kind] + other * loyal[draw, silence, kind]
                bottom[kind] = gone[draw, start, kind] + (one + other) * waiting[draw, silence, kind]
            history, mean = -1, 0.0
            for turn in range(first, stop):
                if places[order[turn], 1] != history:
                    history, above, below = places[order[turn], 1], 0.0, 0.0
                    for kind in range(KINDS):
                        above = add(above, evidence[turn, kind] * top[kind])
                        below = add(below, evidence[turn, kind] * bottom[kind])
                    mean = above / below
                means[order[turn], draw] = mean
        first = stop
    return means


@kernel
def pick_kinds(
    staying: np.ndarray,
    evidence: np.ndarray,
    places: np.ndarray,
    fickle: np.ndarray,
    loyal: np.ndarray,
    draw: np.ndarray,
    row: np.ndarray,
    words: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A random half and kind for each of some customers, given their draw, their row and their random word.

    `fickle` and `loyal` weigh each half's silence, as `waiting` does.
    """
    halves, kinds = np.empty(len(words), np.int64), np.empty(len(words), np.int64)
    weights = scratch.zeros(_PADDED)
    # A running sum over all kinds would be slow. So one lane is picked by its total, and then a kind within it.
    below, lanes, total, last = scratch.zeros(_WITH_TOTALS), scratch.zeros(_LANES), 0.0, (-1, -1, -1, -1)

    def weight(half: int, silent: np.ndarray, kind: int) -> float:
        return staying[half, last[0], last[1], kind] * silent[last[0], last[3], kind]

    for i in range(len(words)):
        this = draw[i], places[row[i], 0], places[row[i], 1], places[row[i], 2]
        if this != last:
            total, last = 0.0, this
            for kind in range(KINDS):
                weights[kind] = evidence[last[2], kind] * (weight(FICKLE, fickle, kind) + weight(LOYAL, loyal, kind))
            for kind in range(_PADDED):
                below[kind + _LANES] = below[kind] + weights[kind]
            for lane in range(_LANES):
                lanes[lane], total = total, total + below[_PADDED + lane]
        level, lane = total * uniform(words[i], _KIND), 0
        for other_lane in range(1, _LANES):
            lane += lanes[other_lane] <= level
        level, picked = level - lanes[lane], lane
        for kind in range(lane + _LANES, lane + _PADDED, _LANES):
            picked += _LANES * ((below[kind] <= level) & (below[kind] < below[_PADDED + lane]))
        kinds[i] = picked
        one, other = weight(FICKLE, fickle, picked), weight(LOYAL, loyal, picked)
        halves[i] = FICKLE if uniform(words[i], _HALF) * (one + other) < one else LOYAL
    return halves, kinds


@kernel
def resume(
    halves: np.ndarray,
    kinds: np.ndarray,
    draw: np.ndarray,
    place: np.ndarray,
    silence: np.ndarray,
    profile: np.ndarray,
    dropout: np.ndarray,
    lapse: np.ndarray,
    unit: float,
    words: np.ndarray,
) -> np.ndarray:
    """The simulator's parameters over (customer, field) for some who are alive, with a random phase for each.

    `dropout` is over (draw, profile, half, kind), and the other tables are those of `silences`. The rates that come out
    are per `unit`, which is so many days.
    """
    parameters = np.empty((len(words), 6))
    usual, away = np.empty(len(words)), np.empty(len(words))
    for i in range(len(words)):
        away[i] = silence[draw[i], place[i]]
        usual[i] = RATES[kinds[i]] * away[i]
    for i in range(len(words)):  # apart, so that it uses vector instructions
        usual[i], away[i] = decay(usual[i]), decay(RETURN_RATE * away[i])
    for i in range(len(words)):
        kind, time = kinds[i], silence[draw[i], place[i]]
        phases, shape, chance = RATES[kind] * time, SHAPES[kind], lapse[draw[i], kind]
        first = (1 - chance) * usual[i]
        term = first * phases * (shape > 1)  # one or two phases take no branch, which would often be mispredicted
        total = first + term
        for done in range(1, shape - 1):
            term *= phases * _INVERSES[done]
            total += term
        level = uniform(words[i], _PHASE) * (total + chance * away[i])
        term, left = first, shape * (level < total)
        left -= (left == 2) & (level >= first)
        while shape > 2 and left > 1 and level >= term:
            level, term, left = level - term, term * phases * _INVERSES[shape - left], left - 1
        parameters[i, 0], parameters[i, 1], parameters[i, 2] = RATES[kind] * unit, RETURN_RATE * unit, shape
        parameters[i, 3] = dropout[draw[i], profile[place[i]], halves[i], kind]
        parameters[i, 4], parameters[i, 5] = chance, left
    return parameters
