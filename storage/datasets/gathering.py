"""Collect the rows of many files: new ones from the files, the others from an earlier dataset."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from kde_tasks.blocks import Array
from kde_tasks.blocks.rows import cut
from kde_tasks.errors import InputError
from storage.datasets.catalogue import FileRecord, Reading
from storage.datasets.dataset import Dataset
from storage.datasets.spool import Spool
from storage.tables.cells import Kind
from storage.tables.formats import open_table
from storage.tables.labels import lookalike_notices
from storage.tables.layout import Layout, plan_layout
from storage.tables.options import ReadOptions
from storage.tables.records import Cleaner, LateValues
from storage.tables.runs import Runs
from storage.tables.sources import SourceFile
from storage.tables.table import NoRows, Table, few


@dataclass(frozen=True)
class Earlier:
    reading: Reading
    dataset: Dataset

    def unchanged(self, files: list[SourceFile]) -> dict[str, FileRecord]:
        """The files whose stored rows are still just what reading them would give."""
        places = {(file.url, file.version): place for place, file in enumerate(files)}
        found = {}
        previous = -1
        intact = True
        for record in self.reading.files:
            place = places.get((record.url, record.version), -1)
            intact = intact and place > previous
            previous = place
            # A repeat was left out for the sake of an earlier row, which may now be gone.
            if place >= 0 and (intact or not record.left_out.get("duplicate")):
                found[record.url] = deepcopy(record)
        return found if intact or not self.reading.layout["late"] else {}


@contextmanager
def gather(
    files: list[SourceFile],
    options: ReadOptions,
    earlier: Earlier | None,
    progress: Callable[[int, int], None] | None = None,
) -> Iterator[Gathering]:
    late: dict[str, Kind] = {}
    while True:
        with ExitStack() as stack:
            gathering = Gathering(options, late, earlier, stack)
            try:
                gathering.run(files, progress or (lambda done, due: None))
            except LateValues as found:
                late, earlier = late | found.kinds, None
                continue
            yield gathering
            return


class Gathering:
    layout: Layout
    spool: Spool

    def __init__(
        self, options: ReadOptions, late: dict[str, Kind], earlier: Earlier | None, stack: ExitStack
    ) -> None:
        self.files: list[FileRecord] = []
        self._options, self._late, self._earlier, self._stack = options, late, earlier, stack
        self._unchanged: dict[str, FileRecord] = {}
        self._planned = False
        self._rows = 0

    def run(self, files: list[SourceFile], progress: Callable[[int, int], None]) -> None:
        if self._earlier:
            self._unchanged = self._earlier.unchanged(files)
        reused = {}
        for done, file in enumerate(files):
            progress(done, len(files))
            if record := self._reusable(file):
                reused[file.url] = self._rows
            else:
                record = self._read(file, alone=len(files) == 1)
            self.files.append(record)
            self._rows += record.read
        if self._earlier and reused:
            self._copy(self._earlier, reused)
        shown = files[0].shown + (f" and {len(files) - 1:,} more files" if len(files) > 1 else "")
        self._check(shown)
        ends = np.cumsum([file.read for file in self.files])
        repeats = np.bincount(np.searchsorted(ends, self.spool.sort(), side="right"))
        for record, count in zip(self.files, repeats.tolist(), strict=False):
            record.left_out = _added(record.left_out, {"duplicate": count})

    def notices(self) -> list[str]:
        notices = few([notice for file in self.files for notice in file.notices])
        notices += self.layout.notices + lookalike_notices(self.spool.labels)
        return notices + [f"Left out {cause}." for cause in self._causes()]

    def _reusable(self, file: SourceFile) -> FileRecord | None:
        record = self._unchanged.get(file.url)
        if self._earlier and record and record.read and not self._planned:
            first = next(file for file in self._earlier.reading.files if file.read)
            if first.url != file.url:
                return None
            self._adopt(Layout(**self._earlier.reading.layout))
        return record

    def _adopt(self, layout: Layout) -> None:
        self.layout, self._planned = layout, True
        self.spool = self._stack.enter_context(Spool(len(layout.features)))
        if self._earlier and vars(layout) != self._earlier.reading.layout:
            self._unchanged = {}

    def _read(self, file: SourceFile, alone: bool) -> FileRecord:
        record = FileRecord(file.url, file.version)
        try:
            with open_table(file, self._options) as table:
                if not self._planned:
                    self._adopt(plan_layout(table, self._options, self._late))
                self._spool_table(table, record)
        except NoRows as error:
            if alone:
                raise
            record.notices = [str(error)]
        return record

    def _spool_table(self, table: Table, record: FileRecord) -> None:
        runs: dict[str, Runs] = {}
        sums, last = np.zeros(len(self.layout.features)), np.empty(0)
        for found in Cleaner(table, self.layout, self._options).records():
            self.spool.add(
                found.x,
                found.codes,
                found.labels,
                source_row=self._rows + record.read + found.places,
                group=found.groups,
                fingerprint=found.fingerprints,
            )
            missing = found.read - found.filtered - len(found.x)
            record.read += found.read
            record.left_out = _added(
                record.left_out, {"filtered": found.filtered, "missing": missing}
            )
            record.gaps = _added(record.gaps, found.gaps)
            runs = {name: runs.get(name, Runs()) + tally for name, tally in found.runs.items()}
            if table.by_hand and len(found.x):
                sums, last = sums + found.x.sum(axis=0), found.x
        if _ends_in_totals(last, sums):
            raise InputError(
                f"The last row of {table.origin} holds the sums of the others; "
                "delete it, or leave it out with --where."
            )
        record.runs = {name: vars(tally) for name, tally in runs.items()}
        record.notices = table.notices

    def _copy(self, earlier: Earlier, starts: dict[str, int]) -> None:
        """Take over the rows of unchanged files, which now start at these source rows."""
        dataset, files = earlier.dataset, earlier.reading.files
        ends = np.cumsum([file.read for file in files])
        wanted = np.array([file.url in starts for file in files])
        shifts = np.array([starts.get(file.url, 0) + file.read for file in files]) - ends
        numbers = {"group": dataset.group_keys}
        numbers["fingerprint"] = dataset.array("fingerprint") if self._options.unique else None
        class_ends = np.cumsum(dataset.counts)
        for rows in cut(dataset.count, dataset.chunk_rows):
            sources = dataset.source_rows[rows]
            file = np.searchsorted(ends, sources, side="right")
            kept: Array = np.flatnonzero(wanted[file])
            if len(kept):
                self.spool.add(
                    dataset.x[rows][kept],
                    np.searchsorted(class_ends, rows.start + kept, side="right"),
                    dataset.labels,
                    source_row=(sources + shifts[file])[kept],
                    **{
                        name: None if it is None else it[rows][kept] for name, it in numbers.items()
                    },
                )

    def _check(self, shown: str) -> None:
        counts = [
            file.left_out.get(key, 0)
            for file in self.files
            for key in ("missing", "filtered", "duplicate")
        ]
        if sum(counts) == self._rows:
            causes = "; ".join(self._causes())
            raise InputError(
                f"{shown}: no rows" + (f" are left after {causes}." if causes else ".")
            )
        for name in self.layout.spare:
            tallies = (Runs(**file.runs[name]) for file in self.files if name in file.runs)
            if sum(tallies, Runs()).found:
                raise InputError(
                    f"{shown}: the text column {name!r} has its values in runs, so its rows may "
                    "not be independent. Give it to --group (rows that belong together), "
                    "--label (classes) or --drop."
                )

    def _causes(self) -> list[str]:
        left_out: Counter[str] = Counter()
        gaps: Counter[str] = Counter()
        for file in self.files:
            left_out.update(file.left_out)
            gaps.update(file.gaps)
        where = ", ".join(f"{name!r} {count:,}" for name, count in gaps.most_common(5))
        causes = {
            "filtered": "that fail --where",
            "missing": f"with a missing value ({where}{', …' * (len(gaps) > 5)})",
            "duplicate": "that repeat another",
        }
        return [
            f"{left_out[key]:,} of {self._rows:,} rows {cause}"
            for key, cause in causes.items()
            if left_out[key]
        ]


def _ends_in_totals(last: Array, sums: Array) -> bool:
    """`sums` are over all rows, and `last` are the last of those."""
    if len(last) < 8:
        return False
    large = np.abs(last[-1]) > 3 * np.abs(last[-1000:-1]).max(axis=0)
    return 3 * np.sum(large & np.isclose(2 * last[-1], sums, 1e-4, 0)) >= len(sums)


def _added(counts: dict[str, int], more: dict[str, int]) -> dict[str, int]:
    return dict(Counter(counts) + Counter(more))
