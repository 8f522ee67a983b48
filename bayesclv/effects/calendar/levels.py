"""What all customers share in each period, on the log scale: a drift that lasts, a swing that fades, a yearly season,
and for a series that may grow, a damped trend.

The drift is a random walk, the swing an AR(1), and the trend's slope another. Reflected at the ends of the log, all
three are independent normals on cosine waves. Each wave is sampled in units of its own posterior width.
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.fft import dct
from scipy.linalg import helmert

from bayesclv.backend.arrays import dot
from bayesclv.effects.hierarchy import normal_effects
from bayesclv.forecast.streams import stream
from bayesclv.inference.draws import Draws
from bayesclv.inference.graph import Graph
from bayesclv.inference.priors import Prior
from bayesclv.records import Record

DAMPING = 0.9
_NAMES = {1: "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec", 3: "Q1 Q2 Q3 Q4"}
_BUILD_UP = np.array([0, 0, 0, 0, 0, 0, 0, 0, 0.25, 0.5, 1, 1])  # of the holidays' shared effect, by month
_HARMONICS = (1, 0.75)  # the relative sizes of the yearly wave and a half-yearly one
_MEMORY = 24  # months over which the size of past swings is forgotten


@dataclass(frozen=True, kw_only=True)
class Movements(Record):
    """How much a series typically moves, in logs. Each size is the median of a prior, and 0 leaves its part out.

    Attributes:
        drift: The step of the random walk in one period.
        swing: The departure of one period from where the series is heading.
        season: The recurring effect of a month or quarter. Years have none.
        waves: The size of a yearly wave in the season, by which neighbouring months move together.
        holidays: The further recurring effect of November and December, which may build up from September.
        trend: The slope in one period.
        damping: The share of that slope that is left after a month.
        months: The length of a period: 1, 3 or 12.
        drift_spread: The standard deviation of the log of the drift's size.
        swing_spread: The same of the swing's.
        by_volume: Whether the series is a rate whose periods are added up, so that busy ones count for more.
    """

    drift: float
    swing: float
    season: float = 0.0
    waves: float = 0.0
    holidays: float = 0.0
    trend: float = 0.0
    damping: float = DAMPING
    months: int = 1
    drift_spread: float = 0.4
    swing_spread: float = 0.8
    by_volume: bool = False


PURCHASES = Movements(drift=0.032, swing=0.07, season=0.07, waves=0.04, holidays=0.2, by_volume=True)


def cosine_waves(periods: int) -> np.ndarray:
    """Orthonormal waves over (wave, period). The periods' average is left out, as other parameters carry it."""
    return dct(np.eye(periods), axis=0, norm="ortho")[1:]


def declare_wave_variances(
    graph: Graph,
    periods: int,
    typical_drift: float,
    typical_swing: float,
    spreads: tuple[float, float] = (0.5, 0.7),
    brevity: float = 3,
) -> TensorVariable:
    """The variance that drift and swing give each of the `cosine_waves`.

    `spreads` are the standard deviations of the logs of their sizes. The swing's persistence is Beta(2, `brevity`).
    """
    drift = graph.parameter("drift_sd", Prior("LogNormal", mu=np.log(typical_drift), sigma=spreads[0]))
    swing = graph.parameter("swing_sd", Prior("LogNormal", mu=np.log(typical_swing), sigma=spreads[1]))
    graph.warps[drift.name, swing.name] = _from_size_and_ratio
    persistence = graph.parameter("swing_persistence", Prior("Beta", alpha=2, beta=brevity))
    cosines = graph.data("wave_cosines", _cosines(periods))
    return drift**2 / (2 - 2 * cosines) + swing**2 * _spectrum(persistence, cosines)


def _from_size_and_ratio(size: TensorVariable, ratio: TensorVariable) -> tuple[TensorVariable, TensorVariable, float]:
    """The logs of drift and swing. Data fix their joint size but hardly their ratio, which in logs is a bent ridge."""
    swing = size - pt.softplus(-2 * ratio) / 2
    return swing - ratio, swing, 1.0


