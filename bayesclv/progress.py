"""Progress of long work, on standard error."""

import time

from bayesclv.notices import logger

_QUIET_SECONDS = 4.0


class Progress:
    """Says nothing of short work, and of long work a line at lengthening intervals."""

    def __init__(self, activity: str) -> None:
        self._activity, self._next = activity, _QUIET_SECONDS
        self._first: tuple[float, float] | None = None

    def report(self, share_done: float) -> None:
        # The pace is measured from the first report, since the work before it may include compiling.
        self._first = self._first or (time.monotonic(), share_done)
        elapsed, gained = time.monotonic() - self._first[0], share_done - self._first[1]
        if elapsed >= self._next and gained > 0 and share_done < 1:
            self._next = elapsed + min(max(elapsed / 2, _QUIET_SECONDS), 30)
            left = elapsed * (1 - share_done) / gained
            if left >= _QUIET_SECONDS / 2:
                logger.info(f"{self._activity}: {share_done:.0%} done, about {left:.0f} s to go.")
