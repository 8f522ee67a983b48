"""A user's log as checked sales and refunds under standard names."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Literal, Self, Unpack

import narwhals as nw
import pandas as pd

from bayesclv.data.account import Account
from bayesclv.data.columns import kept_columns, listed
from bayesclv.data.currencies import currency_of, from_cents, in_one_currency, with_currency_signs
from bayesclv.data.dates import DATE_FIX, iso, with_date, with_days
from bayesclv.data.engines import Frame, Table, aggregate, count_of, is_blank, open_frame, pick, refuse_where
from bayesclv.data.grouping import CODE, rows_by_day
from bayesclv.data.ids import with_customers
from bayesclv.data.layouts import Layout, layout_of
from bayesclv.data.lines import (
    Lines,
    counted_once,
    has_repeated_orders,
    with_lines,
    with_order_details,
    without_earlier_versions,
)
from bayesclv.data.numerals import NUMBER_FIX, with_numbers
from bayesclv.data.options import LogColumns, as_texts, check_options
from bayesclv.data.statuses import Status, check_statuses, net_of_refunds, with_statuses, without_non_sales
from bayesclv.data.storing import Store, scratch, stored
from bayesclv.notices import notice

# Days outside 1900 to 2199 are placeholders or typing errors, and one of them would stretch every customer's T.
FIRST_DAY, LAST_DAY = -25_567, 84_005
_RESERVED = ("customer_id", "date", "day", "amount", "quantity", "price", "refund", "first_day")
_NUMBERS = ("amount", "quantity", "price", "refund")


@dataclass(frozen=True)
class Orders:
    """A log's sales and refunds that have a customer: `customer_id`, `day`, the `measures` and the `kept` columns."""

    rows: Frame
    measures: tuple[str, ...]  # those of "amount" and "quantity" that the rows have
    kept: tuple[str, ...]
    daily: pd.Series  # the number of rows on each day that has any
    has_refunds: bool
    precision: float  # the relative rounding error to allow in a day's total
    largest: float  # the largest amount of either sign
    total: float
    account: Account
    trusted: tuple[str, ...]  # those of "dates", "amounts" and "ids" that the user vouches for
    currency: str | None = None  # of the amounts, where the log shows it

    @property
    def first_day(self) -> int:
        return int(self.daily.index[0])

    @property
    def last_day(self) -> int:
        return int(self.daily.index[-1])

    def until(self, day: int) -> Self:
        """The log as it stood on a day, which must not be before its first."""
        if day >= self.last_day:
            return self
        return replace(self, rows=self.rows.filter(nw.col("day") <= day), daily=self.daily.loc[:day])

    @staticmethod
    def from_log(log: Table) -> "Orders":
        """The inverse of `as_log`, less the kept columns. Every row counts, whatever its id or its labels."""
        frame = open_frame(log, "log")
        names = [name for name in ("customer_id", "date", "amount", "quantity") if name in frame.collect_schema()]
        return orders_of(frame.select(names), guests=False, trust=["dates", "amounts"])

    def as_log(self, through: int | None = None) -> Table:
        """The rows up to a day, as a log with the standard column names in the user's own library."""
        last = self.last_day if through is None else through
        rows = self.until(last).rows.drop(CODE, strict=False)
        return with_date(rows, "day", "date", self.first_day, last).drop("day").to_native()


def orders_of(
    log: Table,
    *,
    wanted: Literal["amount", "quantity", "both"] = "amount",
    decimal: str | None = None,
    keep: str | Iterable[str] = (),
    **options: Unpack[LogColumns],
) -> Orders:
    """Find a log's columns, read its cells, refuse bad rows, and leave out those that are no customer's sale.

    `Orders` that have been read already are returned as they are, so every function that takes a log takes them too.
    """
    if isinstance(log, Orders):
        return log
    check_options(options)
    frame = open_frame(log, "log")
    layout = layout_of(frame, options, wanted)
    found, kept = layout.found, kept_columns(frame.columns, keep, _RESERVED)
    spent = [found.get("refund"), found.get("currency") if options.get("rates") else None]
    if clashes := [name for name in kept if kept[name] in spent]:
        raise ValueError(f"keep= cannot carry {listed(clashes)}, which would change the amounts twice. Copy it first.")

    rows = _cells(frame, layout, kept, options.get("date_format"), decimal)
    if "amount" in rows.columns and "currency" not in found and options.get("currency") is None:
        rows = with_currency_signs(rows, "_price" if "price" in found else "_amount")
    has_lines = "order" in found and has_repeated_orders(rows)
    with scratch() as store:
        if has_lines:
            rows, lines = _in_orders(rows, layout, options, store)
        else:
            rows, lines = _with_meanings(rows, layout, options), None
        rows = check_statuses(rows, found["status"], _texts(options.get("sales"))) if "status" in found else rows
        schema = rows.collect_schema()
        account = _checked(rows, found, optional_quantity=wanted == "both" and "amount" in found)
        rows = _sales(rows, lines, layout, options, account, store)
        if not account.used:
            raise ValueError(f"The log has no sale. {account}")
        if account.left_out:
            notice(str(account))

        measures = [name for name in ("amount", "quantity") if name in schema]
        measures = measures if wanted == "both" else measures[:1]
        currency = currency_of(rows, options.get("rates")) if "amount" in measures else None
        day = nw.col("day") if rows.collect_schema()["day"].is_integer() else nw.col("day").cast(nw.Int64)
        rows = rows.select("customer_id", day, *measures, *kept, *([CODE] * (CODE in schema)))
        rows = stored(rows) if has_lines else rows
    daily, ranges = rows_by_day(rows, measures)
    return Orders(
        rows,
        tuple(measures),
        tuple(kept),
        daily,
        has_refunds=any(ranges[f"{name}_min"] < 0 for name in measures),
        precision=1e-6 if nw.Float32 in [schema.get(f"_{part}") for part in _NUMBERS] else 1e-11,
        largest=max(ranges.get("amount_max", 0), -ranges.get("amount_min", 0)),
        total=ranges.get("amount_sum", 0),
        account=account,
        trusted=(*as_texts(options.get("trust")), *([] if options.get("guests") is None else ["ids"])),
        currency=currency,
    )


