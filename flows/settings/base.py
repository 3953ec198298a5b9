"""The settings that jobs share, and the types from which they build their own."""

import difflib
import glob
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from kde_tasks.errors import InputError
from storage.tables.options import ReadOptions

Item = TypeVar("Item")


@dataclass(frozen=True)
class Cli:
    """How a field appears in a command, where `--its-name VALUE` is not enough."""

    metavar: str | None = None
    positional: bool = False
    flags: tuple[str, ...] = ()
    """Further spellings, such as `-n`."""
    panel: str | None = None
    spec_only: bool = False


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


Several = Annotated[list[Item], BeforeValidator(_as_list)]
"""A list, which may also be given as one item or as text with commas."""
Place = Annotated[str, BeforeValidator(_as_text)]
"""A path, an address or a name."""
Size = Annotated[int, Field(gt=0)] | Literal["all"]
Data = Annotated[
    Place,
    Cli("DATA", positional=True),
    Field(
        description="A file, a folder or glob of files, a stored dataset's name, "
        "example:digits|wine|iris|battery, or known:NAME."
    ),
]
Seed = Annotated[int, Field(ge=0, lt=2**32, description="Seeds every random choice.")]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @classmethod
    def of(cls, values: dict[str, Any]) -> Self:
        """Check the values, and complain of the first bad one in one line."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(cls._complaint(error)) from None

    @classmethod
    def _complaint(cls, error: ValidationError) -> str:
        problems = error.errors()
        first = problems[0]
        if not first["loc"]:
            return first["msg"].removeprefix("Value error, ")
        name = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, cls.model_fields, 1)
            remedy = f"did you mean {close[0]}?" if close else f"use {', '.join(cls.model_fields)}."
            return f"Unknown setting {name!r}; {remedy}"
        if first["type"] == "missing":
            field = cls.model_fields[name]
            positional = any(isinstance(it, Cli) and it.positional for it in field.metadata)
            return f"Missing {name if positional else '--' + name}. {field.description}"
        reasons = dict.fromkeys(
            problem["msg"].removeprefix("Value error, ").removeprefix("Input should be ")
            for problem in problems
            if problem["loc"][:1] == (name,) and problem["input"] == first["input"]
        )
        needed = ", or ".join(reason.partition(", unable")[0] for reason in reasons)
        needed = re.sub("^(?=greater|less)", "a number ", needed)
        verb = "give " if first["msg"].startswith("Input should be ") else ""
        return f"Bad --{name.replace('_', '-')} {first['input']!r}: {verb}{needed}."


class Stored(Settings):
    store: Annotated[Place | None, Cli("PATH|URL", panel="Where")] = Field(
        None, description="A folder or s3:// prefix; by default MLLKDE_STORE, or ./mllkde-store."
    )


class Where(Stored):
    """Where a job keeps its results, and where it runs."""

    scheduler: Annotated[str | None, Cli("ADDRESS", panel="Where")] = Field(
        None, description="Run on this Dask scheduler; by default MLLKDE_SCHEDULER."
    )
    workers: Annotated[int | None, Cli("N", panel="Where")] = Field(
        None, gt=0, le=1024, description="Run on a local Dask cluster of this many processes."
    )
    cluster: Annotated[Place | None, Cli("FILE", panel="Where")] = Field(
        None, description="Start the Dask cluster that this TOML file describes, such as on SLURM."
    )
    block_rows: Annotated[int | None, Cli("N", panel="Where")] = Field(
        None,
        gt=0,
        multiple_of=128,
        description="Do all work blockwise, in blocks of this size. By default the data decide.",
    )

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if sum(map(bool, (self.scheduler, self.workers, self.cluster))) > 1:
            raise ValueError("Give either --scheduler, --workers or --cluster, not several.")
        return self


class Reading(Settings):
    """Which columns and rows of a table are used, and for what."""

    label: Annotated[Several[str], Cli("COL[,COL]", panel="Reading")] = Field(
        [], description="The column or columns that give each row's class."
    )
    group: Annotated[str | None, Cli("COL", panel="Reading")] = Field(
        None, description="A column whose equal values mark related rows, such as one recording."
    )
    drop: Annotated[Several[str], Cli("COL,COL", panel="Reading")] = Field(
        [], description="Columns to leave out."
    )
    where: Annotated[str | None, Cli("SQL", panel="Reading")] = Field(
        None, description="Keep only the rows for which this SQL condition holds."
    )
    unique: Annotated[bool, Cli(panel="Reading")] = Field(
        False, description="Drop duplicate rows, before any column is dropped."
    )
    delimiter: Annotated[str | None, Cli("CHAR", panel="File form")] = Field(
        None, description="What separates a text file's values: a character, tab or whitespace."
    )
    decimal: Annotated[Literal[".", ","] | None, Cli(".|,", panel="File form")] = Field(
        None, description="The decimal mark. The other one may then separate thousands."
    )
    encoding: Annotated[str | None, Cli("NAME", panel="File form")] = Field(
        None, description="The encoding of a text file that is not UTF-8."
    )
    header: Annotated[int | None, Cli("LINE", panel="File form")] = Field(
        None, ge=0, description="The number of the line that names the columns; 0 if none does."
    )
    sheet: Annotated[str | None, Cli("NAME", panel="File form")] = Field(
        None, description="The sheet of a workbook, or the array of an .npz file or Zarr group."
    )

    def read_options(self) -> ReadOptions:
        values = self.model_dump(include=set(Reading.model_fields))
        values.update(label=tuple(self.label), drop=tuple(self.drop))
        return ReadOptions(**values)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def read_spec(path: Path) -> dict[str, Any]:
    """The settings in a TOML file. Its relative paths start from its own folder."""
    spec = {
        name if isinstance(value, dict) else name.replace("-", "_"): value
        for name, value in read_toml(path).items()
    }
    folder = path.resolve().parent
    store, data = spec.get("store"), spec.get("data")
    if isinstance(store, str) and "://" not in store:
        spec["store"] = str(folder / Path(store).expanduser())
    if isinstance(spec.get("cluster"), str):
        spec["cluster"] = str(folder / Path(spec["cluster"]).expanduser())
    # What names no file there is a dataset's name, an example or an address.
    if isinstance(data, str) and ((folder / data).exists() or glob.glob(data, root_dir=folder)):  # noqa: PTH207
        spec["data"] = str(folder / data)
    return spec
