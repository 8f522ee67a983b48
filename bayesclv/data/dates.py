"""Dates in any form, as day numbers: whole days since 1970-01-01."""

import datetime
import re
from collections.abc import Callable, Sequence

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.engines import Frame, in_engine_of, is_lazy, to_pandas, with_mapped
from bayesclv.notices import tell

type DateLike = str | int | datetime.date | np.datetime64

MOST_SPELLINGS = 100_000
DATE_FIX = 'Correct or remove these rows, or give the spelling with date_format=, such as "%d/%m/%Y".'

_EPOCH = datetime.date(1970, 1, 1).toordinal()
_MICROSECONDS_A_DAY = 86_400_000_000
_SPREADSHEET_EPOCH = 25_569
_UNIX = (3e8, 1.99e9)  # 1979 to 2033, which stops short of times written as 2024013123
# Dropping the time and its offset leaves the day in the timestamp's own zone.
_TIME_OF_DAY = r"(?:T|,? +(?:at )?)\d{1,2}:\d\d.*$"
_YEAR_FIRST = re.compile(r"(\d{4})[-/. 年]\s*(\d\d?)[-/. 月]\s*(\d\d?)[日.]?|(\d{4})(\d\d)(\d\d)(?:\.0+)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/. ])\s*(\d\d?)\2\s*(\d{4}|\d\d)")
_MONTH_NAMES = (
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%Y %b %d",
    "%d %b %y",
    "%d %B %y",
    "%b %d %y",
    "%d%b%Y",
)


def iso(day: int) -> str:
    return datetime.date.fromordinal(int(day) + _EPOCH).isoformat()


def day_number(value: DateLike, option: str, date_format: str | None = None) -> int:
    """The day of a date given as an option."""
    if isinstance(value, datetime.date | np.datetime64) and not pd.isna(value):
        return pd.Timestamp(value).date().toordinal() - _EPOCH
    text = re.sub(_TIME_OF_DAY, "", str(value).strip())
    day = _formatted(text, _date_part(date_format)) if date_format else None
    if day is None and (day := _unambiguous(text)) is None:
        raise ValueError(f'{option}={value!r} is not a date. Write it as year-month-day, such as "2024-01-31".')
    return day


def with_days(frame: Frame, columns: dict[str, str], label: str, date_format: str | None) -> Frame:
    """Add the day number of each of `columns`, given as {target: source}; null where it is blank or not a date.

    Only the distinct spellings of text dates leave the engine. They are read together, so one column can settle
    whether another is day-first.
    """
    schema = frame.collect_schema()
    spelled = {}
    for target, source in columns.items():
        if schema[source] in (nw.Date, nw.Datetime):
            frame = frame.with_columns(_temporal_days(frame, source).alias(target))
            continue
        if (days := _unix_days(frame, source, label)) is not None:
            frame = frame.with_columns(days.alias(target))
            continue
        spelling = nw.col(source)
        if schema[source].is_numeric():
            spelling = spelling.cast(nw.Float64).floor()
        elif schema[source] != nw.String:
            spelling = spelling.cast(nw.String)
        elif not re.search("%[HIX]", _date_part(date_format or "")):
            spelling = spelling.str.replace_all(_TIME_OF_DAY, "")
        frame = frame.with_columns(spelling.alias(f"_{target}_text"))
        distinct = to_pandas(frame.select(f"_{target}_text").unique().head(MOST_SPELLINGS + 1)).iloc[:, 0].dropna()
        if len(distinct) >= MOST_SPELLINGS:
            raise ValueError(f"Column {label} has over {MOST_SPELLINGS:,} different days. Convert it to dates first.")
        spelled[target] = {v: v.strip() if isinstance(v, str) else f"{v:.0f}" for v in distinct.tolist()}
    read = _read(sorted({text for texts in spelled.values() for text in texts.values()}), label, date_format)
    for target, texts in spelled.items():
        mapping = {value: read[text] for value, text in texts.items() if text in read}
        frame = with_mapped(frame, f"_{target}_text", target, mapping).drop(f"_{target}_text")
    return frame


def with_date(frame: Frame, source: str, target: str, first: int, last: int) -> Frame:
    """Add the day numbers in `source`, all from `first` to `last`, as dates (in pandas, as midnight timestamps)."""
    if frame.implementation.is_duckdb() or frame.implementation.is_spark_like():
        days = np.arange(first, last + 1)
        calendar = pd.DataFrame({source: days, target: days.astype("datetime64[D]").astype(object)})
        return frame.join(in_engine_of(frame, calendar), on=source, how="left")
    midnight = (nw.col(source).cast(nw.Int64) * _MICROSECONDS_A_DAY).cast(nw.Datetime("us"))
    return frame.with_columns((midnight if frame.implementation.is_pandas() else midnight.dt.date()).alias(target))


