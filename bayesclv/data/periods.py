"""Calendar days, weeks, months, quarters and years, numbered in order."""

import numpy as np

MONTHS = {"month": 1, "quarter": 3, "year": 12}


def period_numbers(days: np.ndarray, unit: str) -> np.ndarray:
    """The calendar period of each day number. Weeks start on Monday."""
    if unit in MONTHS:
        return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) // MONTHS[unit]
    return (days + 3) // 7 if unit == "week" else days


def first_days(periods: np.ndarray, unit: str) -> np.ndarray:
    """The day number on which each of some calendar periods starts."""
    if unit not in MONTHS:
        return periods * 7 - 3 if unit == "week" else periods
    return np.asarray(periods * MONTHS[unit]).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def timestamps(days: np.ndarray) -> np.ndarray:
    """Day numbers as their midnights, which is how pandas and xarray hold dates."""
    return days.astype(np.int64).astype("datetime64[D]").astype("datetime64[s]")


def period_labels(days: np.ndarray, unit: str) -> list[str]:
    """The name of each day's period, such as 2024, 2024-Q1, 2024-01 or a week's Monday. Names sort in time."""
    periods = period_numbers(days, unit)
    if unit == "quarter":
        return [f"{1970 + period // 4}-Q{period % 4 + 1}" for period in periods]
    starts = first_days(periods, unit).astype("datetime64[D]")
    return np.datetime_as_string(starts, "Y" if unit == "year" else "M" if unit == "month" else "D").tolist()
