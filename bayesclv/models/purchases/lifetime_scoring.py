"""The formulas of the Pareto/NBD and the GGompertz/NBD, where purchases and dropout run on different clocks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from bayesclv.backend.arrays import take
from bayesclv.data.rows import distinct
from bayesclv.distributions.pareto_nbd import ParetoNBDProcess
from bayesclv.distributions.purchases import PurchaseProcess, log_negative_binomial
from bayesclv.distributions.rng import ArrayRNG
from bayesclv.models.purchases.clock_scoring import OwnClockScorer, OwnTime
from bayesclv.models.purchases.outlook import LONGEST, Grid, Outlook, TwoClocks
from bayesclv.models.purchases.past import State
from bayesclv.special.ragged import power_sums
from bayesclv.special.random import uniforms
from bayesclv.special.rising import log_rising

_LIFETIME = 17  # the substream of a customer that says when they leave
_STEPS = 64  # into which the time since the last purchase is cut, to draw when a customer left


@dataclass(frozen=True)
class Lifetimes(OwnTime):
    """Customers whose rate of leaving is Gamma(s, beta), each over (draw, entry), given each row's `entry`."""

    s: np.ndarray
    beta: np.ndarray
    entry: np.ndarray

    def leaving(self, draw: np.ndarray, row: np.ndarray, words: np.ndarray) -> np.ndarray:
        return self.day_at(draw, row, -np.log(uniforms(words, _LIFETIME)))

    def day_at(self, draw: np.ndarray, row: np.ndarray, hazard: np.ndarray) -> np.ndarray:
        """The day by which minus the log of survival has reached `hazard`."""
        s, beta = (values[draw, self.entry.take(row)] for values in (self.s, self.beta))
        return self.clocks.day_of_dropout(draw, self.clocks.tracks.index.take(row), beta * np.expm1(hazard / s))


