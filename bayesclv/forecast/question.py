"""What a forecast computes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bayesclv.data.rows import Columns
from bayesclv.forecast.streams import Streams


@dataclass(frozen=True)
class Answers:
    """A question's formulas for some rows. Each takes the numbers of some draws and answers over (draw, row).

    A draw's number may exceed the fit's last: the parameters then start again, with new chance.

    Attributes:
        expected: The expectation for one customer of each row.
        outcomes: What happens, added over the `Streams.counts` customers of each row.
    """

    expected: Callable[[np.ndarray], np.ndarray]
    outcomes: Callable[[np.ndarray, Streams], np.ndarray]


@dataclass(frozen=True)
class Question:
    """What a `Forecast` computes.

    Attributes:
        name: Names the arrays that come back.
        description: The question in words.
        answers: The formulas for a chunk of rows, given their columns.
        shape: The fit's chains and draws.
        seed: Fixes every outcome.
        interval_of: "expected" where the outcome is a yes or no, and the interval is for its probability.
        row_labels: The table's columns that name a row in the answer.
        simulates_customers: False where a row's outcome costs the same whatever its count.
        stream_columns: The checked columns that pick a customer's random stream, by default all. Questions that name
            the same ones read the same scenario.
        tie_columns: The table's columns, if it has them, that order customers who are equal in those.
    """

    name: str
    description: str
    answers: Callable[[Columns], Answers]
    shape: tuple[int, int]
    seed: int
    interval_of: Literal["outcomes", "expected"] = "outcomes"
    row_labels: tuple[str, ...] = ("customer_id",)
    simulates_customers: bool = True
    stream_columns: tuple[str, ...] = ()
    tie_columns: tuple[str, ...] = ()

    @property
    def draws(self) -> int:
        return self.shape[0] * self.shape[1]

    def finite(self, values: np.ndarray) -> np.ndarray:
        if not np.isfinite(values).all():
            raise ValueError(
                f"At these parameters the {self.name} would be infinite or out of range. If the "
                "question has no horizon and no discount, give it one of the two."
            )
        return values
