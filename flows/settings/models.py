"""The settings of the jobs that make and use stored datasets and models."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from flows.settings.base import Cli, Data, Place, Reading, Seed, Several, Size, Where
from flows.settings.sweep import Options, SweepSettings

Model = Annotated[str, Cli("MODEL", positional=True), Field(description="A stored model's name.")]
Out = Annotated[
    Place,
    Cli("FILE", flags=("-o",)),
    Field(description="The file to write: .csv, .tsv, .parquet, .xlsx, .json or .jsonl."),
]
Classes = Annotated[
    Several[str], Cli("A,B"), Field(description="Only these classes; by default all.")
]


def _listed(value: Any) -> Any:
    """Unlike `Several`, it leaves the commas in a file's name alone."""
    return value if isinstance(value, list | tuple) else [value]


class IngestSettings(Reading, Where):
    files: Annotated[list[Place], BeforeValidator(_listed), Cli("FILE...", positional=True)] = (
        Field(min_length=1, description="Files, folders or globs, all with the same columns.")
    )
    name: Annotated[str, Cli("NAME")] = Field(
        description="The name by which other commands will take the dataset."
    )


class FitSettings(Reading, Where):
    data: Data
    name: Annotated[str, Cli("MODEL")] = Field(
        description="The model's name. It replaces any other model of that name."
    )
    method: Annotated[str, Cli("NAME")] = Field("smooth-mll", description="The estimator.")
    classes: Classes = Field([])
    dims: Annotated[Size, Cli("K|all")] = Field(
        "all", description="The number of principal components; all keeps the columns."
    )
    samples: Annotated[Size, Cli("N|all")] = Field(
        "all", description="The most rows to draw from each class."
    )
    basis: Annotated[Literal["shared", "per-class"], Cli("shared|per-class")] = Field(
        "shared", description=SweepSettings.model_fields["basis"].description
    )
    basis_from: Annotated[str | None, Cli("RUN")] = Field(
        None, description=SweepSettings.model_fields["basis_from"].description
    )
    seed: Annotated[Seed, Cli("N")] = 0
    options: Options = Field({})

    def as_sweep(self) -> SweepSettings:
        """The sweep whose cells have the rows and bases of this model's classes."""
        values = self.model_dump(exclude={"name", "method"})
        return SweepSettings.of(values | {"methods": [self.method]})


class BandwidthsSettings(Where):
    model: Model
    out: Out
    classes: Classes = Field([])


class ScoreSettings(Reading, Where):
    model: Model
    data: Data
    out: Out
    classes: Classes = Field([])
    precision: Annotated[Literal["single", "double"], Cli("single|double")] = Field(
        "single", description="Log-densities are within about 1e-4, or 1e-10, of exact sums."
    )

    @field_validator("unique")
    @classmethod
    def _keeps_repeats(cls, unique: bool) -> bool:
        if unique:
            raise ValueError("score keeps every row in place")
        return unique


class SampleSettings(Where):
    model: Model
    rows: Annotated[int, Cli("N", flags=("-n",))] = Field(
        gt=0, description="The number of rows to draw from all classes together."
    )
    out: Out
    classes: Classes = Field([])
    seed: Annotated[Seed, Cli("N")] = 0
