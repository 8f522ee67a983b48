"""From a ladder's parameters to the kinds of customer among some rows. It serves fitting and scoring alike."""

import numpy as np
from scipy.special import gammaincc

from bayesclv.backend.arrays import Array
from bayesclv.data.rows import Columns, distinct
from bayesclv.data.units import conversion
from bayesclv.distributions.ladder import Ladder
from bayesclv.effects.late_start import LOG_AGE
from bayesclv.effects.structure import Parameters, Profiles, as_they_are
from bayesclv.inference.graph import Data
from bayesclv.special.ladder.rungs import HALVES, KINDS, RATES, RETURN_RATE, SHAPES


def in_days(parameters: Parameters, days_per_unit: Array) -> Ladder:
    """The ladder of a model's parameters, whose pace is per unit of time."""
    return Ladder(**{"nonbuyer_share": np.zeros(())} | parameters | {"pace": parameters["pace"] / days_per_unit})


class Entrants:
    """The groups of rows that start alike: those of one profile who were first seen at about the same age of the log.

    Attributes:
        index: Each row's group.
    """

    def __init__(self, columns: Columns, profiles: Profiles, unit: str | None, data: Data = as_they_are) -> None:
        ages = columns.get(LOG_AGE, np.zeros(len(profiles.index)))
        first, self.index = distinct([profiles.index, ages])
        self._pick, self._ones = (
            profiles.picker(first, data, "entrant"),
            data("entrants", np.ones((len(first), HALVES, KINDS))),
        )
        age = np.broadcast_to(ages[first, None] + 1, (len(first), KINDS))
        self._outlasting = data("outlasting", gammaincc(SHAPES, RATES * age))
        self._lapse_outlasting = data("lapse_outlasting", np.exp(-RETURN_RATE * age))
        self._days_per_unit = data("days_per_unit", np.array(conversion(unit, "day")))

    def tables(self, parameters: Parameters, old_customers: Array) -> tuple[Array, Array, Array]:
        """The shares and the chances of leaving over (..., group, half, kind), and the chances of a lapse."""
        ladder = in_days(self._pick(parameters), self._days_per_unit)
        shares = ladder.shares_in_log(old_customers, self._outlasting, self._lapse_outlasting)
        return shares, ladder.dropouts() * self._ones, ladder.lapses()
