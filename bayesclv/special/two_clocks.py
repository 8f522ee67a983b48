"""The Pareto/NBD's integral over the time of leaving, when purchases and dropout each run on a clock of their own.

With the purchase clock at A(t) and the dropout clock at B(t), the chance of making x purchases by t and being alive
then is proportional to S(t) = (1 + A / α)^−(r + x) (1 + B / β)^−s. A history's likelihood is proportional to

    S(T) + ∫ from t_x to T of S(t) · s / (β + B) dB.

Histories that share their clocks, parameters and frequency form a *lane*, and differ only in t_x. So a lane is
integrated once, and its histories read the running sum from the end. The integral is cut into *cells* on which both
clocks run steadily, and on which the integrand's Taylor series about the middle gives about seven digits. If the
dropout clock speeds up exponentially, as in the GGompertz/NBD, each cell gives way to four Gauss–Legendre nodes.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesclv.backend.arrays import Array
from bayesclv.backend.elementary import exp, log
from bayesclv.backend.kernels import inlined, kernel, subroutine
from bayesclv.backend.sums import summed
from bayesclv.special import clock_cells as cell

_STEEPEST = 2.6  # the most that a cell's decay and bending may add up to
_NEGLIGIBLE = 50.0  # after so much decay, the rest of a steady stretch adds nothing
_BATCH = 512  # cells that are worked on together, so that their loops use vector instructions and stay in cache
_NODES, _WEIGHTS = (tuple(values / 2) for values in np.polynomial.legendre.leggauss(4))


class Rates(NamedTuple):
    """All that the integral is differentiable in.

    Attributes:
        r, alpha, s, beta, growth: For each lane. Dropout speeds up by exp(growth · age).
        rest: For each lane, what is added to its integrals: the odds of never buying, if its frequency is 0.
        shared: The purchase clock that everyone shares, at each moment.
        purchase_offset, purchase_speed: On each piece, the purchase clock is offset + speed × the shared clock.
        dropout_offset, dropout_speed: On each piece, the dropout clock is offset + speed × `aged(growth, age)`.
    """

    r: Array
    alpha: Array
    s: Array
    beta: Array
    growth: Array
    rest: Array
    shared: Array
    purchase_offset: Array
    purchase_speed: Array
    dropout_offset: Array
    dropout_speed: Array


class Lanes(NamedTuple):
    """The histories. A *moment* is a position in `times`, and a lane's pieces are consecutive.

    Attributes:
        times: Every time that matters, rising.
        next_change: For each moment, the next at which the shared clock changes speed.
        piece_stop: The moment at which each piece ends.
        frequency, first, end, piece: For each lane: x, its first and last moments, and the piece of its first history.
        rows: Where each lane's histories start in `last`, and then their number.
        last: The moment of each history's last purchase, strictly rising within a lane.
    """

    times: Array
    next_change: Array
    piece_stop: Array
    frequency: Array
    first: Array
    end: Array
    piece: Array
    rows: Array
    last: Array


def total_log_integral(rates: Rates, lanes: Lanes, count: Array) -> Array:
    """The sum of `count` × the log of each history's integral, as a tensor that has a gradient."""
    return summed(_total, rates, [*lanes, count])


def log_integrals(rates: Rates, lanes: Lanes, draws: int) -> np.ndarray:
    """The log of each history's integral over (draw, history), from rates that broadcast over (draw, entry)."""
    sizes = [len(lanes.frequency)] * 6 + [len(lanes.times)] + [len(lanes.piece_stop)] * 4
    flat = np.hstack([np.broadcast_to(values, (draws, size)) for values, size in zip(rates, sizes, strict=True)])
    logs, nothing, ends = np.empty((draws, len(lanes.last))), np.empty(0), np.cumsum(sizes)[:-1]
    for values, into in zip(np.ascontiguousarray(flat, np.float64), logs, strict=True):
        into[:] = integrate_lanes(tuple(np.split(values, ends)), tuple(lanes), nothing)[0]
    return logs


