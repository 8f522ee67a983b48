"""Progress of long work, on standard error."""

import time

from bayesclv.notices import logger

_QUIET_SECONDS = 4.0


class Progress:
    """Says nothing of short work, and of long work a line at lengthening intervals."""

    def __init__(self, activity: str) -> None:
        self._activity, self._started, self._next = activity, time.monotonic(), _QUIET_SECONDS

    def report(self, share_done: float) -> None:
        elapsed = time.monotonic() - self._started
        if elapsed >= self._next and 0 < share_done < 1:
            self._next = elapsed + min(max(elapsed / 2, _QUIET_SECONDS), 30)
            logger.info(f"{self._activity}: {share_done:.0%} done, about {elapsed / share_done - elapsed:.0f} s to go.")
