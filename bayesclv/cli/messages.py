"""The library's notices, progress and refusals on standard error: each once, on one line, and naming flags."""

import logging
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bayesclv.cli.terminal import show
from bayesclv.notices import Notice, logger
from bayesclv.report.text import printable


class Messages(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()
        self._options: list[str] = []

    @contextmanager
    def about(self, options: Namespace) -> Iterator[None]:
        """Take over the library's logger and warnings, for a command with these options."""
        self._options = [name for name in vars(options) if name not in ("command", "file", "fit")]
        before = logger.handlers, logger.propagate, logger.level
        logger.handlers, logger.propagate = [self], False
        logger.setLevel(logging.INFO)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", Notice)
                warnings.showwarning = lambda message, *_, **__: self.say(f"Warning: {message}")
                yield
        finally:
            logger.handlers, logger.propagate = before[:2]
            logger.setLevel(before[2])

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage())

    def say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            with suppress(OSError):  # losing standard error is no reason to lose the results
                show(printable(self.with_flags(" ".join(message.splitlines()))), sys.stderr)

    def fail(self, cause: str) -> None:
        self.say(f"bayesclv: error: {self.with_flags(cause)}")

    def with_flags(self, message: str) -> str:
        """A message with each Python option that this command has, such as `date_format=`, written as its flag."""
        if not self._options:
            return message
        name = f"({'|'.join(self._options)})"
        keyword = rf"(?<![\w'\"/-]){name}="  # not inside a quoted value or a path

        def flag(found: re.Match[str]) -> str:
            return found[1].replace("_", "-")

        message = re.sub(r"TrialRepeat\((.+?)\)", lambda found: found[1].replace(",", ""), message)
        message = re.sub(f"{keyword}False", lambda found: f"--no-{flag(found)}", message)
        message = re.sub(rf"{keyword}(?=[\w'\"])", lambda found: f"--{flag(found)} ", message)
        message = re.sub(keyword, lambda found: f"--{flag(found)}", message)
        return re.sub(f"^{name}(?= must| is)", lambda found: f"--{flag(found)}", message)
