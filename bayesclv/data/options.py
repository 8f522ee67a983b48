"""The options that say how to read a log. Every function that takes a log takes them."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from bayesclv.data.columns import Column


class OrderOptions(TypedDict, total=False):
    """What a log's rows mean, where that is not recognised. For a column, `False` means "do without it".

    Attributes:
        order: The column of order ids, by which an order counts once.
        amount_per: Whether an amount is the total of its `"order"` or of its own `"line"`.
        status: The column of statuses.
        sales: The statuses that count as sales. Rows with any other are left out.
        refund: The column with the part of an order that was refunded.
        currency: The column of currencies.
        rates: What one unit of each currency is worth, such as `{"USD": 1, "JPY": 0.0067}`.
        only_currency: The one currency whose orders are used.
        guests: The ids that stand for nobody in particular, in place of the usual ones. `False` means none.
        trust: `"dates"`, `"amounts"` or both, to accept a log in which they look mistyped or incomplete.
    """

    order: Column
    amount_per: Literal["order", "line"] | None
    status: Column
    sales: str | Iterable[str] | None
    refund: Column
    currency: Column
    rates: Mapping[str, float] | None
    only_currency: str | None
    guests: str | int | Iterable[str | int] | None
    trust: str | Iterable[str] | None


class LogColumns(OrderOptions, total=False):
    """The options that say how to read a log, as in `summarize`."""

    customer: str | None
    date: str | None
    amount: Column
    quantity: Column
    price: Column
    date_format: str | None


def check_options(options: Mapping[str, Any]) -> None:
    for name in options.keys() - LogColumns.__optional_keys__:
        raise TypeError(f"{name}= is not an option. A log takes {', '.join(sorted(LogColumns.__optional_keys__))}.")
    if options.get("amount") and options.get("price"):
        raise ValueError("Give amount= for a row's total, or price= for the price of one unit, not both.")
    if options.get("amount_per") not in (None, "order", "line"):
        raise ValueError(f'amount_per is "order" or "line", not {options["amount_per"]!r}.')
    if not set(as_texts(options.get("trust"))) <= {"dates", "amounts"}:
        raise ValueError(f'trust is "dates", "amounts" or a list of both, not {options["trust"]!r}.')
    if options.get("rates") is not None and options.get("only_currency") is not None:
        raise ValueError("Give rates= to convert the currencies, or only_currency= to choose one, not both.")


def as_texts(option: object) -> list[str]:
    """An option that takes one value or several, as a list."""
    if option is None or option is False:
        return []
    return (
        [str(one) for one in option] if isinstance(option, Iterable) and not isinstance(option, str) else [str(option)]
    )
