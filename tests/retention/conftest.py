import numpy as np
import pytest

import bayesclv as clv


@pytest.fixture(scope="session")
def from_counts():
    """A renewals table from each cohort's numbers active after 0, 1, 2, ... renewals."""
    return lambda cohorts: clv.renewals_from_table(cohorts, unit="year")


@pytest.fixture(scope="session")
def triangle():
    """Eight simulated cohorts that differ, of which the newest has not reached a renewal."""
    alpha = np.array([0.6, 0.9, 0.7, 1.1, 0.5, 0.8, 1.0, 0.7])
    return clv.ShiftedBetaGeometric().simulate(500, range(7, -1, -1), alpha=alpha, beta=2.5, unit="month", seed=1)


@pytest.fixture(scope="session")
def pooled(triangle):
    return clv.ShiftedBetaGeometric().fit(triangle, seed=1)
