"""Users' tables as stored, checked rows of numbers, known by a digest of their content."""

from storage.datasets.catalogue import delete_dataset, list_datasets, open_dataset
from storage.datasets.dataset import ClassRows, Dataset, Outline
from storage.datasets.ingest import ingest, ingest_arrays

__all__ = [
    "ClassRows",
    "Dataset",
    "Outline",
    "delete_dataset",
    "ingest",
    "ingest_arrays",
    "list_datasets",
    "open_dataset",
]
