"""A ladder fit's formulas for one chunk of customers, from their frequency, recency and T alone."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, logit

from bayesclv.data.rows import Columns, distinct
from bayesclv.data.units import conversion
from bayesclv.distributions.ladder import Ladder, step
from bayesclv.effects.covariates import Covariates
from bayesclv.forecast import events
from bayesclv.forecast.streams import Streams
from bayesclv.models.ladder.kinds import Entrants, in_days
from bayesclv.models.ladder.standing import Standing
from bayesclv.special.clock import STEADY, Clock
from bayesclv.special.future import Future
from bayesclv.special.ladder.counts import counts, log_span_density
from bayesclv.special.ladder.rungs import FIRST_PHASES, HALVES, KINDS, NEVER, PHASE_KINDS
from bayesclv.special.ladder.standing import after_purchases

if TYPE_CHECKING:
    from bayesclv.models.ladder.fit import LadderFit

_MOST_GAPS = 256  # so many fix the rung, and more are scaled down to them
_STEP = 1 / 64  # between the nodes of a log or a logit on which a costly function is interpolated
_TABLE = 1 << 13  # draws × places at a time, so that the tables over kinds stay in cache
_NODES = 32  # about those of a discount's rule
_BEND = 7.0  # days, the soonest that a discounted count is taken to bend


class LadderScorer:
    """The `PurchaseScorer` of a ladder. With calendar effects, `past` is the customers' clock by day.

    The chunks of one question may share `counted`, which keeps each phase's mean purchases by the block of draws.
    """

    def __init__(
        self,
        fit: "LadderFit",
        past: Clock | None,
        future: Future,
        seed: int,
        columns: Columns,
        counted: dict[bytes, np.ndarray] | None = None,
    ) -> None:
        self._fit, self._past, self._future, self._seed, self._columns = fit, past, future, seed, columns
        self._days, profiles = conversion(fit.unit, "day"), fit.structure.profiles(columns)
        self._parameters, self._entrants = fit.parameters(profiles, seed), Entrants(columns, profiles, fit.unit)
        # Only dropout changes the future of a kind, so the tables of silences need no other profiles.
        self._profile = profiles.index * ("dropout" in profiles.varying)
        self._counted = None if "dropout" in profiles.varying else counted
        self._x = np.minimum(columns["frequency"], _MOST_GAPS)
        self._starts = distinct([self._entrants.index, self._x])
        silent = [columns["last_day"], columns["end_day"]] if past else [columns["T"] - columns["recency"]]
        self._silences = distinct([self._profile, *silent])

    def tables(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each row's group, the shares and chances of leaving over (draw, group, half, kind), and of a lapse."""
        shares, dropouts, lapses = self._entrants.tables(self._parameters(draws), self._fit.old_customers(draws))
        return self._entrants.index, shares, dropouts, np.ascontiguousarray(lapses[:, 0])

    def log_likelihood(self, draws: np.ndarray) -> np.ndarray:
        raise ValueError("The ladder's likelihood needs the days of all purchases. Use fit.log_likelihood with log=.")

    def p_alive(self, draws: np.ndarray) -> np.ndarray:
        return np.minimum(self._joined(draws, lambda some: self._standing(some).alive), 1)

    def p_alive_later(self, draws: np.ndarray) -> np.ndarray:
        def staying(some: np.ndarray) -> np.ndarray:  # each purchase brings one chance to leave
            purchases = self._ahead(some, self._future.span(some), None)[:, 0]
            return 1 - self._ladder(some).dropouts()[..., PHASE_KINDS] * purchases

        return np.clip(self._mean(draws, staying), 0, 1)

    def purchases(self, draws: np.ndarray) -> np.ndarray:
        def discounted(some: np.ndarray) -> np.ndarray:
            counted = {} if self._counted is None else self._counted
            if (key := some.tobytes()) not in counted:
                readings, weights = self._future.shared_rule(some, _BEND / self._days)
                counted[key] = np.einsum("nd,dn...->d...", weights, self._ahead(some, readings.T, None))
            return counted[key]

        return np.minimum(self._mean(draws, discounted), self._future.most_purchases)

    def probability(self, draws: np.ndarray, n: int) -> np.ndarray:
        def chances(some: np.ndarray) -> np.ndarray:
            return self._ahead(some, self._future.span(some), n)[:, 0] - (n == 0)

        return np.clip(self._mean(draws, chances) + (n == 0), 0, 1)

    def events(self, draws: np.ndarray, streams: Streams) -> Iterator[events.Events]:
        for block in self._blocks(draws):
            for some in events.purchases(step, self._standing(draws[block]), self._future, draws[block], streams):
                yield replace(some, draw=some.draw + block.start)

    def replicates(self, draws: np.ndarray, streams: Streams) -> np.ndarray:
        def frequencies(some: np.ndarray) -> np.ndarray:
            standing, ages = self._newcomers._standing(some), self._ages(some)

            def simulate(generator: np.random.Generator, rows: np.ndarray) -> np.ndarray:
                draw, row, words = _everyone(generator, len(some), rows)
                T = np.where(generator.random(len(words)) < standing.alive[draw, row], ages[draw, row], -1.0)
                parameters = list(standing.of(draw, row, words)[0].T)
                return step.history(parameters, T, generator.random(len(T)), recency=False).reshape(len(some), -1)

            return streams.each(some, simulate)

        return self._joined(draws, frequencies)

    def as_if_new(self, draws: np.ndarray, n: int | None) -> np.ndarray:
        def answer(some: np.ndarray) -> np.ndarray:
            group, shares, dropouts, lapses = self.tables(some)
            times = (self._ages(some) + self._future.span(some)) * self._days
            draw, group = (part.ravel() for part in np.broadcast_arrays(np.arange(len(some))[:, None], group))

            def at(cases: np.ndarray, nodes: np.ndarray) -> np.ndarray:
                own = draw[cases], group[cases]
                staying, lapse = 1 - dropouts[own], lapses[own[0], None]
                found = counts(staying, lapse, np.expm1(nodes)[:, None], n) - (n == 0)
                mixed = lapse * found[..., :KINDS] + (1 - lapse) * found[..., FIRST_PHASES : FIRST_PHASES + KINDS]
                return (shares[own] * staying * mixed).sum(axis=(1, 2))[:, None] + (n == 0)

            return _interpolated(at, [draw, group], np.log1p(times).ravel()).reshape(times.shape)

        return self._joined(draws, answer)

    def trait_mean(self, draws: np.ndarray, trait: str) -> np.ndarray:
        return self._joined(draws, lambda some: self._standing(some).trait_mean(trait))

    def trait_draws(self, draws: np.ndarray, streams: Streams, trait: str) -> np.ndarray:
        def sums(some: np.ndarray) -> np.ndarray:
            standing = self._standing(some)

            def simulate(generator: np.random.Generator, rows: np.ndarray) -> np.ndarray:
                return standing.trait_draws(trait, *_everyone(generator, len(some), rows)).reshape(len(some), -1)

            return streams.each(some, simulate)

        return self._joined(draws, sums)

    @cached_property
    def _newcomers(self) -> "LadderScorer":
        blank = dict.fromkeys(["frequency", "recency", "T"], np.zeros(len(self._x)))
        return LadderScorer(self._fit, None, self._future, self._seed, self._columns | blank)

    @cached_property
    def _evidence(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """How well each kind explains each distinct frequency and recency, and the rows' `places` and their `order`.

        This is the one costly step. It is taken once, at the posterior means of the clock and the chances of a lapse.
        """
        columns, past, x = self._columns, self._past, self._x
        spans = columns["recency"]
        if past:
            clock = Clock(past.knots, past.readings.mean(axis=0)[None], past.speeds.mean(axis=0)[None])
            spans = (clock.read(columns["last_day"]) - clock.read(columns["first_day"]))[0]
        spans = np.maximum(spans * self._days * x / np.maximum(columns["frequency"], 1), 1e-3)
        first, index = distinct([x, spans])
        logs, gaps = np.zeros((len(first), KINDS)), x[first].astype(np.int64)
        some = np.flatnonzero(gaps)

        def at(cases: np.ndarray, nodes: np.ndarray) -> np.ndarray:
            return _span_densities(gaps[some[cases]].tobytes(), nodes.tobytes(), self._fit.mean_lapses.tobytes())

        if some.size:
            logs[some, :NEVER], logs[some, NEVER] = _interpolated(at, [gaps[some]], np.log(spans[first[some]])), -np.inf
        evidence = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -250))
        evidence[some, NEVER] = 0
        start, silence = self._starts[1], self._silences[1]
        order = np.lexsort([index, start, silence])
        return evidence, np.column_stack([start, index, silence]), order, evidence[index[order]]

    def _standing(self, draws: np.ndarray) -> Standing:
        group, shares, dropouts, lapses = self.tables(draws)
        start, silent = self._starts[0], self._silences[0]
        staying, gone = after_purchases(shares, dropouts, np.log1p(-dropouts), group[start], 1.0 * self._x[start])
        dropouts = np.ascontiguousarray(self._ladder(draws).dropouts())
        silence, profile = self._silence(draws, silent) * self._days, self._profile[silent]
        return Standing(staying, gone, *self._evidence, silence, profile, dropouts, lapses, self._days)

    def _mean(self, draws: np.ndarray, values: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Over (draw, row), the mean of `values` over (draw, profile, half, phase), with 0 for those who have left."""
        parts = []
        for block in self._blocks(draws, 4 * HALVES * _NODES * (self._profile.max() + 1)):
            table = values(some := draws[block])
            parts += [self._standing(some[own]).mean(table[own]) for own in self._blocks(some)]
        return np.concatenate(parts)

    def _ahead(self, draws: np.ndarray, times: np.ndarray, n: int | None) -> np.ndarray:
        """`counts` at times over (draw, node), answered over (draw, node, profile, half, phase)."""
        ladder, shape = self._ladder(draws), (*times.shape, self._profile.max() + 1)
        draw, node, profile = np.indices(shape).reshape(3, -1)
        flat = Ladder(*(one[draw, profile % one.shape[1]] if one.ndim else one for one in vars(ladder).values()))

        def at(cases: np.ndarray, logits: np.ndarray) -> np.ndarray:
            own = replace(flat.of(cases), dropout=expit(logits))
            spans = times[draw[cases], node[cases], None] * self._days
            return counts(1 - own.dropouts(), own.lapses()[..., None, :], spans, n).reshape(len(cases), -1)

        logits = logit(flat.dropout).clip(-30, 30)
        if self._fit.structure.find(Covariates, "dropout") is None:
            return at(np.arange(len(draw)), logits).reshape(*shape, HALVES, -1)
        return _interpolated(at, [draw, node, flat.dropout_slope], logits).reshape(*shape, HALVES, -1)

    def _ladder(self, draws: np.ndarray) -> Ladder:
        return in_days(self._parameters(draws), self._days)

    def _silence(self, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The time on the customers' clock since some rows' last purchases, over (draw, row)."""
        if self._past:
            clock = self._past.in_draws(draws)
            return clock.read(self._columns["end_day"][rows]) - clock.read(self._columns["last_day"][rows])
        return np.tile((self._columns["T"] - self._columns["recency"])[rows], (len(draws), 1))

    def _ages(self, draws: np.ndarray) -> np.ndarray:
        """The same since every row's first purchase."""
        if self._past:
            clock = self._past.in_draws(draws)
            return clock.read(self._columns["end_day"]) - clock.read(self._columns["first_day"])
        return np.tile(self._columns["T"], (len(draws), 1))

    def _blocks(self, draws: np.ndarray, places: int | None = None) -> list[slice]:
        size = max(_TABLE // (places or len(self._starts[0]) + len(self._silences[0])), 1)
        return [slice(start, start + size) for start in range(0, len(draws), size)]

    def _joined(self, draws: np.ndarray, formula: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return np.concatenate([formula(draws[block]) for block in self._blocks(draws)])


class OwnDaysScorer(LadderScorer):
    """For simulating a log: its events follow each row from its own `end_day`, on the `past` clock."""

    def events(self, draws: np.ndarray, streams: Streams) -> Iterator[events.Events]:
        assert self._past
        clock, start = self._past.in_draws(draws), self._columns["end_day"]
        readings = clock.read(start)
        longest = Future((clock.read(start + self._future.horizon * self._days) - readings).max(), 0.0, STEADY)
        for some in LadderScorer(self._fit, None, longest, self._seed, self._columns).events(draws, streams):
            days = clock.time_of_each(some.draw, readings[some.draw, some.row] + some.time)
            yield replace(some, time=(days - start[some.row]) / self._days)


@lru_cache(maxsize=4)
def _span_densities(gaps: bytes, log_spans: bytes, lapses: bytes) -> np.ndarray:
    """`log_span_density` from its arrays' bytes. It is kept, since every question about a table needs the same."""
    arrays = np.frombuffer(gaps, np.int64).copy(), np.exp(np.frombuffer(log_spans)), np.frombuffer(lapses).copy()
    return log_span_density(*arrays)[:, :NEVER]


def _everyone(generator: np.random.Generator, draws: int, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """The draw, the row and a random word of every customer of some rows in each draw."""
    words = generator.integers(2**64, size=draws * len(rows), dtype=np.uint64)
    return np.repeat(np.arange(draws), len(rows)), np.tile(rows, draws), words


def _interpolated(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], keys: list[np.ndarray], points: np.ndarray
) -> np.ndarray:
    """`function(cases, points)` over (case, value), from a fixed grid of points that cases with equal `keys` share."""
    below, size = np.floor(points / _STEP), len(points)
    nodes = np.r_[below, below + 1]
    first, index = distinct([*(np.tile(key, 2) for key in keys), nodes])
    values = function(first % size, nodes[first] * _STEP)
    low, high = values[index[:size]], values[index[size:]]
    return low + (points / _STEP - below)[:, None] * (high - low)
