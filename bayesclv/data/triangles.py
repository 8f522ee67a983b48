"""From a cohort triangle or a survival curve to the renewals table."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.cells import cell_numbers, small_table
from bayesclv.data.columns import listed, simplified, usual_matches
from bayesclv.data.engines import finished, in_engine_of, open_frame
from bayesclv.data.units import DAYS, unit_name
from bayesclv.notices import notice, tell

type Size = float | Sequence[float] | Mapping[Any, float] | None

_PERIOD_NAMES = (*DAYS, "period", "renewal", "t", "time", "age", "tenure")
_SIZE_NAMES = ("size", "cohortsize", "n", "users", "customers", "subscribers", "newcustomers", "newusers")


def renewals_from_table(triangle_or_curve: Any, *, size: Size = None, unit: str | None = None) -> Any:
    """Turn the numbers still active after 0, 1, 2, ... renewals into the table that the retention models take.

    Args:
        triangle_or_curve: A table with the cohort in its first column and then the numbers active, blank where not
            yet observed. Or a table with the periods 0, 1, 2, ... in its first column and then a curve per column.
            Or one curve as a list, array or Series, or a mapping from cohorts to curves.
        size: The subscribers at the start: one number, one for each cohort, or a mapping from cohorts to numbers.
            Needed for percentages and proportions, since the width of the posterior depends on it.
        unit: The time between renewals. By default it is taken from headers such as `year` or `Month 1`.

    Returns:
        A table with `cohort`, `renewals`, `churned`, `count` and, if known, `unit`. Those with `churned` true left at
        the renewal after their `renewals`. It is of the same kind as the input, and in pandas for anything else.

    Raises:
        ValueError: If a count rises or is missing, naming the cohort and period, or if shares come without `size`.
    """
    table = _as_table(triangle_or_curve)
    frame = open_frame(table, "cohort table")
    cells, heading = _by_cohort(small_table(frame, "cohort table"))
    if unit is None and (unit := next((name for name in DAYS if simplified(heading).startswith(name)), None)):
        tell(f"The time between renewals is taken to be a {unit}, from the header {heading!r}.")
    values, unreadable, percent = cell_numbers(cells)
    for row, column in np.argwhere(unreadable)[:1]:
        raise ValueError(
            f"Cohort {cells.index[row]} has {str(cells.iat[row, column])[:40]!r} under {cells.columns[column]!r}, "
            "which is not a number. Leave a period that is not yet observed blank."
        )
    if simplified(cells.columns[0]) in _SIZE_NAMES and values.shape[1] > 1:
        values, size = _without_sizes(values, bool(percent.any()), cells.columns[1], size)

    values = _aligned(values)
    curves = {cohort: _curve(cohort, row) for cohort, row in zip(cells.index, values, strict=True)}
    if sum(len(curve) > 1 and curve[-1] == 0 and curve[curve > 0][-1] > curve[0] / 4 for curve in curves.values()) > 1:
        notice("Several cohorts fall straight to 0. If those periods are not yet observed, leave them blank instead.")
    rows = []
    for cohort, curve in _as_counts(curves, size, bool(percent.any())).items():
        rows += [(cohort, renewals, True, lost) for renewals, lost in enumerate(-np.diff(curve)) if lost]
        rows.append((cohort, len(curve) - 1, False, curve[-1]))
    result = pd.DataFrame(rows, columns=["cohort", "renewals", "churned", "count"])
    if np.allclose(result["count"], result["count"].round(), rtol=0, atol=1e-7):
        result["count"] = result["count"].round().astype("int64")
    return finished(in_engine_of(frame, result.assign(unit=unit_name(unit)) if unit else result))


def _as_table(given: Any) -> Any:
    """Anything that is not yet a table with the cohort or the period in its first column, made into one."""
    if isinstance(series := nw.from_native(given, series_only=True, pass_through=True), nw.Series):
        given = {series.name or "all": series.to_list()}
    elif isinstance(given, list | tuple | np.ndarray):
        given = dict(enumerate(given, 1)) if len(given) and np.ndim(given[0]) else {"all": given}
    if isinstance(given, Mapping):
        return pd.DataFrame([dict(enumerate(curve)) for curve in given.values()], pd.Index(list(given), name="cohort"))
    if (
        isinstance(given, pd.DataFrame)
        and given.index.names == [None]
        and not pd.api.types.is_integer_dtype(given.index)
    ):
        return given.rename_axis("cohort")
    return given


def _by_cohort(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The cells with a row per cohort, and the header that may name the period."""
    first = next(iter(usual_matches(table, "cohort")), table.columns[0])
    remarks = [name for name in table if name != first and _holds_words(table[name])]
    if remarks and len(remarks) < table.shape[1] - 1:
        tell(f"Left out the columns {listed(remarks)}, which hold no numbers.")
        table = table.drop(columns=remarks)
    others = [name for name in table if name != first]
    headers = pd.to_numeric(pd.Series(others or [first]), errors="coerce")
    if headers.notna().all() and (
        not others or headers.iloc[0] > headers.iloc[-1] or headers.iloc[0] > 1 == len(others)
    ):
        raise ValueError(f"The cohort table starts with the numbers {first}, ... where its header should be. Add one.")
    if not others:
        return table.T, ""
    if first == "0" and others[0] == "1":
        return table.set_axis(range(1, len(table) + 1)), ""
    labels = table[first].astype(str).str.strip()
    numbered = sum(bool(re.search(r"(?<!\d)[012]$", name.strip())) for name in others[:4]) >= 2
    counted = [labels.tolist() == [str(start + step) for step in range(len(table))] for start in (0, 1)]
    if simplified(first).removesuffix("s") in _PERIOD_NAMES:
        if counted[0]:
            return table[others].T, first
        if counted[1] and not numbered:
            raise ValueError(
                f"Column {first!r} must start at 0, with everyone active. If it holds cohorts, name it 'cohort'."
            )
    if (summary := labels.str.fullmatch(r"(?i)(grand )?totals?|sum|average|mean").fillna(False).astype(bool)).any():
        notice(f"Left out the row {labels[summary].iloc[0]!r}, which is not a cohort.")
        table, labels = table[~summary], labels[~summary]
    if table[first].isna().any():
        raise ValueError(
            f"Column {first!r} must name each row's cohort, but has a blank. Fill it in or remove the row."
        )
    if (bad := labels.duplicated()).any():
        raise ValueError(f"Column {first!r} must name each cohort once, but {labels[bad].iloc[0]!r} is repeated.")
    return table.set_index(first), others[-1]


