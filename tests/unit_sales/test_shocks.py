import numpy as np
import pandas as pd
import pytest

import bayesclv as clv
from tests.studies.unit_sales import shop


def test_a_point_fit_is_the_papers_model(table):
    assert tuple(clv.TrialRepeat().fit(table, method="mle").summary().index) == clv.TrialRepeat().parameters


def test_simulated_shocks_are_recovered(maximum):
    rng, triers, levels = np.random.default_rng(1), 200_000, np.zeros(20)
    levels[[6, 13]] = 0.5, -0.4
    weeks = [
        clv.TrialRepeat()
        .simulate([triers] + [0] * 19, seed=int(rng.integers(2**31)), **maximum | {"gamma": 0.12 * np.exp(level)})
        .iloc[[week]]
        for week, level in enumerate(levels)
    ]
    found = clv.TrialRepeat().fit(pd.concat(weeks), seed=1).draws.values["week_level"].mean(axis=0)
    np.testing.assert_allclose(np.diff(found[1:]), np.diff(levels[1:]), atol=0.08)


@pytest.mark.filterwarnings("ignore:The model fits these counts poorly")
@pytest.mark.parametrize("weeks", [26, 39])
def test_the_intervals_hold_most_of_cdnows_later_weeks(weeks):
    """Without shocks, about 40% do."""
    log = clv.datasets.cdnow("master")
    table, actual = clv.weekly_units(log, weeks=weeks), clv.weekly_sales(log, weeks=weeks, through=78)["repeat"]
    summary = clv.TrialRepeat().fit(table, seed=1).sales(table, 78, "repeat").summary()
    assert actual.between(summary["lower"], summary["upper"])[weeks:].mean() > 0.7


def test_twelve_weeks_of_cdnow_forecast_what_it_sold(posterior, table, actual):
    total = posterior.sales(table, 78, "repeat").mean().sum()
    assert total == pytest.approx(actual["repeat"].sum(), rel=0.05)


@pytest.mark.filterwarnings("ignore:The model fits these counts poorly")
def test_the_interval_holds_the_total_of_a_shop_whose_customers_leave_fast():
    log = shop(clv.ParetoNBD(), r=1, alpha=8, s=3, beta=100)
    table, actual = clv.weekly_units(log, weeks=26), clv.weekly_sales(log, weeks=26, through=78)["repeat"]
    sales = clv.TrialRepeat().fit(table, draws=500, seed=1).sales(table, 78, "repeat")
    lower, upper = np.quantile(sales.draws()[..., 26:].sum("row"), [0.05, 0.95])
    assert lower < actual[26:].sum() < upper < 2 * lower
