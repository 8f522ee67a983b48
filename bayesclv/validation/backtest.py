"""Refitting at several cut-offs, to see how each forecast would have done."""

import numbers
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import narwhals as nw
import pandas as pd

from bayesclv.data.dates import DateLike, day_number, iso, with_date
from bayesclv.data.orders import LogColumns, Orders, orders_of
from bayesclv.data.summary import summarize
from bayesclv.data.units import Horizon, conversion, horizon_in, unit_name
from bayesclv.models import defaults
from bayesclv.models.beta_geo_beta_binomial import BetaGeoBetaBinomial
from bayesclv.models.gamma_gamma import GammaGamma
from bayesclv.models.model import Model, chosen_seed
from bayesclv.models.purchase_model import PurchaseModel
from bayesclv.notices import notice, recorded
from bayesclv.progress import Progress
from bayesclv.validation.purchases import HOLDOUT_COLUMNS, HeldOut
from bayesclv.validation.results import Holdout, Target
from bayesclv.validation.scores import require_probability

type Models = Model[Any] | Mapping[str, Model[Any]]
type Ends = int | DateLike | Iterable[DateLike]


def backtest(
    log: Any,
    *,
    ends: Ends = 3,
    horizon: Horizon,
    model: Models | None = None,
    spend: Models | bool = True,
    unit: str = "week",
    prob: float = 0.9,
    method: str = "nuts",
    chains: int = 4,
    draws: int = 1000,
    seed: int | None = None,
    **columns: Unpack[LogColumns],
) -> pd.DataFrame:
    """Refit at each cut-off, on nothing after it, and score the forecast for the customers known by then.

    Args:
        log: An order log, with the columns of any covariates and cohorts.
        ends: The last day before each forecast, or a number of cut-offs, a horizon apart, back from the log's last day.
        horizon: The length of each forecast, rounded to whole days: text such as "90 days", or a number of `unit`s.
        model: A purchase model, or a mapping from names to several. By default the one that `analyze` uses.
        spend: The same for `GammaGamma`, where the log has amounts. False scores purchases alone.
        unit: The unit of the fits.
        prob: The probability of the intervals.
        method: As for `fit`, like `chains` and `draws`.
        chains: The number of chains.
        draws: The draws kept in each chain.
        seed: Fixes every fit and forecast.
        **columns: How to read the log, as in `summarize`.

    Returns:
        A row per cut-off, model and target: `end`, `model`, `spend`, `target`, then the columns of `Holdout.scores`.
    """
    require_probability(prob)
    fitting = _Fitting({"method": method, "chains": chains, "draws": draws, "seed": chosen_seed(seed)})
    models = _named(defaults.PURCHASE_MODEL if model is None else model, "model", PurchaseModel)
    if any(isinstance(one, BetaGeoBetaBinomial) for one in models.values()):
        raise ValueError("A backtest runs in days. Check a BetaGeoBetaBinomial with `holdout` on its opportunities.")
    spends = _named(defaults.SPEND_MODEL if spend is True else spend, "spend", GammaGamma) if spend else {}
    keep = dict.fromkeys(name for one in (*models.values(), *spends.values()) for name in one.table_columns)
    orders = orders_of(log, keep=keep, **columns)
    if "amount" not in orders.measures:
        if spends and spend is not True:
            raise ValueError("The log has no amounts for spend= to fit. Name their column with amount=.")
        spends = {}
    days = horizon_in(unit := unit_name(unit), horizon) * conversion(unit, "day")
    if not 0.5 < days <= orders.last_day - orders.first_day:
        raise ValueError(f"horizon={horizon!r} must be at least a day, and shorter than the log.")
    cut_offs = _cut_offs(ends, round(days), orders, columns.get("date_format"))

    scores, progress = [], Progress("Backtesting")
    for done, end in enumerate(cut_offs, 1):
        for names, target in _targets(orders, end, round(days), unit, models, spends, fitting):
            table = Holdout.of([target], prob, "").scores.reset_index()
            scores.append(pd.concat([pd.DataFrame([names]), table], axis=1))
        progress.report(done / len(cut_offs))
    return pd.concat(scores, ignore_index=True)


@dataclass(frozen=True)
class _Fitting:
    options: Mapping[str, Any]

    def fit(self, name: str, model: Model[Any], table: Any, cut_off: str, log: Any = None) -> Any:
        """A fit whose notices and refusals say which of the many it is."""
        try:
            with recorded(silent=True):
                fit = model.fit(table, log=log, **self.options)
        except ValueError as error:
            raise ValueError(f"{name}, fitted to {cut_off}: {error}") from None
        for message in fit.notices:
            notice(f"{name}, fitted to {cut_off}: {message}")
        return fit


def _targets(
    orders: Orders,
    end: int,
    days: int,
    unit: str,
    models: Mapping[str, Any],
    spends: Mapping[str, Any],
    fitting: _Fitting,
) -> Iterator[tuple[dict[str, Any], Target]]:
    with recorded(silent=True):  # later customers are left out by design
        table = summarize(
            _log_through(orders, end + days), unit=unit, end=iso(end), holdout_end=iso(end + days), keep=orders.kept
        )
    past, past_log = nw.from_native(table).drop(*HOLDOUT_COLUMNS, strict=False).to_native(), _log_through(orders, end)
    spend_fits = {name: fitting.fit(name, spend, past, iso(end)) for name, spend in spends.items()}
    further = [column for fit in spend_fits.values() for column in fit.table_columns]
    for name, model in models.items():
        held = HeldOut.read(fitting.fit(name, model, past, iso(end), past_log), table, further)
        names = {"end": pd.Timestamp(iso(end)), "model": name}
        yield names | {"spend": ""}, held.targets(None, None)[0]
        for spend_name, spend_fit in spend_fits.items():
            yield names | {"spend": spend_name}, held.targets(spend_fit, None)[1]


def _log_through(orders: Orders, day: int) -> Any:
    rows = with_date(orders.rows.filter(nw.col("day") <= day), "day", "date", orders.first_day, day)
    return rows.drop("day").to_native()


def _named(given: Any, option: str, kind: Any) -> dict[str, Any]:
    models = dict(given) if isinstance(given, Mapping) else {repr(given): given}
    if not models or not all(isinstance(model, kind) for model in models.values()):
        example = "clv.GammaGamma()" if option == "spend" else "clv.ParetoNBD()"
        raise ValueError(f"{option} must be an unfitted model such as {example}, or a mapping from names to them.")
    return models


def _cut_offs(ends: Ends, days: int, orders: Orders, date_format: str | None) -> list[int]:
    span = f"The log runs from {iso(orders.first_day)} to {iso(orders.last_day)}."
    if isinstance(ends, numbers.Integral):
        most = (orders.last_day - orders.first_day - 1) // days
        if not 1 <= int(ends) <= most:
            raise ValueError(f"ends={ends} asks for that many cut-offs {days} days apart, and {most} fit. {span}")
        return [orders.last_day - back * days for back in range(int(ends), 0, -1)]
    listed = ends if isinstance(ends, Iterable) and not isinstance(ends, str) else [ends]
    cut_offs = sorted({day_number(end, "ends", date_format) for end in listed})
    if not cut_offs:
        raise ValueError("ends is empty. Give the last day before each forecast.")
    if cut_offs[0] <= orders.first_day:
        raise ValueError(f"Nothing has been observed by the cut-off {iso(cut_offs[0])}. {span}")
    if cut_offs[-1] + days > orders.last_day:
        raise ValueError(f"The {days} days after the cut-off {iso(cut_offs[-1])} are not all in the log. {span}")
    return cut_offs