@kernel
def _total(r, alpha, s, beta, g, rest, shared, a0, a1, b0, b1, t, turn, stop, x, born, end, piece, rows, last, count):  # type: ignore[no-untyped-def]  # fmt: skip
    rates = (r, alpha, s, beta, g, rest, shared, a0, a1, b0, b1)
    logs, by = integrate_lanes(rates, (t, turn, stop, x, born, end, piece, rows, last), count)
    total = 0.0
    for row in range(np.uint64(len(logs))):
        total += count[row] * logs[row]
    return (total,) + by  # noqa: RUF005  Numba cannot unpack into a tuple


@kernel
def integrate_lanes(rates: tuple, lanes: tuple, count: np.ndarray) -> tuple[np.ndarray, tuple]:
    """Each history's log integral and, unless `count` is empty, the gradient of their weighted sum in each rate."""
    rows, size = lanes[7], len(rates[0])
    lane, moment, piece = np.zeros((6, size)), np.zeros(len(rates[6])), np.zeros((4, len(rates[7])))
    by = (lane[0], lane[1], lane[2], lane[3], lane[4], lane[5], moment, piece[0], piece[1], piece[2], piece[3])
    logs, cell_of = np.empty(len(lanes[8])), np.empty(len(lanes[8]) + 1, np.int64)
    start, room = 0, 4 * _BATCH + 8  # rows a power of two apart would fight over the same lines of cache
    while start < size:
        cells, places = np.empty((15, room)), np.empty((5, room), np.int64)
        while start < size:
            stop, used = _cut(rates, lanes, start, cells, places, cell_of)
            if stop == start:
                break
            steady = 1.0 if rates[4][start] == 0 else 0.0
            cell.evaluate(cells, places, used, steady)
            some, own = logs[rows[start] : rows[stop]], cell_of[rows[start] : rows[stop]].view(np.uint64)
            sums, alive, share = cells[cell.SUM], cells[cell.LOG_ALIVE], cells[cell.SHARE]
            for row in range(np.uint64(len(some))):
                some[row] = sums[own[row]]
            for row in range(np.uint64(len(some))):
                some[row] = log(some[row])
            for row in range(np.uint64(len(some))):
                some[row] += alive[own[row]]
            for i in range(np.uint64(used)):
                share[i] = 0.0
            for row in range(np.uint64(len(some) if len(count) else 0)):
                share[own[row]] = count[np.uint64(rows[start]) + row] / sums[own[row]]
            for one in range(start, stop):
                for row in range(rows[one], rows[one + 1] if rates[5][one] > 0 else 0):
                    whole = exp(logs[row]) + rates[5][one]
                    lane[5, one] += count[row] / whole if len(count) else 0.0
                    share[cell_of[row]] *= exp(logs[row]) / whole
                    logs[row] = log(whole)
            if len(count):
                cell.differentiate(cells, used, steady)
                _scatter(rates, lanes[0], lanes[4], cells, places, used, by)
            start = stop
        room *= 2
    return logs, by


@inlined
def aged(growth: float, age: float) -> tuple[float, float]:
    """∫ from 0 to `age` of exp(growth · t) dt, and its slope."""
    if growth == 0:
        return age, 1.0
    excess = math.expm1(growth * age)
    return excess / growth, 1 + excess


