"""Work on a stream of blocks side by side, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from kde_tasks.blocks.executor import usable_cores

MAX_THREADS = 6


def in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """A threaded `map` that runs only a little ahead of its consumer."""
    threads = min(usable_cores(), MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
