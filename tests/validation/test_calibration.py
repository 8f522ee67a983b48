"""A short run of simulation-based calibration, which finds gross faults. The study's own command finds small ones."""

from dataclasses import replace

import pytest

from tests.studies.calibration import CASES, ranks, verdict

_ONLY_IN_THE_STUDY = ("purchase-cohorts", "covariate", "nonbuyers", "calendar")  # each has a model to compile


@pytest.mark.parametrize("name", [name for name in CASES if name not in _ONLY_IN_THE_STUDY])
def test_the_truth_ranks_uniformly_among_the_draws(name):
    found = verdict(ranks(CASES[name](), 10)[0])
    assert found["p"] > 0.001
    assert found["held"] > 0.7


def test_a_wrong_likelihood_is_caught():
    case = CASES["BetaGeoNBD"]()
    other = CASES["ModifiedBetaGeoNBD"]().model
    wrong = replace(case, simulate=lambda model, truth, seed: case.simulate(other, truth, seed))
    assert verdict(ranks(wrong, 20)[0])["p"] < 0.001