def _temporal_days(frame: Frame, source: str) -> nw.Expr | nw.Series:
    moment = nw.col(source)
    if frame.implementation.is_pandas() and isinstance((moments := frame.to_native()[source]).dtype, np.dtype):
        # The same as below, without the three copies of the column that pandas would make.
        ticks = np.timedelta64(1, "D") // np.timedelta64(1, moments.dt.unit)
        numbers = np.empty(len(moments), np.int32)
        np.floor_divide(moments.to_numpy().view(np.int64), ticks, out=numbers, casting="unsafe")
        days = pd.Series(numbers, moments.index, copy=False)
        return nw.from_native(days.mask(moments.isna()) if moments.hasnans else days, series_only=True)
    if is_lazy(frame) and not frame.implementation.is_polars():
        years = moment.dt.year().cast(nw.Int64) - 1
        return years * 365 + years // 4 - years // 100 + years // 400 + moment.dt.ordinal_day() - _EPOCH
    if getattr(frame.collect_schema()[source], "time_zone", None):
        moment = moment.dt.replace_time_zone(None)
    return moment.dt.timestamp("us") // _MICROSECONDS_A_DAY


def _unix_days(frame: Frame, source: str, label: str) -> nw.Expr | None:
    """The days in UTC, if the column's first values count seconds since 1970, or thousandths or smaller parts."""
    dtype, moment = frame.collect_schema()[source], nw.col(source)
    if dtype != nw.String and not dtype.is_numeric():
        return None
    filled = frame.select(source).head(100_000).drop_nulls().head(100)
    first = pd.to_numeric(to_pandas(filled)[source].astype(object), errors="coerce").median()
    if not (ticks := next((10**power for power in (0, 3, 6, 9) if _UNIX[0] < first / 10**power < _UNIX[1]), None)):
        return None
    tell(f"Numbers in {label} are read as Unix times, in UTC.")
    if dtype == nw.String:
        moment = nw.when(moment.str.contains(r"^[0-9]+(?:\.[0-9]+)?$")).then(moment)
    seconds = moment.cast(nw.Float64) / ticks
    return nw.when(seconds > _UNIX[0]).then((seconds / 86_400).floor())


def _date_part(date_format: str) -> str:
    return re.sub(r"(?:T|,? +(?:at )?)%(?:[HI]:%M|[TX])(?!.*%[dmbBYy]).*$", "", date_format)


def _read(texts: Sequence[str], label: str, date_format: str | None) -> dict[str, int]:
    """The day of each text that is a date."""
    if date_format:
        if not re.search("%[YyF]", date_format):
            raise ValueError(f'date_format={date_format!r} has no year. Use strptime codes, such as "%d/%m/%Y".')
        # A spreadsheet's own date cells arrive as year-month-day, whatever the spelling of its text cells.
        return _each(texts, _year_first) | _each(texts, lambda text: _formatted(text, _date_part(date_format)))
    days = _each(texts, _unambiguous)
    if serials := _each(texts, _serial):
        tell(f"Numbers in {label} are read as spreadsheet dates: {min(serials)} is {iso(serials[min(serials)])}.")
    return days | serials | _in_one_order([text for text in texts if _YEAR_LAST.fullmatch(text)], label)


def _in_one_order(texts: Sequence[str], label: str) -> dict[str, int]:
    """Read dates such as 03/02/2024 in the one order of day and month that fits the most of them."""
    if not texts:
        return {}
    parts = {text: re.findall(r"\d+", text) for text in texts}
    separator = re.findall(r"\D", texts[0])[0]
    year = "%Y" if len(parts[texts[0]][2]) == 4 else "%y"
    orders = {("%d", "%m", year): (2, 1, 0), ("%m", "%d", year): (2, 0, 1)}
    if year == "%y" and separator != "/":
        orders["%y", "%m", "%d"] = (0, 1, 2)
    readings = {
        separator.join(codes): _each(texts, lambda text, order=order: _day(*(parts[text][i] for i in order)))  # type: ignore[misc]
        for codes, order in orders.items()
    }
    best, second = sorted(readings, key=lambda codes: -len(readings[codes]))[:2]
    if len(readings[best]) == len(readings[second]) and readings[best] != readings[second]:
        example = next(text for text in texts if readings[best].get(text) != readings[second].get(text))
        raise ValueError(
            f"The dates in {label}, such as {example!r}, can be read day-first or month-first. "
            f'Say which with date_format="{best}" or date_format="{second}".'
        )
    if readings[best]:
        tell(f'The dates in {label} are read as "{best}".')
    return readings[best]


def _each(texts: Sequence[str], read: Callable[[str], int | None]) -> dict[str, int]:
    return {text: day for text in texts if (day := read(text)) is not None}


def _day(year: str, month: str, day: str) -> int | None:
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    try:
        return datetime.date(int(year) + century, int(month), int(day)).toordinal() - _EPOCH
    except ValueError:
        return None


def _formatted(text: str, date_format: str) -> int | None:
    try:
        return datetime.datetime.strptime(text, date_format).toordinal() - _EPOCH
    except (ValueError, re.error):
        return None


def _year_first(text: str) -> int | None:
    return _day(*filter(None, match.groups())) if (match := _YEAR_FIRST.fullmatch(text)) else None


def _unambiguous(text: str) -> int | None:
    """A date with the year first or the month in letters."""
    if not re.search("[A-Za-z]{3}", text):
        return _year_first(text)
    words = re.sub(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b", "", text)
    words = re.sub(r"[-/.,\s]+", " ", words).strip()
    return next((day for codes in _MONTH_NAMES if (day := _formatted(words, codes)) is not None), None)


def _serial(text: str) -> int | None:
    """A spreadsheet's day count for 1982 to 2064, a range that days since 1970 do not reach."""
    match = re.fullmatch(r"([345]\d{4})(?:[.,]\d+)?", text)
    return int(match[1]) - _SPREADSHEET_EPOCH if match else None
