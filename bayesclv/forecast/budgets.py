"""How many draws an answer gets. Its cost is rows × draws, and a large base's answers need few."""

import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """So many `simulations`, of one row in one draw, but never outside two numbers of draws."""

    simulations: int
    fewest: int
    most: int = sys.maxsize

    def draws(self, rows: float) -> int:
        return min(max(int(self.simulations // max(rows, 1)), self.fewest), self.most)


FIT = Budget(24_000_000, 1000, 4000)  # in all chains, by default
INTERVALS = Budget(20_000_000, 250)
ROW_STATISTICS = Budget(10_000_000, 250)  # these are averaged over the rows, so each needs fewer than an interval does
HOLDOUT = Budget(20_000_000, 1000)  # enough to say whether a total's interval held
REPORT = Budget(10_000_000, 500, 1000)  # for figures that are rounded
NEXT_PURCHASE = Budget(1_000_000, 32, 200)  # a mean at each of many times
NEWCOMERS = Budget(40_000, 8, 400)  # many kinds of customer mean many customers, whose posterior is narrow
