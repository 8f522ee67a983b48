"""Each order counted once, whether its total is on its first line or on every line, or it was exported twice."""

import re
from dataclasses import dataclass

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.account import Account
from bayesclv.data.columns import simplified
from bayesclv.data.engines import Frame, aggregate, count_of, is_blank, is_lazy, text_of, to_pandas
from bayesclv.data.grouping import CODE
from bayesclv.data.layouts import Layout
from bayesclv.data.statuses import Status
from bayesclv.data.storing import Store
from bayesclv.notices import tell

REPEATED = "with an order that is counted on another row"

# An order's rows share these. `_back` sets each refund apart from the sale, and `_on` is the day where that matters.
_ORDER = ("_who", "_order", "_back", "_on")
_LONGEST_ORDER = 7  # days. An id that recurs for longer is that of a subscription or of instalments.
_ORDER_TOTAL = re.compile("^order|^grandtotal|^invoice|^totalcollected")
_LINE_TOTAL = re.compile("^line|^item")


@dataclass(frozen=True)
class Lines:
    """How the rows of one order stand to each other.

    Attributes:
        has_total: Whether an amount is the whole order's, and not the line's own.
        identity: The columns that tell one line of an order from another.
    """

    has_total: bool
    identity: tuple[str, ...]


def has_repeated_orders(rows: Frame) -> bool:
    """Whether any order id is on two rows."""
    if rows.implementation.is_pandas() and (ids := rows.to_native()["_order"]).dtype == np.int64:
        ordered = ids.to_numpy() if ids.is_monotonic_increasing else np.sort(ids.to_numpy())  # quicker than hashing
        return bool((ordered[1:] == ordered[:-1]).any())
    ids = rows.select("_order").drop_nulls()
    counts = aggregate(ids, rows=nw.len(), orders=nw.col("_order").n_unique())
    return counts["rows"] > (counts["orders"] or 0)


def with_order_details(rows: Frame) -> Frame:
    """Copy the customer, day and currency to an order's further lines, where an export leaves them blank."""
    if not is_lazy(rows):
        rows = rows.with_row_index("_position")
    order = nw.when(~is_blank(rows, "_order")).then(text_of("_order").str.strip_chars().str.replace_all("^#", ""))
    rows = rows.with_columns(_order=order.fill_null(""))
    # A guest's order may share its number with another shop's, but unlike a further line it has a day and an amount.
    further = nw.any_horizontal(
        (is_blank(rows, name) for name in ("_date", "_amount") if name in rows.columns), ignore_nulls=True
    )
    names = [name for name in ("customer_id", "day", "_currency") if name in rows.columns]
    lacking = {name: is_blank(rows, name) & (nw.col("_order") != "") for name in names}
    lacking["customer_id"] &= further
    lacking["day"] &= is_blank(rows, "_date")
    counts, filled = aggregate(rows, **{name: count_of(where) for name, where in lacking.items()}), rows
    for name in filter(counts.get, names):
        given = rows.filter(~is_blank(rows, name)).select("_order", _given=nw.col(name)).unique("_order")
        filled = filled.join(given, on="_order", how="left")
        filled = filled.with_columns(nw.when(lacking[name]).then("_given").otherwise(name).alias(name)).drop("_given")
    return filled


def with_lines(rows: Frame, layout: Layout, amount_per: str | None) -> tuple[Frame, Lines | None]:
    """Work out what an order's rows mean, and give its lines its status and its total where theirs are blank."""
    measure = nw.col(
        name := "amount" if "amount" in rows.columns else "quantity" if "quantity" in rows.columns else "day"
    )
    rows = rows.with_columns(
        _who=nw.col(CODE) if CODE in rows.columns else text_of("customer_id"),
        _back=measure.fill_null(0).clip(upper_bound=0) * float(name != "day"),
        _on=nw.col("day").fill_null(0).cast(nw.Int64),
    )
    sales = rows.filter(nw.col("_known") & (nw.col("_order") != "") & (nw.col("_back") == 0))
    spans = sales.group_by("_who", "_order").agg(first=nw.col("day").min(), last=nw.col("day").max())
    if (aggregate(spans, longest=(nw.col("last") - nw.col("first")).max())["longest"] or 0) <= _LONGEST_ORDER:
        on = nw.col("_on") * ((nw.col("_back") < 0) | (nw.col("_order") == "")).cast(nw.Int64)
        rows, sales = rows.with_columns(_on=on), sales.with_columns(_on=on)
    elif simplified(layout.found["order"]) == "id":  # it is the id of something else, such as an account
        return rows, None

    items = [name for name in rows.columns if name.startswith("_item")]
    has_total = "amount" in rows.columns and (
        amount_per == "order" if amount_per else _amounts_are_totals(sales, layout, items)
    )
    has_id = nw.col("_order") != ""
    if not has_total:  # the lines of a credit note belong together
        rows = rows.with_columns(_back=(nw.col("_back") < 0).cast(nw.Float64))
    if "_state" in rows.columns:
        state = nw.col("_state")
        rows = rows.with_columns(_latest=state.max().over(*_ORDER))
        is_further = has_id & (state == int(Status.BLANK))
        rows = rows.with_columns(_state=nw.when(is_further).then("_latest").otherwise(state))
    if has_total:
        rows = rows.with_columns(_total=nw.col("amount").max().over(*_ORDER), _is_further=is_blank(rows, "_amount"))
        rows = rows.with_columns(amount=nw.when(has_id & nw.col("_is_further")).then("_total").otherwise("amount"))
    own = [name for name in ("quantity", *([] if has_total else ["amount"])) if name in rows.columns]
    texts = [text_of(name) for name in (*items, *own)] or [nw.lit("")]
    rows = rows.with_columns(_line=nw.concat_str(texts, separator="\t") if len(texts) > 1 else texts[0])
    return rows, Lines(has_total, (*_ORDER, "_line"))


