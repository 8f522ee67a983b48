"""An ensemble's formulas, each of which sends every draw to the member that owns it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayesclv.data.rows import Columns
from bayesclv.forecast.events import Events
from bayesclv.forecast.question import Answers
from bayesclv.forecast.streams import Streams
from bayesclv.models.purchases.forecaster import PurchaseScorer, Scorers


class Members[Member]:
    """Something of each member, and `owners`, which gives the member behind each draw of a chain."""

    def __init__(self, members: Sequence[Member], owners: np.ndarray) -> None:
        self._members, self._owners = members, owners

    def split(self, draws: np.ndarray) -> Iterator[tuple[Member, np.ndarray]]:
        """Each member that owns some of the draws, with their positions."""
        owner = self._owners[draws % len(self._owners)]
        return ((self._members[one], np.flatnonzero(owner == one)) for one in np.unique(owner))

    def mixed(self, draws: np.ndarray, formula: Callable[[Member, np.ndarray], np.ndarray]) -> np.ndarray:
        """`formula(member, its draws)`, joined over (draw, row)."""
        parts = [(own, formula(member, draws[own])) for member, own in self.split(draws)]
        if len(parts) == 1:
            return parts[0][1]
        values = np.empty((len(draws), parts[0][1].shape[1]))
        for own, part in parts:
            values[own] = part
        return values


class MemberScorer(Members[PurchaseScorer]):
    """The `PurchaseScorer` of an ensemble."""

    def __init__(self, scorers: Sequence[Scorers], owners: np.ndarray, columns: Columns) -> None:
        super().__init__([one(columns) for one in scorers], owners)

    def log_likelihood(self, draws: np.ndarray) -> np.ndarray:
        return self.mixed(draws, lambda member, own: member.log_likelihood(own))

    def p_alive(self, draws: np.ndarray) -> np.ndarray:
        return self.mixed(draws, lambda member, own: member.p_alive(own))

    def p_alive_later(self, draws: np.ndarray) -> np.ndarray:
        return self.mixed(draws, lambda member, own: member.p_alive_later(own))

    def purchases(self, draws: np.ndarray) -> np.ndarray:
        return self.mixed(draws, lambda member, own: member.purchases(own))

    def probability(self, draws: np.ndarray, n: int) -> np.ndarray:
        return self.mixed(draws, lambda member, own: member.probability(own, n))

    def events(self, draws: np.ndarray, streams: Streams) -> Iterator[Events]:
        for member, own in self.split(draws):
            for events in member.events(draws[own], streams):
                yield events if len(own) == len(draws) else replace(events, draw=own.take(events.draw))

    def replicates(self, draws: np.ndarray, streams: Streams) -> np.ndarray:
        return self.mixed(draws, lambda member, own: member.replicates(own, streams))

    def as_if_new(self, draws: np.ndarray, n: int | None) -> np.ndarray:
        return self.mixed(draws, lambda member, own: member.as_if_new(own, n))

    def trait_mean(self, draws: np.ndarray, trait: str) -> np.ndarray:
        return self._members[0].trait_mean(draws, trait)

    def trait_draws(self, draws: np.ndarray, streams: Streams, trait: str) -> np.ndarray:
        return self._members[0].trait_draws(draws, streams, trait)


def mixed_answers(answers: Sequence[Callable[[Columns], Answers]], owners: np.ndarray, columns: Columns) -> Answers:
    """The ensemble's answers to a question that each member answers in its own way."""
    members = Members([one(columns) for one in answers], owners)
    return Answers(
        lambda draws: members.mixed(draws, lambda member, own: member.expected(own)),
        lambda draws, streams: members.mixed(draws, lambda member, own: member.outcomes(own, streams)),
    )