@partial(subroutine, _nrt=False)  # counting references would cost more than a cell does
def _cut(
    rates: tuple, lanes: tuple, start: int, cells: np.ndarray, places: np.ndarray, cell_of: np.ndarray
) -> tuple[int, int]:
    """Cut lanes from `start` on into cells. Returns the first lane that is left, and the number of cells."""
    r, alpha, s, beta, growths, _, shared, a0, a1, b0, b1 = rates
    times, next_change, piece_stop, frequency, first, ends, pieces, rows, last = lanes
    n, run, room = 0, 0, cells.shape[1] - 4
    for lane in range(start, len(r)):
        growth, used = growths[lane], n
        if n >= _BATCH or (growth == 0) != (growths[start] == 0):
            return lane, n
        p, q, over_alpha, over_beta = r[lane] + frequency[lane], s[lane], 1 / alpha[lane], 1 / beta[lane]
        row, rows_end, piece, end, born = rows[lane], rows[lane + 1], pieces[lane], ends[lane], times[first[lane]]
        now = upcoming = last[row]
        is_done = False
        while not is_done:
            u0, u1, v0, v1 = (
                a0[piece] * over_alpha,
                a1[piece] * over_alpha,
                b0[piece] * over_beta,
                b1[piece] * over_beta,
            )
            stop = min(piece_stop[piece], end)
            while not is_done and (now < stop or now == end):
                if n >= room:
                    return lane, used
                # Histories come too irregularly for a branch. So every cell is given to the next, until its own comes.
                cell_of[np.uint64(row)] = n  # an unsigned index needs no check for counting from the end
                row += upcoming == now
                upcoming = last[np.uint64(min(row, rows_end - 1))] + (row == rows_end) * (end + 1)
                here = np.uint64(now)
                to = min(next_change[here], upcoming, stop)
                u, du = u0 + u1 * shared[here], u1 * (shared[np.uint64(to)] - shared[here])
                age, length = times[here] - born, times[np.uint64(to)] - times[here]
                v, dv, place = v0 + v1 * age, v1 * length, (np.int64(now), np.int64(to))
                if growth == 0 and _steepness(p, q, du * (1 + v), dv * (1 + u)) <= _STEEPEST * (1 + u) * (1 + v):
                    _put(cells, places, n, (u + du / 2, du / 2, v + dv / 2, dv / 2, p, q, 0.5, 0.5), place)
                    n += 1
                else:
                    n = _cut_finer(cells, places, n, (u, du, v0, v1, p, q, growth, age, length), place)
                is_done = now == end  # the last cell has no length, and stands for those who are still alive
                now = to
            places[cell.PIECE, run], places[cell.LANE, run], places[cell.AFTER, run] = piece, lane, n
            piece, run = piece + 1, run + 1
        if n >= room:
            return lane, used
    return len(r), n


@inlined
def _steepness(p: float, s: float, z: float, y: float) -> float:
    """From the slopes of log(1 + U) and log(1 + V), how fast the integrand falls and bends."""
    return p * z + (s + 1) * y + 3.5 * max(z, y)


@inlined
def _put(cells: np.ndarray, places: np.ndarray, n: int, values: tuple, place: tuple) -> None:
    for row in range(8):
        cells[row, np.uint64(n)] = values[row]
    for row in range(2):
        places[row, np.uint64(n)] = place[row]


@partial(subroutine, _nrt=False)
def _cut_finer(cells: np.ndarray, places: np.ndarray, n: int, stretch: tuple, place: tuple) -> int:
    """Add the cells of a stretch that is too steep for one, or on which the dropout clock speeds up."""
    u, du, v0, v1, p, s, growth, age, length = stretch
    done, decay = 0.0, 0.0
    while done < 1 and decay < _NEGLIGIBLE and n < cells.shape[1] - 4:
        clock, speed = aged(growth, age + done * length)
        z, y = du / (1 + u + du * done), v1 * speed * length / (1 + v0 + v1 * clock)
        longest = _STEEPEST / (_steepness(p, s, z, y) + 5 * growth * length)
        is_last = not 0 < longest < 1 - done  # so that an overflow ends the loop too
        step = 1 - done if is_last else longest
        for node in range(1 if growth == 0 or length == 0 else 4):
            middle = done + step * (0.5 if growth == 0 else 0.5 + _NODES[node])
            half = step * (0.5 if growth == 0 else 0.5 * _WEIGHTS[node])
            clock, speed = aged(growth, age + middle * length)
            values = (u + du * middle, du * half, v0 + v1 * clock, v1 * speed * length * half, p, s, middle, half)
            _put(cells, places, n, values, place)
            n += 1
        done, decay = 1.0 if is_last else done + step, decay + step * (p * z + s * y)
    return n