def without_earlier_versions(rows: Frame, lines: Lines, account: Account) -> Frame:
    """Of an order that is there with two statuses, as in two exports, keep the later."""
    rows = rows.with_columns(_latest=nw.col("_state").max().over(*(_ORDER if lines.has_total else lines.identity)))
    return account.without(rows, {REPEATED: (nw.col("_order") != "") & (nw.col("_state") < nw.col("_latest"))})


def counted_once(rows: Frame, lines: Lines, account: Account, store: Store) -> Frame:
    """One row for each order that has a total. Otherwise the lines, less those of an order's further copies."""
    loose, orders = rows.filter(nw.col("_order") == ""), rows.filter(nw.col("_order") != "")
    orders = orders.with_columns(_times=nw.col("day").count().over(*lines.identity))
    orders = orders.with_columns(_copies=nw.col("_times").min().over(*_ORDER))
    merged = _as_totals(orders) if lines.has_total else _without_copies(orders, lines)
    if "refund" in rows.columns and not lines.has_total:
        merged = _with_shared_refund(orders if merged is None else merged)
    if merged is None:
        return rows
    counts = {
        name: nw.col(name).cast(nw.Float64) for name in ("day", "amount", "quantity", "refund") if name in rows.columns
    }
    rows = store(nw.concat([part.select(rows.columns).with_columns(**counts) for part in (merged, loose)]))
    account.add(REPEATED, account.used - aggregate(rows, count=nw.len())["count"])
    return rows if is_lazy(rows) else rows.sort("_position")


def _amounts_are_totals(sales: Frame, layout: Layout, items: list[str]) -> bool:
    """Whether the rows of one order give its total, judged by the column's name and by the orders of several rows."""
    name, amount = layout.found.get("amount", ""), nw.col("amount")
    if "price" in layout.found or _LINE_TOTAL.match(simplified(name)):
        return False
    line = nw.concat_str([nw.lit(""), *map(text_of, items)], separator="\t") if items else nw.lit("")
    is_product = nw.lit(False)
    if "_item_price" in items:
        factors = {f"_{part}_factor": f"_item_{part}" for part in ("price", "quantity") if f"_item_{part}" in items}
        for target, source in factors.items():
            digits = text_of(source).str.replace_all(",", ".", literal=True).str.replace_all("[^0-9.]", "")
            number = nw.when(digits.str.contains(r"^[0-9]+(?:\.[0-9]+)?$")).then(digits).cast(nw.Float64)
            sales = sales.with_columns(number.alias(target))
        product = nw.col("_price_factor") * (nw.col("_quantity_factor") if len(factors) > 1 else 1)
        is_product = ((product - amount).abs() < 0.011).fill_null(False)
    orders = (
        sales.with_columns(_line=line, _is_product=is_product.cast(nw.Int64))
        .group_by(*_ORDER)
        .agg(
            rows=nw.len(),
            filled=amount.count(),
            least=amount.min(),
            most=amount.max(),
            lines=nw.col("_line").n_unique(),
            products=nw.col("_is_product").sum(),
        )
        .filter((nw.col("rows") > 1) & (nw.col("filled") > 0))
    )
    differs, itemised = nw.col("least") < nw.col("most"), nw.col("lines") > 1
    found = aggregate(
        orders,
        several=nw.len(),
        differing=count_of(differs),
        first_only=count_of(nw.col("filled") < nw.col("rows")),
        itemised=count_of(itemised),
        products=count_of(itemised & (nw.col("products") == nw.col("rows"))),
        sums=nw.col("most").n_unique(),
    )
    if not found["several"] or (_ORDER_TOTAL.match(simplified(name)) and found["differing"] <= found["several"] / 2):
        return True
    if found["products"] > found["itemised"] / 2:
        return False
    is_named_total = simplified(name).startswith("total")
    is_laid_out = found["first_only"] > found["several"] / 2 or simplified(layout.found["order"]) == "name"
    if is_laid_out or found["differing"] > found["several"] * (0.1 if is_named_total else 0):
        return bool(is_laid_out and found["differing"] <= found["several"] / 2)
    # Equal amounts on different lines are either one total, or the prices of a shop that has only a few.
    has_few_prices = found["itemised"] >= 20 and found["sums"] <= 3
    if (
        found["itemised"]
        and "_item_price" not in items
        and (has_few_prices or (found["sums"] <= 3 and not is_named_total))
    ):
        raise ValueError(
            f"In {found['itemised']:,} of the orders in {layout.found['order']!r}, different lines have the same "
            f'{name!r}. If that is the total of the order, give amount_per="order". If the lines add up, give '
            'amount_per="line".'
        )
    if found["itemised"]:
        tell(f'{name!r} is read as the total of an order, and counted once. If not, give amount_per="line".')
    return True


