"""The stages of a long computation, as Zarr arrays from which it can resume."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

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

    def clear(self) -> None:
        self.location.delete_folder()


@dataclass(frozen=True)
class _ZarrStage:
    """Arrays named `0-of-2`, `1-of-2`, so that one listing shows which blocks are whole."""

    location: Location
    count: int
    block_rows: int

    def has(self) -> set[int]:
        found: dict[str, set[str]] = defaultdict(set)
        for file in self.location.files():
            array, name = file.path.split("/")
            found[array].add(name)
        if not found:
            return set()
        whole = [_whole_blocks(found[array]) for array in _siblings(next(iter(found)))]
        return {number * self.block_rows for number in set.intersection(*whole)}

    def write(self, block: slice, arrays: tuple[Array, ...]) -> None:
        for number, array in enumerate(arrays):
            folder = self.location / f"{number}-of-{len(arrays)}"
            rows = ZarrRows(folder, (self.count, *array.shape[1:]), array.dtype, self.block_rows)
            try:
                if block.start == 0:
                    rows.write_metadata()
                rows.write_chunk(block.start // self.block_rows, array)
            except FileNotFoundError:
                raise _cleared(self.location) from None

    def read(self) -> tuple[Rows, ...]:
        try:
            names = _siblings(self.location.names()[0])
            return tuple(_StageRows.open(self.location / name) for name in names)
        except (FileNotFoundError, IndexError):
            raise _cleared(self.location) from None


def _siblings(array: str) -> list[str]:
    total = int(array.rpartition("-")[2])
    return [f"{number}-of-{total}" for number in range(total)]


def _whole_blocks(files: set[str]) -> set[int]:
    blocks = {int(name.split(".")[1]) for name in files - {METADATA}}
    return blocks if METADATA in files else blocks - {0}


def _cleared(location: Location) -> PassingFault:
    return PassingFault(f"Another run cleared the blocks in {location}.")


class _StageRows(ZarrRows):
    def _read(self, chunk: Location, target: memoryview, start: int) -> None:
        try:
            # The operating system already caches local files, and for all workers at once.
            if chunk.is_local or len(self) * self.row_bytes > _cache.capacity():
                chunk.read_into(target, start)
            else:
                target[:] = _cache.read(chunk)[start : start + len(target)]
        except FileNotFoundError:
            raise _cleared(self.location) from None


class _ChunkCache:
    """The chunks that this process read last. Digests name them, so none is ever stale."""

    def __init__(self) -> None:
        self._chunks: OrderedDict[Location, memoryview] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def capacity(self) -> int:
        return (worker_memory_limit() or 2**31) // 8

    def read(self, chunk: Location) -> memoryview:
        with self._lock:
            if chunk in self._chunks:
                self._chunks.move_to_end(chunk)
                return self._chunks[chunk]
        content = chunk.read()
        with self._lock:
            if self._chunks.setdefault(chunk, content) is content:
                self._size += len(content)
            while self._size > self.capacity():
                self._size -= len(self._chunks.popitem(last=False)[1])
        return content


_cache = _ChunkCache()
