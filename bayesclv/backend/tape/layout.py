"""From recorded steps to the rows that the machine runs, with memory that is used again as soon as it is free."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesclv.backend.tape.machine import WORDS, Do
from bayesclv.backend.tape.steps import Step, Value


@dataclass(frozen=True)
class Tape:
    """The machine's `rows`, and the `arrays` whose addresses they hold.

    A run needs a `memory` of so many numbers. It starts with the position, and ends with the `height` and the `slope`
    at these offsets.
    """

    rows: np.ndarray
    memory: int
    height: int
    slope: int
    arrays: list[np.ndarray]


def laid_out(steps: Sequence[Step], position: Value, height: Value, slope: Value) -> Tape:
    last_uses: dict[Value, Step | None] = {height: None, slope: None}
    needed = []
    for step in reversed(steps):
        if any(result in last_uses for result in step.results):
            needed.append(step)
            for value in (*step.operands, *step.results):
                last_uses.setdefault(value, step)

    places = {value: value.data.ctypes.data for value in last_uses if value.data is not None}
    arrays = [value.data for value in last_uses if value.data is not None]
    free: defaultdict[int, list[int]] = defaultdict(list)
    places[position], end, rows = 0, position.size, []
    for step in reversed(needed):
        for result in step.results:
            if not free[result.size]:
                end += -end % 8 * (result.size > 1)
                free[result.size].append(-8 * end)
                end += result.size
            places[result] = free[result.size].pop()
        values = [*step.results, *step.operands]
        own = [places[value] for value in values]
        if step.do == Do.CALL:
            arrays.append(table := np.array([*own, *step.words[1:]], np.int64))
            own = [step.words[0], table.ctypes.data]
        size = values[step.do in (Do.SUM, Do.DOT)].size
        rows.append([step.do, size, *own, *[values[1].size] * (WORDS - 2 - len(own))])
        for value in dict.fromkeys(values):
            if value.step and last_uses[value] is step:
                free[value.size].append(places[value])
    return Tape(np.array(rows, np.int64), end, -places[height] // 8, -places[slope] // 8, arrays)
