"""What a command has to say, whether to a terminal or on a page."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesclv.report.text import justified, with_unit

if TYPE_CHECKING:
    import pandas as pd

UNSETTLED = "Do not rely on these figures yet: the calculation did not settle. Run it again with more --draws."


@dataclass(frozen=True)
class Outlook:
    """How far ahead the user asks, and how money is counted."""

    horizon: float | str
    discount: float
    margin: float
    currency: str | None = None

    @property
    def is_endless(self) -> bool:
        return self.horizon == math.inf

    @property
    def span(self) -> str:
        return "from now on" if self.is_endless else f"in the next {self.horizon}"

    @property
    def worth(self) -> str:
        """What to call the money that is forecast."""
        return "Revenue" if self.margin == 1 and not self.discount else "Value"

    @property
    def billed(self) -> str:
        """The same for subscribers."""
        return "Billings" if self.worth == "Revenue" else "Value"

    def priced(self, label: str) -> str:
        return with_unit(label, self.currency)

    @property
    def money(self) -> str:
        """What value means, in words."""
        kind = "revenue" if self.margin == 1 else f"profit at a margin of {self.margin * 100:g}%"
        return f"{kind}, {f'discounted at {self.discount * 100:g}% a year' if self.discount else 'not discounted'}"


@dataclass(frozen=True)
class Estimate:
    """A mean, and the 90% interval for what will happen. They show the digits that it justifies, and `finer` more."""

    mean: float
    lower: float
    upper: float
    finer: int = 0

    @property
    def middle(self) -> str:
        return self._shown(self.mean)

    @property
    def interval(self) -> str:
        return f"{self._shown(self.lower)} to {self._shown(self.upper)}"

    def seems_to_hold(self, value: float) -> bool:
        """Whether a reader would find the value inside the interval as it is shown."""
        return self._as_read(self.lower) <= value <= self._as_read(self.upper)

    def at_most(self, limit: float) -> Estimate:
        """With any further digits that keep rounding from carrying a count past all that there are."""
        return self.refined(lambda one: one._as_read(one.upper) <= limit)

    def refined(self, is_right: Callable[[Estimate], bool]) -> Estimate:
        """With the fewest further digits at which it reads right."""
        return next(filter(is_right, (replace(self, finer=finer) for finer in range(6))), self)

    def _as_read(self, value: float) -> float:
        return float(self._shown(value).replace(",", ""))

    def _shown(self, value: float) -> str:
        return justified(value, self.upper - self.lower, self.finer)


type Cell = str | Estimate


@dataclass(frozen=True)
class Answer:
    label: str
    estimate: Estimate
    unit: str | None = None


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Picture:
    """A caption, and a function that draws on the axes given as `ax=`."""

    caption: str
    draw: Callable[..., Any]
    is_wide: bool = False


@dataclass(frozen=True)
class Section:
    """A part of the page."""

    paragraphs: Sequence[str] = ()
    pictures: Sequence[Picture] = ()
    tables: Sequence[Table] = ()


@dataclass(frozen=True)
class Comparison:
    """A total that was forecast, beside what happened and what going on at the past rate would have said."""

    label: str
    forecast: Estimate
    actual: float
    naive: float | None = None
    unit: str | None = None

    @property
    def held(self) -> bool:
        return self.forecast.lower <= self.actual <= self.forecast.upper

    @property
    def shown(self) -> Estimate:
        """The forecast, with any further digits that keep rounding from contradicting `held`."""
        return self.forecast.refined(lambda one: one.seems_to_hold(self.actual) == self.held)

    @property
    def outcome(self) -> str:
        return "held" if self.held else f"missed, {self.miss}".removesuffix(", ")

    @property
    def miss(self) -> str:
        if not self.actual > 0:
            return ""
        error = self.forecast.mean / self.actual - 1
        return "off by under 1%" if abs(error) < 0.01 else f"{abs(error):,.0%} too {'high' if error > 0 else 'low'}"


@dataclass(frozen=True)
class Check:
    """How the model did on the holdout that `span` names. With no comparisons, `method` says why there is none.

    The `details` take longer, and only the page asks for them.
    """

    method: str
    comparisons: Sequence[Comparison] = ()
    span: str = ""
    remarks: Sequence[str] = ()
    details: Callable[[], Section] = Section

    @property
    def missed(self) -> bool:
        return not all(one.held for one in self.comparisons)

    @property
    def verdict(self) -> str:
        if not self.comparisons:
            return self.method
        if not self.missed:
            return "What happened was inside the model's 90% intervals."
        return "The model missed in a test on data that it had not seen, so allow a wider range than it gives."

    @property
    def misses(self) -> str:
        missed = (one for one in self.comparisons if not one.held)
        return " ".join(f"{one.label}: the forecast was {one.miss or 'too high'}." for one in missed)


@dataclass(frozen=True)
class Findings:
    """The short form, which the terminal shows and with which the page opens."""

    title: str
    subject: str
    answers: Sequence[Answer]
    highlight: Table | None
    assumptions: Sequence[str]
    model: str
    troubles: Sequence[str]  # what the sampler said of fits that did not settle
    cautions: Sequence[str]


@dataclass(frozen=True)
class Evidence:
    """What only the page shows: what lies ahead, and whom to contact."""

    ahead: Section
    contact: Section = Section()


@dataclass(frozen=True)
class Result:
    """A command's findings, and its table, whose `rows` name its sheet. The evidence waits until a report needs it."""

    findings: Findings
    table: pd.DataFrame
    rows: str
    check: Callable[[], Check]
    evidence: Callable[[], Evidence]
    save: Callable[[Path], None] | None = None
    periods: pd.DataFrame | None = None