def declare_levels(
    graph: Graph,
    periods: np.ndarray,
    information: float | np.ndarray,
    *,
    season: bool = True,
    movements: Movements = PURCHASES,
    measured: tuple[TensorVariable, TensorVariable] | None = None,
) -> tuple[TensorVariable, TensorVariable | None]:
    """The level of each of some consecutive `periods`, and the season by period of the year or None. Together they
    average 0 over those periods.

    Periods are counted from January 1970. `information` is roughly the precision that data lend each of them.
    Where the data all but give each period's level plus season, `measured` holds those values and the variance of
    their errors. Both only shape the sampler's coordinates.
    """
    size, waves = len(periods), cosine_waves(len(periods))
    graph.model.add_coord("month", np.datetime_as_string((periods * movements.months).astype("M8[M]")).tolist())
    graph.model.add_coord("wave", range(len(waves)))
    spreads = movements.drift_spread, movements.swing_spread
    variances = declare_wave_variances(graph, size, movements.drift, movements.swing, spreads, 5)
    scatter = max(_scatter(np.log(information + 0.5 * np.ones(size)), 12 // movements.months), movements.swing**2)
    information = max(float(np.mean(information)), 1e-9)
    noise = 1 / information + scatter + movements.drift**2 / (2 - 2 * _cosines(size))

    def declare_patterns(name: str, sd: TensorVariable, patterns: np.ndarray) -> tuple[TensorVariable, TensorVariable]:
        """The sizes of some patterns over (pattern, period), and what they add to each wave."""
        graph.model.add_coord(f"{name}_axis", range(len(patterns)))
        on_waves = patterns @ waves.T
        sizes = normal_effects(graph, name, sd, on_waves**2 @ (1 / noise), f"{name}_axis")
        return sizes, dot(sizes, graph.data(f"{name}_waves", on_waves))

    implied: TensorVariable | float = 0.0
    if movements.trend:
        prior = Prior("LogNormal", mu=np.log(movements.trend), sigma=0.3)
        trend = graph.parameter("trend_sd", prior)
        slope_waves, end_sds, end_patterns = _trend_parts(size, movements.damping**movements.months)
        variances, noise = (
            variances + trend**2 * graph.data("trend_waves", slope_waves),
            noise + movements.trend**2 * slope_waves,
        )
        implied += declare_patterns("end_slopes", trend * graph.data("end_slope_sds", end_sds), end_patterns)[1]
    effects = None
    if season and movements.season and movements.months in _NAMES:
        graph.model.add_coord("month_of_year", _NAMES[movements.months].split())
        contrasts, further = _contrasts(movements)
        of_year = periods % contrasts.shape[1]
        season_sd = graph.parameter("season_sd", Prior("LogNormal", mu=np.log(movements.season), sigma=1))
        sds = pt.sqrt(season_sd**2 + graph.data("further_variances", further))
        sizes, on_waves = declare_patterns("season_contrasts", sds, contrasts[:, of_year])
        effects = graph.within(dims="month_of_year").report("season", dot(sizes, graph.data("contrasts", contrasts)))
        implied += on_waves

    # Where data fix a wave's sum, the sampler moves the sum; where they do not, its departure from the patterns.
    basis = graph.data("waves", waves)
    if measured is None:
        centre, ratio = 0.0, variances * graph.data("wave_information", information)
    else:
        centre, ratio = dot(measured[0], basis.T), variances / measured[1]
    width, held = pt.sqrt(variances / (1 + ratio)), ratio / (1 + ratio)
    with graph.model:
        moved = pm.Normal("calendar_waves", held * (implied - centre) / width, pt.sqrt(1 + ratio), dims="wave")
    total = dot((1 - held) * implied + held * centre + width * moved, basis)
    if effects is not None:
        total = total - effects[graph.data("month_of_year_index", of_year)]
    return graph.within(dims="month").report("calendar_level", total), effects


def future_levels(
    posterior: Draws,
    past: np.ndarray,
    periods: int,
    seed: int,
    subject: str,
    *,
    months: int = 1,
    damping: float = DAMPING,
    volumes: np.ndarray | None = None,
) -> np.ndarray:
    """One path per draw of the `periods` after `past`, over (draw, period). A longer path starts as a shorter one.

    A Kalman filter tells how much of the last level is swing, and so will fade, and what the trend's slope is. Each
    step has a mean of 1 once exponentiated, and so has the doubt about where a trend is heading. So forecasts do not
    grow with their own uncertainty.

    Args:
        posterior: The draws of the sizes that `declare_wave_variances` and `declare_levels` declared.
        past: The levels so far, over (draw, period), without the season.
        periods: How many to simulate.
        seed: Fixes the paths.
        subject: Gives paths that are independent of another subject's.
        months: The length of a period.
        damping: As in `Movements`.
        volumes: For a rate whose periods are added up, the season of each period, past and future, as a multiplier
            over (draw, period). Busy periods then count for more and swing by a smaller share.
    """
    drift, swing, persistence = (posterior.values[name][:, 0] for name in ("drift_sd", "swing_sd", "swing_persistence"))
    trend = posterior.values["trend_sd"][:, 0] if "trend_sd" in posterior else np.zeros(posterior.size)
    damping, seen = damping**months, past.shape[1]
    past, scales = (past, np.ones((1, seen + periods))) if volumes is None else _as_shares(past, volumes, 12 // months)
    fresh, turn = swing**2 * (1 - persistence**2), trend**2 * (1 - damping**2)

    # The swing and the slope, with their variances and covariance.
    fading, slope, fading_var, slope_var, shared = 0 * swing, 0 * swing, swing**2, trend**2, 0 * swing
    for period, change in enumerate(np.diff(past).T, 1):
        scale = scales[:, period]
        loading = persistence * scale - scales[:, period - 1]
        with_fading = persistence * (loading * fading_var + damping * shared) + scale * fresh
        with_slope = damping * (loading * shared + damping * slope_var) + turn
        variance = loading * (loading * fading_var + damping * shared) + with_slope + scale**2 * fresh + drift**2
        surprise = (change - loading * fading - damping * slope) / variance
        fading, slope = persistence * fading + with_fading * surprise, damping * slope + with_slope * surprise
        fading_var = persistence**2 * fading_var + fresh - with_fading**2 / variance
        slope_var = damping**2 * slope_var + turn - with_slope**2 / variance
        shared = persistence * damping * shared - with_fading * with_slope / variance

    rng, turns = stream(seed, subject, "calendar"), stream(seed, subject, "trend")
    normal, linked = rng.normal(size=posterior.size), shared / np.sqrt(fading_var)
    fading = fading + np.sqrt(fading_var) * normal
    slope = slope + linked * normal + np.sqrt(np.maximum(slope_var - linked**2, 0)) * turns.normal(size=posterior.size)
    lasting, path = past[:, -1] - scales[:, seen - 1] * fading, np.empty((posterior.size, periods))
    # The part of the trend that is already under way, and the weight with which a turn of the slope has added up.
    heading, turned, reach = lasting, 0 * swing, 0.0
    for period in range(periods):
        slope, reach = damping * slope, damping * reach + 1
        turned, heading = damping * turned + np.sqrt(turn) * turns.normal(size=posterior.size), heading + slope
        lasting = lasting + slope + turned + drift * rng.normal(size=posterior.size) - (drift**2 + turn * reach**2) / 2
        fading = persistence * fading + np.sqrt(fresh) * rng.normal(size=posterior.size)
        if volumes is None:
            path[:, period] = lasting + fading
        else:
            sd = np.sqrt(np.log1p((scales[:, seen + period] * swing) ** 2))
            path[:, period] = lasting + sd * fading / swing - sd**2 / 2
        if trend.any():
            path[:, period] -= heading.var() / 2
    return path


def _as_shares(past: np.ndarray, volumes: np.ndarray, year: int) -> tuple[np.ndarray, np.ndarray]:
    """The past levels with each swing as a share of its year's level, and the scale of the swing in every period.

    In logs a slack month that all but vanishes is a huge swing, though it hardly changes the year. As shares, weighted
    by volume, the swings add up as purchases do: these are the working values of a quasi-Poisson regression. Small
    swings with no season are left as they were.
    """
    seen = past.shape[1]
    volumes = volumes / volumes[:, :seen].mean(axis=1, keepdims=True)
    since = np.arange(seen)[:, None] - np.clip(np.arange(seen) - year // 2, 0, max(seen - year, 0))
    around = ((since >= 0) & (since < year)) / min(year, seen)  # averages the year around each period
    weights = volumes[:, :seen]
    level = np.log((weights * np.exp(past)) @ around / (weights @ around))
    shares, recency = np.expm1(past - level), np.exp(np.arange(-seen, 0) * 12 / year / _MEMORY)
    as_shares = np.average(weights * shares**2, axis=1, weights=recency)
    in_logs = np.mean((past - past @ around) ** 2, axis=1)
    return level + shares, np.sqrt(((as_shares + 1e-4) / (in_logs + 1e-4))[:, None] / volumes)


def _scatter(logs: np.ndarray, year: int) -> float:
    """Roughly the variance of a period's own swing, from changes that neither a season nor a trend explains."""
    changes = np.diff(logs[year:] - logs[:-year])
    return float(np.median(changes**2) / 0.455 / 4) if len(changes) else 0.0  # 0.455 is a squared normal's median


def _cosines(periods: int) -> np.ndarray:
    return np.cos(np.pi * np.arange(1, periods) / periods)


def _spectrum[Values: (np.ndarray, TensorVariable)](persistence: Values | float, cosines: Values) -> Values:
    """The variance on each wave of an AR(1) whose own variance is 1."""
    return (1 - persistence**2) / (1 + persistence**2 - 2 * persistence * cosines)


def _trend_parts(periods: int, damping: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A damped trend whose slope has a variance of 1, in two independent parts.

    The first has no slope at either end of the log, and is given as its variance on each wave. The second is what the
    sum and the difference of the two end slopes add, as their standard deviations and their patterns over the periods.
    """
    cosines, steps, signs = _cosines(periods), np.arange(1, periods), np.array([[1], [-1]])
    slopes = (damping**steps + signs * damping ** (periods - steps)) / (1 + signs * damping**periods)
    patterns = np.pad(np.cumsum(slopes, axis=1), ((0, 0), (1, 0)))
    return _spectrum(damping, cosines) / (2 - 2 * cosines), np.sqrt((1 + signs[:, 0] * damping**periods) / 2), patterns


def _contrasts(movements: Movements) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal patterns over the year that average 0, and each one's variance beside the periods' own effects.

    That is the holidays', and that of the slow waves by which neighbouring months move together. Without them, a first
    autumn that climbs month after month would be taken for growth. The patterns are those that stay independent.
    """
    month, year = np.arange(12), 12 // movements.months
    lags = 2 * np.pi * (month[:, None] - month) / 12
    waves = sum(size**2 * np.cos(cycles * lags) for cycles, size in enumerate(_HARMONICS, 1))
    holidays = np.outer(_BUILD_UP, _BUILD_UP) + np.diag(_BUILD_UP == 1)
    basis = helmert(year)
    of_months = np.repeat(basis, movements.months, axis=1) / movements.months
    variances, axes = np.linalg.eigh(
        of_months @ (movements.waves**2 * waves + movements.holidays**2 * holidays) @ of_months.T
    )
    return axes.T @ basis, np.maximum(variances, 0)
