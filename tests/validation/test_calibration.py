"""A short run of simulation-based calibration, which finds gross faults. The study's own command finds small ones."""

from dataclasses import replace

import pytest

from tests.studies.calibration import CASES, ranks, verdict

_ONLY_IN_THE_STUDY = (
    "purchase-cohorts",
    "covariate",
    "nonbuyers",
    "regular-clocks",
    "ladder",
)


@pytest.mark.parametrize("name", [name for name in CASES if name not in (*_ONLY_IN_THE_STUDY, "calendar")])
def test_the_truth_ranks_uniformly_among_the_draws(name):
    found = verdict(ranks(CASES[name](), 10)[0])
    assert found["p"] > 0.001
    assert found["held"] > 0.7


def test_a_wrong_likelihood_is_caught():
    case = CASES["BetaGeoNBD"]()
    other = CASES["ModifiedBetaGeoNBD"]().model
    wrong = replace(case, simulate=lambda model, truth, seed: case.simulate(other, truth, seed))
    assert verdict(ranks(wrong, 20)[0])["p"] < 0.001


@pytest.mark.parametrize("months_late", [0, 1], ids=["right", "a month late"])
def test_the_calendar_model_is_calibrated_unless_its_months_are_misplaced(months_late):
    found, _ = ranks(CASES["calendar"](months_late), 12, method="auto")
    # A level that is misplaced ranks at either end, so its ranks are too spread out but not lopsided.
    held = verdict(found.filter(like="calendar_level"))["held"]
    assert (verdict(found)["p"] > 0.001 and held > 0.8) == (months_late == 0)
