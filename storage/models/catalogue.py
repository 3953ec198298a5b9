"""Which models a store has.

Each name has a folder. It holds a Zarr group for each fit, under a digest of all that decides it,
and a small record that says which of them is the model. So a fit replaces a model in one write,
and an interrupted fit keeps its finished classes.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np

from kde_tasks.errors import InputError
from storage.arrays import METADATA, save_array, save_group
from storage.datasets import Dataset
from storage.datasets.saving import digest_of, save_texts
from storage.location import Location
from storage.models.model import ModelClass, StoredModel
from storage.store import Store, package_version
from storage.tables.names import listed

RECORD = "model.json"


def model_place(store: Store, name: str, digest: str) -> Location:
    return _folder(store, name) / digest


def save_model(
    store: Store,
    name: str,
    digest: str,
    dataset: Dataset,
    members: Sequence[ModelClass],
    unfitted: Mapping[str, str],
    settings: Mapping[str, Any],
) -> StoredModel:
    """Complete a model whose classes are saved, and give it the name in place of any other."""
    place = model_place(store, name, digest)
    bases = {id(member.basis): member.basis for member in members}
    numbers = {key: number for number, key in enumerate(bases)}
    rows = np.array([member.rows for member in members])
    save_texts(place / "column", dataset.columns, "column")
    save_texts(place / "label", [member.label for member in members], "label")
    save_array(place / "prior", rows / rows.sum(), ["label"])
    attributes = {
        "columns": dataset.columns,
        "label_columns": dataset.label_columns,
        "bases": [basis.to_json() for basis in bases.values()],
        "classes": [vars(member) | {"basis": numbers[id(member.basis)]} for member in members],
        "unfitted": unfitted,
        "settings": settings,
        "written_by": package_version(),
    }
    save_group(place, attributes)
    folder = _folder(store, name)
    earlier = _record(folder)
    record = {
        "name": name,
        "created": datetime.now(UTC).isoformat(),
        "method": settings["method"],
        "classes": len(members),
        "columns": len(dataset.columns),
        "dims": max(basis.dims for basis in bases.values()),
        "samples": sum(member.samples for member in members),
        "dataset": dataset.name,
        "digest": digest,
    }
    (folder / RECORD).write_json(record)
    if earlier and earlier["digest"] != digest:
        _delete_fit(folder / earlier["digest"])
    return StoredModel.at(place, name)


def open_model(store: Store, name: str, classes: Sequence[str] = ()) -> StoredModel:
    """The whole model, or only some of its classes."""
    record = _record(_folder(store, name))
    if record is None:
        names = [record["name"] for record in list_models(store)]
        others = f"it has {listed(names, 20)}" if names else "make one with `mllkde fit`"
        raise InputError(f"The store {store.location} has no model {name!r}; {others}.")
    model = StoredModel.at(model_place(store, name, record["digest"]), name)
    return model.only(classes) if classes else model


def list_models(store: Store) -> list[dict[str, Any]]:
    """A record for each model, oldest first."""
    records = []
    for folder in _folders(store):
        if record := _record(folder):
            record["created"] = datetime.fromisoformat(record["created"])
            records.append(record | {"path": str(folder / record["digest"])})
            del records[-1]["digest"]
    return sorted(records, key=lambda record: record["created"])


def delete_model(store: Store, name: str) -> None:
    """A fit that is under way for the same name goes on unharmed."""
    folder = _folder(store, name)
    if record := _record(folder):
        (folder / RECORD).delete()
        _delete_fit(folder / record["digest"])
    if not folder.names():
        folder.delete_folder()


def delete_unfinished(store: Store, before: datetime) -> list[str]:
    """Remove the classes of fits that stopped before then and never became a model."""
    deleted = []
    for folder in _folders(store):
        for digest in set(folder.names()) - {RECORD}:
            idle = all(file.modified < before for file in (folder / digest).files())
            if idle and digest != (_record(folder) or {}).get("digest"):
                _delete_fit(folder / digest)
                deleted.append(digest)
    return deleted


def _delete_fit(place: Location) -> None:
    """Markers go first, so that what an interruption leaves is not taken for whole."""
    (place / METADATA).delete()
    for name in place.names():
        (place / name / METADATA).delete()
    place.delete_folder()


def _folder(store: Store, name: str) -> Location:
    """The digest keeps names apart that the readable part, or the file system, would not."""
    readable = re.sub("[^a-z0-9]+", "-", name.lower())[:40].strip("-") or "model"
    return store.location / "models" / f"{readable}-{digest_of(name)[:12]}"


def _folders(store: Store) -> list[Location]:
    models = store.location / "models"
    return [models / name for name in models.names() if not name.startswith(".")]


def _record(folder: Location) -> dict[str, Any] | None:
    with suppress(FileNotFoundError):
        return (folder / RECORD).read_json()
    return None
