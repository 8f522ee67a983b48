"""Whether a fit's probabilities can be believed: the chance of buying at all, and P(alive)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

GONE = 0.1  # a P(alive) under this says that the customer has left
_GROUPS = 10


@dataclass(frozen=True, repr=False)
class Reliability:
    """The forecast chance of buying in a holdout, against who did.

    Nobody sees who is alive, but whoever buys was. So P(alive) is wrong wherever the share who bought exceeds it.

    Attributes:
        groups: For each tenth of the customers, from the least likely to buy to the most: how many `customers` it has,
            their mean `chance` of buying, the share who `bought`, and their mean `p_alive`.
        chance_gap: The mean distance between `chance` and `bought`, over the tenths.
        written_off: How many customers had a P(alive) under 0.1.
        thought_alive: The sum of their P(alive).
        came_back: How many of them bought.
    """

    groups: pd.DataFrame
    chance_gap: float
    written_off: int
    thought_alive: float
    came_back: int

    @classmethod
    def of(cls, chance: np.ndarray, alive: np.ndarray, bought: np.ndarray, count: np.ndarray) -> Self:
        """From each row's figures. Customers with equal chances share a tenth's edge evenly, whatever their order."""
        level = np.unique(chance, return_inverse=True)[1]
        sums = [np.r_[0, np.bincount(level, count * values).cumsum()] for values in (1, chance, bought, alive)]
        edges = np.linspace(0, sums[0][-1], _GROUPS + 1)
        size, *parts = (np.diff(np.interp(edges, sums[0], running)) for running in sums)
        groups = pd.DataFrame(
            {"customers": size} | dict(zip(("chance", "bought", "p_alive"), parts / size, strict=True)),
            pd.RangeIndex(1, _GROUPS + 1, name="tenth"),
        )
        gone, gap = count * (alive < GONE), float((groups["chance"] - groups["bought"]).abs().mean())
        return cls(groups, gap, round(gone.sum()), float(gone @ alive), round(gone @ bought))

    @property
    def undead(self) -> float:
        """How many more of those written off bought than were thought alive, in standard deviations, or 0."""
        return max((self.came_back - self.thought_alive) / math.sqrt(self.thought_alive + 1), 0)

    @property
    def verdict(self) -> str:
        """The check in a sentence or two."""
        gap = f"The chance of buying at all was off by {100 * self.chance_gap:.1f} percentage points on average."
        if not self.written_off:
            return gap
        return (
            f"{gap} Of {self.written_off:,} customers with a P(alive) under {GONE}, the model took about "
            f"{self.thought_alive:,.0f} to be alive, and {self.came_back:,} bought"
            f"{', so P(alive) was too low' if self.undead > 3 else ''}."
        )

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self.groups.round(3).to_string()}"
