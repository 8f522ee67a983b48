"""What the package says to its user besides results and errors."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path


class Notice(UserWarning):
    """Something about the data or the fit that changes how a result should be read."""


class _StandardError(logging.Handler):
    """Looks the stream up on every message, since notebooks and test runners replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


logger = logging.getLogger("bayesclv")
if not logging.root.handlers:
    logger.setLevel(logging.INFO)
    logger.addHandler(_StandardError())

_records: ContextVar[tuple[list[str], ...]] = ContextVar("records", default=())
_silent: ContextVar[bool] = ContextVar("silent", default=False)


def notice(message: str) -> None:
    """Warn of data left out or of a result that deserves doubt."""
    if _record(message):
        warnings.warn(message, Notice, skip_file_prefixes=(str(Path(__file__).parent),))


def tell(message: str) -> None:
    """Show a choice made on the user's behalf, such as the end of observation."""
    if _record(message):
        logger.info(message)


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


@contextmanager
def recorded(*, silent: bool = False) -> Iterator[list[str]]:
    """Collect what `notice` and `tell` say inside the block; with `silent`, collect it instead of saying it."""
    messages: list[str] = []
    records = _records.set((messages,) if silent else (*_records.get(), messages))
    silence = _silent.set(silent or _silent.get())
    try:
        yield messages
    finally:
        _silent.reset(silence)
        _records.reset(records)


@contextmanager
def attributed(whose: str) -> Iterator[None]:
    """Begin the block's notices and refusals with `whose`, to say which of many fits they are about."""
    try:
        with recorded(silent=True) as said:
            yield
    except ValueError as error:
        raise ValueError(f"{whose}: {error}") from None
    for message in said:
        notice(f"{whose}: {message}")


def _record(message: str) -> bool:
    """Add the message to every open record, and return whether it should also be said."""
    for messages in _records.get():
        if message not in messages:
            messages.append(message)
    return not _silent.get()
