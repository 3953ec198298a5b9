"""Where the blocks of a computation rest between its stages."""

import threading
from collections.abc import Callable
from typing import Protocol

import numpy as np

from kde_tasks.blocks.rows import Array, Rows


class Stage(Protocol):
    """Equally long arrays that are written a block at a time, each block by one task."""

    def has(self) -> set[int]:
        """The first row of every block that is written whole."""

    def write(self, block: slice, arrays: tuple[Array, ...]) -> None:
        """Keep one block of each array. Writing a block twice is harmless."""

    def read(self) -> tuple[Rows, ...]:
        """The arrays, once every block is written."""


class Workspace(Protocol):
    @property
    def durable(self) -> bool:
        """Whether stages outlive this process, and other processes can reach them."""

    def stage(self, name: Callable[[], str], count: int, block_rows: int) -> Stage:
        """Open a stage of `count` rows. Its name, a digest of its inputs, is made on demand."""

    def within(self, name: str) -> Workspace:
        """A part of this workspace, which can be cleared by itself."""

    def clear(self) -> None:
        """Drop every stage."""


class MemoryWorkspace:
    """Stages as NumPy arrays, freed when nothing refers to them."""

    durable = False

    def stage(self, name: Callable[[], str], count: int, block_rows: int) -> Stage:
        return _MemoryStage(count)

    def within(self, name: str) -> MemoryWorkspace:
        return self

    def clear(self) -> None:
        pass


class _MemoryStage:
    def __init__(self, count: int) -> None:
        self._count = count
        self._arrays: tuple[Array, ...] = ()
        self._allocating = threading.Lock()

    def has(self) -> set[int]:
        return set()

    def write(self, block: slice, arrays: tuple[Array, ...]) -> None:
        if block.stop - block.start == self._count:
            self._arrays = arrays
            return
        with self._allocating:
            self._arrays = self._arrays or tuple(
                np.empty((self._count, *array.shape[1:]), array.dtype) for array in arrays
            )
        for whole, array in zip(self._arrays, arrays, strict=True):
            whole[block] = array

    def read(self) -> tuple[Rows, ...]:
        return self._arrays
