"""When a sweep is scheduled, and on which of Prefect's work pools."""

import re
import zoneinfo
from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from flows.settings.base import Cli, Where

POOL = "mllkde"
ON_DEMAND = "on-demand"
"""The name of each flow's deployment that has no schedule."""

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _prefect_name(name: str) -> str:
    if not re.fullmatch(r"\w([\w .-]{0,98}\w)?", name):
        raise ValueError("use up to 100 letters and digits, with spaces, . _ or - between them")
    return name


Name = Annotated[str, AfterValidator(_prefect_name)]
Pool = Annotated[Name, Cli("NAME"), Field(description="The Prefect work pool.")]


class ScheduleSettings(Where):
    cron: Annotated[str | None, Cli('"M H D M W"')] = Field(
        None, description='When to run, such as "0 2 * * *" for two o\'clock every night.'
    )
    every: Annotated[str | None, Cli("TIME")] = Field(
        None, description="Or run now, and then at this interval, such as 30m, 6h or 1d."
    )
    timezone: Annotated[str, Cli("ZONE")] = Field(
        "UTC", description="The time zone of --cron, such as Europe/Berlin."
    )
    name: Annotated[Name | None, Cli("NAME")] = Field(
        None, description="The schedule's name; by default the file's."
    )
    pool: Pool = POOL

    @property
    def interval(self) -> timedelta | None:
        if self.every is None:
            return None
        return timedelta(seconds=int(self.every[:-1]) * _UNITS[self.every[-1]])

    @field_validator("every")
    @classmethod
    def _is_duration(cls, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(r"[1-9][0-9]{0,4}[smhdw]", text):
            raise ValueError("give a whole number and s, m, h, d or w, such as 30m")
        return text

    @field_validator("timezone")
    @classmethod
    def _is_zone(cls, name: str) -> str:
        if name not in zoneinfo.available_timezones():
            raise ValueError("give an IANA name, such as Europe/Berlin")
        return name

    @model_validator(mode="after")
    def _one_time(self) -> Self:
        if (self.cron is None) == (self.every is None):
            raise ValueError('Say when to run: give either --cron "0 2 * * *" or --every 6h.')
        return self


def interval_text(interval: timedelta) -> str:
    """As `--every` takes it."""
    seconds = round(interval.total_seconds())
    unit = next(unit for unit in reversed(_UNITS) if seconds % _UNITS[unit] == 0)
    return f"{seconds // _UNITS[unit]}{unit}"
