"""Forecasts at fixed parameters, against values computed to 50 digits and against numerical integration."""

import datetime
import math

import numpy as np
import pytest
from scipy import integrate, special

import bayesclv as clv
from tests.purchases.cases import given, histories, pareto

pytestmark = pytest.mark.filterwarnings("error")
BG, MBG, PARETO, BGBB = clv.BetaGeoNBD(), clv.ModifiedBetaGeoNBD(), clv.ParetoNBD(), clv.BetaGeoBetaBinomial()


def close(found, expected, rtol=1e-9):
    np.testing.assert_allclose(np.ravel(found), expected, rtol=rtol)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (BG, [-2.39789527280, -3.34154552257, -10.1977168948]),
        (MBG, [-0.606135803570, -4.32970081567, -10.4208604461]),
        (PARETO, [-0.684916681423, -5.16567464190, -11.2093178064]),
    ],
)
def test_log_likelihood_with_every_parameter_one(model, expected):
    close(given(model, 1, 1, 1, 1).log_likelihood(histories((0, 0, 10), (1, 3, 10), (4, 10, 10))), expected)


@pytest.mark.parametrize(
    ("a", "b", "history", "plain", "modified"),
    [
        (0.2, 0.45, (0, 0, 8), 0.589889675086, 0.411459594059),
        (0.25, 0.75, (0, 0, 8), 0.608491219204, 0.452102052033),
        (1, 3, (0, 0, 8), 0.584608890937, 0.414718438784),
        (1, 3, (3, 20, 30), 1.26509250256, 1.37861499063),
        (1.000000001, 3, (3, 20, 30), 1.26509250188, 1.37861498997),
        (0.2, 0.45, (3, 20, 30), 1.83824861444, 1.97546004408),
    ],
)
def test_beta_geometric_purchases_where_the_closed_form_is_singular(a, b, history, plain, modified):
    close(
        [given(model, 0.4, 6, a, b).purchases(histories(history), 26).mean() for model in (BG, MBG)], [plain, modified]
    )


@pytest.mark.parametrize(
    ("model", "parameters", "history", "horizon", "log_likelihood", "alive", "purchases"),
    [
        (PARETO, (0.6, 10, 1, 12), (3, 20, 30), 26, None, 0.640947321297, 1.16738810153),
        (PARETO, (0.6, 10, 1.000000001, 12), (3, 20, 30), 26, None, 0.640947321029, 1.16738810076),
        (PARETO, (0.6, 10, 1, 10), (3, 20, 30), 26, None, 0.625345295695, 1.12736689379),
        (PARETO, (0.6, 10, 1e-9, 12), (3, 20, 30), 52, None, 0.999999999524, 4.67999999563),
        (BGBB, (1.2, 0.8, 1, 3), (2, 4, 6), 5, -5.30065151713, 0.482661290323, 0.815879201444),
        (BGBB, (1.2, 0.8, 1, 3), (0, 0, 6), 5, -0.953714340787, 0.0658956801223, 0.0417706857438),
        (BGBB, (1.2, 0.8, 0.6, 3), (2, 4, 6), 5, -5.10368251408, 0.624217772215, 1.12469251554),
        (BG, (0.5, 30, 0.8, 3), (900, 1090, 1095), 365, -1106.83834824, 0.953319143800, 248.194759364),
        (BG, (0.5, 30, 0.8, 3), (900, 1095, 1095), 365, -1106.88526726, 0.999113867966, 260.117325504),
        (BG, (0.5, 30, 0.8, 3), (900, 300, 1095), 365, -9.49959486674, 0, 0),
        (PARETO, (0.5, 30, 0.7, 400), (900, 1090, 1095), 365, -1103.18648366, 0.969235605268, 261.856182622),
        (PARETO, (0.5, 30, 0.7, 400), (900, 1095, 1095), 365, -1103.21773121, 1, 270.167729289),
        (PARETO, (0.5, 30, 0.7, 400), (900, 300, 1095), 365, -6.18364619163, 0, 0),
        (PARETO, (0.5, 400, 0.7, 30), (900, 1090, 1095), 365, -1359.56784285, 0.980270002042, 194.746667664),
        (PARETO, (0.5, 400, 0.7, 30), (900, 300, 1095), 365, -681.839344162, 4.54567629497e-295, 9.03072937944e-293),
        (BG, (0.4, 6, 0.8, 2.5), (0, 0, 4), 26, None, 1, 0.776163649811),
        (BG, (0.4, 6, 0.8, 2.5), (0, 0, 150), 26, None, 1, 0.0648791415171),
        (MBG, (0.4, 6, 0.8, 2.5), (0, 0, 4), 26, None, 0.718109635011, 0.589012825966),
        (MBG, (0.4, 6, 0.8, 2.5), (0, 0, 150), 26, None, 0.459140238112, 0.0299732846556),
        (PARETO, (0.6, 10, 0.7, 12), (0, 0, 4), 26, None, 0.801388713663, 0.615085270720),
        (PARETO, (0.6, 10, 0.7, 12), (0, 0, 150), 26, None, 0.0581415035036, 0.00537651830065),
    ],
)
def test_edges_heavy_buyers_and_one_time_buyers(model, parameters, history, horizon, log_likelihood, alive, purchases):
    fit, table = given(model, *parameters), histories(history)
    close([fit.p_alive(table).mean(), fit.purchases(table, horizon).mean()], [alive, purchases])
    if log_likelihood is not None:
        close(fit.log_likelihood(table), log_likelihood)