def _holds_words(column: pd.Series) -> bool:
    cells = column.dropna().astype(str).str.strip()
    has_digits = re.search(r"\d", str(column.name)) or cells.str.contains(r"\d").any()
    return bool(cells.str.contains("[A-Za-z]").any()) and not has_digits


def _without_sizes(values: np.ndarray, percent: bool, next_header: str, size: Size) -> tuple[np.ndarray, Size]:
    """Deal with a column of cohort sizes, which may be followed by shares, by period 0 or by period 1."""
    sizes, rest = values[:, 0], values[:, 1:]
    has_start = bool(re.search(r"(?<!\d)0$|start", simplified(next_header)))
    proportions = not (rest > 1).any() and (rest % 1 > 0).any()
    if not (has_start or percent or proportions):
        return values, size
    if not has_start:
        rest = np.column_stack([np.full(len(sizes), 100.0 if percent else 1.0), rest])
    return rest, sizes.tolist() if size is None else size


def _aligned(values: np.ndarray) -> np.ndarray:
    """Move each cohort to the first column, if the columns are calendar periods: then all rows end together."""
    if np.isnan(values[:, -1]).any():
        return values
    return np.array([np.roll(row, -np.isnan(row).argmin()) for row in values])


def _curve(cohort: Any, row: np.ndarray) -> np.ndarray:
    """A cohort's observed numbers."""
    seen = np.flatnonzero(~np.isnan(row))
    if not seen.size or row[seen[0]] <= 0:
        raise ValueError(f"Cohort {cohort} has no subscribers at its start. Remove it.")
    curve = row[: seen[-1] + 1]
    for bad, cause in (
        (np.isnan(curve), "is blank, though a later period is not"),
        (curve < 0, "is negative"),
        (np.diff(curve, prepend=np.inf) > 0, "rises. Count only those who never left, and one who returns as new"),
    ):
        if bad.any():
            raise ValueError(f"The number active in cohort {cohort} at period {bad.argmax()} {cause}.")
    return curve


def _as_counts(curves: dict[Any, np.ndarray], size: Size, percent: bool) -> dict[Any, np.ndarray]:
    starts = {curve[0] for curve in curves.values()}
    shares = percent or any((curve % 1 > 0).any() for curve in curves.values())
    if (percent and starts != {100}) or (shares and max(starts) < 1):
        raise ValueError("Percentages and proportions must start at period 0, with 100% of the cohort active.")
    if size is None:
        if shares:
            raise ValueError(
                "The table holds percentages or proportions, not counts. How sure the forecast is depends on how many "
                "subscribers they stand for: give each cohort's size at its start with size=."
            )
        if starts == {100}:
            notice("Every cohort starts at 100, read as 100 subscribers. If these are percentages, give size=.")
        return curves
    sizes: Any = size
    if isinstance(size, Mapping | pd.Series):
        by_name = {str(cohort): value for cohort, value in size.items()}
        if missing := [str(cohort) for cohort in curves if str(cohort) not in by_name]:
            raise ValueError(f"size= has no value for cohort {', '.join(missing[:5])}.")
        sizes = [by_name[str(cohort)] for cohort in curves]
    sizes = np.asarray(sizes)
    if (
        sizes.dtype.kind not in "iuf"
        or sizes.shape not in ((), (len(curves),))
        or not (np.isfinite(sizes) & (sizes >= 1)).all()
    ):
        raise ValueError(
            f"size= must be a number of 1 or more, or one for each of the {len(curves)} cohorts, not {size!r}."
        )
    sizes = np.broadcast_to(sizes, len(curves))
    return {cohort: curve * n / curve[0] for (cohort, curve), n in zip(curves.items(), sizes, strict=True)}
