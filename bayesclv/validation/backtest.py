"""Refitting at several cut-offs, to see how each forecast would have done."""

import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack, cast

import narwhals as nw
import pandas as pd

from bayesclv.business import defaults
from bayesclv.business.ensemble import Ensemble
from bayesclv.business.subscriptions import Sampling
from bayesclv.business.whole.business import Business
from bayesclv.data.checks import require_probability
from bayesclv.data.columns import usual_matches
from bayesclv.data.dates import DateLike, day_number, iso
from bayesclv.data.engines import Table, open_frame
from bayesclv.data.log_checks import check_no_late_strays
from bayesclv.data.orders import LogColumns, Orders, orders_of
from bayesclv.data.samples import sample_of
from bayesclv.data.subscriptions.reading import read_book
from bayesclv.data.summary import summarize
from bayesclv.data.units import Horizon, conversion, horizon_in, unit_name
from bayesclv.models.base.model import Model, chosen_seed
from bayesclv.models.gamma_gamma import GammaGamma
from bayesclv.models.purchases.model import PurchaseModel
from bayesclv.models.retention.model import RetentionModel
from bayesclv.models.shifted_beta_geometric import ShiftedBetaGeometric
from bayesclv.models.subscriptions.model import SubscriptionChurn
from bayesclv.notices import attributed, recorded
from bayesclv.progress import Progress
from bayesclv.validation.business import business_scores
from bayesclv.validation.purchases import HeldOut
from bayesclv.validation.renewals import cohort_ages, renewal_targets, split_renewals
from bayesclv.validation.results import Holdout, Target
from bayesclv.validation.subscriptions import backtest_book

type Models = Model[Any] | Mapping[str, Model[Any]]
type Ends = int | DateLike | Iterable[DateLike]
type Forecasts = Iterator[tuple[dict[str, Any], Target | pd.DataFrame]]  # whose each target is, and it or its scores


def backtest(
    log: Table,
    *,
    ends: Ends = 3,
    horizon: Horizon,
    model: Models | None = None,
    spend: Models | bool = True,
    new_customers: bool = False,
    unit: str = "week",
    prob: float = 0.9,
    method: str = "auto",
    chains: int = 4,
    draws: int = 250,
    seed: int | None = None,
    **columns: Unpack[LogColumns],
) -> pd.DataFrame:
    """Refit at each cut-off, on nothing after it, and score the forecast for the customers known by then.

    With the default models and method, a large base is fitted on a sample of its customers, as in `analyze`.

    Args:
        log: An order log, with the columns of any covariates and cohorts. Or a renewals table, as for `split_renewals`.
            Or a list of subscribers with dates, or with `model=SubscriptionChurn()` any table of subscribers, which
            are cut by date as in `SubscriptionStudy.backtest`.
        ends: A number of cut-offs, a horizon apart and back from the last day, or a list of the last day before each
            forecast. For renewals the list counts the oldest cohort's renewals.
        horizon: The length of each forecast: text such as "90 days", or a number of `unit`s, rounded to whole days.
            For renewals it is whole periods.
        model: A model, or a mapping from names to several. By default the one that `analyze` uses, or for renewals
            `ShiftedBetaGeometric`.
        spend: The same for `GammaGamma`, where the log has amounts. False scores purchases alone.
        new_customers: True scores the whole business in place of the known customers. The targets then include "new
            customers", and the columns are those of `Holdout.business`.
        unit: The unit of the purchase models.
        prob: The probability of the intervals.
        method: How to fit, as for `fit`.
        chains: The number of chains.
        draws: The draws kept in each chain.
        seed: Fixes every fit and forecast.
        **columns: How to read the log, as in `summarize`.

    Returns:
        A row per cut-off, model and target: `end`, `model`, for a log `spend`, then `target` ("purchases" and
        "revenue", or "active" and "renewals") and the columns of `Holdout.scores`.
    """
    require_probability(prob)
    options = {"method": method, "chains": chains, "draws": draws, "seed": chosen_seed(seed)}
    fitting = _Fitting(options, defaults.fitted_customers(model, spend, method))
    names = open_frame(log, "log").collect_schema().names()
    is_renewals, by_date = {"renewals", "churned"} <= set(names), _is_cut_by_date(names, model, "date" in columns)
    if new_customers and (is_renewals or by_date):
        raise ValueError("new_customers= is for an order log, and this is a table of subscribers.")
    if by_date:
        models = _named(model or SubscriptionChurn(), "model", SubscriptionChurn)
        book = read_book(log, keep=[name for one in models.values() for name in one.table_columns], **columns)  # type: ignore[misc]
        return backtest_book(book, ends, horizon, models, prob, cast(Sampling, fitting.options))
    if is_renewals:
        models = _named(ShiftedBetaGeometric() if model is None else model, "model", RetentionModel)
        forecasts = _of_renewals(log, ends, horizon, models, fitting)
    else:
        models = _named(defaults.PURCHASE_MODEL if model is None else model, "model", PurchaseModel | Ensemble)
        if any(one.discrete for one in models.values()):
            raise ValueError("A backtest runs in days. Check a BetaGeoBetaBinomial with `holdout`, in opportunities.")
        spends = _named(defaults.SPEND_MODEL if spend is True else spend, "spend", GammaGamma) if spend else {}
        keep = dict.fromkeys(name for one in (*models.values(), *spends.values()) for name in one.table_columns)
        orders = orders_of(log, keep=keep, **columns)
        if "amount" not in orders.measures:
            if spends and spend is not True:
                raise ValueError("The log has no amounts for spend= to fit. Name their column with amount=.")
            spends = {}
        forecasts = _of_log(
            orders, ends, horizon, unit_name(unit), models, spends, fitting, prob if new_customers else None
        )
    scores = [
        (names, Holdout.of([one], prob, "").scores if isinstance(one, Target) else one) for names, one in forecasts
    ]
    return pd.concat(
        [pd.DataFrame([names]).merge(table.reset_index(), how="cross") for names, table in scores], ignore_index=True
    )