class LifetimeScorer(OwnClockScorer):
    """Means and probabilities are integrals over the time of leaving. A simulation draws that time first."""

    def _simulated(self, survivor: PurchaseProcess, clocks: TwoClocks) -> tuple[PurchaseProcess, Lifetimes]:
        _, _, s, beta = self._fields(survivor)
        immortal = replace(survivor, beta=np.full((1, 1), np.inf))  # type: ignore[call-arg]
        return immortal, Lifetimes(clocks, s, beta, self._histories.now.index)

    def _size(self, outlook: Outlook, n: int | None) -> int:
        return max(self._past_size, len(self._grid(outlook, n or 0).day))

    def _mean(self, process: PurchaseProcess, clocks: TwoClocks, track: np.ndarray) -> np.ndarray:
        """The mean rate times ∫ survival, discounted, along the purchase clock."""
        (r, alpha, s, beta), grid = self._fields(process), self._grid(clocks.outlook, 0)
        nodes = [grid.weight * clocks.purchase_speed(grid.piece, grid.day), clocks.dropout(grid.piece, grid.day)]
        kinds, kind = self._lifetime_kinds
        lived = take(power_sums(grid.first, track[kinds], np.array(nodes), take(np.array([beta, s]), kinds), 0.0), kind)
        if np.isinf(clocks.outlook.end).any() and not self._grows:
            far = clocks.ends[0][track], clocks.tracks.origin[track] + LONGEST
            base, ratio = beta + clocks.dropout(*far), clocks.purchase_speed(*far) / clocks.dropout_speed(*far)
            lived += ratio * base * (base / beta) ** -s / np.maximum(s - 1, 0)
        return r / alpha * lived

    def _chance(self, process: PurchaseProcess, clocks: TwoClocks, track: np.ndarray, n: int) -> np.ndarray:
        (r, alpha, s, beta), grid = self._fields(process), self._grid(clocks.outlook, n)
        at = grid.piece, grid.day
        nodes = np.array([grid.weight * clocks.dropout_speed(*at), clocks.dropout(*at), clocks.purchase(*at)])
        constant = log_rising(r, float(n)) - gammaln(n + 1) + np.log(s / beta)
        left = power_sums(grid.first, track, nodes, np.array([beta, s + 1, alpha, r + n, constant]), float(n))
        bought, lived = (take(clock(*clocks.ends), track) for clock in (clocks.purchase, clocks.dropout))
        return left + np.exp(log_negative_binomial(n, r)(bought / alpha) - s * np.log1p(lived / beta))

    def _surviving(self, process: PurchaseProcess, clocks: TwoClocks, track: np.ndarray) -> np.ndarray:
        _, _, s, beta = self._fields(process)
        return np.exp(-s * np.log1p(take(clocks.dropout(*clocks.ends), track) / beta))

    def _frequencies(self, draws: np.ndarray, state: State, rng: ArrayRNG, rows: np.ndarray) -> np.ndarray:
        now, clocks = self._histories.now, self._clocks(self._observed, draws, state)
        immortal, lifetimes = self._simulated(now.process(state), clocks)
        draw, row = (values.ravel() for values in np.meshgrid(np.arange(len(draws)), rows, indexing="ij"))
        track = clocks.tracks.index[row]
        day = np.minimum(lifetimes.day_at(draw, row, rng.exponential().ravel()), clocks.tracks.end[track])
        span = np.maximum(clocks.purchase_of_each(draw, track, day), 0).reshape(len(draws), -1)
        return next(immortal.of(now.index[rows]).draw_history(rng, span))

    def _fates(
        self, draws: np.ndarray, state: State, rows: np.ndarray, rng: ArrayRNG, level: np.ndarray
    ) -> tuple[PurchaseProcess, PurchaseProcess]:
        """The time of leaving is one of some steps from the last purchase on, drawn by its share of the integral."""
        now, clocks = self._histories.now, self._clocks(self._observed, draws, state)
        r, alpha, s, beta = (take(values, now.index[rows]) for values in self._fields(now.process(state)))
        r, last, track = r + now.x[now.index[rows]], self._columns["last_day"][rows], clocks.tracks.index[rows]
        silent = clocks.tracks.end[track] - last

        def bases(share: float) -> tuple[np.ndarray, np.ndarray]:
            day = last + np.expm1(share * np.log1p(20 * silent)) / 20
            piece = clocks.tracks.piece(track, day)
            return alpha + clocks.purchase(piece, day), beta + clocks.dropout(piece, day)

        start = before = left = bases(0)
        total = np.zeros(level.shape)
        for step in range(_STEPS):
            middle, after = bases((step + 0.5) / _STEPS), bases((step + 1) / _STEPS)
            share = (
                (middle[0] / start[0]) ** -r
                * (before[1] / start[1]) ** -s
                * -np.expm1(s * np.log(before[1] / after[1]))
            )
            total += share
            is_chosen = rng.uniform() * total < share
            left, before = (np.where(is_chosen, middle[0], left[0]), np.where(is_chosen, middle[1], left[1])), after
        return ParetoNBDProcess(r, before[0], s, before[1]), ParetoNBDProcess(r, left[0], s + 1, left[1])

    def _grid(self, outlook: Outlook, n: int) -> Grid:
        """Survival can drop sharply if its hazard grows, and the chance of many purchases peaks sharply."""
        return outlook.grid(min(2 ** (0.25 if self._grows else 1), np.exp(1.2 / np.sqrt(n + 1))))

    def _fields(self, process: PurchaseProcess) -> list[np.ndarray]:
        """r, alpha, s and beta over (draw, entry of `now`)."""
        return list(np.broadcast_arrays(*list(vars(process).values())[:4], self._histories.now.x)[:4])

    @property
    def _grows(self) -> bool:
        return "growth" in self._model.parameters

    @cached_property
    def _lifetime_kinds(self) -> tuple[np.ndarray, np.ndarray]:
        """Entries that differ only in frequency have one chance of living on."""
        assert self._histories.clock
        rows = self._histories.now.rows
        return distinct([self._profiles.index[rows], self._histories.clock.index[rows]])

    @cached_property
    def _observed(self) -> Outlook:
        return self._outlook("first_day", 0.0, 0.0, ahead=False)
