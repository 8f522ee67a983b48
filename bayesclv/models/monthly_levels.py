"""What all customers share each month: an AR(1) with inferred scale and persistence, plus a yearly season.

Data fix only the sum of the two, so that is what is sampled: as cosine waves, on which an AR(1) is nearly independent,
each in units of its own posterior width. The season is sampled as its departure from what that sum implies. Both are
changes of variable with their Jacobians, and leave the model exact.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.fft import dct

from bayesclv.forecast.chance import stream
from bayesclv.models.draws import Draws
from bayesclv.models.priors import Graph, Prior
from bayesclv.special.arrays import dot

_ANGLES = 2 * np.pi * np.arange(1, 7)[:, None] * np.arange(12) / 12
_HARMONICS = np.vstack([np.cos(_ANGLES), np.sin(_ANGLES[:5])])  # 11 orthogonal patterns over the year, averaging 0
_HARMONICS /= np.linalg.norm(_HARMONICS, axis=1, keepdims=True)
_MONTHS_OF_YEAR = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]


def declare_levels(graph: Graph, months: np.ndarray, information: float, sd_prior: Prior, *, season: bool) -> Any:
    """The log multiplier of each of some consecutive `months`, averaging 0 over them.

    `information` is roughly the precision that data lend one month. A season needs a month to have come round twice.
    """
    season = season and len(months) > 12
    graph.model.add_coord("month", np.datetime_as_string(months.astype("datetime64[M]")).tolist())
    graph.model.add_coord("wave", range(len(months) + season * len(_HARMONICS)))
    sd = graph.parameter("calendar_sd", sd_prior)
    persistence = graph.parameter("calendar_persistence", Prior("Beta", alpha=3, beta=2))

    number, waves = np.arange(len(months)), dct(np.eye(len(months)), axis=0, norm="ortho")
    cosines = graph.data("wave_cosines", np.cos(np.pi * (number + 0.5) / len(months)))
    power = sd**2 * (1 - persistence**2) / (1 + persistence**2 - 2 * persistence * cosines)
    seasonal = []
    if season:
        patterns = _HARMONICS[:, months % 12]
        season_sd = graph.parameter("season_sd", Prior("HalfNormal", sigma=0.15))
        power = power + season_sd**2 * graph.data("wave_season_share", ((patterns @ waves.T) ** 2).sum(axis=0))
        lags = [
            (patterns**2).sum(axis=1),
            (patterns[:, 1:] * patterns[:, :-1]).sum(axis=1),
            (patterns[:, 1:-1] ** 2).sum(axis=1),
        ]
        precision = (
            graph.data("lag0", lags[0])
            - 2 * persistence * graph.data("lag1", lags[1])
            + persistence**2 * graph.data("lag2", lags[2])
        ) / (sd**2 * (1 - persistence**2))
        seasonal = [season_sd, 1 / pt.sqrt(precision + 1 / season_sd**2), graph.data("patterns", patterns)]
    # The first wave is the months' average, which the likelihood never sees.
    widths = 1 / pt.sqrt(1 / power + graph.data("wave_information", information * (number > 0)))

    given = [sd, persistence, widths, graph.data("waves", waves), *seasonal]
    with graph.model:
        coordinates = pm.CustomDist(
            "calendar_waves",
            *given,
            dist=lambda *arguments: _Coordinates(*arguments[:-1]).draw(),
            logp=lambda value, *arguments: _Coordinates(*arguments).log_density(value),
            signature=f"(),(),(m),(m,m){',(),(h),(h,m)' * season}->(w)",
            dims="wave",
        )
    total, level, amplitudes = _Coordinates(*given).decode(coordinates)
    average = graph.report("calendar_long_run", -total.sum() * graph.data("month_share", 1 / len(months)))
    graph.within(dims="month").report("calendar_level", level + average)
    if season:
        graph.model.add_coord("month_of_year", _MONTHS_OF_YEAR)
        graph.within(dims="month_of_year").report("season", dot(amplitudes, graph.data("harmonics", _HARMONICS)))
    return total + average


@dataclass(frozen=True)
class _Coordinates:
    sd: Any
    persistence: Any
    widths: Any
    waves: Any
    season_sd: Any = None
    season_widths: Any = None
    patterns: Any = None

    def decode(self, value: Any) -> tuple[Any, Any, Any]:
        """Each month's sum of level and season, its level alone, and the amplitude of each seasonal pattern."""
        if self.patterns is None:
            total = dot(value * self.widths, self.waves)
            return total, total, None
        total = dot(value[: -len(_HARMONICS)] * self.widths, self.waves)
        amplitudes = self._implied_season(total) + self.season_widths * value[-len(_HARMONICS) :]
        return total, total - dot(amplitudes, self.patterns), amplitudes

    def log_density(self, value: Any) -> Any:
        (_, level, amplitudes), fresh = self.decode(value), 1 - self.persistence**2
        squares = level[0] ** 2 + ((level[1:] - self.persistence * level[:-1]) ** 2).sum() / fresh
        scales = pt.log(self.widths / (self.sd * pt.sqrt(2 * np.pi * fresh))).sum() + pt.log(fresh) / 2
        density = scales - squares / (2 * self.sd**2)
        if amplitudes is None:
            return density
        return density + (pm.logp(pm.Normal.dist(0, self.season_sd), amplitudes) + pt.log(self.season_widths)).sum()

    def draw(self) -> Any:
        month = pt.arange(self.widths.shape[0])
        shocks = pm.Normal.dist(0, self.sd * pt.switch(month > 0, pt.sqrt(1 - self.persistence**2), 1))
        total = (pt.tril(self.persistence ** abs(month[:, None] - month)) * shocks).sum(axis=1)
        if self.patterns is None:
            return dot(total, self.waves, transposed=True) / self.widths
        amplitudes = pm.Normal.dist(0, self.season_sd, size=len(_HARMONICS))
        total = total + dot(amplitudes, self.patterns)
        departures = (amplitudes - self._implied_season(total)) / self.season_widths
        return pt.concatenate([dot(total, self.waves, transposed=True) / self.widths, departures])

    def _implied_season(self, total: Any) -> Any:
        """Nearly the amplitudes' mean given the sum: their variance times the patterns' match with its innovations."""
        shocks = total[1:] - self.persistence * total[:-1]
        match = dot(shocks, self.patterns[:, 1:], transposed=True) - self.persistence * dot(
            shocks, self.patterns[:, :-1], transposed=True
        )
        return self.season_widths**2 * match / (self.sd**2 * (1 - self.persistence**2))


def continued_levels(posterior: Draws, months_ahead: int, seed: int, subject: str) -> np.ndarray:
    """The fitted levels and then one simulated path per draw, over (draw, month). A longer path starts as a shorter one."""
    names = ("level", "long_run", "sd", "persistence")
    fitted, long_run, sd, persistence = (posterior.values[f"calendar_{name}"] for name in names)
    path = [fitted[:, -1:]]
    for shock in stream(seed, subject, "calendar").normal(size=(months_ahead, posterior.size, 1)):
        path.append(long_run + persistence * (path[-1] - long_run) + sd * np.sqrt(1 - persistence**2) * shock)
    return np.hstack([fitted, *path[1:]])
