"""What every report on subscribers has, whichever model made it: the answers by cohort, and who to look at."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bayesclv.data.units import horizon_in
from bayesclv.forecast.periods import MOST_PERIODS
from bayesclv.notices import counted
from bayesclv.report.content import Answer, Cell, Outlook, Table
from bayesclv.report.figures import bounds, estimate, estimate_columns
from bayesclv.report.text import justified, number, percent

FEWEST_RENEWALS = 3  # two to fit, and one to check
_PERIODS_IF_ENDLESS = 12
_LISTED = 10
KNOWN_ONLY = "Subscribers yet to join are not counted."


def periods_ahead(outlook: Outlook, unit: str | None) -> int:
    """The whole periods through which the active are counted."""
    periods = _PERIODS_IF_ENDLESS if outlook.is_endless else int(horizon_in(unit, outlook.horizon) + 1e-9)
    if not 1 <= periods <= MOST_PERIODS:
        raise ValueError(f"horizon must be from 1 to {MOST_PERIODS:,} {unit or 'period'}s, not {outlook.horizon!r}.")
    return periods


def too_short(oldest: int) -> str:
    return (
        f"The data are too short to check the model: that needs a whole cohort to have reached {FEWEST_RENEWALS} "
        f"renewals, and the oldest has reached {oldest}."
    )


@dataclass(frozen=True)
class CohortForecasts:
    """Draws over (chain, draw, cohort, ...).

    Attributes:
        paths: The number active, from 0 periods ahead on.
        joined: How many joined each cohort, by its label as text.
        totals: Any of "renewals", "value" and "mrr".
        span: The periods of the paths, in words.
        outlook: How money is counted, and whether value runs on past those periods.
    """

    paths: xr.DataArray
    joined: pd.Series
    totals: Mapping[str, xr.DataArray]
    span: str
    outlook: Outlook

    def subject(self, source: str) -> str:
        joined, cohorts = counted(round(self._sizes.sum()), "subscriber"), counted(len(self._sizes), "cohort")
        return f"{source}: {joined} in {cohorts}, with {number(self._now.sum())} still active."

    def answers(self) -> dict[str, Answer]:
        """Each total over the cohorts by its name, with money first."""
        ahead = "from now on" if self.outlook.is_endless else f"in the next {self.span}"
        labels = {
            "active": f"Still active in {self.span}",
            "renewals": f"Renewals in the next {self.span}",
            "value": f"{self.outlook.billed} {ahead}",
            "mrr": f"MRR in {self.span}",
        }
        money_first = [name for name in ("mrr", "value", "active", "renewals") if name in self._totals]
        return {
            name: Answer(labels[name], estimate(self._totals[name].sum("cohort")), self._unit(name))
            for name in money_first
        }

    def by_cohort(self) -> Table:
        totals = {name: draws for name, draws in self._totals.items() if name != "mrr"}
        rows: list[list[Cell]] = [
            [str(cohort), number(size), number(now), *(estimate(one.isel(cohort=i)) for one in totals.values())]
            for i, (cohort, size, now) in enumerate(
                zip(self.paths["cohort"].values, self._sizes, self._now, strict=True)
            )
        ]
        money = self.outlook.priced(self.outlook.billed)
        headings = [money if name == "value" else name.capitalize() for name in list(totals)[1:]]
        columns = ["Cohort", "Joined", "Active now", f"In {self.span}", *headings]
        return Table("Cohorts", "What will become of each cohort's active subscribers.", columns, rows)

    def by_period(self, **others: xr.DataArray) -> pd.DataFrame:
        """A row for each cohort and period ahead. `others` are laid out as `paths` are."""
        periods, cohorts = self.paths["period"].to_numpy(), self.paths["cohort"].to_numpy()
        columns = {"cohort": np.repeat(cohorts, len(periods)), "periods_ahead": np.tile(periods, len(cohorts))}
        shares = self.paths / xr.DataArray(self._sizes.clip(1e-300), dims="cohort")
        for name, paths in ({"active": self.paths, "share_active": shares} | others).items():
            draws = paths.to_numpy().reshape(-1, len(cohorts) * len(periods))
            columns |= estimate_columns(name, draws.mean(axis=0), *bounds(draws, axis=0))
        if "last_date" in self.paths.coords:
            columns["last_date"] = np.tile(self.paths["last_date"].to_numpy(), len(cohorts))
        return pd.DataFrame(columns)

    def _unit(self, name: str) -> str | None:
        return self.outlook.currency if name in ("value", "mrr") else None

    @property
    def _totals(self) -> dict[str, xr.DataArray]:
        return {"active": self.paths.isel(period=-1), **self.totals}

    @property
    def _sizes(self) -> np.ndarray:
        return self.joined.reindex(self.paths["cohort"].to_numpy().astype(str), fill_value=0).to_numpy()

    @property
    def _now(self) -> np.ndarray:
        return self.paths.isel(chain=0, draw=0, period=0).to_numpy()


def money_assumed(outlook: Outlook) -> list[str]:
    return [f"Value is {outlook.money}."] if outlook.billed == "Value" else []


def named_subscribers(
    table: pd.DataFrame, staying: np.ndarray, value: np.ndarray | None, forecasts: CohortForecasts
) -> list[Table]:
    """The most at risk and the best of a table's rows that are `active`."""
    table = table.assign(staying=staying, worth=staying if value is None else value)[table["active"]]
    money = [] if value is None else [forecasts.outlook.priced(forecasts.outlook.billed)]
    columns = ["Subscriber", "Cohort", "Renewals so far", f"Active in {forecasts.span}", *money]

    def listed(title: str, note: str, some: pd.DataFrame) -> Table:
        rows = [
            [str(row["customer_id"]), str(row["cohort"]), number(row["renewals"]), percent(row["staying"])]
            + [justified(row["worth"], row["worth"])] * len(money)
            for row in some.head(_LISTED).to_dict("records")
        ]
        return Table(title, note, columns, rows)

    best = "likeliest to stay" if value is None else "worth most"
    first = "" if value is None else " Among equals, the most valuable come first."
    # Chances that are shown as the same percentage count as equal.
    at_risk = table.iloc[np.lexsort((-table["worth"], table["staying"].round(2)))]
    return [
        listed("Subscribers at risk", f"Those least likely to stay.{first}", at_risk),
        listed("Top subscribers", f"The active subscribers who are {best}.", table.nlargest(_LISTED, "worth")),
    ]
