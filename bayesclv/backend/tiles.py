"""Working through rows × draws in tiles of a few megabytes, on every core."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from bayesclv.progress import Progress

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
TILE = 1 << 18
_MOST_ROWS = 1 << 15


def row_chunks(rows: int, most: int = _MOST_ROWS) -> list[slice]:
    size = -(-rows // -(-rows // most))
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def draw_blocks(draws: int, rows: slice) -> list[np.ndarray]:
    size = max(TILE // (rows.stop - rows.start), 1)
    return [np.arange(start, min(start + size, draws)) for start in range(0, draws, size)]


def keep_freed_memory() -> None:
    """Have the allocator keep freed arrays for the next tile or gradient, which would otherwise fault them in again.

    glibc hands memory back to the system until it has seen a block this large freed. The block is never touched.
    """
    np.empty(31 << 20, np.uint8)


def in_parallel[Task, Result](
    work: Callable[[Task], Result], tasks: Iterator[Task], total: int
) -> Iterator[tuple[Task, Result]]:
    """Each task with its result, in order, holding only a few at a time."""

    def quietly(task: Task) -> Result:
        # Logs of zero and the overflow of vanishing odds are ordinary here; callers check what comes out.
        with np.errstate(all="ignore"):
            return work(task)

    keep_freed_memory()
    progress, done = Progress("Forecasting"), 0
    waiting: deque[tuple[Task, Future[Result]]] = deque()
    with ThreadPoolExecutor(CORES) as pool:
        while True:
            while len(waiting) < 3 * CORES and (task := next(tasks, None)) is not None:
                waiting.append((task, pool.submit(quietly, task)))
            if not waiting:
                return
            task, future = waiting.popleft()
            yield task, future.result()
            done += 1
            progress.report(done / total)
