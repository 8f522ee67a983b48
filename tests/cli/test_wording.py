"""Digits, currencies and the names of models."""

import numpy as np
import pandas as pd
import pytest

import bayesclv as clv
from bayesclv.cli.arguments import PURCHASE_MODELS, RETENTION_MODELS
from bayesclv.data.orders import orders_of
from bayesclv.models.base.model import Model
from bayesclv.report.content import Comparison, Estimate
from bayesclv.report.model_names import NAMES, model_name


@pytest.mark.parametrize(
    ("figures", "shown"),
    [
        ((854_490, 648_765, 1_065_565), "850,000: 650,000 to 1,070,000"),
        ((10_932, 10_471, 11_424), "10,930: 10,470 to 11,420"),
        ((1002.34, 1001, 1004), "1,002.3: 1,001 to 1,004"),
        ((3.14, 0, 1234), "3.1: 0 to 1,200"),
        ((0.0312, -0.0001, 1), "0.03: 0.00 to 1"),
        ((1234, 1234, 1234), "1,234: 1,234 to 1,234"),
    ],
)
def test_a_figure_has_the_digits_that_its_interval_justifies(figures, shown):
    estimate = Estimate(*figures)
    assert f"{estimate.middle}: {estimate.interval}" == shown


def test_rounding_never_shows_more_active_customers_than_there_are():
    assert Estimate(250, 191, 336).interval == "190 to 340"
    assert Estimate(250, 191, 336).at_most(337).interval == "191 to 336"
    assert Estimate(250, 191, 336).at_most(400).interval == "190 to 340"


def test_rounding_never_contradicts_a_verdict():
    rng = np.random.default_rng(0)
    for lower, upper in np.sort(rng.uniform(1000, 9000, (200, 2))):
        actual = round(rng.choice([lower, upper]) + rng.normal(0, 30))
        shown = Comparison("", Estimate((lower + upper) / 2, lower, upper), actual).shown
        low, high = map(float, shown.interval.replace(",", "").split(" to "))
        assert (low <= actual <= high) == (lower <= actual <= upper)


@pytest.mark.parametrize(
    ("columns", "options", "currency"),
    [
        ({"amount": [5, 6]}, {}, None),
        ({"amount": ["$5.00", "$6.00"]}, {}, "$"),
        ({"amount": [5, 6], "currency": ["cad", ""]}, {}, "CAD"),
        ({"amount": [5, 6], "currency": ["USD", "EUR"]}, {"only_currency": "eur"}, "EUR"),
        ({"amount": [5, 6], "currency": ["USD", "EUR"]}, {"rates": {"USD": 0.9, "EUR": 1}}, "EUR"),
        ({"amount": [5, 6], "currency": ["USD", "EUR"]}, {"rates": {"USD": 0.8, "EUR": 0.9}}, None),
    ],
)
@pytest.mark.filterwarnings("ignore::bayesclv.Notice")
def test_the_currency_is_named_only_where_the_log_shows_it(columns, options, currency):
    log = pd.DataFrame({"customer_id": ["a", "b"], "date": ["2024-01-01", "2024-01-02"], **columns})
    assert orders_of(log, **options).currency == currency


def test_every_model_has_a_name_in_plain_words():
    public = {name: getattr(clv, name) for name in clv.__all__}
    models = {name for name, one in public.items() if isinstance(one, type) and issubclass(one, Model)}
    assert {*PURCHASE_MODELS.values(), *RETENTION_MODELS.values()} <= models <= set(NAMES)
    blend = model_name(clv.Ensemble([clv.ParetoNBD(), clv.PaceLadder(), clv.ParetoNBD(calendar=True)]))
    assert blend == f"a blend of {NAMES['ParetoNBD']} and {NAMES['PaceLadder']}"
