"""Tapes of small graphs, against PyTensor's own values and gradients."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.special import log_expit

from bayesclv.backend import arrays
from bayesclv.backend.native import NativeDensity
from bayesclv.backend.plain import plain_density
from bayesclv.backend.sums import summed
from bayesclv.special.rising import log_rising
from tests.backend.test_sums import ROWS, scaled_squares

RNG = np.random.default_rng(1)
POINT, WEIGHTS, MATRIX = RNG.uniform(0.2, 0.9, 12), RNG.normal(size=12), RNG.normal(size=(12, 40))
X = pt.dvector("position")
GRID = X.reshape((3, 4))


def taped(density, size=12, **options):
    return NativeDensity(X, density, np.zeros(size), np.eye(size), **options)


def prior(family, **parameters):
    return pm.logp(family.dist(**parameters), X)


GRAPHS = {
    "arithmetic": (X[0] - X) * X / (2 + X[::-1]) - X[1] / X + X / X[2] - (X - X[3]) + 1 / X - X * WEIGHTS * X[4],
    "powers": X**2 + X**-2 + X**2.5 + X ** X[0] + 3**X + pt.sqrt(X) + pt.sqr(X) + X**1 + pt.reciprocal(X),
    "functions": pt.exp(X) * pt.expm1(X) + pt.log(X) * pt.log1p(X) + pt.sigmoid(X) * pt.softplus(X),
    "log gamma": pt.gammaln(X) + pt.gammaln(40 * X) + pt.gammaln(X / 1000),
    "choices": pt.switch((X > 0.5) & ~(X >= 0.8) | pt.eq(X, X[0]), X, X**2) + abs(X - 0.5) * pt.neq(X, X[1]),
    "extremes": pt.maximum(X, X[0] * 1.1) * pt.minimum(X, 0.6) + pt.switch(X <= 0.4, 0, X),
    "masks": pt.switch(WEIGHTS > 0, X**2, 0) + pt.switch(WEIGHTS > 0, 1, X) + pt.switch(WEIGHTS > 9, X, X[0]),
    "gathers": X[np.array([3, 3, 0, 11])] * X[2:6] + X[-1] + GRID[1] + GRID.T[:, 2] + GRID[np.array([0, 0])].sum(0),
    "axes": (GRID / GRID.sum(1, keepdims=True) * X[:4] + GRID.sum(0) * X[:3, None]).ravel(),
    "joins": pt.concatenate([np.ones((3, 1)), GRID**2, GRID[:, :0]], 1).ravel()[:12] * pt.stack([X[0], 2.0] * 6),
    "running sums": pt.cumsum(X) ** 2 + pt.cumsum(X).sum() + pt.alloc(X[0], X.shape[0]),
    "products": arrays.dot(arrays.dot(X, MATRIX) ** 2, MATRIX, transposed=True) + arrays.dot(X[:1], MATRIX[:1]).sum(),
    "nothing": X[:0].sum() + arrays.dot(X[:0], MATRIX[:0]).sum() + log_rising(X[:0], 2.0).sum() + X[0],
    "no slope": pt.as_tensor(WEIGHTS) + 0 * X,
    "kernels": log_rising(X, 3.0) * log_rising(X[0], X[1]) + summed(scaled_squares, [X[0], GRID.T], [ROWS, 2]),
    "operations without a step": pt.erfc(X) * X.max() + pt.floor(10 * X),
    "student": prior(pm.StudentT, nu=4, mu=0, sigma=2),
    "weibull": prior(pm.Weibull, alpha=1.5, beta=2),
    "truncated": prior(pm.TruncatedNormal, mu=1, sigma=2, lower=0, upper=3),
    "half cauchy": prior(pm.HalfCauchy, beta=2),
}


@pytest.mark.parametrize("terms", GRAPHS.values(), ids=GRAPHS)
def test_the_density_and_gradient_are_pytensors(terms):
    density = (terms * np.arange(1, 13)[: 4 if terms is GRAPHS["gathers"] else 12]).sum() + terms.sum()
    height, slope = taped(density)(POINT)
    plain_height, plain_slope = plain_density(X, density)(POINT)
    assert height == pytest.approx(plain_height, rel=1e-13)
    np.testing.assert_allclose(slope, plain_slope, rtol=1e-10)


def test_logs_of_parameters_that_have_rounded_to_an_end_stay_exact():
    share = pt.sigmoid(X)
    density = (pt.log(share) + 2 * pt.log1p(-share) + 4 * pt.log(1 - share) + pt.log(pt.exp(X))).sum()
    point = np.array([-800.0, 50.0])
    height, slope = taped(density, 2)(point)
    assert height == pytest.approx((log_expit(point) + 6 * log_expit(-point) + point).sum())
    np.testing.assert_allclose(slope, [2, -5])


@pytest.mark.parametrize("size", [1, 3])
def test_a_branch_that_is_not_taken_may_be_undefined(size):
    point = np.array([-1.0, 4.0, 0.0])[:size]
    height, slope = taped(pt.switch(X > 0, pt.sqrt(X) * pt.log(X), X).sum(), size)(point)
    assert height == pytest.approx(-1 + (size > 1) * 2 * np.log(4))
    np.testing.assert_allclose(slope, [1, np.log(4) / 4 + 0.5, 1][:size])


def test_a_parameter_out_of_its_range_has_no_density():
    density = taped(pm.logp(pm.Normal.dist(0, X), 0.0).sum(), 2)
    assert density(np.array([1.0, 1.0]))[0] == pytest.approx(-np.log(2 * np.pi))
    assert density(np.array([1.0, -1.0]))[0] == -np.inf


def test_parts_add_up_in_whitened_coordinates_and_live_data_are_read_in_every_run():
    weights, live = pytensor.shared(np.ones(2), "weights"), np.array([1.0, 2.0])
    centre, whitening, point = np.array([1.0, -1.0]), np.array([[2.0, 1.0], [0.0, 3.0]]), np.array([0.5, 0.25])
    parts = [{"weights": live}, {"weights": np.array([10.0, 20.0])}]
    density = NativeDensity(X, (weights * X**2).sum(), centre, whitening, parts, [live])
    for live[0] in (1, 0):
        position, total = centre + whitening @ point, live + parts[1]["weights"]
        height, slope = density(point)
        assert height == pytest.approx(total @ position**2)
        np.testing.assert_allclose(slope, 2 * total * position @ whitening)
