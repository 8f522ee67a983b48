"""The wording of a refusal: which column, why, and a few of the rows."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

SHOWN_ROWS = 5


def require_columns(present: Collection[str], needed: Iterable[str], table: str, hint: str = "") -> None:
    """Refuse a table that lacks any of the `needed` columns."""
    if missing := [name for name in needed if name not in present]:
        raise ValueError(
            f"The {table} has no column {', '.join(map(repr, missing))}. "
            f"Its columns are {', '.join(map(repr, present))}. {hint}".strip()
        )


def refusal(cause: str, count: int, examples: Sequence[Any], noun: str = "row", fix: str = "") -> ValueError:
    """The error for `count` bad rows, of which `examples` are the first few."""
    shown = ", ".join(str(example) for example in examples[:SHOWN_ROWS])
    more = ", ..." if count > SHOWN_ROWS else ""
    rows = "1 row" if count == 1 else f"{count:,} rows"
    return ValueError(f"{cause} in {rows} ({noun} {shown}{more}). {fix}".strip())


def refuse_rows(bad: np.ndarray, cause: str, *, ids: np.ndarray | None = None, fix: str = "") -> None:
    """Refuse if any row is `bad`, naming the rows by customer id or, without ids, by position from 0."""
    if (rows := np.flatnonzero(bad)).size:
        first = rows[:SHOWN_ROWS]
        if ids is None:
            raise refusal(cause, rows.size, first.tolist(), fix=fix)
        raise refusal(cause, rows.size, list(ids[first]), "customer_id", fix)
