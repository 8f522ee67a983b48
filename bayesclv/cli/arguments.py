"""The commands and their options. An option that is passed on to the library has the library's name for it."""

import argparse
import math
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NoReturn

from bayesclv.report.text import printable

# Classes by name, so that listing them imports nothing.
PURCHASE_MODELS = {
    "mbg-nbd": "ModifiedBetaGeoNBD",
    "bg-nbd": "BetaGeoNBD",
    "pareto-nbd": "ParetoNBD",
    "gompertz-nbd": "GammaGompertzNBD",
    "ladder": "PaceLadder",
}
RETENTION_MODELS = {
    "sbg": "ShiftedBetaGeometric",
    "bdw": "BetaDiscreteWeibull",
    "exponential-gamma": "ExponentialGamma",
    "weibull-gamma": "WeibullGamma",
}
FILE_OPTIONS = ("decimal", "encoding", "sheet")
ORDER_OPTIONS = (
    "order",
    "amount_per",
    "status",
    "sales",
    "refund",
    "currency",
    "rates",
    "only_currency",
    "guests",
    "trust",
)
LOG_OPTIONS = ("customer", "date", "amount", "quantity", "price", "date_format", *ORDER_OPTIONS, *FILE_OPTIONS)

_COLUMNS = {
    "customer": "customer ids",
    "date": "order dates",
    "amount": "each row's total",
    "quantity": "units",
    "price": "the price of one unit",
    "order": "order ids, by which an order counts once",
    "status": "order statuses",
    "refund": "the part of an order that was refunded",
    "currency": "currencies",
    "start": "start dates",
    "end": "end dates, blank while active",
    "tenure": "time subscribed, in place of dates",
    "churned": "whether the subscription has ended, with --tenure",
    "next_renewal": "next renewal dates",
    "cancels": "scheduled cancellations, as dates or as true for the next renewal",
    "cohort": "cohorts (default: the period of the start)",
}
_TABLES = (".csv", ".xlsx", ".parquet")
_LOG = "a log of orders in CSV, Parquet or Excel"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayesclv: error: {printable(message.rstrip('.'))}. See `{self.prog} --help`.\n")


def parser() -> argparse.ArgumentParser:
    root = _Parser(
        prog="bayesclv",
        description="Who is still a customer, what they will buy and what they are worth, with 90% intervals.",
        epilog="Try `bayesclv forecast`, which needs no file.",
    )
    root.add_argument("--version", action="version", version=f"bayesclv {version('bayesclv')}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, declare in (
        ("forecast", "forecast each customer's purchases and value from an order log", _forecast),
        ("score", "apply a saved fit to a newer order log, without fitting again", _score),
        ("retention", "forecast subscribers from a cohort table, a survival curve or a list", _retention),
        ("units", "forecast a cohort's weekly unit sales, as trial and repeat", _units),
    ):
        files = "FIT FILE" if name == "score" else "[FILE]"
        command = commands.add_parser(
            name, help=purpose, description=f"{purpose.capitalize()}.", usage=f"%(prog)s {files} [options]"
        )
        declare(command)
    return root


