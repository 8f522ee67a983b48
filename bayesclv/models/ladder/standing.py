"""What some draws of a ladder say of each row's kind and phase at the end of observation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesclv.special.ladder.rungs import PACES, PHASES
from bayesclv.special.ladder.standing import averages, pick_kinds, resume, silences


@dataclass(frozen=True)
class Standing:
    """The tables of `special.ladder.standing`, and the `days` in the fit's unit."""

    staying: np.ndarray
    gone: np.ndarray
    evidence: np.ndarray
    places: np.ndarray
    order: np.ndarray
    ordered_evidence: np.ndarray
    silence: np.ndarray
    profile: np.ndarray
    dropouts: np.ndarray
    lapses: np.ndarray
    days: float

    @cached_property
    def waiting(self) -> np.ndarray:
        return silences(self.silence, self.profile, self.lapses, self._ones)[0]

    @cached_property
    def alive(self) -> np.ndarray:
        """The probability of being alive, over (draw, row)."""
        return self._average(self.waiting, self.waiting, self.waiting)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over (draw, row), the mean of `values` over (draw, profile, half, phase), with 0 for those who have left."""
        tables = np.concatenate([np.moveaxis(values, 2, 0), self._ones])
        return self._average(*silences(self.silence, self.profile, self.lapses, np.ascontiguousarray(tables)))

    def trait_mean(self, trait: str) -> np.ndarray:
        fickle, loyal = self._left_or_waiting * self._by_silence(self._traits(trait))
        return self._average(fickle, loyal, self.waiting)

    def trait_draws(self, trait: str, draw: np.ndarray, row: np.ndarray, words: np.ndarray) -> np.ndarray:
        half, kind = pick_kinds(self.staying, self.evidence, self.places, *self._left_or_waiting, draw, row, words)
        return self._traits(trait)[draw, self.profile[self.places[row, 2]], half, kind]

    def of(self, draw: np.ndarray, row: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        picked = pick_kinds(self.staying, self.evidence, self.places, self.waiting, self.waiting, draw, row, words)
        tables = self.silence, self.profile, self.dropouts, self.lapses
        return resume(*picked, draw, self.places[row, 2], *tables, self.days, words), np.arange(len(words))

    @property
    def _ones(self) -> np.ndarray:
        return np.ones((1, *self.dropouts.shape[:2], PHASES))

    @cached_property
    def _left_or_waiting(self) -> np.ndarray:
        """What takes the place of `waiting` in each half, to count those who have left too."""
        return self._by_silence(self.dropouts / (1 - self.dropouts)) + self.waiting

    def _by_silence(self, by_profile: np.ndarray) -> np.ndarray:
        """From (draw, profile, half, kind) to (half, draw, place, kind)."""
        return np.ascontiguousarray(np.moveaxis(by_profile[:, self.profile], 2, 0))

    def _traits(self, trait: str) -> np.ndarray:
        return self.dropouts if trait == "dropout" else np.broadcast_to(PACES * self.days, self.dropouts.shape)

    def _average(self, fickle: np.ndarray, loyal: np.ndarray, waiting: np.ndarray) -> np.ndarray:
        tables = self.staying, self.ordered_evidence, self.places, fickle, loyal, self.gone, waiting
        return np.ascontiguousarray(averages(*tables, self.order).T)
