"""The stages of a long computation, as Zarr arrays from which it can resume."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kde_tasks.blocks import Array, Rows, Stage
from kde_tasks.blocks.executor import worker_memory_limit
from storage.arrays import METADATA, ZarrRows
from storage.location import Location, PassingFault


@dataclass(frozen=True)
class ZarrWorkspace:
    """A folder of stages, each named by a digest of its inputs.

    Two drivers at the same work share one, and the first to finish clears it. The other then
    meets a `PassingFault`, and its retry finds the saved answer or makes the blocks again.
    """

    location: Location

    @property
    def durable(self) -> bool:
        return True

    def stage(self, name: Callable[[], str], count: int, block_rows: int) -> Stage:
        return _ZarrStage(self.location / name(), count, block_rows)

    def within(self, name: str) -> ZarrWorkspace:
        return ZarrWorkspace(self.location / name)

    def clear(self) -> None:
        self.location.delete_folder()


@dataclass(frozen=True)
class _ZarrStage:
    """Arrays named `0-of-2`, `1-of-2`, so that one listing shows which blocks are whole."""

    location: Location
    count: int
    block_rows: int

    def has(self) -> set[int]:
        with _unless_cleared(self.location):
            found = self.location.files_by_folder()
        if not found:
            return set()
        arrays = _siblings(next(iter(found)))
        whole = [_whole_blocks(set(found.get(array, ()))) for array in arrays]
        return {number * self.block_rows for number in set.intersection(*whole)}

    def write(self, block: slice, arrays: tuple[Array, ...]) -> None:
        for number, array in enumerate(arrays):
            folder = self.location / f"{number}-of-{len(arrays)}"
            rows = ZarrRows(folder, (self.count, *array.shape[1:]), array.dtype, self.block_rows)
            with _unless_cleared(self.location):
                if block.start == 0:
                    rows.write_metadata()
                rows.write_chunk(block.start // self.block_rows, array)

    def read(self) -> tuple[Rows, ...]:
        with _unless_cleared(self.location):
            names = _siblings(next(iter(self.location.names()), "0-of-1"))
            return tuple(_StageRows.open(self.location / name) for name in names)


def _siblings(array: str) -> list[str]:
    total = int(array.rpartition("-")[2])
    return [f"{number}-of-{total}" for number in range(total)]


def _whole_blocks(files: set[str]) -> set[int]:
    blocks = {int(name.split(".")[1]) for name in files if name.startswith("c.")}
    return blocks if METADATA in files else blocks - {0}


@contextmanager
def _unless_cleared(location: Location) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise PassingFault(f"Another run cleared the blocks in {location}.") from None


class _StageRows(ZarrRows):
    def _read(self, chunk: Location, target: memoryview, start: int) -> None:
        if self._is_cached:
            target[:] = _cache.read(chunk)[start : start + len(target)]
        else:
            chunk.read_into(target, start)

    def _view(self, chunk: Location, start: int, length: int) -> memoryview:
        if self._is_cached:
            return _cache.read(chunk)[start : start + length]
        return chunk.view(start, length)

    def _for_each(self, read: Callable[[Any], None], parts: Sequence[Any]) -> None:
        if limit := worker_memory_limit():  # Only a task's own thread can ask.
            _cache.capacity = limit // 8
        with _unless_cleared(self.location):
            super()._for_each(read, parts)

    @property
    def _is_cached(self) -> bool:
        # The operating system already caches local files, and for all workers at once.
        return not self.location.is_local and len(self) * self.row_bytes <= _cache.capacity


class _ChunkCache:
    """The chunks that this process read last. Digests name them, so none is ever stale."""

    def __init__(self) -> None:
        self.capacity = 2**28
        self._chunks: OrderedDict[Location, memoryview] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()
        self._fetching = [threading.Lock() for _ in range(64)]

    def read(self, chunk: Location) -> memoryview:
        # Threads that want one chunk wait for the first of them to fetch it.
        with self._fetching[hash(chunk) % len(self._fetching)]:
            with self._lock:
                if chunk in self._chunks:
                    self._chunks.move_to_end(chunk)
                    return self._chunks[chunk]
            content = chunk.read()
            with self._lock:
                self._chunks[chunk] = content
                self._size += len(content)
                while self._size > self.capacity:
                    self._size -= len(self._chunks.popitem(last=False)[1])
        return content


_cache = _ChunkCache()
