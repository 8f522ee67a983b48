"""The calendar's levels and their projection, against normal distributions written out in full."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr

from bayesclv.effects.calendar.levels import DAMPING, Movements, declare_levels, future_levels
from bayesclv.effects.calendar.years import steadied
from bayesclv.inference.draws import Draws
from bayesclv.inference.graph import Graph

PAST = np.array([0.0, 0.15, 0.1, 0.3, 0.25, 0.45, 0.4, 0.8])
SIZES = {"drift_sd": 0.06, "swing_sd": 0.12, "swing_persistence": 0.4}


def posterior(size, **values):
    return Draws(xr.Dataset({name: (("chain", "draw"), np.full((1, size), one)) for name, one in values.items()}))


def lasting_covariance(periods, drift, trend, damping):
    lags, summed = np.abs(np.subtract.outer(*[np.arange(periods)] * 2)), np.tri(periods)
    return summed @ (drift**2 * np.eye(periods) + trend**2 * damping**lags) @ summed.T


@pytest.mark.parametrize(("trend", "months"), [(0, 1), (0.05, 1), (0.08, 3)])
def test_the_projection_is_the_conditional_normal_with_the_mean_of_what_lasts_held_level(trend, months):
    seen, ahead, size = len(PAST), 6, 200_000
    lasting = lasting_covariance(seen + ahead, 0.06, trend, DAMPING**months)
    swing = 0.12**2 * 0.4 ** np.abs(np.subtract.outer(*[np.arange(seen + ahead)] * 2))
    from_last = np.eye(seen + ahead) - np.eye(seen + ahead)[seen - 1]
    known, wanted = from_last[: seen - 1], from_last[seen:]

    def given_the_past(on_lasting, on_swing):
        shared = (on_lasting @ lasting + on_swing @ swing) @ known.T
        gain = shared @ np.linalg.inv(known @ (lasting + swing) @ known.T)
        whole = on_lasting @ lasting @ on_lasting.T + on_swing @ swing @ on_swing.T
        return PAST[-1] + gain @ (PAST[:-1] - PAST[-1]), whole - gain @ shared.T

    mean, covariance = given_the_past(wanted, wanted)
    lasts = given_the_past(wanted, wanted - np.eye(seen + ahead)[seen:])[1]
    mean -= (np.diag(lasts) if trend else 0.06**2 * np.arange(1, ahead + 1)) / 2

    draws = posterior(size, **SIZES, **({"trend_sd": trend} if trend else {}))
    paths = future_levels(draws, np.tile(PAST, (size, 1)), ahead, 1, "test", months=months)
    np.testing.assert_allclose(paths.mean(axis=0), mean, atol=4 * np.sqrt(covariance.max() / size))
    np.testing.assert_allclose(np.cov(paths.T), covariance, rtol=0.03)


@pytest.mark.parametrize("by_volume", [False, True])
def test_a_longer_path_starts_as_a_shorter_one(by_volume):
    draws, past = posterior(50, **SIZES, trend_sd=0.03), np.tile(PAST, (50, 1))
    volumes = np.tile(1.5 + np.sin(np.arange(28)), (50, 1))
    short, long = (
        future_levels(draws, past, n, 1, "test", volumes=volumes[:, : 8 + n] if by_volume else None) for n in (3, 20)
    )
    np.testing.assert_array_equal(short, long[:, :3])


def test_volumes_change_nothing_for_small_swings_with_no_season():
    draws = posterior(100, drift_sd=0.0006, swing_sd=0.0012, swing_persistence=0.4)
    past = np.tile(PAST / 100, (100, 1))
    plain, weighted = (future_levels(draws, past, 6, 1, "test", volumes=v) for v in (None, np.full((100, 14), 3.0)))
    np.testing.assert_allclose(weighted, plain, atol=0.1 * plain.std())


def test_slack_months_that_swing_wildly_neither_shift_nor_widen_a_steady_year():
    rng, season = np.random.default_rng(1), np.tile([0.1, 0.1, 1, 1, 1, 0.1, 0.1, 0.1, 1, 1, 2, 8], 9)
    bought = rng.gamma(10 * season, 0.1)  # a year's total has a standard deviation of 8%
    past = np.log(bought / season)[:96]
    draws = posterior(20_000, drift_sd=0.01, swing_sd=past.std(), swing_persistence=0.01)
    paths = future_levels(draws, np.tile(past, (20_000, 1)), 12, 1, "test", volumes=np.tile(season, (20_000, 1)))
    years = np.exp(paths) @ season[:12] / season[:12].sum()
    assert past.std() > 0.7
    assert years.mean() == pytest.approx(1, abs=0.08)
    assert 0.06 < years.std() < 0.13


@pytest.mark.parametrize(("months", "periods", "measured"), [(1, 14, False), (3, 6, True)])
def test_the_samplers_coordinates_leave_the_prior_as_it_is_stated(months, periods, measured):
    graph, index = Graph({}), np.arange(periods) + 5
    movements = Movements(drift=0.1, swing=0.1, season=0.1, waves=0.08, holidays=0.3, trend=0.1, months=months)
    given = (pt.as_tensor(np.linspace(-1, 1, periods)), pt.as_tensor(np.array(0.01))) if measured else None
    levels, season = declare_levels(graph, index, 30.0, movements=movements, measured=given)
    year = 12 // months
    sizes = {"drift_sd": 0.05, "swing_sd": 0.1, "swing_persistence": 0.0, "trend_sd": 0.08, "season_sd": 0.15}
    fixed = pm.do(graph.model, {name: np.array(size) for name, size in sizes.items()})
    levels, season = pm.draw([fixed[levels.name], fixed[season.name]], 2000, 1, mode="FAST_COMPILE")

    of_year = index % year
    angles, unit = 2 * np.pi * np.arange(12) / 12, np.eye(12)
    waves = [0.08 * size * wave(cycles * angles) for cycles, size in [(1, 1), (2, 0.75)] for wave in (np.sin, np.cos)]
    holidays = 0.3 * np.array([unit[10], unit[11], unit[8] / 4 + unit[9] / 2 + unit[10] + unit[11]])
    patterns = np.vstack([waves, holidays]).reshape(-1, year, months).mean(axis=2)[:, of_year]
    recurring = 0.15**2 * np.equal.outer(of_year, of_year) + patterns.T @ patterns
    centring = np.eye(periods) - 1 / periods
    stated = lasting_covariance(periods, 0.05, 0.08, DAMPING**months) + 0.1**2 * np.eye(periods) + recurring
    stated, totals = centring @ stated @ centring, levels + season[:, of_year]
    assert np.abs(totals.mean(axis=0)).max() < 4 * np.sqrt(stated.max() / 2000)
    ratios = np.linalg.eigvals(np.linalg.pinv(stated, 1e-9) @ np.cov(totals.T)).real
    np.testing.assert_allclose(np.sort(ratios)[1:], 1, atol=0.2)


def test_future_years_differ_about_as_much_as_past_ones_and_months_keep_their_swings():
    rng, volumes = np.random.default_rng(1), np.ones((1, 72 + 24))
    future = rng.normal(0, 0.3, (4000, 24)) + np.repeat(rng.normal(0, 0.3, (4000, 2)), 12, axis=1)

    def years(logs):
        return np.log(np.exp(logs).reshape(len(logs), -1, 12).mean(axis=2))

    def past(yearly):
        months = rng.normal(0, 0.3, (1, 72))
        return np.repeat(months + np.repeat(yearly - years(months), 12, axis=1), 4000, axis=0)

    level, spread = past(np.array([2.0, 0, 0, 0, 0, 0])), years(future).std(axis=0)
    steady, fallen = (steadied(level, future + shift, volumes, 12) for shift in (0, -1.5))
    np.testing.assert_allclose(np.exp(years(steady)).mean(axis=0), 1)
    assert -1.5 < years(fallen)[:, 0].mean() < -1.25
    np.testing.assert_allclose(years(steady).std(axis=0), 0.15 / np.sqrt(5) * spread / spread[0])
    np.testing.assert_allclose(np.diff(steady[:, :12]), np.diff(future[:, :12]), atol=1e-12)
    np.testing.assert_allclose(
        steadied(past(np.array([0, 0.5, 0, 0.5, 0, 0.0])), future, volumes, 12), future, atol=1e-12
    )
