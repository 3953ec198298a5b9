"""Reading users' tables, and the store of datasets, models, runs and results."""

from storage.store import Store, open_store

__all__ = ["Store", "open_store"]
