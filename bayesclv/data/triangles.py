"""From a cohort triangle or a survival curve to the renewals table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesclv.data.cells import cell_numbers, small_table
from bayesclv.data.cohort_layouts import CohortCells, as_table, cohort_cells
from bayesclv.data.columns import simplified
from bayesclv.data.engines import Table, finished, in_engine_of, open_frame
from bayesclv.data.units import DAYS, unit_name
from bayesclv.notices import counted, notice, tell

type Size = float | Sequence[float] | Mapping[Any, float] | None

_MANY = 10  # so many subscribers do not all leave at one renewal by chance


def renewals_from_table(
    triangle_or_curve: Table, *, size: Size = None, unit: str | None = None, percent: bool | None = None
) -> Table:
    """Turn the numbers still active after 0, 1, 2, ... renewals into the table that the retention models take.

    Args:
        triangle_or_curve: A table with the cohort in its first column and then the numbers active, blank where not
            yet observed. Or a table with a row for each cohort and period. Or one with the periods in its first
            column and then a curve per column. Or one curve as a list, array or Series, or a mapping from cohorts to
            curves. Numbered periods may skip, as in 0, 1, 3, 6, 12.
        size: The subscribers at the start: one number, one for each cohort, or a mapping from cohorts to numbers.
            Needed for percentages and proportions, since the width of the posterior depends on it.
        unit: The time between renewals. By default it is taken from headers such as `year` or `Month 1`.
        percent: Whether the cells are percentages or counts, where neither they nor their headers show it.

    Returns:
        A table with `cohort`, `renewals`, `churned`, `count` and, if known, `unit`. Those with `churned` true left at
        the renewal after their `renewals` or, if periods are skipped, at one of the next `within` renewals. It is of
        the same kind as the input, and in pandas for anything else.

    Raises:
        ValueError: If a count rises or is missing, naming the cohort and period, or if shares come without `size`.
    """
    frame = open_frame(as_table(triangle_or_curve), "cohort table")
    layout = cohort_cells(small_table(frame, "cohort table"))
    if unit is None and (unit := next((name for name in DAYS if simplified(layout.heading).startswith(name)), None)):
        tell(f"The time between renewals is taken to be a {unit}, from the header {layout.heading!r}.")
    counts, periods = _counts(layout, size, percent)
    cohorts, rows = layout.cells.index, []
    for cohort, curve in zip(cohorts, _without_future_zeros(counts, periods, cohorts), strict=True):
        ages, active = periods[~np.isnan(curve)], curve[~np.isnan(curve)]
        losses = zip(ages, -np.diff(active), np.diff(ages), strict=False)
        rows += [(cohort, age, True, lost, within) for age, lost, within in losses if lost]
        rows.append((cohort, ages[-1], False, active[-1], 1))
    result = pd.DataFrame(rows, columns=["cohort", "renewals", "churned", "count", "within"])
    if np.allclose(result["count"], result["count"].round(), rtol=0, atol=1e-7):
        result["count"] = result["count"].round().astype("int64")
    if (result["within"] == 1).all():
        result = result.drop(columns="within")
    return finished(in_engine_of(frame, result.assign(unit=unit_name(unit)) if unit else result))


def _counts(layout: CohortCells, size: Size, percent: bool | None) -> tuple[np.ndarray, np.ndarray]:
    """The number active over (cohort, column), NaN where it was not counted, and each column's period from 0."""
    cells = layout.cells
    values, unreadable, has_sign = cell_numbers(cells)
    for row, column in np.argwhere(unreadable)[:1]:
        raise ValueError(
            f"Cohort {cells.index[row]} has {str(cells.iat[row, column])[:40]!r} under {cells.columns[column]!r}, "
            "which is not a number. Leave a period that is not yet observed blank."
        )
    sizes, values = (values[:, 0], values[:, 1:]) if layout.has_sizes else (None, values)
    if percent is None:
        percent = True if has_sign.any() else layout.says_percent or None
    is_share = bool(percent or (percent is None and (values % 1 > 0).any()))
    whole = 100.0 if has_sign.any() or (values > 1).any() else 1.0

    periods = np.arange(values.shape[1]) + (sizes is not None) if layout.periods is None else layout.periods
    if not layout.may_skip and (np.diff(periods) == 1).all():
        values = _aligned(values)
    # A first column in which everyone is active is the start, even if the periods are numbered from 1.
    is_whole = (values[:, 0] == (whole if is_share or sizes is None else sizes)).all()
    is_first_count = sizes is None and not is_share and (np.diff(periods) == 1).all()
    if periods[0] > 0 and (is_first_count or (is_whole and periods[0] == 1)):
        periods = periods - periods[0]
    if periods[0] > 0:
        if sizes is not None and percent is None and not is_share and layout.says_percent is None:
            is_share = _are_percentages(values, sizes)
        if sizes is None and not is_share and size is None:
            raise ValueError(
                f"The table starts at period {periods[0]}. Give each cohort's size at its start with size=."
            )
        start = np.full(len(values), whole) if is_share else _sizes(size, cells.index) if sizes is None else sizes
        values, periods = np.column_stack([start, values]), np.r_[0, periods]
    for cohort, curve in zip(cells.index, values, strict=True):
        _check_curve(cohort, curve, periods, may_skip=layout.may_skip)
    if is_share and (values[:, 0] != whole).any() and (percent or values[:, 0].max() <= 100):
        raise ValueError("Percentages and proportions must start at period 0, with 100% of the cohort active.")

    if size is None and sizes is None:
        if is_share:
            raise ValueError(
                "The table holds percentages or proportions, not counts. How sure the forecast is depends on how many "
                "subscribers they stand for: give each cohort's size at its start with size=."
            )
        if (values[:, 0] == 100).all() and percent is None:
            notice("Every cohort starts at 100, read as 100 subscribers. If these are percentages, give size=.")
        return values, periods
    return values * _sizes(sizes if size is None else size, cells.index)[:, None] / values[:, :1], periods


