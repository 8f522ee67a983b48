"""Whether a sampler's run can be trusted, in plain words."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesclv.records import Record

FEWEST_EFFECTIVE = 400
UNTRUSTED = "This fit should not be trusted yet"


@dataclass(frozen=True)
class Diagnostics(Record):
    """The worst figures over all of a posterior's parameters, and the effective draws that were `needed`."""

    divergences: int
    rhat: float
    ess: float
    needed: int = FEWEST_EFFECTIVE

    @classmethod
    def of(cls, posterior: dict[str, np.ndarray], diverging: np.ndarray, needed: int = FEWEST_EFFECTIVE) -> Self:
        values = np.concatenate([draws.reshape(*draws.shape[:2], -1) for draws in posterior.values()], axis=2)
        ess, rhat = mixing(values)
        return cls(int(diverging.sum()), float(rhat.max()), float(ess.min()), needed)

    @property
    def problems(self) -> list[str]:
        # By chance alone, R-hat exceeds 1 in inverse proportion to the effective draws. This is 1.01 for 400 of them.
        found, largest_rhat = [], 1 + 4 / self.needed
        if self.divergences:
            found.append(f"{self.divergences:,} of its steps diverged, so it may have missed part of the posterior")
        if not self.rhat < largest_rhat:
            found.append(f"its chains disagree (R-hat is {self.rhat:.3f}, and should be under {largest_rhat:.3g})")
        if not self.ess >= self.needed:
            found.append(f"its draws are worth only {self.ess:,.0f} independent ones, of the {self.needed} needed")
        return found

    def __str__(self) -> str:
        if self.problems:
            return (
                f"{UNTRUSTED}: {', and '.join(self.problems)}. "
                "Fit again with more draws, or with tighter priors or a simpler model if the data are few."
            )
        figures = f"no divergences, R-hat {self.rhat:.3f}, {self.ess:,.0f} effective draws"
        if replace(self, needed=FEWEST_EFFECTIVE).problems:
            return (
                f"The run is short, and shows no fault for its length: {figures}. "
                f"Raise draws= for the usual standard of R-hat under 1.01 and {FEWEST_EFFECTIVE} effective draws."
            )
        return f"The sampler is healthy: {figures}."


def mixing(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bulk ESS and R-hat of each parameter, from values over (chain, draw, parameter)."""
    from arviz_stats.base import array_stats

    chains = np.moveaxis(values, 2, 0)
    if chains.shape[2] < 8:
        return np.zeros(len(chains)), np.full(len(chains), np.inf)
    if chains.shape[1] == 1:  # R-hat needs two chains, and one chain's halves serve
        half = chains.shape[2] // 2
        chains = chains[:, 0, : 2 * half].reshape(-1, 2, half)
    ess, rhat = np.full(len(chains), float(chains[0].size)), np.ones(len(chains))
    varies = np.ptp(chains, axis=(1, 2)) > 0  # some parameters are fixed by their table, such as a lone month's level
    if not varies.any():
        return 0 * ess, np.inf * rhat
    ess[varies], rhat[varies] = array_stats.ess(chains[varies]), array_stats.rhat(chains[varies])
    return ess, rhat
