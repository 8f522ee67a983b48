"""C functions for a tape to call: the package's kernels, and any operation for which the machine has no step."""

import hashlib
import itertools
from functools import cache

import numba
import numpy as np
import pytensor
from numba.core import event
from numba.core.ccallback import CFunc
from numba.core.typing import Signature
from pytensor.graph.basic import Apply
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key

from bayesclv.backend import addresses
from bayesclv.backend.kernels import Function, c_function, source_key
from bayesclv.backend.tape.machine import address
from bayesclv.notices import logger

_loaded: dict[str, CFunc] = {}


def callback(node: Apply, varying: list[bool]) -> CFunc:
    """A node as a function of a table and of the address of a run's memory, in which all that is `varying` is float64.

    The table has the places of the results and of the operands, and then the operands' shapes.
    """
    # PyTensor's cache of each operation wraps it in one more function, and saves less than that costs.
    with pytensor.config.change_flags(numba__cache=False):
        apply, own = numba_funcify_and_cache_key(node.op, node=node)
    kinds = [str(x.type) for x in node.inputs]
    identity = type(node.op), str(node.op), own, kinds, varying, source_key(__name__), pytensor.__version__
    if (key := hashlib.sha256(str(identity).encode()).hexdigest()) not in _loaded:
        names = vars(addresses) | {"apply": apply, "np": np, "carray": numba.carray, "address": address}
        function = compile_numba_function_src(_source(node, varying), "called", names | {"__name__": __name__})
        _loaded[key] = compiled(function, addresses.CALLED, key)
    return _loaded[key]


def _source(node: Apply, varying: list[bool]) -> str:
    results, arguments = len(node.outputs), []
    lengths = (f"words[{word}], " for word in itertools.count(results + len(varying)))
    for word, (x, varies) in enumerate(zip(node.inputs, varying, strict=True), results):
        dtype, shape = f"np.dtype({x.type.dtype!r})", "".join(itertools.islice(lengths, x.type.ndim))
        array = f"carray(pointer(address(words[{word}], memory)), ({shape}), {'np.float64' if varies else dtype})"
        arguments.append(f"{array}.astype({dtype})" if varies and x.type.dtype != "float64" else array)
    lines = ["def called(table, memory):", "words = integers(table)", f"found = apply({', '.join(arguments)})"]
    for word in range(results):
        found = f"found[{word}]" if results > 1 else "found"
        lines += [
            f"source, target = np.asarray({found}).ravel(), doubles(address(words[{word}], memory))",
            "for i in range(len(source)): target[i] = source[i]",
        ]
    return "\n    ".join([*lines, "return 1"])  # an exception gives 0


def compiled(function: Function, signature: Signature, key: str | None = None) -> CFunc:
    """`c_function`, which tells the user if they will have to wait for it."""
    with event.install_listener("numba:compile", _Herald()):
        return c_function(function, signature, key)


class _Herald(event.Listener):
    def on_start(self, event: event.Event) -> None:
        _announce()

    def on_end(self, event: event.Event) -> None:
        pass


@cache
def _announce() -> None:
    logger.info("Compiling. It happens once, and takes some seconds.")
