"""The settings of a report."""

from typing import Annotated

from pydantic import Field, field_validator

from flows.settings.base import Cli, Place, Stored


class ReportSettings(Stored):
    run: Annotated[str, Cli("ID|last")] = Field("last", description="The run to report on.")
    out: Annotated[Place, Cli("FILE")] = Field("report.html", description="The page to write.")

    @field_validator("out")
    @classmethod
    def _is_a_page(cls, out: str) -> str:
        if not out.lower().endswith((".html", ".htm")):
            raise ValueError("end the name in .html")
        return out
