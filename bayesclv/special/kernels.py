"""Compiling Numba kernels, with a disk cache that follows their source."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS

# Fused multiply-adds only: reassociation would undo the rearrangements that keep results exact.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


@cache
def source_key(folder: Path = Path(__file__).parent) -> str:
    """A hash of the code in `folder` and in this package of kernels, which any kernel may call."""
    files = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:24]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, to run without the GIL.

    Numba's own cache looks at one file's date and would keep a kernel whose callees had changed. PyTensor's takes a
    key, and lives in the user's home, so it also serves a read-only install.
    """
    CACHED_SRC_FUNCTIONS[function] = source_key(Path(inspect.getfile(function)).parent)
    return numba.njit(function, cache=True, nogil=True, **_OPTIONS)


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile `function` for kernels to call."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile `function` into each caller, so that a loop around it can use vector instructions."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


@cache
def c_function(function: Callable[..., Any], signature: Any) -> Any:
    """Compile `function` now, as a C callback."""
    CACHED_SRC_FUNCTIONS[function] = source_key(Path(inspect.getfile(function)).parent)
    return numba.cfunc(signature, cache=True)(function)
