"""Computing a lazy table once, in its own engine, where it would otherwise be computed again for every scan."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import narwhals as nw

from bayesclv.data.engines import Frame, is_lazy

type Store = Callable[[Frame], Frame]

_VIEW = "bayesclv_relation"  # a relation does not expose its connection, but it can run a query under a name


def stored(frame: Frame) -> Frame:
    """The same table, computed now. DuckDB keeps it until the connection closes, on disk if memory is short."""
    return _stored(frame, _new_name())


@contextmanager
def scratch() -> Iterator[Store]:
    """`stored` for the steps on the way to a result, which are dropped at the end of the block."""
    with ExitStack() as drops:

        def store(frame: Frame) -> Frame:
            kept = _stored(frame, name := _new_name())
            if frame.implementation.is_duckdb():
                drops.callback(kept.to_native().query, _VIEW, f"DROP TABLE {name}")
            return kept

        yield store


def _stored(frame: Frame, name: str) -> Frame:
    native = frame.to_native()
    if frame.implementation.is_duckdb():
        count = native.query(_VIEW, f"CREATE TEMPORARY TABLE {name} AS FROM {_VIEW}")
        return nw.from_native(count.query(_VIEW, f"FROM {name}"))  # unlike `native`, the count needs no earlier table
    if frame.implementation.is_spark_like():
        return nw.from_native(native.localCheckpoint())
    return frame.collect().lazy() if is_lazy(frame) else frame


def _new_name() -> str:
    return f"bayesclv_{secrets.token_hex(8)}"
