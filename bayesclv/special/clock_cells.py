"""The integral of `two_clocks` over each of many cells, by its Taylor series about the middle, with its gradient."""

from functools import partial

import numpy as np

from bayesclv.backend.elementary import exp, log1p
from bayesclv.backend.kernels import inlined, subroutine

# The rows of the table of cells. U and V are A / α and B / β in the middle, and DU and DV their rise over half a cell.
U, DU, V, DV, P, S, MIDDLE, HALF, LOG_U, LOG_V, LOG_ALIVE, MASS, FALL, SUM, SHARE = range(15)
# The rows of the table of places: the moments at which each cell's stretch starts and ends. Then, for each run of cells
# that share them, the piece and the lane, and the cell after the run's last.
FROM, TO, PIECE, LANE, AFTER = range(5)


@inlined
def _taylor(p: float, q: float, z: float, y: float) -> tuple[float, ...]:
    """The coefficients of t to t^8 in (1 − z t)^−p (1 − y t)^−q, by the recurrence of its differential equation."""
    h1, both, product = p * z + q * y, z + y, z * y
    h2 = ((both + h1) * h1 - product * (p + q)) * (1 / 2)
    h3 = ((2 * both + h1) * h2 - product * (p + q + 1) * h1) * (1 / 3)
    h4 = ((3 * both + h1) * h3 - product * (p + q + 2) * h2) * (1 / 4)
    h5 = ((4 * both + h1) * h4 - product * (p + q + 3) * h3) * (1 / 5)
    h6 = ((5 * both + h1) * h5 - product * (p + q + 4) * h4) * (1 / 6)
    h7 = ((6 * both + h1) * h6 - product * (p + q + 5) * h5) * (1 / 7)
    return h1, h2, h3, h4, h5, h6, h7, ((7 * both + h1) * h7 - product * (p + q + 6) * h6) * (1 / 8)


@partial(subroutine, _nrt=False)
def evaluate(cells: np.ndarray, places: np.ndarray, size: int, steady: float) -> None:
    """Each cell's integral and the sum from it to its lane's end, both as multiples of S in its middle."""
    u, du, v, dv, p, s = cells[U], cells[DU], cells[V], cells[DV], cells[P], cells[S]
    log_u, log_v, alive, mass, fall = cells[LOG_U], cells[LOG_V], cells[LOG_ALIVE], cells[MASS], cells[FALL]
    for i in range(size):
        log_u[i] = log1p(u[i])
    for i in range(size):
        log_v[i] = log1p(v[i])
    for i in range(size):
        alive[i] = -p[i] * log_u[i] - s[i] * log_v[i]
    later = alive[1:]
    for i in range(size - 1):
        fall[i] = exp(max(later[i] - alive[i], -600.0))  # subnormals are slow
    for i in range(size):
        mass[i] = places[FROM, i] == places[TO, i]
        fall[i] = 0.0 if mass[i] else fall[i]
    for i in range(size):
        z, y = du[i] / (1 + u[i]), dv[i] / (1 + v[i])
        _, h2, _, h4, _, h6, _, h8 = _taylor(p[i], s[i] + 1, z * steady, y * steady)
        mass[i] += 2 * s[i] * y * (1 + h2 * (1 / 3) + h4 * (1 / 5) + h6 * (1 / 7) + h8 * (1 / 9))
    total, sums = 0.0, cells[SUM]
    for back in range(size):
        at = np.uint64(size - 1 - back)
        total = sums[at] = mass[at] + fall[at] * total


@partial(subroutine, _nrt=False)
def differentiate(cells: np.ndarray, size: int, steady: float) -> None:
    """Leave the gradients in U, DU, V, DV, P and S in the rows FALL, SUM, LOG_ALIVE, SHARE, LOG_U and LOG_V.

    The log of the series is Σ (p z^k + q y^k) t^k / k, so a coefficient's slope in each sum is an earlier coefficient.
    """
    share, fall, carried = cells[SHARE], cells[FALL], 0.0
    for i in range(size):
        share[i] += carried
        carried = share[i] * fall[i]
    for i in range(size):
        p, s, weight = cells[P, i], cells[S, i], cells[SHARE, i]
        over_u, over_v = 1 / (1 + cells[U, i]), 1 / (1 + cells[V, i])
        z, y = cells[DU, i] * over_u, cells[DV, i] * over_v
        h1, h2, h3, h4, h5, h6, h7, h8 = _taylor(p, s + 1, z * steady, y * steady)
        mean = 1 + h2 * (1 / 3) + h4 * (1 / 5) + h6 * (1 / 7) + h8 * (1 / 9)
        slopes = (
            h1 * (1 / 3) + h3 * (1 / 5) + h5 * (1 / 7) + h7 * (1 / 9),
            1 / 3 + h2 * (1 / 5) + h4 * (1 / 7) + h6 * (1 / 9),
            h1 * (1 / 5) + h3 * (1 / 7) + h5 * (1 / 9),
            1 / 5 + h2 * (1 / 7) + h4 * (1 / 9),
            h1 * (1 / 7) + h3 * (1 / 9),
            1 / 7 + h2 * (1 / 9),
            h1 * (1 / 9),
            1 / 9,
        )
        (by_z, by_p), (by_y, by_q) = _chain(slopes, z), _chain(slopes, y)
        whole, scale = weight * cells[MASS, i], weight * 2 * s * y * steady
        by_z, by_y = scale * p * by_z, scale * (s + 1) * by_y + weight * 2 * s * mean
        cells[FALL, i], cells[SUM, i] = -(whole * p + by_z * z) * over_u, by_z * over_u
        cells[LOG_ALIVE, i], cells[SHARE, i] = -(whole * s + by_y * y) * over_v, by_y * over_v
        cells[LOG_U, i] = scale * by_p - whole * cells[LOG_U, i]
        cells[LOG_V, i] = scale * by_q - whole * cells[LOG_V, i] + weight * 2 * y * mean


@inlined
def _chain(c: tuple[float, ...], z: float) -> tuple[float, float]:
    """Σ c_k z^(k − 1) and Σ c_k z^k / k, from k = 1."""
    slope = c[0] + z * (c[1] + z * (c[2] + z * (c[3] + z * (c[4] + z * (c[5] + z * (c[6] + z * c[7]))))))
    high = c[4] * (1 / 5) + z * (c[5] * (1 / 6) + z * (c[6] * (1 / 7) + z * c[7] * (1 / 8)))
    return slope, z * (c[0] + z * (c[1] * (1 / 2) + z * (c[2] * (1 / 3) + z * (c[3] * (1 / 4) + z * high))))