def _are_percentages(values: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether whole numbers beside a column of sizes are percentages, which unlike counts do not follow the sizes."""
    seen = values[:, 0] > 0
    first, sizes = values[seen, 0], sizes[seen]
    if (values > 100).any() or not seen.any():
        return False
    if seen.sum() >= 3 and np.log(sizes).std() > 0.1:
        as_shares, as_counts = np.log(first).std(), np.log(first / sizes).std()
        if max(as_shares, as_counts) > 2 * min(as_shares, as_counts):
            if as_shares < as_counts:
                tell("The numbers beside the sizes are read as percentages. If they are counts, give percent=False.")
            return bool(as_shares < as_counts)
    if sizes.max() > 150 or (first > sizes).any():
        raise ValueError(
            f"The number {first[0]:g} beside a size of {sizes[0]:g}, and those after it, can be percentages or counts. "
            "Say which with percent=True or percent=False."
        )
    return False


def _aligned(values: np.ndarray) -> np.ndarray:
    """Move each cohort to the first column, if the columns are calendar periods: then all rows end together."""
    if np.isnan(values[:, -1]).any():
        return values
    has_begun = np.maximum.accumulate(values > 0, axis=1)
    return np.array(
        [
            np.roll(row, -begun.argmax())
            for row, begun in zip(np.where(has_begun, values, np.nan), has_begun, strict=True)
        ]
    )


def _check_curve(cohort: object, curve: np.ndarray, periods: np.ndarray, *, may_skip: bool) -> None:
    seen = np.flatnonzero(~np.isnan(curve))
    if not seen.size or curve[seen[0]] <= 0:
        raise ValueError(f"Cohort {cohort} has no subscribers at its start. Remove it.")
    curve = curve[: seen[-1] + 1]
    for bad, cause in (
        (np.isnan(curve[: 1 if may_skip else None]), "is blank, though a later period is not"),
        (curve < 0, "is negative"),
        (curve > np.fmin.accumulate(curve), "rises. Count only those who never left, and one who returns as new"),
    ):
        if bad.any():
            raise ValueError(f"The number active in cohort {cohort} at period {periods[bad.argmax()]} {cause}.")


def _without_future_zeros(counts: np.ndarray, periods: np.ndarray, cohorts: pd.Index) -> np.ndarray:
    """Blank the zeros that stand for periods yet to come, as a pivot table writes them."""
    is_zero, last = counts == 0, counts.shape[1] - 1 - (counts > 0)[:, ::-1].argmax(axis=1)
    is_sudden = is_zero.any(axis=1) & (counts[np.arange(len(counts)), last] >= _MANY)
    future = np.zeros_like(is_zero)
    if len(set(last)) > 1 and not np.isnan(counts[:, -1]).any():
        # Each cohort is a period younger than the one before it, whichever way up the table is.
        order = np.arange(len(counts))[:: 1 if last[0] >= last[-1] else -1]
        beyond = periods + order[:, None] > (periods[last] + order).max()
        # Several cohorts that end at the greatest age seen, and before today, have reached the end of a fixed term.
        is_term = (last == last.max()) & ((is_sudden & (last == last.max())).sum() > 1)
        future = is_zero & (beyond | (is_sudden & ~is_term)[:, None])
    elif (doubtful := is_sudden & (is_zero.sum(axis=1) > 1)).any():
        row = doubtful.argmax()
        raise ValueError(
            f"Cohort {cohorts[row]} falls from {counts[row, last[row]]:,.0f} straight to 0 after period "
            f"{periods[last[row]]}. Leave the periods that are yet to come blank. If everyone did leave, keep the "
            "first 0 and leave the rest blank."
        )
    if future.any():
        tell(f"Read {counted(future.sum(), 'zero')} as periods that are yet to come.")
    return np.where(future, np.nan, counts)


def _sizes(size: Size | np.ndarray, cohorts: pd.Index) -> np.ndarray:
    given: object = size
    if isinstance(size, Mapping | pd.Series):
        by_name = {str(cohort): value for cohort, value in size.items()}
        if missing := [str(cohort) for cohort in cohorts if str(cohort) not in by_name]:
            raise ValueError(f"size= has no value for cohort {', '.join(missing[:5])}.")
        given = [by_name[str(cohort)] for cohort in cohorts]
    sizes = np.asarray(given)
    if (
        sizes.dtype.kind not in "iuf"
        or sizes.shape not in ((), (len(cohorts),))
        or not (np.isfinite(sizes) & (sizes >= 1)).all()
    ):
        raise ValueError(
            f"size= must be a number of 1 or more, or one for each of the {len(cohorts)} cohorts, not {size!r}."
        )
    return np.broadcast_to(sizes, len(cohorts))
