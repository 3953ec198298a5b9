"""Fitted densities in the store: one for each class, with the columns and basis that they need."""

from storage.models.catalogue import (
    delete_model,
    delete_unfinished,
    list_models,
    model_place,
    open_model,
    save_model,
)
from storage.models.model import ModelClass, StoredModel

__all__ = [
    "ModelClass",
    "StoredModel",
    "delete_model",
    "delete_unfinished",
    "list_models",
    "model_place",
    "open_model",
    "save_model",
]
