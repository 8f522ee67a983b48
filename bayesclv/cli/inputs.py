"""What several commands take from their options before any fitting."""

import math
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from bayesclv import datasets
from bayesclv.cli.arguments import LOG_OPTIONS, given
from bayesclv.data.reading import read_log
from bayesclv.report.content import Outlook


def outlook(options: Namespace) -> Outlook:
    if options.horizon == math.inf and not options.discount:
        raise ValueError(
            "A sum over all time may be infinite. Give --horizon forever a discount, as in --discount 10%."
        )
    return Outlook(options.horizon, options.discount, options.margin)


def source(options: Namespace, bundled: str) -> str:
    return bundled if options.file is None else Path(options.file).resolve().name


def order_log(options: Namespace, keep: Iterable[str] = ()) -> pd.DataFrame:
    if options.file is not None:
        return read_log(options.file, keep=keep, **given(options, *LOG_OPTIONS))
    log = datasets.cdnow().astype({"customer_id": str})
    return log.drop(columns="amount") if options.amount is False else log


def log_columns(log: pd.DataFrame, options: Namespace) -> dict[str, Any]:
    """How to summarise a log that has been read already, without hearing again that it has no amounts."""
    return {"date_format": options.date_format} | ({} if "amount" in log else {"amount": False})


def refuse_unused(options: Namespace, names: Iterable[str], kind: str) -> None:
    """An option that would do nothing means that the file is not being read as the user thinks."""
    for name in given(options, *names):
        raise ValueError(f"The data were read as {kind}, to which {name}= does not apply.")
