"""Amounts in one currency."""

import math
import numbers
from collections.abc import Mapping

import narwhals as nw

from bayesclv.data.account import Account
from bayesclv.data.columns import usual_matches
from bayesclv.data.engines import Frame, aggregate, count_of, text_of, to_pandas
from bayesclv.data.numerals import currency_sign
from bayesclv.notices import counted, tell

_SIGNS = {"$": "USD", "US$": "USD", "€": "EUR", "EURO": "EUR", "£": "GBP", "¥": "JPY", "￥": "JPY", "₹": "INR"}
_WITHOUT_CENTS = "BIF CLP DJF GNF JPY KMF KRW MGA PYG RWF VND VUV XAF XOF XPF"
_LEAST_CHARGE = 50  # in cents, at Stripe
_MOST_CURRENCIES = 500


def with_currency_signs(rows: Frame, source: str) -> Frame:
    """Add `_currency` from the signs beside the amounts in `source`, if it is text that has any."""
    if rows.collect_schema()[source] != nw.String:
        return rows
    if not aggregate(rows, signed=count_of(nw.col(source).str.contains("[^-0-9.,]")))["signed"]:
        return rows
    return rows.with_columns(_currency=currency_sign(nw.col(source)))


def in_one_currency(
    rows: Frame, name: str, rates: Mapping[str, float] | None, only: str | None, account: Account
) -> Frame:
    """Convert the amounts by `rates`, or keep `only` one currency. Without either, several are refused."""
    if "_currency" not in rows.columns:
        if rates is not None or only is not None:
            raise ValueError("rates= and only_currency= need amounts with a currency. Name its column with currency=.")
        return rows
    spellings, counts = _currencies(rows)
    found = ", ".join(f"{code or 'none'} ({counted(counts[code], 'row')})" for code in sorted(counts)[:10])
    currency = text_of("_currency")
    if only is not None:
        if _code(only) not in spellings:
            raise ValueError(f"only_currency={only!r} is not among the currencies of column {name!r}: {found}.")
        return account.without(rows, {f"not in {_code(only)}": ~currency.is_in(spellings[_code(only)])})
    if rates is None:
        if len(spellings.keys() - {""}) > 1:
            raise ValueError(
                f"Column {name!r} shows several currencies, which cannot be added up: {found}. Give what one unit of "
                "each is worth with rates=, or choose one with only_currency=. If the amounts are already in one "
                "currency, give currency=False."
            )
        return rows
    if not isinstance(rates, Mapping) or not all(
        isinstance(rate, numbers.Real) and 0 < float(rate) < math.inf for rate in rates.values()
    ):
        raise ValueError(
            f'rates must give each currency a worth above 0, as in {{"USD": 1, "EUR": 1.1}}, not {rates!r}.'
        )
    worth = {_code(code): float(rate) for code, rate in rates.items()}
    if missing := sorted(spellings.keys() - worth.keys()):
        raise ValueError(
            f"rates= has no rate for {', '.join(code or 'a blank' for code in missing)}. The log has {found}."
        )
    rate = sum((currency.is_in(spellings[code]).cast(nw.Float64) * worth[code] for code in spellings), nw.lit(0.0))
    return rows.with_columns(amount=nw.col("amount") * rate)


def currency_of(rows: Frame, rates: Mapping[str, float] | None) -> str | None:
    """The currency of rows that `in_one_currency` has passed, if they show it. "$" may be any dollar, and stays so."""
    if rates is not None:
        return next((str(code).strip().upper() for code, rate in rates.items() if rate == 1), None)
    if "_currency" not in rows.columns:
        return None
    spellings = [text.strip().upper() for code, texts in _currencies(rows)[0].items() if code for text in texts]
    return max(sorted(spellings), key=len, default=None)


def currencies_in(table: Frame) -> list[str]:
    """The codes in a table's column of currencies, if it has one under a usual name."""
    names = usual_matches(table.collect_schema().names(), "currency")
    return sorted(_currencies(table.select(_currency=nw.col(names[0])))[0].keys() - {""}) if names else []


def require_one_currency(table: Frame) -> None:
    """Refuse a list of subscribers whose prices could not be added up."""
    if len(codes := currencies_in(table)) > 1:
        raise ValueError(
            f"The prices are in several currencies, which cannot be added up: {', '.join(codes[:10])}. Convert them "
            "to one and drop the column of currencies, or give each currency's subscribers by themselves."
        )


def from_cents(rows: Frame) -> Frame:
    """Turn the amounts of Stripe's API into whole units of currency, unless someone has done so already."""
    amount = nw.col("amount")
    if aggregate(rows, odd=count_of((amount != amount.floor()) | ((amount > 0) & (amount < _LEAST_CHARGE))))["odd"]:
        return rows
    tell("The amounts are read as cents, as Stripe's API gives them. If they are not, rename the column to 'total'.")
    has_cents = ~text_of("_currency").str.to_uppercase().is_in(_WITHOUT_CENTS.split())
    money = [name for name in ("amount", "refund") if name in rows.columns]
    return rows.with_columns(**{name: nw.col(name) / (1 + 99 * has_cents.cast(nw.Float64)) for name in money})


def _currencies(rows: Frame) -> tuple[dict[str, list[str]], dict[str, int]]:
    """Each currency's spellings, and its number of rows."""
    found = to_pandas(rows.select(text=text_of("_currency")).group_by("text").agg(nw.len()).head(_MOST_CURRENCIES))
    groups = found.groupby(found["text"].map(_code).astype(object))
    return {code: group["text"].tolist() for code, group in groups}, groups["len"].sum().to_dict()


def _code(spelling: str) -> str:
    code = str(spelling).strip().upper()
    return "" if code == "NAN" else _SIGNS.get(code, code)
