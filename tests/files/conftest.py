from pathlib import Path

import pytest

from storage import open_store
from storage.datasets import ingest
from storage.tables.options import ReadOptions


@pytest.fixture
def read(mllkde):
    """Ingest a path, or text or bytes that are first saved as t.csv."""

    def dataset(source=None, *, content=None, **options):
        if content is not None:
            source = source or "t.csv"
            Path(source).write_bytes(content if isinstance(content, bytes) else content.encode())
        return ingest(open_store(), [str(source)], ReadOptions(**options))

    return dataset
