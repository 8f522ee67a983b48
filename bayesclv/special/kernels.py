"""Compiling Numba kernels, with a disk cache that follows their source."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS

njit: Any = numba.njit  # its stubs leave out the options that save compiling wrappers

# Fused multiply-adds only: reassociation would undo the rearrangements that keep results exact.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


@cache
def source_key(folder: Path = Path(__file__).parent) -> str:
    """A hash of this package of kernels, which any kernel may call, and of the compiled code in `folder`."""
    compiled = (file for file in folder.glob("*.py") if __name__.encode() in file.read_bytes())
    files = sorted({*compiled, *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:24]


def _cache_by_source(function: Callable[..., Any]) -> None:
    """Numba's own cache looks at one file's date, and would keep a kernel whose callees or constants had changed.

    PyTensor's takes a key. It lives in the user's home, so it also serves a read-only install.
    """
    constants = [value for value in function.__globals__.values() if isinstance(value, int | float)]
    source = source_key(Path(inspect.getfile(function)).parent)
    CACHED_SRC_FUNCTIONS[function] = hashlib.sha256(f"{source}{constants}".encode()).hexdigest()[:24]


def kernel(function: Callable[..., Any], *, allocates: bool = True) -> Any:
    """Compile `function` on first use, to run without the GIL. One that makes no array counts no references."""
    _cache_by_source(function)
    return njit(function, cache=True, nogil=True, _nrt=allocates, **_OPTIONS)


def subroutine(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` for kernels to call."""
    return njit(function, no_cpython_wrapper=True, **_OPTIONS, **options)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile `function` into each caller, so that a loop around it can use vector instructions."""
    return njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


@cache
def c_function(function: Callable[..., Any], signature: Any) -> Any:
    """Compile `function` now, as a C callback."""
    _cache_by_source(function)
    return numba.cfunc(signature, cache=True)(function)
