"""What an experiment gives back: figures, and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flows.reporting.drawing import Plot


@dataclass(frozen=True)
class Table:
    name: str
    """Of its file, without the suffix."""
    title: str
    records: list[dict[str, Any]]
    notes: Sequence[str] = ()
    printed: bool = True
    """False for the long list of numbers behind a figure."""


Exhibit = Plot | Table