def _as_totals(orders: Frame) -> Frame:
    wholes = {name: nw.col(name).max().over(*_ORDER) for name in ("amount", "refund") if name in orders.columns}
    if "quantity" in orders.columns:
        orders = orders.with_columns(quantity=nw.col("quantity") / nw.col("_copies"))
        wholes["quantity"] = nw.col("quantity").sum().over(*_ORDER)
    orders = orders.with_columns(**wholes, _is_further=nw.col("_is_further").cast(nw.Int64))
    return orders.unique(list(_ORDER), keep="first", order_by=["_is_further", "day"]).with_columns(
        nw.col("_is_further") > 0
    )


def _without_copies(orders: Frame, lines: Lines) -> Frame | None:
    """Two equal lines can be two equal items. An order is a copy if all its lines recur, and not by chance."""
    copies = nw.col("_copies")
    orders = orders.with_columns(_rows=nw.col("day").count().over(*_ORDER))
    is_doubled, is_plainly = copies > 1, (copies > 1) & (nw.col("_rows") > nw.col("_times"))
    marks = orders.select(*_ORDER, "day", doubled=is_doubled.cast(nw.Int64), plainly=is_plainly.cast(nw.Int64))
    each = marks.group_by(*_ORDER).agg(nw.col("day", "doubled", "plainly").min())
    days = to_pandas(each.group_by("day").agg(nw.col("doubled", "plainly").sum(), nw.len())).astype("int64")
    overlap = _overlapping_days(days.set_index("day").sort_index())
    if not overlap and not days["plainly"].any():
        return None
    is_copied = is_plainly | (is_doubled & nw.col("day").cast(nw.Int64).is_in(overlap)) if overlap else is_plainly
    sums = [name for name in ("amount", "quantity", "refund") if name in orders.columns]
    single = orders.filter(is_copied).unique(list(lines.identity))
    single = single.with_columns(nw.col(name) * (nw.col("_times") / copies).ceil() for name in sums) if sums else single
    return nw.concat([orders.filter(~is_copied), single])


def _overlapping_days(days: pd.DataFrame) -> list[int]:
    """The runs of days on which most orders are `doubled`, as where two exports overlap, and the day on either side."""
    is_doubled = days["doubled"] >= days["len"] / 2
    runs = days[is_doubled].groupby((~is_doubled).cumsum()[is_doubled]).transform("sum")
    inside = ((runs["doubled"] >= 3) | (runs["plainly"] > 0)).reindex(days.index, fill_value=False)
    return days.index[inside | inside.shift(1, fill_value=False) | inside.shift(-1, fill_value=False)].tolist()


def _with_shared_refund(orders: Frame) -> Frame:
    """Spread an order's refund over its lines. The same figure beside different amounts is the whole order's."""
    orders = orders.with_columns(nw.col("refund").fill_null(0))
    amount, refund = nw.col("amount"), nw.col("refund")
    spans = {
        f"_{name}_{how}": getattr(nw.col(name), how)().over(*_ORDER)
        for name in ("amount", "refund")
        for how in ("min", "max", "sum")
    }
    is_repeated = (nw.col("_refund_min") == nw.col("_refund_max")) & (nw.col("_amount_min") < nw.col("_amount_max"))
    whole = nw.when(is_repeated).then(refund).otherwise("_refund_sum")
    shared = nw.when(nw.col("_amount_sum") > 0).then(whole * amount / nw.col("_amount_sum")).otherwise(refund)
    return orders.with_columns(**spans).with_columns(refund=shared)
