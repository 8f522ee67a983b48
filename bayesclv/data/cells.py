"""The cells of a small typed-in table as numbers."""

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.engines import Frame, to_pandas
from bayesclv.data.numerals import with_numbers
from bayesclv.notices import tell

MOST_ROWS = 10_000


def small_table(frame: Frame, noun: str) -> pd.DataFrame:
    table = to_pandas(frame.head(MOST_ROWS + 1))
    if not 0 < len(table) <= MOST_ROWS:
        raise ValueError(
            f"The {noun} must have from 1 to {MOST_ROWS:,} rows. It has {'more' if len(table) else 'none'}."
        )
    return table


def cell_numbers(cells: pd.DataFrame, decimal: str | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's number or NaN, whether it holds something other than a number, and whether it has a % sign."""
    flat = pd.Series(cells.to_numpy(dtype=object).ravel(), dtype=object)
    is_text = np.array([isinstance(cell, str) for cell in flat], dtype=bool)
    values = pd.to_numeric(flat.mask(is_text), errors="coerce").to_numpy(dtype=float, na_value=np.nan, copy=True)
    filled, percent = flat.notna().to_numpy(copy=True), np.zeros(len(flat), dtype=bool)
    if is_text.any():
        text = flat[is_text].astype(str).str.strip().reset_index(drop=True)
        grouped = text.str.fullmatch(r"[1-9]\d{0,2}(,\d{3})+")
        if decimal is None and grouped.any() and (grouped | text.str.fullmatch(r"\d*")).all():
            tell(f"The table holds counts, so the comma in {text[grouped].iloc[0]!r} is read as a thousands separator.")
            decimal = "."
        frame = nw.from_native(text.str.removesuffix("%").to_frame("text"))
        values[is_text] = with_numbers(frame, {"value": "text"}, "the table", decimal)["value"].to_numpy()
        filled[is_text], percent[is_text] = ~text.isin(["", "-", "–", "—"]), text.str.endswith("%")
    unreadable = filled & ~np.isfinite(values)
    return values.reshape(cells.shape), unreadable.reshape(cells.shape), percent.reshape(cells.shape)
