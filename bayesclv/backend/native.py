"""A log density and its gradient as a C function that holds no GIL. It runs tapes, so it is the same for all models."""

import ctypes
from collections.abc import Mapping, Sequence

import numpy as np
from numba import types
from pytensor.graph.basic import Variable

from bayesclv.backend.addresses import doubles, integers
from bayesclv.backend.tape.calls import compiled
from bayesclv.backend.tape.machine import Do, linear, run
from bayesclv.backend.tape.tracing import trace

_VECTOR = types.CPointer(types.double)
_SIGNATURE = types.int64(types.int64, _VECTOR, _VECTOR, _VECTOR, types.intp)  # the one that nutpie calls
_BY_ADDRESS = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_uint64] * 5)
_FAILED = 3


class NativeDensity:
    """A log density as a function of position = centre + whitening @ point.

    The density is added up over `parts`, each of which has its own values for some of the graph's shared variables, by
    name. Later changes to `centre`, `whitening` and the `live` ones of those values take effect at once.
    """

    def __init__(
        self,
        position: Variable,
        density: Variable,
        centre: np.ndarray,
        whitening: np.ndarray,
        parts: Sequence[Mapping[str, np.ndarray]] = ({},),
        live: Sequence[np.ndarray] = (),
    ) -> None:
        self.cfunc, self.size = compiled(_entry, _SIGNATURE), len(centre)
        self.tapes = [trace(position, self.size, density, part, live) for part in parts]
        words = [centre.ctypes.data, whitening.ctypes.data, max(tape.memory for tape in self.tapes), len(parts)]
        for tape in self.tapes:
            words += [tape.rows.ctypes.data, len(tape.rows), tape.height, tape.slope]
        self.table = np.array(words, np.int64)
        self._arrays = centre, whitening  # kept alive for the table's addresses
        self._call, self._address = _BY_ADDRESS(self.cfunc.address), self.table.ctypes.data

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density and its gradient, or -inf where either is not finite."""
        size = self.size
        memory = np.zeros(2 * size + 1)  # the point, the gradient and the density
        memory[:size], start = point, memory.ctypes.data
        failed = self._call(size, start, start + 8 * size, start + 16 * size, self._address)
        return (-np.inf, np.zeros(size)) if failed or np.isnan(memory[-1]) else (memory[-1], memory[size:-1])


def _entry(size: int, point: np.ndarray, gradient: np.ndarray, density: np.ndarray, address: int) -> int:
    """`address` is that of `NativeDensity.table`. An exception would leave the NaN that is written first."""
    density[0], table = np.nan, integers(address)
    memory = np.empty(size + 8 + table[2])
    slope, start = doubles(memory.ctypes.data), (np.int64(memory.ctypes.data) + 8 * size + 63) // 64 * 64
    centre, position, height, failed = doubles(table[0]), doubles(start), 0.0, False
    linear(np.int64(Do.DOT_ROWS.value), size, position, point, table[1], size)
    for i in range(size):
        position[i], slope[i] = position[i] + centre[i], 0.0
    for part in range(4, 4 + 4 * table[3], 4):
        failed |= not run(table[part], table[part + 1], start)
        height += position[table[part + 2]]
        for i in range(size):
            slope[i] += position[table[part + 3] + i]
    linear(np.int64(Do.MIX_ROWS.value), size, gradient, slope, table[1], size)
    density[0] = height
    for i in range(size):
        failed |= not np.isfinite(memory[i])  # the slope, read through its array so that the memory lasts until here
    return _FAILED if failed or not np.isfinite(height) else 0
