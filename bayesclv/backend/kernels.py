"""Compiling Numba kernels, with a disk cache that follows their source."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.core.typing import Signature
from numba.extending import is_jitted
from pytensor import config

from bayesclv.backend.cache import CheckedCache
from bayesclv.backend.compiler import Compiler, ShortLoopCompiler

type Function = Callable[..., Any]  # Numba types each function itself, anew for each kind of argument
type Intrinsic = tuple[Signature, Function]  # the types of an operation, and what writes it in LLVM's language

njit: Function = numba.njit  # its stubs leave out the options that save compiling wrappers

# Fused multiply-adds only: reassociation would undo the rearrangements that keep results exact.
_OPTIONS: dict[str, object] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


@cache
def source_key(name: str) -> str:
    """A hash of a module's source and constants, and of every module whose compiled code it can call."""
    module = sys.modules[name]
    callees, constants = {__name__}, []
    for value in vars(module).values():
        if isinstance(value, int | float):
            constants.append(value)
        elif is_jitted(value):
            callees.add(value.py_func.__module__)
        elif inspect.ismodule(value) and value.__name__.startswith("bayesclv."):
            callees.add(value.__name__)
    keys = [source_key(callee) for callee in sorted(callees - {name})]
    source = inspect.getsource(module) + inspect.getsource(sys.modules[Compiler.__module__])
    return hashlib.sha256(f"{source}{constants}{keys}{numba.__version__}".encode()).hexdigest()[:24]


def _cached[Compiled: (Dispatcher, CFunc)](compiled: Compiled, function: Function, key: str | None = None) -> Compiled:
    if config.numba__cache:
        compiled._cache = CheckedCache(function, key or source_key(function.__module__))
    return compiled


def kernel(
    function: Function, *, allocates: bool = True, in_stages: bool = False, short_loops: bool = False
) -> Function:
    """Compile `function` on first use, to run without the GIL. One that makes no array counts no references.

    `in_stages` has Numba optimise each callee first. That compiles more slowly, but some loops vectorise only then.
    `short_loops` is for a kernel whose loops to vectorise have a small, constant length.
    """
    pipeline = {} if in_stages else {"pipeline_class": ShortLoopCompiler if short_loops else Compiler}
    return _cached(njit(function, nogil=True, _nrt=allocates, **pipeline, **_OPTIONS), function)


def subroutine(function: Function, **options: object) -> Function:
    """Compile `function` for kernels to call."""
    return njit(function, no_cpython_wrapper=True, **_OPTIONS, **options)


def inlined(function: Function) -> Function:
    """Compile `function` into each caller, so that a loop around it can use vector instructions."""
    return njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


@cache
def c_function(function: Function, signature: Signature, key: str | None = None) -> CFunc:
    """Compile `function` now, as a C callback. One that has no source file needs a `key` that follows its code."""
    callback = _cached(CFunc(function, (signature.args, signature.return_type), {}, {}, Compiler), function, key)
    callback.compile()
    return callback