def given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the named options that the user gave, as keyword arguments."""
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _forecast(command: argparse.ArgumentParser) -> None:
    command.add_argument("file", nargs="?", metavar="FILE", help=f"{_LOG} (default: the CDNOW sample)")
    add = _customer_question(command).add_argument
    add("--by", metavar="COLUMN", help="split the whole business by a column of the log, or by cohort")
    add("--plan", metavar="FILE", help="new customers by month, as date and customers (default: their forecast)")
    add = _outputs(command, "forecast.csv", "customer").add_argument
    months = "a row per month, past and future (default: a sheet of an .xlsx output, or else NAME-periods)"
    add("--periods", type=_ending(*_TABLES), metavar="TABLE", help=months)
    _fitting(command).add_argument("--model", choices=PURCHASE_MODELS, help="one purchase model, not the ensemble")
    _reading_orders(command)


def _score(command: argparse.ArgumentParser) -> None:
    command.add_argument("fit", metavar="FIT", help="a file from `bayesclv forecast --save`")
    command.add_argument("file", metavar="FILE", help=f"{_LOG}, from each customer's first order on")
    question = _customer_question(command)
    question.add_argument("--seed", type=_whole(0), metavar="N", help="fixes the simulations (default: the fit's)")
    _outputs(command, "scores.csv", "customer", saves=False)
    _reading_orders(command)


def _retention(command: argparse.ArgumentParser) -> None:
    what = "a cohort triangle, survival curves or a list of subscribers (default: Fader and Hardie's curves)"
    command.add_argument("file", nargs="?", metavar="FILE", help=what)
    add = _question(command, _periods, "12", 'a number of renewals, or a time such as "2 years"').add_argument
    add("--price", type=_price, help="the price of a renewal, or the list's column of prices, to forecast value")
    add("--unit", help="the time between renewals: day, week, month, quarter or year (a list's default: month)")
    add("--interval", help='the column of each subscriber\'s own time between renewals, or one such as "6 months"')
    sizes = "a cohort's size at its start, which percentages need; give it once, or once for each cohort"
    add("--size", type=_whole(1), action="append", metavar="N", help=sizes)
    add("--percent", action="store_const", const=True, help="the numbers beside a column of sizes are percentages")
    add("--no-percent", dest="percent", action="store_const", const=False, help="they are counts")
    add("--as-of", metavar="DATE", help="the last day of observation (default: the one that the file shows)")
    add("--observed-from", metavar="DATE", help="the day, or column, from which a list has everyone who left")
    _outputs(command, "retention.csv", "cohort and period ahead")
    add = _fitting(command).add_argument
    add("--model", choices=RETENTION_MODELS, help="a classic model, in place of churn that moves with the calendar")
    add("--pooling", choices=("partial", "complete", "none"), help="what a classic model's cohorts share")
    _reading(command, ("start", "end", "tenure", "churned"), ("customer", "cohort", "next_renewal", "cancels"))


def _units(command: argparse.ArgumentParser) -> None:
    what = "a log of orders with quantities, or a weekly units table (default: CDNOW's first 12 weeks)"
    command.add_argument("file", nargs="?", metavar="FILE", help=what)
    add = command.add_argument_group("the question").add_argument
    add("--weeks", type=_whole(1), metavar="N", help="the weeks to fit (default: all, or CDNOW's 12)")
    add("--through", type=_whole(1), metavar="WEEK", help="the last week to forecast (default: 52 more, or CDNOW's 78)")
    add("--future-triers", type=_whole(0), default=0, metavar="N", help="new customers in each week ahead (default: 0)")
    add("--start", metavar="DATE", help="the first day of a log's week 1 (default: its first day)")
    add("--top", type=_whole(2), metavar="N", help="a log's last bin, of this many units or more (default: 10)")
    _outputs(command, "units.csv", "week")
    add = _fitting(command).add_argument
    add("--trial", choices=("beta_geometric", "shifted_nbd", "truncated_nbd"), help="units in a first week")
    add("--repeat", choices=("beta_geometric", "nbd"), help="units in a later week (default for both: beta_geometric)")
    _reading(command, ("customer", "date", "quantity"), ("order", "status"))
    _sales(command)


def _customer_question(command: argparse.ArgumentParser) -> Any:
    group = _question(command, _horizon, "12 months", 'a time such as "39 weeks"')
    group.add_argument("--end", metavar="DATE", help="the last day of observation (default: the log's last)")
    return group


def _question(command: argparse.ArgumentParser, horizon: Callable[[str], Any], default: str, meaning: str) -> Any:
    group = command.add_argument_group("the question")
    add, ahead = group.add_argument, f"how far ahead: {meaning}, or forever with a discount (default: {default})"
    add("--horizon", type=horizon, default=default, metavar="TIME", help=ahead)
    add("--discount", type=_share, default=0.0, metavar="RATE", help="a yearly rate, as 0.1 or 10%% (default: 0)")
    add("--margin", type=_share, default=1.0, metavar="SHARE", help="profit as a share of revenue (default: 100%%)")
    return group


def _outputs(command: argparse.ArgumentParser, default: str, row: str, *, saves: bool = True) -> Any:
    group = command.add_argument_group("what to write")
    add = group.add_argument
    table = f"a row per {row}, as .csv, .xlsx or .parquet (default: {default})"
    add("-o", "--output", type=_ending(*_TABLES), default=default, metavar="TABLE", help=table)
    add("--report", type=_ending(".html", ".htm"), metavar="PAGE.html", help="one page to read, with pictures")
    if saves:
        add("--save", type=_ending(".nc"), metavar="FIT.nc", help="the fit, as netCDF")
    return group


def _fitting(command: argparse.ArgumentParser) -> Any:
    group = command.add_argument_group("the fit")
    add = group.add_argument
    add("--draws", type=_whole(1), metavar="N", help="draws in each of 4 chains (default: 250 to 1,000)")
    add("--seed", type=_whole(0), default=1, metavar="N", help="the same seed gives the same numbers (default: 1)")
    return group


def _reading(command: argparse.ArgumentParser, columns: tuple[str, ...], optional: tuple[str, ...]) -> None:
    add = command.add_argument_group("how to read FILE, where that is not recognised").add_argument
    for name in (*columns, *optional):
        add(f"--{name.replace('_', '-')}", metavar="COLUMN", help=f"the column of {_COLUMNS[name]}")
        if name in optional:
            add(f"--no-{name.replace('_', '-')}", dest=name, action="store_const", const=False, help="do without it")
    add("--date-format", metavar="FORMAT", help='the spelling of dates, such as "%%d/%%m/%%Y"')
    add("--decimal", choices=(".", ","), metavar="MARK", help='the decimal mark, "." or ","')
    add("--encoding", metavar="NAME", help="the encoding of text that is not UTF-8, such as cp1252")
    add("--sheet", type=_sheet, metavar="NAME", help="a workbook's sheet, by name or by position from 0")


def _reading_orders(command: argparse.ArgumentParser) -> None:
    _reading(command, ("customer", "date"), ("amount", "quantity", "price", "order", "status", "refund", "currency"))
    add = _sales(command).add_argument
    add("--amount-per", choices=("order", "line"), help="whether an amount is the whole order's or one line's")
    add("--rates", type=_rates, metavar="LIST", help="what one unit of each currency is worth, as in USD=1,JPY=0.0067")
    add("--only-currency", metavar="CODE", help="use the orders in this currency alone")
    trust = "accept a log whose dates or amounts look mistyped or incomplete"
    add("--trust", choices=("dates", "amounts"), action="append", help=trust)


def _sales(command: argparse.ArgumentParser) -> Any:
    group = command.add_argument_group("what the rows of a log mean, where that is not recognised")
    add = group.add_argument
    add("--sales", type=_list, metavar="LIST", help="the statuses that count as sales, as in paid,shipped")
    add("--guests", type=_list, metavar="LIST", help="the ids that stand for any guest (default: Guest and the like)")
    add("--no-guests", dest="guests", action="store_const", const=False, help="take every id to be one customer")
    return group


def _list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def _rates(text: str) -> dict[str, float]:
    rates = {code.strip(): _number(rate) for code, _, rate in (part.partition("=") for part in _list(text))}
    if not all(0 < rate < math.inf for rate in rates.values()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of currencies and rates, such as USD=1,JPY=0.0067")
    return rates


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _horizon(text: str) -> float | str:
    """A time with its unit, since a bare 12 could be weeks or months."""
    from bayesclv.data.units import horizon_in

    if text.strip().lower() in ("forever", "inf"):
        return math.inf
    try:
        if horizon_in("day", text) >= 1:
            return text.strip()
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'{text!r} is not a time of a day or more with its unit, such as "12 months"')


def _periods(text: str) -> float | str:
    return int(text) if text.isdecimal() else _horizon(text)


def _share(text: str) -> float:
    digits, percent, rest = text.strip().partition("%")
    if rest or not 0 <= (share := _number(digits) / (100 if percent else 1)) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share from 0 to 1 or a percentage, such as 0.1 or 10%")
    return share


def _price(text: str) -> float | str:
    if math.isnan(price := _number(text)):
        return text
    if not 0 <= price < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a price of 0 or more")
    return price


def _sheet(text: str) -> int | str:
    """A short number is a position. A long one, such as 2024, is a name."""
    return int(text) if text.isdecimal() and len(text) < 3 else text


def _whole(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return read


def _ending(*suffixes: str) -> Callable[[str], str]:
    """Also keeps `--report orders.csv`, typed as if --report took no value, from replacing the orders."""

    def read(text: str) -> str:
        if not text.lower().endswith(suffixes):
            raise argparse.ArgumentTypeError(f"{text!r} is a file to write, and must end in {' or '.join(suffixes)}")
        return text

    return read