def test_a_row_scores_the_same_alone_reordered_or_together():
    table = histories((3, 20, 30), (3, 20, 120), (0, 0, 10), (8, 29, 30), customer_id=list("dbca"))
    expected = {"d": 1.42688922980, "b": 0.00811442065528, "c": 0.348858040517, "a": 4.59385291389}
    for batch in (table, table[::-1], *(table[i : i + 1] for i in range(4))):
        means = pareto().purchases(batch, 26).mean()
        assert list(means.customer_id) == list(batch.customer_id)
        close(means, [expected[name] for name in batch.customer_id])


@pytest.mark.parametrize("horizon", ["12 months", "1 year", datetime.timedelta(days=365.25)])
@pytest.mark.parametrize(
    ("fit_unit", "table_unit"), [("week", "week"), ("day", "day"), ("week", "day"), ("day", "week")]
)
def test_units_travel(horizon, fit_unit, table_unit):
    per_week = {"week": 1, "day": 7}
    fit = pareto(0.6, 10 * per_week[fit_unit], 0.7, 12 * per_week[fit_unit], unit=fit_unit)
    table = histories((3, 20 * per_week[table_unit], 30 * per_week[table_unit]), unit=table_unit)
    close(fit.p_alive(table).mean(), 0.728165916650)
    close(fit.purchases(table, horizon).mean(), 2.51503471132)
    close(fit.purchases(table, horizon, discount=0.1).mean(), 2.40956514796)
    close(fit.purchases(table, math.inf, discount=0.1).mean(), 9.47265721570)


@pytest.mark.parametrize("alpha", [1e-6, 1e-3, 1, 1e3, 1e6])
@pytest.mark.parametrize("history", [(0, 0, 30), (5, 0.01, 30), (300, 29, 30), (10_000, 29.99, 30)])
def test_pareto_p_alive_agrees_with_integrating_over_the_time_of_leaving(alpha, history):
    (x, t_x, T), (r, s, beta) = history, (0.6, 0.7, 1.0)

    def odds(u):
        time = t_x + np.exp(u)
        return (
            np.exp(u + (r + x) * np.log1p((T - time) / (alpha + time)))
            * s
            / (beta + time)
            * ((beta + T) / (beta + time)) ** s
        )

    left = integrate.quad(odds, -60, np.log(T - t_x), points=np.arange(-20, -5), epsabs=0, epsrel=1e-12, limit=500)[0]
    close(pareto(r, alpha, s, beta).p_alive(histories(history)).mean(), 1 / (1 + left))


def purchase_intensity(model, parameters):
    """The rate of a new customer's purchases at a time, from the model's story."""
    r, alpha, third, fourth = parameters
    if model is PARETO:
        return lambda t: r / alpha * (1 + t / fourth) ** -third

    def over_chances(t):
        def weight(y):
            log_p, log_rest = special.log_expit(y), special.log_expit(-y)
            return np.exp(
                third * log_p
                + fourth * log_rest
                - special.betaln(third, fourth)
                - (r + 1) * np.log1p(np.exp(log_p) * t / alpha)
            )

        return r / alpha * weight(np.arange(-800, 300, 0.05)).sum() * 0.05

    return over_chances


@pytest.mark.parametrize("discount", [0.001, 0.1, 1.0])
@pytest.mark.parametrize("horizon", [3, 260, math.inf])
@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        (PARETO, (0.5, 10, 1, 12)),
        (PARETO, (5, 0.1, 0.02, 1e-3)),
        (PARETO, (0.1, 50, 80, 20)),
        (PARETO, (2, 5, 3, 1e5)),
        (BG, (0.25, 4, 1, 2.5)),
        (BG, (900, 150, 0.8, 903)),
        (BG, (3, 0.01, 0.05, 0.2)),
        (BG, (60, 10, 40, 9)),
    ],
)
def test_discounted_purchases_agree_with_numerical_integration(model, parameters, horizon, discount):
    rate, intensity = np.log1p(discount) * 7 / 365.25, purchase_intensity(model, parameters)
    top = np.log(min(horizon, 40 / rate))
    exact = integrate.quad(
        lambda u: np.exp(u - rate * np.exp(u)) * intensity(np.exp(u)), -35, top, epsabs=0, epsrel=1e-10, limit=200
    )[0]
    close(given(model, *parameters, unit="week").new_customer_purchases(horizon, discount).mean(), exact, rtol=5e-9)


def test_discounted_opportunities_agree_with_adding_them_up():
    k = np.arange(1, 40_000)
    reaches = np.exp(special.betaln(0.6, 3 + k) - special.betaln(0.6, 3))
    fit = given(BGBB, 1.2, 0.8, 0.6, 3, unit="year")
    close(fit.new_customer_purchases(math.inf, 0.001).mean(), 0.6 * reaches @ 1.001**-k)
    close(fit.new_customer_purchases("42 months", 0.2).mean(), 0.6 * reaches[:3] @ 1.2 ** -k[:3])


@pytest.mark.parametrize(
    ("model", "finite", "expected", "infinite"),
    [
        (PARETO, (0.6, 10, 3, 12), 0.06 * 12 / 2, (0.6, 10, 1, 12)),
        (BG, (0.6, 10, 3, 5), 7 / 2, (0.6, 10, 0.9, 5)),
        (BGBB, (1, 3, 3, 5), 0.25 * 5 / 2, (1, 3, 1, 5)),
    ],
)
def test_a_point_fit_answers_an_unbounded_sum_only_where_it_is_finite(model, finite, expected, infinite):
    close(given(model, *finite).new_customer_purchases(math.inf).mean(), expected)
    for read in ("mean", "total", "draws"):
        with pytest.raises(ValueError, match="infinite"):
            getattr(given(model, *infinite).new_customer_purchases(math.inf), read)()
