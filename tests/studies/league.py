"""The default's scores on real logs, for docs/backtests.md.

Run `python -m tests.studies.league [further] [LOG ...]`.

The logs, their cut-offs and the scoring are those of the league that is kept beside the checkout, in ../shared.
With `further`, the cut-offs are others, which were not used to choose the default.
"""

import json
import runpy
import sys

from tests.benchmarks.measuring import print_table
from tests.conftest import SHARED_DATA

LEAGUE = SHARED_DATA.parent
FURTHER = {
    "cdnow": {"1997-04-30": 365, "1998-02-28": 120},
    "grocery": {"2006-04-30": 365, "2006-09-30": 365},
    "online_retail_2": {"2010-03-09": 365, "2010-09-09": 365, "2011-09-09": 90},
    "startup": {"2016-09-30": 365, "2016-12-31": 365, "2017-12-31": 365, "2018-06-30": 273},
    "gifts": {"2007-09-30": 365, "2009-12-31": 730, "2011-09-30": 365, "2013-12-31": 365},
    "dietary": {"2014-07-01": 120},
    "apparel_shop": {"2009-08-31": 240, "2009-10-31": 180},
}


def percent(value):
    return "" if value != value else f"{value:.1%}"


def ratio(value):
    return "" if value != value else f"{value:.3f}"


def held(scores, column):
    return f"{scores[column].sum():.0f} of {scores[column].count()}"


def overview(scores):
    mean = scores.mean()
    yield ["Deviance per customer, purchases", ratio(mean.deviance), "1", ratio(mean.lightgbm_deviance)]
    yield ["The same, in the worst forecast", ratio(scores.deviance.max()), "1", ratio(scores.lightgbm_deviance.max())]
    yield ["Deviance per customer, money", ratio(mean.money_deviance), "1", ratio(mean.lightgbm_money_deviance)]
    yield ["CRPS of total purchases", percent(mean.crps), percent(mean.classic_crps), ""]
    yield ["CRPS of total revenue", percent(mean.money_crps), "", ""]
    yield ["90% intervals for purchases that held", held(scores, "held"), "", ""]
    yield ["Their mean width", percent(mean.width), "", ""]
    yield ["90% intervals for revenue that held", held(scores, "money_held"), "", ""]
    yield ["Their mean width", percent(mean.money_width), "", ""]
    yield ["Undead, in the worst forecast", f"{scores.undead.max():.1f}", "", ""]
    yield ["Chance gap", ratio(mean.chance_gap), "", ""]


def details(scores, entries):
    for entry, row in zip(entries, scores.itertuples(), strict=True):
        errors = [
            f"**{percent(error)}**" if was_held == 0 else percent(error)
            for error, was_held in ((row.error, row.held), (row.money_error, row.money_held))
        ]
        yield [
            entry["log"],
            *map(str, entry["cut"]),
            ratio(row.deviance),
            errors[0],
            ratio(row.money_deviance),
            errors[1],
        ]


if __name__ == "__main__":
    listed = json.loads((LEAGUE / "reference" / "league.json").read_text())["customers"]
    if "further" in sys.argv:
        listed = [{"log": log, "cut": list(cut)} for log, cuts in FURTHER.items() for cut in cuts.items()]
    names = set(sys.argv[1:]) - {"further"}
    chosen = [entry for entry in listed if not names or entry["log"] in names]
    results = runpy.run_path(str(LEAGUE / "league.py"))["play"]("customers", chosen)
    money = ["money_deviance", "money_error", "money_crps", "money_width", "money_held", "lightgbm_money_deviance"]
    results = results.reindex(columns=results.columns.union([*money, "lightgbm_deviance"], sort=False))
    print_table(["Mean over the forecasts", "Default", "Classic", "LightGBM"], overview(results))
    print_table(
        ["Log", "Cut-off", "Days", "Deviance", "Error of purchases", "Money deviance", "Error of revenue"],
        details(results, chosen),
    )
    print(results.round(3).to_string(), file=sys.stderr)
