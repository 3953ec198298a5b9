"""The settings for rerunning the papers' experiments."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from flows.settings.base import Cli, Place, Reading, Seed, Several, Where
from storage.tables.options import ReadOptions

_NEEDED_DATA = {
    "table1": "table1 needs the file segmentation.test of UCI's Image Segmentation data, from "
    "https://archive.ics.uci.edu/dataset/50/image+segmentation; give its path after table1.",
    "speech": "speech needs a file with classes of 1,000 rows and 10 columns or more; "
    "give its path after speech, and its --label.",
}
_APPLIES_TO = {
    "data": ("table1", "speech", "boosting"),
    "classes": ("speech",),
    "repeats": ("mise", "boosting"),
}


class ReproduceSettings(Reading, Where):
    experiment: Annotated[
        Literal["table1", "speech", "bandwidths", "mise", "boosting"],
        Cli("EXPERIMENT", positional=True),
    ] = Field(description="One of table1, speech, bandwidths, mise and boosting.")
    data: Annotated[Place | None, Cli("DATA", positional=True)] = Field(
        None,
        description="UCI's segmentation.test for table1; any labelled table for speech; "
        "any one column for boosting, by default example:battery.",
    )
    out: Annotated[Place, Cli("DIR")] = Field(
        description="The folder for the figures and tables, as --out DIR."
    )
    classes: Annotated[Several[str], Cli("A,B")] = Field(
        [], description="The classes for speech; by default the ten largest."
    )
    repeats: Annotated[int | None, Cli("N")] = Field(
        None,
        ge=2,
        le=1000,
        description="Simulated samples: by default 20 for mise, 60 for boosting.",
    )
    seed: Annotated[Seed, Cli("N")] = 0

    @model_validator(mode="after")
    def _suits_experiment(self) -> Self:
        if self.data is None and self.experiment in _NEEDED_DATA:
            raise ValueError(_NEEDED_DATA[self.experiment])
        for name, experiments in _APPLIES_TO.items():
            if getattr(self, name) and self.experiment not in experiments:
                shown = "DATA" if name == "data" else f"--{name}"
                raise ValueError(f"{self.experiment} takes no {shown}.")
        if self.data is None and self.read_options() != ReadOptions():
            raise ValueError("Options for reading need a DATA to read.")
        return self