def _cells(frame: Frame, layout: Layout, kept: dict[str, str], date_format: str | None, decimal: str | None) -> Frame:
    """Each part's column as `_part`, and the dates and numbers read from them: null where that cannot be done."""
    found = layout.found
    sources = {"customer_id" if part == "customer" else f"_{part}": name for part, name in found.items()}
    sources |= {f"_mark{number}": name for number, name in enumerate(layout.marks)}
    sources |= {f"_item_{key}": name for key, name in layout.items.items()}
    rows = pick(frame, sources | kept | ({"_row": "_row"} if "_row" in frame.columns else {}))
    rows = with_days(rows, {"day": "_date"}, repr(found["date"]), date_format)
    numbers = [part for part in _NUMBERS if part in found]
    rows = with_numbers(rows, {part: f"_{part}" for part in numbers}, listed(found[part] for part in numbers), decimal)
    if "price" in found:
        # A refund may carry its sign on the quantity, on the price or on both.
        both_negative = ((nw.col("quantity") < 0) & (nw.col("price") < 0)).cast(nw.Float64)
        rows = rows.with_columns(amount=nw.col("quantity") * nw.col("price") * (1 - 2 * both_negative))
    return rows


def _with_meanings(rows: Frame, layout: Layout, options: LogColumns) -> Frame:
    """Add whose each row is, and its status."""
    guests, sales = _texts(options.get("guests")), _texts(options.get("sales"))
    rows = with_customers(rows, layout.found["customer"], guests, zero_is_guest=layout.zero_is_guest)
    if "status" in layout.found or layout.marks:
        rows = with_statuses(rows, {f"_mark{number}": name for number, name in enumerate(layout.marks)}, sales)
    return rows


def _in_orders(rows: Frame, layout: Layout, options: LogColumns, store: Store) -> tuple[Frame, Lines | None]:
    """`_with_meanings` for a log whose orders have several rows, with each row's place in its order."""
    rows = store(_with_meanings(store(with_order_details(rows)), layout, options))
    rows, lines = with_lines(rows, layout, options.get("amount_per"))
    return store(rows), lines


def _texts(option: object) -> list[str] | None:
    return None if option is None else as_texts(option)


def _checked(rows: Frame, found: dict[str, str], *, optional_quantity: bool) -> Account:
    """Refuse unreadable cells in the rows that may be used, and open the account with the guests' rows."""
    used = known = nw.col("_known")
    if "_state" in rows.columns:
        used = known & (nw.col("_state") == int(Status.SALE))
    day = nw.col("day")
    bad = {"date": day.is_null(), "range": (day < FIRST_DAY) | (day > LAST_DAY)}
    for part in [part for part in _NUMBERS if part in found]:
        bad[part] = ~nw.col(part).is_finite().fill_null(False)
        if part == "refund" or (part == "quantity" and optional_quantity):
            bad[part] &= ~is_blank(rows, f"_{part}")
    facts = aggregate(rows, rows=nw.len(), known=count_of(known), bad=count_of(used & reduce(or_, bad.values())))
    if not facts["rows"]:
        raise ValueError("The log has no rows.")
    if not facts["known"]:
        raise ValueError(f"Column {found['customer']!r} is blank in every row. Name the customer's id with customer=.")
    for part in bad if facts["bad"] else ():
        if part in _NUMBERS:
            column, cause, fix = part, "blank or not a number", f"{NUMBER_FIX} {part}=False ignores the column."
        else:
            outside = f"outside {iso(FIRST_DAY)} to {iso(LAST_DAY)}"
            column, cause, fix = "date", "blank or not a date" if part == "date" else outside, DATE_FIX
        refuse_where(rows, used & bad[part], f"Column {found[column]!r} is {cause}", value=f"_{column}", fix=fix)
    account = Account(int(facts["rows"]))
    account.add(f"with no customer in {found['customer']!r} (guest orders)", facts["rows"] - facts["known"])
    return account


def _sales(
    rows: Frame, lines: Lines | None, layout: Layout, options: LogColumns, account: Account, store: Store
) -> Frame:
    """The customers' sales and refunds, with each order once, net of what was refunded and in one currency."""
    if account.left_out:
        rows = rows.filter("_known")
    if "_state" in rows.columns:
        rows = without_non_sales(without_earlier_versions(rows, lines, account) if lines else rows, account)
    if lines and account.used:
        rows = counted_once(store(rows), lines, account, store)
    if "amount" not in rows.columns or not account.used:
        return rows
    rows = from_cents(rows) if layout.may_be_cents and "_currency" in rows.columns else rows
    rows = net_of_refunds(rows, account) if "refund" in rows.columns else rows
    name = layout.found.get("currency") or layout.found.get("amount") or layout.found["price"]
    return in_one_currency(rows, name, options.get("rates"), options.get("only_currency"), account)
