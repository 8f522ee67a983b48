"""A large table is fitted in parts, whose sum must be the whole. All data here are simulated."""

import numpy as np
import pandas as pd
import pytest

import bayesclv as clv

RNG = np.random.default_rng(1)
FIRSTS = pd.Timestamp("2022-01-01") + pd.to_timedelta(RNG.integers(0, 200, 300), "D")
LOG = clv.BetaGeoNBD().simulate_log(FIRSTS, "2022-10-31", seed=1, r=0.5, alpha=4, a=1, b=4)
LOG["amount"] = RNG.gamma(3, 10, len(LOG))
CUSTOMERS = clv.summarize(LOG, end="2022-10-31").assign(age=RNG.normal(40, 10, 300))
RENEWALS = clv.ShiftedBetaGeometric().simulate([200] * 8, np.arange(8, 0, -1), seed=1, alpha=1, beta=3)


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (clv.ModifiedBetaGeoNBD(calendar=True), CUSTOMERS),
        (clv.BetaGeoNBD(covariates="age"), CUSTOMERS),
        (clv.GammaGamma(by_frequency=True), CUSTOMERS),
        (clv.ShiftedBetaGeometric(), RENEWALS),
    ],
    ids=["calendar", "covariates", "spend", "cohorts"],
)
def test_the_parts_add_up_to_the_whole(model, table, monkeypatch):
    graph = model._graph(table, None, LOG, "nuts")[0]
    whole = graph.target()
    monkeypatch.setattr("bayesclv.inference.graph.PART_ROWS", 7)
    parted = graph.target()
    assert len(parted.density.tapes) > 5 * len(whole.density.tapes)
    point = np.random.default_rng(2).normal(0, 0.3, whole.size)
    heights = []
    for _ in ("with the prior", "without"):
        (height, slope), (parted_height, parted_slope) = whole(point), parted(point)
        assert parted_height == pytest.approx(height, rel=1e-12)
        np.testing.assert_allclose(parted_slope, slope, rtol=1e-8, atol=1e-9)
        heights.append(height)
        whole.drop_prior()
        parted.drop_prior()
    assert -np.inf < heights[0] < heights[1] - 1
