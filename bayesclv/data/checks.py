"""The wording of a refusal: which column or argument, why, and a few of the rows."""

import numbers
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from bayesclv.notices import counted

SHOWN_ROWS = 5


def require_whole(name: str, value: object, least: int, most: int | None = None, meaning: str = "") -> int:
    """An argument that must be a whole number in a range. Its `meaning` explains it in the refusal."""
    if not isinstance(value, numbers.Integral) or int(value) < least or (most is not None and int(value) > most):
        span = f"of {least} or more" if most is None else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number {span}{f' ({meaning})' if meaning else ''}, not {value!r}.")
    return int(value)


def require_probability(prob: float) -> None:
    if not isinstance(prob, numbers.Real) or not 0 < float(prob) < 1:
        raise ValueError(f"prob is the interval's probability, between 0 and 1 such as 0.9, not {prob!r}.")


def require_columns(present: Collection[str], needed: Iterable[str], table: str, hint: str = "") -> None:
    """Refuse a table that lacks any of the `needed` columns."""
    if missing := [name for name in dict.fromkeys(needed) if name not in present]:
        raise ValueError(
            f"The {table} has no column {', '.join(map(repr, missing))}. "
            f"Its columns are {', '.join(map(repr, present))}. {hint}".strip()
        )


def refusal(cause: str, count: int, examples: Sequence[object], noun: str = "row", fix: str = "") -> ValueError:
    """The error for `count` bad rows, of which `examples` are the first few."""
    shown = ", ".join(str(example) for example in examples[:SHOWN_ROWS])
    more = ", ..." if count > SHOWN_ROWS else ""
    return ValueError(f"{cause} in {counted(count, 'row')} ({noun} {shown}{more}). {fix}".strip())


def refuse_rows(bad: np.ndarray, cause: str, *, ids: np.ndarray | None = None, fix: str = "") -> None:
    """Refuse if any row is `bad`, naming the rows by customer id or, without ids, by position from 0."""
    if (rows := np.flatnonzero(bad)).size:
        first = rows[:SHOWN_ROWS]
        if ids is None:
            raise refusal(cause, rows.size, first.tolist(), fix=fix)
        raise refusal(cause, rows.size, list(ids[first]), "customer_id", fix)
