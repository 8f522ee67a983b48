import mpmath as mp
import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.special import digamma, expit

from bayesclv.backend import elementary
from bayesclv.backend.native import NativeDensity
from bayesclv.backend.plain import plain_density
from bayesclv.special.capped_counts import mean_capped_count
from bayesclv.special.clock import Clock
from bayesclv.special.future import Future
from bayesclv.special.integrals import discounted_sum
from bayesclv.special.random import gammas
from bayesclv.special.rising import log_beta_survival, log_rising
from bayesclv.special.two_tables import weighted_log_sum

ELEMENTARY = {"exp": np.exp, "expm1": np.expm1, "log": np.log, "log1p": np.log1p, "sigmoid": expit}


@pytest.mark.parametrize("name", ELEMENTARY)
def test_elementary_functions_agree_with_the_c_library(name):
    function = getattr(elementary, name)
    rng = np.random.default_rng(1)
    sizes = np.exp(np.r_[rng.uniform(-744, 709, 20_000), rng.uniform(-3, 6.6, 20_000)])
    x = np.r_[sizes, -sizes, 0, 1, -1, np.inf, -np.inf, np.nan, 5e-324, 709.78, 709.79]
    found = numba.njit(lambda x: np.array([function(value) for value in x]))(x)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, ELEMENTARY[name](x), rtol=1e-15, atol=1e-307)


def test_log_rising_keeps_its_digits_for_any_base():
    base, steps = np.exp(np.random.default_rng(2).uniform([[-25], [-10]], [[30], [20]], (2, 300)))
    with mp.workdps(50):
        exact = [float(mp.loggamma(mp.mpf(b) + mp.mpf(x)) - mp.loggamma(b)) for b, x in zip(base, steps, strict=True)]
    np.testing.assert_allclose(log_rising(base, steps), exact, rtol=1e-13, atol=1e-14)
    np.testing.assert_allclose(log_rising(base, 0.0), 0, atol=1e-17)


def test_log_rising_has_the_digamma_for_its_gradient():
    base, steps = pt.dvectors("base", "steps")
    gradient = pytensor.function([base, steps], pt.grad(log_rising(base, steps).sum(), [base, steps]))
    b, x = np.exp(np.random.default_rng(3).uniform(-6, 8, (2, 300)))
    np.testing.assert_allclose(gradient(b, x), [digamma(b + x) - digamma(b), digamma(b + x)], rtol=1e-11, atol=1e-13)


def test_beta_survival_becomes_geometric_as_the_beta_narrows():
    np.testing.assert_allclose(log_beta_survival(1e13, 3e13, 5.0), 5 * np.log(0.75), rtol=1e-12)


def test_capped_counts_agree_with_the_papers_formula_on_both_sides_of_the_switch():
    points = np.exp(np.random.default_rng(4).uniform([-3, -6, -5, -3], [6, 7, 4, 6], (120, 4)))
    with mp.workdps(60):
        exact = [
            float((a + b - 1) / (a - 1) * (1 - mp.hyp2f1(r, a - 1, a + b - 1, -time, maxprec=20_000)))
            for r, time, a, b in (map(mp.mpf, point) for point in points)
        ]
    assert 20 < (points[:, 1] > 40).sum() < 100
    np.testing.assert_allclose(mean_capped_count(*points.T), exact, rtol=1e-11)


def test_times_that_share_a_series_get_what_each_would_alone():
    rng = np.random.default_rng(6)
    r, a, b = np.exp(rng.uniform([[-3], [-5], [-3]], [[7], [4], [6]], (3, 500)))
    times = np.exp(rng.uniform(-9, 5, (7, 500))) * (rng.random((7, 500)) > 0.1)
    alone = [mean_capped_count(r, time, a, b) for time in times]
    np.testing.assert_allclose(mean_capped_count(r, times, a, b), alone, rtol=1e-11)


@pytest.mark.parametrize(("horizon", "rate"), [(52, 0.002), (52, 0.3), (np.inf, 0.004)])
def test_present_values_follow_a_clock_with_corners(horizon, rate):
    rng, knots = np.random.default_rng(7), np.arange(0, 100, 4.3)
    clock = Clock.running_at(knots, np.exp(rng.normal(0, 0.7, (2, len(knots)))))
    scales = np.tile([0.01, 3, 40, 5000], (2, 1))
    found = Future(horizon, rate, clock).present_value(
        np.array([0, 3]), lambda some, readings: np.log1p(readings / scales.ravel()[some]), scales
    )
    for (draw, entry), scale in np.ndenumerate(scales):
        ends = np.minimum(np.r_[knots, np.inf], horizon)
        pieces = zip(ends, ends[1:], clock.readings[draw], clock.speeds[draw], strict=False)

        def growth(t, start, reading, speed, scale=scale):
            return np.exp(-rate * t) * speed / (scale + reading + (t - start) * speed)

        exact = sum(
            quad(growth, start, stop, (start, *rest), epsabs=0, epsrel=1e-11)[0] for start, stop, *rest in pieces
        )
        assert found[draw, entry] == pytest.approx(exact, rel=2e-9)


@pytest.mark.parametrize(("periods", "rate"), [(0, 0), (7, 0.1), (97, 0), (5000, 0), (np.inf, 1e-4), (np.inf, 0.15)])
def test_discounted_sums_agree_with_adding_every_term(periods, rate):
    def term(k):
        return np.array([(1 + k / 3) ** -0.6, 0.9**k, (1 + k) ** -8.0])

    k = np.arange(1.0, min(periods, 400_000) + 1)
    np.testing.assert_allclose(discounted_sum(term, periods, rate), term(k) @ np.exp(-rate * k), rtol=1e-9)


def test_the_fused_sum_on_a_tape_is_the_plain_graph():
    rng = np.random.default_rng(5)
    position = pt.dvector()
    u, v = position[:40], position[40:]
    i, j, weights = rng.integers(40, size=1300), rng.integers(9, size=1300), rng.random(1300)
    log_u, log_v = 30 * pt.log1p(pt.exp(u)), 20 * pt.log(v**2 + 1) + pt.expm1(v)
    fused, plain = weighted_log_sum(log_u, log_v, i, j, weights), (weights * pt.logaddexp(log_u[i], log_v[j])).sum()
    point = rng.normal(size=49)
    found = NativeDensity(position, fused, np.zeros(49), np.eye(49))(point)
    expected = plain_density(position, plain)(point)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("shape", [0.02, 0.7, 1.0, 3.3, 4000.0])
def test_gammas_follow_their_distribution_and_depend_only_on_their_own_word(shape):
    words = np.arange(200_000, dtype=np.uint64) * np.uint64(0x2545F4914F6CDD1D)
    values = gammas(np.full(len(words), shape), words, 5)
    assert stats.kstest(values, stats.gamma(shape).cdf).pvalue > 1e-3
    assert abs(stats.spearmanr(values, gammas(np.full(len(words), shape), words, 6)).statistic) < 0.01
    np.testing.assert_allclose(gammas(np.full(7, shape), words[90:97], 5), values[90:97], rtol=1e-13)
