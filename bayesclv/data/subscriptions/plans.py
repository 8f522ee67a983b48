"""Billing intervals, and the dates on which they renew."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesclv.data.periods import MONTHS, first_days, period_numbers
from bayesclv.data.units import DAYS

_SLOTS = 31  # in every month
_LONGEST = 10 * DAYS["year"]
_WORDS = (
    (r"(semi|half|bi)\W?(annual|year)", "6 months"),
    (r"bi\W?weekly|fortnight", "2 weeks"),
    (r"bi\W?monthly", "2 months"),
    (r"biennial", "2 years"),
    (r"annual|annum", "year"),
    (r"daily", "day"),
)
_SHORT = {"d": "day", "w": "week", "wk": "week", "m": "month", "mo": "month", "q": "quarter", "y": "year", "yr": "year"}
_IN_A_NAME = r"\b(?:(\d+)\W?)?(mo|yr|wk)s?\b|\bp?(1)([my])\b"  # such as "Pro 12mo", but not the "10m" of a quota


@dataclass(frozen=True)
class Interval:
    """The time between renewals: so many `months`, or else so many `days`.

    Dates are numbered by slot, so that renewals are evenly spaced. A plan in days has a slot for each day. A plan in
    months has 31 slots in every month, and those past the month's end fall on its last day. So a plan begun on 31
    January renews at the end of February, and again on 31 March.
    """

    months: int = 0
    days: int = 0

    @classmethod
    def of(cls, number: int, unit: str) -> Self:
        return cls(months=number * MONTHS[unit]) if unit in MONTHS else cls(days=number * int(DAYS[unit]))

    @classmethod
    def read(cls, value: object) -> Self | None:
        """The interval that text such as "year", "3 months" or "Pro annual" names. A bare number counts months."""
        text = str(value).strip().lower().replace("_", " ")
        text = re.sub(r"^(\d+)(\.0*)?$", r"\1 months", text)
        text = re.sub(r"^p?(\d*) ?([a-z]{1,2})s?$", lambda short: f"{short[1]} {_SHORT.get(short[2], '')}", text)
        text = next((meaning for words, meaning in _WORDS if re.search(words, text)), text)
        text = re.sub(_IN_A_NAME, lambda short: f" {short[1] or short[3] or ''} {_SHORT[short[2] or short[4]]}", text)
        text = re.sub(r"(?<=[a-z])(?=(week|month|quarter|year)ly)", " ", text)
        if not (found := re.search(rf"(?:([\d.]*\d)\W?|(?<!\w))({'|'.join(DAYS)})", text)) or "." in (found[1] or ""):
            return None
        number, unit = int(found[1] or 1), found[2]
        if not 0 < number * DAYS[unit] <= _LONGEST:
            return None
        return cls.of(number, unit)

    def __str__(self) -> str:
        if self.months == MONTHS["quarter"]:
            return "quarter"
        sizes = {"month": 1, "year": 12} if self.months else {"day": 1, "week": 7}
        unit = [name for name, size in sizes.items() if (self.months or self.days) % size == 0][-1]
        number = (self.months or self.days) // sizes[unit]
        return unit if number == 1 else f"{number} {unit}s"

    @property
    def length(self) -> float:
        """Its mean length in days."""
        return self.months * DAYS["month"] + self.days

    @property
    def stride(self) -> int:
        """The slots from one renewal to the next."""
        return self.months * _SLOTS + self.days

    def slot_of(self, day: np.ndarray) -> np.ndarray:
        if not self.months:
            return day
        month = period_numbers(day, "month")
        return month * _SLOTS + day - first_days(month, "month")

    def last_slot_of(self, day: np.ndarray) -> np.ndarray:
        """The last of the slots that fall on a day."""
        return self.slot_of(day + 1) - 1

    def day_of(self, slot: np.ndarray) -> np.ndarray:
        if not self.months:
            return slot
        month, offset = np.divmod(slot, _SLOTS)
        return np.minimum(first_days(month, "month") + offset, first_days(month + 1, "month") - 1)

    def renewal(self, start: np.ndarray, number: np.ndarray | int) -> np.ndarray:
        """The day of a subscription's renewal with this `number`, from 1."""
        return self.day_of(self.slot_of(start) + number * self.stride)

    def after(self, day: int, terms: float) -> int:
        """The day that ends so many terms after the end of `day`. From a month's last day, whole months end on one."""
        months = terms * self.months
        if not self.months or abs(months - round(months)) > 1e-9:
            return day + int(terms * self.length + 1e-9)
        return int(self.day_of(self.last_slot_of(np.array(day)) + round(months) * _SLOTS))

    def renewals_by(self, start: np.ndarray, day: np.ndarray) -> np.ndarray:
        """The number of renewal dates after `start` and up to `day`."""
        return np.maximum(self.last_slot_of(day) - self.slot_of(start), 0) // self.stride


MONTHLY = Interval(months=1)
