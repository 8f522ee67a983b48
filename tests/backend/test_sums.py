"""A kernel that returns a total and its gradients becomes a differentiable function."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayesclv.backend.kernels import kernel
from bayesclv.backend.sums import summed


@kernel
def scaled_squares(scale, table, rows, power):
    total, by_table = 0.0, np.zeros(table.shape)
    for row in rows:
        total += table[row, 0] ** power
        by_table[row, 0] += scale * power * table[row, 0] ** (power - 1)
    return scale * total, total, by_table


ROWS, POINT = np.array([0, 2, 2]), (1.5, np.arange(6.0).reshape(2, 3))


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "NUMBA"], ids=["python", "compiled"])
def test_the_gradient_is_the_plain_formulas(mode):
    scale, table = pt.dscalar(), pt.dmatrix()
    ours, plain = 2 * summed(scaled_squares, [scale, table.T], [ROWS, 2]), 2 * scale * (table[0, ROWS] ** 2).sum()
    found, expected = (
        pytensor.function([scale, table], [total, *pt.grad(total, [scale, table])], mode=how)(*POINT)
        for total, how in [(ours, mode), (plain, "FAST_COMPILE")]
    )
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other)


def test_arrays_give_a_number():
    assert summed(scaled_squares, [POINT[0], POINT[1].T], [ROWS, 2]) == 12
