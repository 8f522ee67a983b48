"""Telling a list, a cohort table and a renewals table apart, and reading any of them as a book."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import narwhals as nw
import numpy as np

from bayesclv.data.columns import Column, named, usual_matches
from bayesclv.data.currencies import require_one_currency
from bayesclv.data.dates import DateLike, day_number
from bayesclv.data.engines import Frame, Table, open_frame
from bayesclv.data.options import as_texts
from bayesclv.data.renewal_checks import read_renewals
from bayesclv.data.subscribers import renewals
from bayesclv.data.subscriptions.book import Book
from bayesclv.data.subscriptions.lists import ListColumns, book_of_list, prices_of
from bayesclv.data.subscriptions.plans import Interval
from bayesclv.data.subscriptions.tables import book_of_renewals
from bayesclv.data.triangles import Size, renewals_from_table
from bayesclv.data.units import unit_name
from bayesclv.notices import notice


class TableColumns(ListColumns, total=False):
    """Adds how to read a list that has no dates, as in `renewals`, and a cohort table, as in `renewals_from_table`."""

    tenure: str | None
    churned: str | None
    size: Size
    percent: bool | None


def is_list(columns: Sequence[str], options: Mapping[str, object]) -> bool:
    """Whether a table has a row for each subscriber, and not for each cohort or period."""
    parts = ("start", "end", "tenure", "churned")
    recognised = [bool(usual_matches(columns, part)) for part in parts]
    has_ids = any("id" in name.lower() for name in usual_matches(columns, "customer"))
    return any(options.get(part) for part in parts) or all(recognised[:2]) or all(recognised[2:]) or has_ids


def read_book(
    table: Table,
    *,
    as_of: DateLike | None = None,
    unit: str | None = None,
    interval: Column = None,
    price: float | Column = None,
    keep: str | Iterable[str] = (),
    **options: Unpack[TableColumns],
) -> Book:
    """The arguments are those of `analyze_subscriptions`."""
    if unknown := set(options) - set(TableColumns.__annotations__):
        raise ValueError(
            f"{unknown.pop()}= is not an option. Those for reading are {list(TableColumns.__annotations__)}."
        )
    fixed = isinstance(price, numbers.Real) and not isinstance(price, bool)
    if not (0 <= price < np.inf if fixed else price is None or price is False or isinstance(price, str)):  # type: ignore[operator]
        raise ValueError(f"price is a number of 0 or more, or the name of a column, not {price!r}.")
    column: Column = False if fixed else price  # type: ignore[assignment]
    keep, unit = list(dict.fromkeys(as_texts(keep))), unit and unit_name(unit)
    is_frame = isinstance(nw.from_native(table, pass_through=True), nw.DataFrame | nw.LazyFrame)
    frame = open_frame(table, "table of subscribers") if is_frame or isinstance(table, str) else None
    names = frame.collect_schema().names() if frame is not None else []

    is_counted = {"renewals", "churned"} <= set(names)
    has_dates = all(options.get(part) or usual_matches(names, part) for part in ("start", "end"))
    by_tenure = bool(options.get("tenure") or options.get("churned")) or not has_dates
    if is_list(names, options) and not is_counted:
        _refuse_unused(options, ("size", "percent"), "a list of subscribers")
    if is_list(names, options) and not is_counted and (not by_tenure or options.get("start") or options.get("end")):
        book = book_of_list(frame, options, as_of, unit, interval, column, keep)  # type: ignore[arg-type]
    else:
        unit = _one_unit(interval, unit)
        if not is_counted:
            table = _as_renewals(table, names, options, unit, [*keep, *([column] if column else [])])
        else:
            _refuse_unused(options, TableColumns.__annotations__, "a renewals table")
        book = _book_of_renewals(open_frame(table, "renewals table"), unit, as_of, column, keep)
    if fixed:
        return replace(book, rows=book.rows.adding(price=np.full(len(book.rows), price, float)))
    if "price" in book.rows.columns and frame is not None:
        require_one_currency(frame)
    if "price" in book.rows.columns and (blank := np.isnan(book["price"]) & book.active).any():
        book.rows.refuse(blank & (price is not None), "The price is blank for an active subscriber")
        notice(f"The price is blank for {blank.sum():,} of the active subscribers, so there is no value or MRR.")
        columns = {name: values for name, values in book.rows.columns.items() if name != "price"}
        return replace(book, rows=replace(book.rows, columns=columns))
    return book


def _one_unit(interval: Column, unit: str | None) -> str | None:
    if not interval:
        return unit
    if (plan := Interval.read(interval)) is None or " " in str(plan):
        raise ValueError(
            f"interval={interval!r} needs a list with start and end dates. Without them, all subscribers renew once "
            "a day, week, month, quarter or year."
        )
    return str(plan)


def _as_renewals(table: Table, names: list[str], options: TableColumns, unit: str | None, keep: list[str]) -> Frame:
    if is_list(names, options):
        _refuse_unused(options, ("next_renewal", "cancels"), "a list without dates")
        given = {name: value for name, value in options.items() if value is not None}
        return renewals(table, unit=unit, keep=[name for name in keep if name != "cohort"], **given)  # type: ignore[arg-type]
    _refuse_unused(options, ListColumns.__annotations__, "a cohort table")
    if extra := [name for name in keep if name != "cohort"]:
        raise ValueError(f"A cohort table has no column of subscribers' {extra[0]!r}. A price must be one number.")
    return renewals_from_table(table, size=options.get("size"), unit=unit, percent=options.get("percent"))


def _book_of_renewals(frame: Frame, unit: str | None, as_of: DateLike | None, price: Column, keep: list[str]) -> Book:
    frame = frame.collect(backend="pyarrow") if isinstance(frame, nw.LazyFrame) else frame
    rows = read_renewals(frame.to_native(), keep, ["cohort"], discrete=True)
    if price or (price is None and "price" in rows):
        name = named(frame.columns, price or "price", "price")
        rows = rows.adding(price=prices_of(rows, name, name))
    book = book_of_renewals(rows, unit, None if as_of is None else day_number(as_of, "as_of"))
    past = ("renewals", "churned", "unit", "entry", "tenure", "entry_tenure", "pending", "within", "count")
    return replace(book, rows=replace(book.rows, frame=book.rows.frame.drop(past, strict=False)))


def _refuse_unused(options: Mapping[str, object], names: Iterable[str], kind: str) -> None:
    if unused := [name for name in names if options.get(name) is not None]:
        raise ValueError(f"{unused[0]}= has no use with {kind}.")
