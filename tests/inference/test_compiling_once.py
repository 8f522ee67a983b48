"""A second fit, on other data, finds the code of the first. All data here are simulated or bundled."""

import pytest

import bayesclv as clv
from bayesclv.backend.tape import calls
from tests.inference.test_parts import CUSTOMERS, LOG, RENEWALS

WEEKS = clv.weekly_units(clv.datasets.cdnow(), weeks=12)


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (clv.ModifiedBetaGeoNBD(calendar=True), CUSTOMERS),
        (clv.PaceLadder(calendar=True), CUSTOMERS),
        (clv.GammaGamma(calendar=True, by_frequency=True), CUSTOMERS),
        (clv.ShiftedBetaGeometric(), RENEWALS),
        (clv.TrialRepeat(), WEEKS),
    ],
    ids=["calendar", "ladder", "spend", "cohorts", "units"],
)
def test_a_model_compiles_only_its_kernels_and_those_only_once(model, table, monkeypatch):
    monkeypatch.setattr(calls, "_loaded", {})
    model._graph(table, None, LOG, "nuts")[0].target()
    assert 1 <= len(calls._loaded) <= 2
    monkeypatch.setattr(calls, "compiled", None)
    model._graph(table[:-3], None, LOG, "nuts")[0].target()