def _is_cut_by_date(names: Sequence[str], model: Models | None, has_order_dates: bool) -> bool:
    """Whether a table is to be read as subscriptions: by its model, or else by having starts and ends but no orders."""
    if model is not None:
        return any(
            isinstance(one, SubscriptionChurn) for one in (model.values() if isinstance(model, Mapping) else [model])
        )
    starts, ends, dates = (set(usual_matches(names, part)) for part in ("start", "end", "date"))
    return bool(starts and ends and not has_order_dates and dates <= starts)


@dataclass(frozen=True)
class _Fitting:
    options: Mapping[str, Any]
    most_customers: int | None  # to fit to

    def fit(self, name: str, model: Model[Any], table: Table, cut_off: str, log: Table = None) -> Any:
        """A fit that cannot see the holdout, and whose notices and refusals say which of the many it is."""
        frame = nw.from_native(table)
        past = frame.drop(column for column in frame.collect_schema() if column.startswith("holdout_")).to_native()
        with attributed(f"{name}, fitted to {cut_off}"):
            return model.fit(past, log=log, **self.options)


def _of_log(
    orders: Orders,
    ends: Ends,
    horizon: Horizon,
    unit: str,
    models: Mapping[str, Any],
    spends: Mapping[str, Any],
    fitting: _Fitting,
    business_prob: float | None,
) -> Forecasts:
    length = horizon_in(unit, horizon) * conversion(unit, "day")
    if not 0.5 < length <= orders.last_day - orders.first_day:
        raise ValueError(f"horizon={horizon!r} must be at least a day, and shorter than the log.")
    days = round(length)
    for end in _with_progress(_cut_offs(ends, days, orders)):
        with recorded(silent=True):  # later customers are left out by design
            table = summarize(orders.until(end + days), unit=unit, end=iso(end), holdout_end=iso(end + days))
        known, past = table, orders.until(end)
        if fitting.most_customers:
            known, past = sample_of(table, past, fitting.most_customers)
        spend_fits = {name: fitting.fit(name, spend, known, iso(end), past) for name, spend in spends.items()}
        further = [column for fit in spend_fits.values() for column in fit.needed_columns]
        for name, model in models.items():
            fit = fitting.fit(name, model, known, iso(end), past)
            names = {"end": pd.Timestamp(iso(end)), "model": name}
            if business_prob is not None:
                for spend_name, spend in (spend_fits or {"": None}).items():
                    business = Business(table, fit, spend, end)
                    yield names | {"spend": spend_name}, business_scores(business, orders, True, business_prob, None)
                continue
            held = HeldOut.read(fit, table, further)
            for place, (spend_name, spend) in enumerate((spend_fits or {"": None}).items()):
                for target in held.simulated(held.targets(spend, None)[min(place, 1) : 2]):
                    yield names | {"spend": spend_name if target.name == "revenue" else ""}, target


