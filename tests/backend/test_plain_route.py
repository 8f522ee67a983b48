"""The compiled density of every kind of model, against the libraries' public routes. Data are simulated or bundled."""

import numpy as np
import pytest

import bayesclv as clv
from bayesclv.backend.plain import plain_density
from bayesclv.inference.target import LOG_PRIOR
from tests.inference.test_parts import CUSTOMERS, LOG, RENEWALS

EVERY_KIND = {
    "pareto": (clv.ParetoNBD(), CUSTOMERS),
    "pareto calendar": (clv.ParetoNBD(calendar=True), CUSTOMERS),
    "calendar": (clv.ModifiedBetaGeoNBD(calendar=True), CUSTOMERS),
    "regular": (clv.ModifiedBetaGeoNBD(regularity=2, calendar=True), CUSTOMERS),
    "gompertz": (clv.GammaGompertzNBD(), CUSTOMERS),
    "ladder": (clv.PaceLadder(calendar=True), CUSTOMERS),
    "covariates": (clv.BetaGeoNBD(covariates="age"), CUSTOMERS),
    "donors": (clv.BetaGeoBetaBinomial(), clv.datasets.donations()),
    "spend": (clv.GammaGamma(calendar=True, by_frequency=True), CUSTOMERS),
    "hierarchy": (clv.ShiftedBetaGeometric(), RENEWALS),
    "acquisition": (clv.Acquisition(), clv.summarize(clv.datasets.shop())),
    "units": (clv.TrialRepeat(), clv.weekly_units(clv.datasets.cdnow(), weeks=12)),
}


@pytest.mark.parametrize(("model", "table"), EVERY_KIND.values(), ids=EVERY_KIND)
def test_the_compiled_density_and_gradient_are_the_plain_ones(model, table):
    graph = model._graph(table, None, LOG, "nuts")[0]
    target = graph.target()
    position, direction = np.random.default_rng(1).normal(0, 0.3, (2, target.size))
    height, slope = target(position)
    plain_height, plain_slope = plain_density(target.position, target.log_density)(position)
    assert height == pytest.approx(plain_height, rel=1e-11)
    np.testing.assert_allclose(slope, plain_slope, rtol=1e-7, atol=1e-10 * np.abs(slope).max())
    assert all(np.isfinite(values).all() for values in target.report(np.tile(position, (2, 3, 1))).values())
    # Both routes take the kernels' own derivatives on trust.
    rise = target(position + 1e-5 * direction)[0] - target(position - 1e-5 * direction)[0]
    assert slope @ direction == pytest.approx(rise / 2e-5, rel=1e-5)


def test_the_density_and_the_reported_values_are_those_of_the_pymc_model():
    graph = EVERY_KIND["calendar"][0]._graph(CUSTOMERS, None, LOG, "nuts")[0]
    target, model = graph.target(), graph.model
    positions = np.random.default_rng(1).normal(0, 0.3, (1, 3, target.size))
    point = {
        model.rvs_to_values[rv].name: positions[0, 2, target.slices[rv.name]].reshape([-1] * rv.ndim)
        for rv in model.free_RVs
    }
    for names, warp in graph.warps.items():  # here only one, which keeps volumes
        own = [model.rvs_to_values[model[name]].name for name in names]
        point |= {name: value.eval() for name, value in zip(own, warp(*map(point.get, own)), strict=False)}
    outputs = [model.logp(), model.varlogp_nojac, *model.replace_rvs_by_values([model[n] for n in graph.reported])]
    density, prior, *values = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")(point)
    assert target(positions[0, 2])[0] == pytest.approx(density, rel=1e-11)
    reported = {name: one[0, 2] for name, one in target.report(positions).items()}
    assert sum(one for name, one in reported.items() if name.startswith(LOG_PRIOR)) == pytest.approx(prior)
    for name, expected in zip(graph.reported, values, strict=True):
        np.testing.assert_allclose(reported[name], expected, atol=1e-12)
