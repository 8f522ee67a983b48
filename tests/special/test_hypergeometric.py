import itertools

import mpmath as mp
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayesclv.special import log_hyp2f1
from bayesclv.special.hypergeometric import LOWER_SWITCH, UPPER_SWITCH, log_hyp2f1_complement

pytestmark = pytest.mark.filterwarnings("error")  # Numba's object mode is announced by a warning

SHAPES = [(0.55, 1.6), (1.55, 0.6), (3.15, 1.0), (0.4, 0.6), (2.0, 1e-9), (501.15, 1.7), (10_000.5, 0.7), (40.0, 90.0)]
AROUND_SWITCHES = [switch * side for switch in (LOWER_SWITCH, UPPER_SWITCH) for side in (0.999999, 1.000001)]
COMPLEMENTS = [1e-12, 1e-6, 0.02, 0.5, 1 - 1e-9, 1.0, 1.7, 60.0, 1e6, *AROUND_SWITCHES]


def exact(p, q, w):
    """From mpmath's own 2F1, or from Euler's integral where that would sum millions of terms."""
    if p < 1000 or q == 0:
        return mp.log(mp.hyp2f1(1, p, p + q, 1 - w))
    # With 1 − u = v^(1/q) the integrand is bounded.
    cuts = [0, *(mp.mpf(10) ** (q * k) for k in (-14, -12, -10, -8, -6, -5, -4, -3, -2, -1)), 1]
    integral = mp.quad(lambda v: (1 - (rest := v ** (1 / q))) ** (p - 1) / (w + (1 - w) * rest), cuts)
    return mp.log(integral / (q * mp.beta(p, q)))


@pytest.fixture(scope="module")
def value_and_gradient():
    arguments = pt.dvectors("p", "q", "w")
    value = log_hyp2f1_complement(*arguments)
    return pytensor.function(arguments, [value, *pt.grad(value.sum(), arguments)], mode="NUMBA")


@pytest.mark.parametrize(("p", "q"), SHAPES)
def test_value_and_gradient_agree_with_mpmath(value_and_gradient, p, q):
    for w in COMPLEMENTS:
        found = np.ravel(value_and_gradient([p], [q], [w]))
        with mp.workdps(32):
            point = [mp.mpf(p), mp.mpf(q), mp.mpf(w)]
            value, slopes = exact(*point), []
            for moved in range(3):
                step = point[moved] * mp.mpf("1e-12")
                slopes.append((exact(*(x + step * (i == moved) for i, x in enumerate(point))) - value) / step)
        np.testing.assert_allclose(found[0], float(value), rtol=1e-11, atol=1e-11, err_msg=f"w={w}")
        for slope, reference, floor in zip(found[1:], slopes, (1e-11, 1e-10, 1e-11 / max(w, 1)), strict=True):
            np.testing.assert_allclose(slope, float(reference), rtol=1e-8, atol=floor, err_msg=f"w={w}")


def test_swapping_the_shapes_is_pfaffs_transformation():
    rng = np.random.default_rng(1)
    p, q, w = np.exp(rng.uniform([[-8], [-8], [-28]], [[10], [10], [28]], (3, 5000)))
    swapped = log_hyp2f1_complement(q, p, 1 / w) - np.log(w)
    np.testing.assert_allclose(log_hyp2f1_complement(p, q, w), swapped, rtol=1e-10, atol=1e-10)


def test_a_value_does_not_depend_on_its_neighbours():
    points = np.array([(*shape, w) for shape, w in itertools.product(SHAPES, COMPLEMENTS)])
    alone = [log_hyp2f1_complement(*point) for point in points]
    np.testing.assert_allclose(log_hyp2f1_complement(*points.T), alone, rtol=1e-12, atol=1e-13)


def test_the_public_form_broadcasts_and_is_the_logarithm_series():
    z = np.array([[-3.0], [0.25], [0.999]])
    expected = np.log(-np.log1p(-z) / z) * np.ones(2)
    np.testing.assert_allclose(log_hyp2f1(np.ones(2), 2.0, z), expected, rtol=1e-12)
    np.testing.assert_allclose(log_hyp2f1(pt.ones(2), 2.0, z).eval(mode="FAST_COMPILE"), expected, rtol=1e-12)


@pytest.mark.parametrize("arguments", [(1, 2, 1.0), (1, 2, 1.5), (2, 1, 0.5), (-1, 2, 0.5), (1, 2, np.nan)])
def test_outside_the_domain_is_nan(arguments):
    assert np.isnan(log_hyp2f1(*arguments))
