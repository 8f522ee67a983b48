"""Fits saved in every format version still open, whole. Never write these files again: add new ones beside them.

They were fitted to the bundled CDNOW sample and retention curves, and thinned to a few draws.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import bayesclv as clv

FOLDER = Path(__file__).parent
LOG = clv.datasets.cdnow()
CUSTOMERS = clv.summarize(LOG, end="1997-09-30").assign(half=lambda table: np.where(table.index % 2, "odd", "even"))
RENEWALS = clv.renewals_from_table(clv.datasets.retention(), size=1000, unit="year")
WEEKS = clv.weekly_units(LOG, weeks=12)
QUESTIONS = {
    "covariates": lambda fit: fit.purchases(CUSTOMERS[:6], "39 weeks", discount=0.1),
    "calendar": lambda fit: fit.p_alive(CUSTOMERS[:6]),
    "spend": lambda fit: fit.spend(CUSTOMERS[:6]),
    "cohorts": lambda fit: fit.residual_lifetime(RENEWALS[~RENEWALS.churned], "10 years"),
    "command": lambda fit: clv.value(fit, fit.metadata.spend, CUSTOMERS[:6], "39 weeks", discount=0.1),
    "units": lambda fit: fit.sales(WEEKS, through=16),
}


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.nc")), ids=lambda file: file.stem)
def test_an_old_file_gives_the_forecast_that_it_was_saved_with(file):
    fit, expected = clv.load(file), json.loads((FOLDER / "forecasts.json").read_text())[file.stem]
    np.testing.assert_allclose(QUESTIONS[file.stem.split("-")[1]](fit).mean(), expected, rtol=1e-8)
    assert set(fit.idata.children) == set(xr.load_datatree(file).children)
    assert fit.priors


@pytest.mark.parametrize("file", sorted(FOLDER.glob("study/*.nc")), ids=lambda file: file.stem)
def test_a_saved_study_gives_the_values_that_it_was_saved_with(file):
    study, expected = clv.load(file), json.loads((FOLDER / "forecasts.json").read_text())
    found = clv.value(study.fit, study.spend, CUSTOMERS[:6], "39 weeks", discount=0.1).mean()
    np.testing.assert_allclose(found, expected[f"{file.stem}-study"], rtol=1e-8)
