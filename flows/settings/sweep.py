"""The settings of a sweep."""

import re
import tomllib
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from flows.settings.base import Cli, Data, Reading, Seed, Several, Size, Where

_OPTION = r"\s*([\w-]+)\.(\w+)\s*="


def _parse_options(value: Any) -> Any:
    """`mll.shape=full,mll.iterations=3` as a table for each method."""
    if not isinstance(value, str):
        return value
    options: dict[str, dict[str, Any]] = {}
    for item in re.split(r",(?=\s*[\w-]+\.\w+\s*=)", value):
        match = re.fullmatch(_OPTION + r"\s*(.+?)\s*", item)
        if match is None:
            raise ValueError("write METHOD.NAME=VALUE, as in mll.shape=full")
        method, name, text = match.groups()
        try:
            options.setdefault(method, {})[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            options.setdefault(method, {})[name] = text
    return options


Options = Annotated[
    dict[str, dict[str, Any]],
    BeforeValidator(_parse_options),
    Cli("METHOD.NAME=VALUE"),
    Field(description="Options for each method, such as mll.shape=full,mll.iterations=3."),
]


class SweepSettings(Reading, Where):
    data: Data
    classes: Annotated[Several[str], Cli("A,B")] = Field(
        [], description="Only these classes; by default all."
    )
    methods: Annotated[Several[str], Cli("NAME,NAME")] = Field(
        ["smooth-mll"], min_length=1, description="The estimators to compare."
    )
    dims: Annotated[Several[Size], Cli("K,all")] = Field(
        ["all"], min_length=1, description="Numbers of principal components; all keeps the columns."
    )
    samples: Annotated[Several[Size], Cli("N,all")] = Field(
        ["all"], min_length=1, description="Numbers of rows to draw from each class."
    )
    repeats: Annotated[int, Cli("N")] = Field(
        1, gt=0, description="Repeat each cell with other draws, noise and folds."
    )
    protocol: Annotated[Literal["held-out", "loo"], Cli("held-out|loo")] = Field(
        "held-out", description="Score held-out rows, or leave one kernel out as Barnard did."
    )
    basis: Annotated[Literal["shared", "per-class"], Cli("shared|per-class")] = Field(
        "shared", description="Fit the scaling and components on all classes, or on each alone."
    )
    basis_from: Annotated[str | None, Cli("RUN")] = Field(
        None, description="Reuse this earlier run's scaling and components: its id, or last."
    )
    divergences: bool = Field(
        False, description="Also store the divergences between classes, and the mutual information."
    )
    seed: Annotated[Seed, Cli("N")] = 0
    options: Options = Field({})

    @model_validator(mode="before")
    @classmethod
    def _gather_tables(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A spec file names each method's table by the method alone."""
        tables = {
            name: table
            for name, table in values.items()
            if isinstance(table, dict) and name not in cls.model_fields
        }
        if not tables:
            return values
        for method, given in _parse_options(values.get("options", {})).items():
            tables[method] = tables.get(method, {}) | given
        return {name: values[name] for name in values.keys() - tables} | {"options": tables}