def _of_renewals(table: Table, ends: Any, horizon: Horizon, models: Mapping[str, Any], fitting: _Fitting) -> Forecasts:
    rows, ages = cohort_ages(table)
    length, oldest = horizon_in(rows.unit, horizon), int(ages.max())
    if not 1 <= length < oldest or abs(length - round(length)) > 1e-6:
        raise ValueError(f"horizon={horizon!r} must be whole periods, and fewer than the {oldest} that were observed.")
    periods = round(length)
    if isinstance(ends, numbers.Integral):
        ends = _spaced(int(ends), periods, 0, oldest, f"The table covers {oldest} periods.")
    if isinstance(ends, str) or not isinstance(ends, Iterable) or not (ends := list(ends)):
        raise ValueError("For renewals, ends is a number of cut-offs, or a list of the oldest cohort's ages at them.")
    for end, split in _with_progress([(end, split_renewals(table, end=end, horizon=periods)) for end in ends]):
        for name, model in models.items():
            targets, _ = renewal_targets(fitting.fit(name, model, split, f"period {end}"), split, None)
            yield from (({"end": end, "model": name}, target) for target in targets)


def _with_progress[Item](items: Sequence[Item]) -> Iterator[Item]:
    progress = Progress("Backtesting")
    for done, item in enumerate(items, 1):
        yield item
        progress.report(done / len(items))


def _named(given: Any, option: str, kind: Any) -> dict[str, Any]:
    models = dict(given) if isinstance(given, Mapping) else {repr(given): given}
    if not models or not all(isinstance(model, kind) for model in models.values()):
        example = {GammaGamma: "GammaGamma", RetentionModel: "ShiftedBetaGeometric"}.get(kind, "ParetoNBD")
        raise ValueError(
            f"For this table, {option} must be an unfitted model such as {example}(), or a mapping from names to them."
        )
    return models


def _spaced(number: int, step: int, first: int, last: int, span: str) -> list[int]:
    most = (last - first - 1) // step
    if not 1 <= number <= most:
        raise ValueError(f"ends={number} asks for that many cut-offs a horizon apart, and {most} would fit. {span}")
    return [last - back * step for back in range(number, 0, -1)]


def _cut_offs(ends: Ends, days: int, orders: Orders) -> list[int]:
    span = f"The log runs from {iso(orders.first_day)} to {iso(orders.last_day)}."
    if isinstance(ends, numbers.Integral):
        check_no_late_strays(orders)
        return _spaced(int(ends), days, orders.first_day, orders.last_day, span)
    listed: Any = ends if isinstance(ends, Iterable) and not isinstance(ends, str) else [ends]
    cut_offs = sorted({day_number(end, "ends") for end in listed})
    if not cut_offs:
        raise ValueError("ends is empty. Give the last day before each forecast.")
    if cut_offs[0] <= orders.first_day:
        raise ValueError(f"Nothing has been observed by the cut-off {iso(cut_offs[0])}. {span}")
    if cut_offs[-1] + days > orders.last_day:
        raise ValueError(f"The {days} days after the cut-off {iso(cut_offs[-1])} are not all in the log. {span}")
    return cut_offs
