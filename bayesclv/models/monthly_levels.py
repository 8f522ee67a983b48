"""What all customers share each month, on the log scale: a drift that lasts, a swing that fades, and a yearly season.

The drift is a random walk and the swing an AR(1), reflected at the ends of the log. On cosine waves both are then
independent normals. Data fix only the sum of the three, so its waves are what is sampled, each in units of its own
posterior width, and the season as its departure from what that sum implies.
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


def cosine_waves(months: int) -> np.ndarray:
    """Orthonormal waves over (wave, month). The months' average is left out, as other parameters carry it."""
    return dct(np.eye(months), axis=0, norm="ortho")[1:]


def declare_wave_variances(graph: Graph, months: int, typical_drift: float, typical_swing: float) -> Any:
    """The variance that drift and swing give each of the `cosine_waves`."""
    drift = graph.parameter("drift_sd", Prior("LogNormal", mu=np.log(typical_drift), sigma=0.5))
    swing = graph.parameter("swing_sd", Prior("LogNormal", mu=np.log(typical_swing), sigma=0.7))
    persistence = graph.parameter("swing_persistence", Prior("Beta", alpha=2, beta=3))
    cosines = graph.data("wave_cosines", np.cos(np.pi * np.arange(1, months) / months))
    fading = (1 - persistence**2) / (1 + persistence**2 - 2 * persistence * cosines)
    return drift**2 / (2 - 2 * cosines) + swing**2 * fading


def declare_levels(graph: Graph, months: np.ndarray, information: float, *, season: bool) -> Any:
    """The log multiplier of each of some consecutive `months`, averaging 0 over them.

    `information` is roughly the precision that data lend one month. A season needs a month to have come round twice.
    """
    season, waves = season and len(months) > 12, cosine_waves(len(months))
    graph.model.add_coord("month", np.datetime_as_string(months.astype("datetime64[M]")).tolist())
    graph.model.add_coord("wave", range(len(waves) + season * len(_HARMONICS)))
    variances = declare_wave_variances(graph, len(months), typical_drift=0.06, typical_swing=0.08)
    precision, basis = graph.data("wave_information", information), graph.data("waves", waves)
    by_month = graph.within(dims="month")
    if not season:
        stretch = pt.sqrt(1 + variances * precision)
        with graph.model:
            amplitudes = pm.Normal("calendar_waves", 0, stretch, dims="wave") * pt.sqrt(variances) / stretch
        return by_month.report("calendar_level", dot(amplitudes, basis))

    patterns = _HARMONICS[:, months % 12] @ waves.T
    season_sd = graph.parameter("season_sd", Prior("HalfNormal", sigma=0.15))
    widths = 1 / pt.sqrt(1 / (variances + season_sd**2 * graph.data("season_share", (patterns**2).sum(0))) + precision)
    season_widths = 1 / pt.sqrt(dot(1 / variances, graph.data("squared_patterns", patterns.T**2)) + 1 / season_sd**2)
    given = variances, widths, season_sd, season_widths, graph.data("patterns", patterns)
    with graph.model:
        coordinates = pm.CustomDist(
            "calendar_waves",
            *given,
            dist=lambda *arguments: _SeasonalWaves(*arguments[:-1]).draw(),
            logp=lambda value, *arguments: _SeasonalWaves(*arguments).log_density(value),
            signature="(k),(k),(),(h),(h,k)->(w)",
            dims="wave",
        )
    amplitudes, seasonal = _SeasonalWaves(*given).decode(coordinates)
    total, effects = dot(amplitudes, basis), dot(seasonal, graph.data("harmonics", _HARMONICS))
    graph.model.add_coord("month_of_year", _MONTHS_OF_YEAR)
    graph.within(dims="month_of_year").report("season", effects)
    by_month.report("calendar_level", total - effects[graph.data("month_of_year_index", months % 12)])
    return total


@dataclass(frozen=True)
class _SeasonalWaves:
    """The change of variable from the sampler's coordinates to the waves of the sum and the season's patterns."""

    variances: Any
    widths: Any
    season_sd: Any
    season_widths: Any
    patterns: Any

    def decode(self, value: Any) -> tuple[Any, Any]:
        amplitudes = value[: -len(_HARMONICS)] * self.widths
        return amplitudes, self._implied_season(amplitudes) + self.season_widths * value[-len(_HARMONICS) :]

    def log_density(self, value: Any) -> Any:
        amplitudes, seasonal = self.decode(value)
        rest = pm.logp(pm.Normal.dist(dot(seasonal, self.patterns), pt.sqrt(self.variances)), amplitudes)
        season = pm.logp(pm.Normal.dist(0, self.season_sd), seasonal)
        return (rest + pt.log(self.widths)).sum() + (season + pt.log(self.season_widths)).sum()

    def draw(self) -> Any:
        seasonal = pm.Normal.dist(0, self.season_sd, size=len(_HARMONICS))
        amplitudes = pm.Normal.dist(dot(seasonal, self.patterns), pt.sqrt(self.variances))
        departures = (seasonal - self._implied_season(amplitudes)) / self.season_widths
        return pt.concatenate([amplitudes / self.widths, departures])

    def _implied_season(self, amplitudes: Any) -> Any:
        return self.season_widths**2 * dot(amplitudes / self.variances, self.patterns, transposed=True)


def future_levels(posterior: Draws, past: np.ndarray, months: int, seed: int, subject: str) -> np.ndarray:
    """One path per draw of the `months` after `past`, over (draw, month). A longer path starts as a shorter one.

    A Kalman filter tells how much of the last level is swing, and so will fade. Each step of the drift has a mean of 1
    once exponentiated, so that forecasts do not grow with their own uncertainty.
    """
    drift, swing, persistence = (posterior.values[name][:, 0] for name in ("drift_sd", "swing_sd", "swing_persistence"))
    fresh = swing**2 * (1 - persistence**2)
    mean, variance = np.zeros(posterior.size), swing**2
    for change in np.diff(past).T:
        covariance = persistence * (persistence - 1) * variance + fresh
        gain = covariance / ((persistence - 1) ** 2 * variance + fresh + drift**2)
        mean = persistence * mean + gain * (change - (persistence - 1) * mean)
        variance = persistence**2 * variance + fresh - gain * covariance

    rng = stream(seed, subject, "calendar")
    fading = mean + np.sqrt(variance) * rng.normal(size=posterior.size)
    lasting, path = past[:, -1] - fading, np.empty((posterior.size, months))
    for month in range(months):
        lasting = lasting + drift * rng.normal(size=posterior.size) - drift**2 / 2
        fading = persistence * fading + np.sqrt(fresh) * rng.normal(size=posterior.size)
        path[:, month] = lasting + fading
    return path
