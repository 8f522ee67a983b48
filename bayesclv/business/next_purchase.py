"""When each customer will buy next."""

from collections.abc import Sequence
from itertools import batched, product

import numpy as np

from bayesclv.backend.tiles import draw_blocks, in_parallel, row_chunks
from bayesclv.data.answers import answer_table
from bayesclv.data.checks import require_probability
from bayesclv.data.engines import Table
from bayesclv.data.rows import Columns, distinct, select
from bayesclv.data.units import ForecastWindow, Horizon, conversion
from bayesclv.forecast import budgets
from bayesclv.models.purchases.forecaster import PurchaseForecaster, Scorers, require_forecaster

WITHIN = ("30 days", "90 days", "365 days")
_GRID = np.linspace(0, 1, 15)[1:] ** 2.5  # shares of the horizon, closest where quick buyers' chances bend


def next_purchase(
    fit: PurchaseForecaster,
    table: Table,
    within: Horizon | Sequence[Horizon] = WITHIN,
    *,
    prob: float = 0.9,
    seed: int | None = None,
) -> Table:
    """Each customer's chance of buying within some times, and when they will buy next if they do.

    Args:
        fit: A fitted purchase model.
        table: A customer table.
        within: One or more lengths of time, as for the horizon of `purchases`.
        prob: The probability of the interval.
        seed: Fixes the calendar's paths. By default the fit's.

    Returns:
        A table in the library of `table`, with a chance such as `within_30_days` for each length. `next_purchase` is
        the median date of the next purchase, given that there is one within the longest, and `next_purchase_lower`
        and `next_purchase_upper` are its interval. If the table has no dates, they are times in the fit's unit.
    """
    require_forecaster(fit)
    require_probability(prob)
    rows, seed = fit.read(table), fit.seed_for(seed)
    lengths = list(within) if isinstance(within, Sequence | np.ndarray) and not isinstance(within, str) else [within]
    asked = {f"within_{'_'.join(_spelt(one).split())}": fit.window(rows, one, 0).horizon for one in lengths}
    if not asked or not 0 < (horizon := max(asked.values())) < np.inf:
        raise ValueError(f'within needs finite lengths of time above 0, such as ["30 days", "1 year"], not {within!r}.')

    end_day = fit.end_day_of(rows)
    step = 1.0 if fit.discrete else 0.0 if end_day is None else conversion("day", rows.unit)
    grid = np.ceil(_GRID * horizon / step - 1e-9) * step if step else _GRID * horizon
    times = np.unique(np.r_[grid[grid < horizon * (1 - 1e-9)], list(asked.values())])
    first, kinds = distinct(rows.columns.values())
    columns = select(rows.columns, first)
    fit = fit.thin(budgets.NEXT_PURCHASE.draws(len(first)))
    scorers = [fit.scorers(rows, ForecastWindow(time), seed) for time in times]

    def bought(task: tuple[slice, Scorers]) -> np.ndarray:
        chunk, scorer = task[0], task[1](select(columns, task[0]))
        silent = [scorer.probability(draws, 0).sum(axis=0) for draws in draw_blocks(fit.size, chunk)]
        return 1 - np.sum(silent, axis=0) / fit.size

    def answers(by_time: Sequence[np.ndarray]) -> np.ndarray:
        chances = np.maximum.accumulate(np.clip(by_time, 0, 1))
        waits = [_quantile(times, chances, level) for level in (0.5, 0.5 - prob / 2, 0.5 + prob / 2)]
        return np.vstack([chances[np.searchsorted(times, list(asked.values()))], *waits])

    chunks = row_chunks(len(first))
    parts = (part for _, part in in_parallel(bought, product(chunks, scorers), len(chunks) * len(times)))
    found = np.hstack([answers(by_time) for by_time in batched(parts, len(times))])[:, kinds]
    scores: Columns = dict(zip(asked, found, strict=False))
    for suffix, wait in zip(("", "_lower", "_upper"), found[-3:], strict=True):
        whole = np.maximum(np.ceil(wait / step - 1e-9), 1) if step else wait
        dated = whole if end_day is None else (end_day + whole.astype(np.int64)).astype("M8[D]").astype("M8[us]")
        scores[f"next_purchase{suffix}"] = dated
    return answer_table(rows, scores, ["customer_id"])


def _quantile(times: np.ndarray, chances: np.ndarray, level: float) -> np.ndarray:
    """When each row's chance, over (time, row), reaches a share of its last. With no chance, all times are alike."""
    shares = np.where(chances[-1] > 1e-12, chances / chances[-1], times[:, None] / times[-1])
    shares, times = np.pad(shares, ((1, 0), (0, 0))), np.r_[0, times]
    after, row = (shares < level).sum(axis=0), np.arange(shares.shape[1])
    low, high = shares[after - 1, row], shares[after, row]
    return times[after - 1] + (level - low) / (high - low) * np.diff(times)[after - 1]


def _spelt(length: Horizon) -> str:
    return str(length).removesuffix(" 00:00:00").removesuffix(", 0:00:00")
