"""What a newer log says of prices since a spend model was fitted, without fitting it again.

Each later month's measured price differs from the fit's forecast by a lasting drift and a passing swing. Prices stand
still for long and then jump, so either may be far larger than the fit has seen, and their sizes are averaged over.
"""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import softmax

from bayesclv.data.customers import HISTORY, read_customers, with_calendar_days, with_histories
from bayesclv.data.engines import Table
from bayesclv.data.timing import paid_purchases
from bayesclv.effects.calendar.effect import FEWEST_LAST_DAYS
from bayesclv.effects.calendar.specification import first_day_of, month_of
from bayesclv.inference.draws import Draws
from bayesclv.models.spend.fit import SpendFit
from bayesclv.models.spend.price_evidence import PriceEvidence
from bayesclv.models.spend.prices import Prices

_LOG_FACTORS = np.linspace(-2, 5, 15)  # on the fitted size of the drift or the swing, each with a Laplace prior


def with_later_prices(fit: SpendFit, customers: Table, log: Table, last: int) -> SpendFit:
    """The fit for the `customers` of a log that runs through day `last`."""
    prices = fit.structure.find(Prices)
    if prices is None or last - (end := prices.calendar.end_day) < FEWEST_LAST_DAYS:
        return fit
    rows = with_calendar_days(with_histories(read_customers(customers, [*HISTORY, "first_date"]), fit.unit), None)
    if (paid := paid_purchases(log, rows))["is_first"].all():
        return fit
    forecast = np.log(prices.ahead(fit.draws, end, last - end - 1, fit.seed)).mean(axis=0)
    first_month = int(month_of(prices.calendar.first_day))
    known = int(month_of(end + 1)) - first_month
    evidence = PriceEvidence.of(paid, first_month, known + len(forecast))
    if last - first_day_of(month_of(last)) + 1 < FEWEST_LAST_DAYS:  # a few days cannot tell a rise from a sale
        evidence = evidence.without_last_month()
    misses = evidence.measured - evidence.root @ np.r_[prices.index[:known], forecast]
    lasting, passing = _departures(evidence.root[:, known:], misses, fit.draws)
    later = replace(prices, later=(forecast + lasting + passing).tolist(), moved=float(lasting[-1]))
    return fit.with_metadata(effects=[later if effect is prices else effect for effect in fit.effects])


def _departures(root: np.ndarray, misses: np.ndarray, posterior: Draws) -> np.ndarray:
    """Each month's likeliest lasting and passing parts, given that `root` times their sum is about `misses`."""
    sizes = np.array([posterior.values[name].mean() for name in ("drift_sd", "swing_sd")])
    persistence = posterior.values["swing_persistence"].mean()
    month = np.arange(1, root.shape[1] + 1)
    shapes = np.array([np.minimum.outer(month, month), persistence ** np.abs(month - month[:, None])])
    precision, score, weights, means = root.T @ root, root.T @ misses, [], []
    for logs in map(np.array, product(_LOG_FACTORS, repeat=2)):
        covariances = shapes * (np.exp(logs) * sizes)[:, None, None] ** 2
        system = np.eye(len(month)) + precision @ covariances.sum(axis=0)
        means.append(covariances @ np.linalg.solve(system, score))
        weights.append((score @ means[-1].sum(axis=0) - np.linalg.slogdet(system)[1]) / 2 - np.abs(logs).sum())
    return np.tensordot(softmax(weights), means, 1)
