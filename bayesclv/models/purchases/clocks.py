"""The customers' clock: time as they act on it, which calendar effects make run faster or slower."""

from dataclasses import dataclass

import numpy as np

from bayesclv.special.arrays import Array


@dataclass(frozen=True)
class Clock:
    """A piecewise linear clock in some draws. Its first piece also runs backwards, and its last has no end.

    Attributes:
        knots: The time at which each piece starts.
        readings: The clock at each knot, over (draw, piece).
        speeds: Over (draw, piece).
    """

    knots: np.ndarray
    readings: np.ndarray
    speeds: np.ndarray

    @classmethod
    def running_at(cls, knots: np.ndarray, speeds: np.ndarray) -> "Clock":
        """A clock that reads 0 at its first knot."""
        readings = np.zeros(speeds.shape)
        np.cumsum(speeds[:, :-1] * np.diff(knots), axis=1, out=readings[:, 1:])
        return cls(knots, readings, np.ascontiguousarray(speeds))

    def read(self, time: Array) -> np.ndarray:
        """The reading at one time, at a vector of times, or at times over (draw, entry)."""
        if len(self.knots) == 1:
            return (time - self.knots[0]) * self.speeds
        piece = np.maximum(np.searchsorted(self.knots, time, side="right") - 1, 0)
        at = piece + np.arange(0, self.speeds.size, len(self.knots))[:, None]
        return self.readings.take(at) + (time - self.knots.take(piece)) * self.speeds.take(at)


class Clocks:
    """The clock of each draw. Without calendar effects it is the calendar's own."""

    def ahead(self, draws: np.ndarray) -> Clock:
        """From the end of observation on, in the fit's unit."""
        return Clock.running_at(np.zeros(1), np.ones((len(draws), 1)))

    def on_days(self, draws: np.ndarray, days: np.ndarray) -> np.ndarray:
        """The readings at the end of some past days, over (draw, day). Only their differences have a meaning."""
        raise NotImplementedError