@partial(subroutine, _nrt=False)
def _scatter(
    rates: tuple, times: np.ndarray, first: np.ndarray, cells: np.ndarray, places: np.ndarray, size: int, by: tuple
) -> None:
    """Add the cells' gradients to those of the rates, by runs of cells that share their lane and piece."""
    _, alpha, _, beta, growths, _, _, a0, a1, b0, b1 = rates
    by_r, by_alpha, by_s, by_beta, by_growth, _, by_shared, by_a0, by_a1, by_b0, by_b1 = by
    by_u, by_du, by_v, by_dv = cells[cell.FALL], cells[cell.SUM], cells[cell.LOG_ALIVE], cells[cell.SHARE]
    u, du, v, dv, middle, half = (
        cells[cell.U],
        cells[cell.DU],
        cells[cell.V],
        cells[cell.DV],
        cells[cell.MIDDLE],
        cells[cell.HALF],
    )
    by_log_u, by_log_v, by_rise = u, v, du  # the slopes in a factor on each clock, and in the stretch's own rise
    for i in range(np.uint64(size)):
        by_log_u[i] = by_u[i] * u[i] + by_du[i] * du[i]
    for i in range(np.uint64(size)):
        by_log_v[i] = by_v[i] * v[i] + by_dv[i] * dv[i]
    for i in range(np.uint64(size)):
        by_rise[i] = by_u[i] * middle[i] + by_du[i] * half[i]
    run = done = 0
    while done < size:
        piece, lane = np.uint64(places[cell.PIECE, run]), np.uint64(places[cell.LANE, run])
        first_cell, done, run = np.uint64(done), places[cell.AFTER, run], run + 1
        u1, growth = a1[piece] / alpha[lane], growths[lane]
        by_p = by_q = by_u0 = by_v0 = by_u_factor = by_v_factor = 0.0
        for i in range(first_cell, np.uint64(done)):
            by_p, by_q, by_u0, by_v0 = (
                by_p + cells[cell.LOG_U, i],
                by_q + cells[cell.LOG_V, i],
                by_u0 + by_u[i],
                by_v0 + by_v[i],
            )
            by_u_factor, by_v_factor = by_u_factor + by_log_u[i], by_v_factor + by_log_v[i]
            at_stop, at_start = u1 * by_rise[i], u1 * (by_u[i] - by_rise[i])
            by_shared[np.uint64(places[cell.FROM, i])] += at_start
            by_shared[np.uint64(places[cell.TO, i])] += at_stop
        for i in range(first_cell, np.uint64(done) if growth else first_cell):
            start, stop = times[places[cell.FROM, i]], times[places[cell.TO, i]]
            age = start + middle[i] * (stop - start) - times[first[lane]]
            clock, speed = aged(growth, age)
            bend = age * age * (0.5 + growth * age / 3) if growth * age < 1e-5 else (age * speed - clock) / growth
            by_growth[lane] += by_v[i] * b1[piece] / beta[lane] * bend + by_dv[i] * dv[i] * age
        by_r[lane] += by_p
        by_s[lane] += by_q
        by_alpha[lane] -= by_u_factor / alpha[lane]
        by_beta[lane] -= by_v_factor / beta[lane]
        by_a, by_b = by_u0 / alpha[lane], by_v0 / beta[lane]
        by_a0[piece] += by_a
        by_b0[piece] += by_b
        by_a1[piece] += (by_u_factor - a0[piece] * by_a) / a1[piece]
        by_b1[piece] += (by_v_factor - b0[piece] * by_b) / b1[piece]
