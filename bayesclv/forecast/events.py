"""One scenario a draw, as dated events. Every outcome about purchases or money is a sum over these."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Protocol, Self

import numpy as np

from bayesclv.backend.kernels import kernel
from bayesclv.distributions.simulator import Simulator
from bayesclv.forecast.streams import Streams
from bayesclv.special.clock import last_at_most
from bayesclv.special.future import Future
from bayesclv.special.random import uniforms

_FADED = 3.0  # rate × time, at which a discount leaves 5%
_FOLLOWING = 1  # the substream of a customer that says for how long they are followed beyond that


@dataclass(frozen=True)
class Events:
    """Some of the events of a tile of draws and rows. Each field has one entry for each event.

    Attributes:
        draw: Its position among the tile's draws.
        row: Its position among the tile's rows.
        time: From the end of observation, in the fit's unit.
        customer: The random word of its customer, for what all of their events share.
        word: A random word of its own.
        number: Which of the customer's purchases in the window it is, from 1. A first purchase has 0.
        amount: What it adds to the outcome, before discounting.
    """

    draw: np.ndarray
    row: np.ndarray
    time: np.ndarray
    customer: np.ndarray
    word: np.ndarray
    number: np.ndarray
    amount: np.ndarray | float = 1.0

    def times(self, factor: np.ndarray | float) -> Self:
        return replace(self, amount=self.amount * factor)

    def of(self, values: np.ndarray) -> np.ndarray:
        """Each event's entry of an array over (draw, row) or (draw, 1)."""
        return values.take(self.draw if values.shape[1] == 1 else self.draw * values.shape[1] + self.row)

    def discounted(self, rate: float) -> Self:
        """Discounting stops once it leaves 5%. From then on `purchases` thins the customers out at its rate instead,
        which has the same mean and lets a simulation with no horizon end.
        """
        return self.times(np.exp(np.maximum(-rate * self.time, -_FADED))) if rate else self


