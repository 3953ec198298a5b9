"""Hold checked rows outside the store until the whole input is known to be good.

Values wait in a nameless temporary file, which no crash can leave behind. Memory holds only a
few integers for each row.
"""

import re
import tempfile
import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import IO

import numpy as np

from kde_tasks.blocks import Array
from kde_tasks.errors import InputError
from storage.datasets.dataset import MAX_CLASSES

SEGMENT_BYTES = 2**24


class Spool:
    """Rows are added in any order, and after `sort` are read by class and source row.

    Each segment of the file is sorted in the same way, so a range of the sorted rows takes one
    read from each.
    """

    def __init__(self, columns: int) -> None:
        self.labels: list[str] = []
        self.counts: list[int] = []
        self._columns = columns
        self._codes: dict[str, int] = {}
        self._pending: list[Array] = []
        self._numbers: dict[str, list[Array]] = defaultdict(list)
        self._starts = [0]
        self._file: IO[bytes] | None = None
        self._seeking = threading.Lock()

    def __enter__(self) -> Spool:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file is not None:
            self._file.close()

    def add(self, x: Array, codes: Array, labels: Sequence[str], **numbers: Array | None) -> None:
        """`numbers` are int64 arrays: `source_row`, and perhaps `group` and `fingerprint`."""
        if sum(part.nbytes for part in self._pending) >= SEGMENT_BYTES:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(self._close_segment().data)
        own = np.zeros(len(labels), np.int16)
        used = np.flatnonzero(np.bincount(codes))
        known = [self._codes.setdefault(labels[code], len(self._codes)) for code in used.tolist()]
        if len(self._codes) > MAX_CLASSES:
            raise InputError(
                f"The label has more than {MAX_CLASSES:,} classes, which is the limit. "
                "Is it the right column?"
            )
        own[used] = known
        self._pending.append(x)
        for name, values in {"class": own[codes], **numbers}.items():
            if values is not None:
                self._numbers[name].append(values)

    def sort(self) -> Array:
        """End the adding. Returns the source rows that repeat an earlier row's fingerprint."""
        self._last = self._close_segment()
        self._whole = {name: np.concatenate(self._numbers.pop(name)) for name in [*self._numbers]}
        self.labels, ranks = self._ranks()
        classes = self._whole["class"] = ranks[self._whole["class"]]
        sources = self._whole["source_row"]
        kept = np.ones(len(classes), bool)
        if "fingerprint" in self._whole:
            order = np.lexsort((sources, self._whole["fingerprint"]))
            ascending = self._whole["fingerprint"][order]
            kept[order[1:][ascending[1:] == ascending[:-1]]] = False
            del order, ascending
        self._order = np.argsort(classes.astype(np.int64) << 47 | sources, kind="stable")
        if not kept.all():
            self._order = self._order[kept[self._order]]
        self.counts = np.bincount(classes[kept], minlength=len(self.labels)).tolist()
        return sources[~kept]

    def read(self, rows: slice) -> dict[str, Array]:
        """`x`, `class` and the other numbers of a range of the sorted rows."""
        index = self._order[rows]
        x = np.empty((len(index), self._columns))
        places = np.argsort(index, kind="stable")
        ascending = index[places]
        edges = np.searchsorted(ascending, self._starts)
        for segment in np.flatnonzero(np.diff(edges)):
            part = slice(edges[segment], edges[segment + 1])
            first, last = int(ascending[part][0]), int(ascending[part][-1])
            x[places[part]] = self._values(first, last + 1)[ascending[part] - first]
        return {"x": x} | {name: values[index] for name, values in self._whole.items()}

    def _values(self, start: int, stop: int) -> Array:
        on_disk = self._starts[-2]
        if self._file is None or start >= on_disk:
            return self._last[start - on_disk : stop - on_disk]
        with self._seeking:
            self._file.seek(8 * self._columns * start)
            content = self._file.read(8 * self._columns * (stop - start))
        return np.frombuffer(content).reshape(-1, self._columns)

    def _close_segment(self) -> Array:
        parts = len(self._pending)
        joined = {name: np.concatenate(found[-parts:]) for name, found in self._numbers.items()}
        order = np.argsort(self._ranks()[1][joined["class"]], kind="stable")
        for name, found in self._numbers.items():
            found[-parts:] = [joined[name][order]]
        x = np.concatenate(self._pending)[order]
        self._pending = []
        self._starts.append(self._starts[-1] + len(x))
        return x

    def _ranks(self) -> tuple[list[str], Array]:
        """The labels in order, and each code's place in that order."""
        if len(self.labels) != len(self._codes):
            self.labels = sorted(self._codes, key=natural_order)
        ranks = np.empty(len(self.labels), np.int16)
        ranks[[self._codes[label] for label in self.labels]] = np.arange(len(self.labels))
        return self.labels, ranks


def natural_order(label: str) -> tuple[bool, float, list[str], str]:
    """Numbers by value, then texts, in which 2 comes before 10."""
    if re.fullmatch(r"[-+]?\d+(\.\d*)?", label):
        return False, float(label), [], label
    parts = re.split(r"(\d+)", label.casefold())
    return True, 0, [part.zfill(30) if part.isdigit() else part for part in parts], label
