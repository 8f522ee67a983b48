"""The pictures show the table's own figures and the fit's."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bayesclv as clv
from bayesclv import plots

KNOWN = clv.ShiftedBetaGeometric().with_parameters(alpha=1, beta=2, unit="year")


@pytest.fixture
def ax():
    return Figure().subplots()


def test_curves_lie_over_the_data(from_counts, ax):
    table = from_counts({"a": [200, 120, 90]})
    assert plots.survival_curve(KNOWN, table, 3, ax=ax) is ax
    plots.retention_curve(KNOWN, table, 3, ax=ax)
    expected = [
        [1, 2 / 3, 1 / 2, 2 / 5],
        [1, 0.6, 0.45, np.nan],
        [np.nan, 2 / 3, 3 / 4, 4 / 5],
        [np.nan, 0.6, 0.75, np.nan],
    ]
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], expected)


def test_late_entrants_are_at_risk_only_once_seen(ax):
    table = pd.DataFrame(
        {"renewals": [0, 2, 1, 2], "churned": [1, 0, 1, 0], "entry": [0, 0, 1, 1], "count": [5, 5, 3, 2]}
    )
    np.testing.assert_allclose(plots.survival_curve(KNOWN, table, 2, ax=ax).lines[1].get_ydata(), [1, 0.5, 0.35])


def test_the_triangle_carries_each_cohort_on_from_its_last_count(from_counts, ax):
    plots.cohort_triangle(KNOWN, from_counts({1: [200, 120, 90], 2: [200, 160], 3: [200]}), ax=ax)
    np.testing.assert_allclose(ax.images[0].get_array(), [[1, 0.6, 0.45], [1, 0.8, 0.6], [1, 2 / 3, 0.5]])


def test_shrinkage_pulls_the_cohorts_together(pooled, triangle, ax):
    lines = {line.get_label(): line.get_ydata() for line in plots.shrinkage(pooled, triangle, ax=ax).lines}
    assert np.isnan(lines["Observed"][-1])
    assert np.ptp(lines["Estimated"]) < np.ptp(lines["Observed"][:-1])


def test_the_churn_distribution_is_named(ax):
    (line,) = plots.churn_distribution(KNOWN, ax=ax).lines
    assert line.get_label() == "all: reverse J"
    np.testing.assert_allclose(line.get_ydata(), 2 * (1 - line.get_xdata()))