class Living(Protocol):
    """What is known of some rows at the end of observation."""

    @property
    def alive(self) -> np.ndarray:
        """The probability of still being a customer, over (draw, row)."""

    def of(self, draw: np.ndarray, row: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The simulator's parameters over (entry, field), and the entry of each of some living customers."""


@dataclass(frozen=True)
class Survivors:
    """The `Living`, where all customers of a row have the same parameters.

    Attributes:
        alive: The probability of still being a customer, over (draw, row).
        parameters: The fields of a living customer's process, over (draw, entry, field).
        entry: Each row's place in `parameters`.
    """

    alive: np.ndarray
    parameters: np.ndarray
    entry: np.ndarray

    def of(self, draw: np.ndarray, row: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, entries, fields = self.parameters.shape
        parameters = np.ascontiguousarray(self.parameters, np.float64).reshape(-1, fields)
        return parameters, draw * entries + self.entry.take(row)


class CustomerTime(Protocol):
    """Clocks that differ between customers. Each is given by the positions of their draw and row."""

    def limits(self, draw: np.ndarray, row: np.ndarray, words: np.ndarray, until: np.ndarray | float) -> np.ndarray:
        """The reading up to which each may buy, if followed `until` some time."""

    def times(self, draw: np.ndarray, row: np.ndarray, reading: np.ndarray) -> np.ndarray:
        """The time of each reading."""


def purchases(
    simulator: Simulator,
    survivors: Living,
    future: Future,
    draws: np.ndarray,
    streams: Streams,
    own: CustomerTime | None = None,
) -> Iterator[Events]:
    """The purchases of the rows' customers within the horizon. A longer horizon only adds later ones.

    They run on the future's clock, unless they have their `own`.
    """
    clock = future.clock.in_draws(draws)
    for draw, row, words in streams.chosen(draws, survivors.alive):
        if future.rate * future.horizon > _FADED:
            followed = (_FADED - np.log(uniforms(words, _FOLLOWING))) / future.rate
            until = np.minimum(followed, future.horizon)
            limits = own.limits(draw, row, words, until) if own else clock.read_each(draw, until)
        else:
            limits = own.limits(draw, row, words, future.horizon) if own else future.span(draws).take(draw) + 1e-9
        latest = np.zeros(len(words))
        parameters, entry = survivors.of(draw, row, words)
        for buyer, time, word, number in simulator.purchases(parameters, entry, limits, words):
            at = draw.take(buyer)
            time = own.times(at, row.take(buyer), time) if own else clock.time_of_each(at, time)
            if future.day and _one_a_day(buyer, time, latest, future.day) > future.horizon + 1e-9:
                within = np.flatnonzero(time <= future.horizon + 1e-9)
                buyer, at, time, word, number = (part.take(within) for part in (buyer, at, time, word, number))
            yield Events(at, row.take(buyer), time, words.take(buyer), word, number)


def first_purchases(draws: np.ndarray, streams: Streams) -> Iterator[Events]:
    """An event at time 0 for every customer of the rows."""
    for draw, row, words in streams.chosen(draws, np.ones((len(draws), len(streams.keys)))):
        yield Events(draw, row, np.zeros(len(words)), words, words, np.zeros(len(words)))


def by_row(events: Iterator[Events], shape: tuple[int, int]) -> np.ndarray:
    """The sum of the amounts over (draw, row)."""
    return by_period(events, shape, np.arange(shape[1]), np.zeros(1))[..., 0]


def making(n: int, events: Iterator[Events], draws: int, counts: np.ndarray) -> np.ndarray:
    """How many of each row's `counts` customers make exactly `n` purchases, over (draw, row)."""
    reaching = (replace(some, amount=1.0 * (some.number == n) - (some.number == n + 1)) for some in events)
    return by_row(reaching, (draws, len(counts))) + counts * (n == 0)


def by_period(events: Iterator[Events], shape: tuple[int, int], groups: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The sum of the amounts over (draw, group, period), given each row's group. A period includes its end."""
    return each_by_period([events], shape, groups, starts)[0]


def copies(events: Iterator[Events], number: int) -> list[Iterator[Events]]:
    """As `itertools.tee`, which would keep dozens of batches after all had read them."""
    queues = [deque[Events]() for _ in range(number)]

    def read(own: deque[Events]) -> Iterator[Events]:
        while True:
            if not own:
                if (some := next(events, None)) is None:
                    return
                for queue in queues:
                    queue.append(some)
            yield own.popleft()

    return [read(queue) for queue in queues]


def each_by_period(
    scenarios: Sequence[Iterator[Events]], shape: tuple[int, int], groups: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """`by_period` of each scenario. They are read in step, so copies of one need not keep its events."""
    sums = np.zeros((len(scenarios), *shape, len(starts)))
    for batches in zip_longest(*scenarios):
        for own, some in zip(sums, batches, strict=True):
            if some is not None:
                amounts = some.amount if np.ndim(some.amount) else np.full(len(some.time), some.amount)
                _add(own, some.draw, some.row, some.time, amounts, groups, starts + 1e-9)
    return sums


@partial(kernel, allocates=False)
def _add(
    sums: np.ndarray,
    draw: np.ndarray,
    row: np.ndarray,
    time: np.ndarray,
    amounts: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
) -> None:
    for i in range(len(time)):
        group = np.uint64(groups[np.uint64(row[i])])
        sums[np.uint64(draw[i]), group, last_at_most(starts, time[i])] += amounts[i]


@partial(kernel, allocates=False)
def _one_a_day(buyer: np.ndarray, time: np.ndarray, latest: np.ndarray, day: float) -> float:
    """A log's purchases are days, so one that falls on a day already taken is moved to the next that is free.

    `latest` is each buyer's last day so far. Returns the greatest time.
    """
    greatest = 0.0
    for i in range(len(time)):
        own = np.uint64(buyer[i])
        time[i] = max(time[i], (latest[own] + 1e-6) * day)
        latest[own], greatest = np.ceil(time[i] * (1 / day)), max(greatest, time[i])
    return greatest
