"""Make a command's options from its settings class."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin, get_type_hints

import typer
from pydantic.fields import FieldInfo

from flows.settings.base import Cli, Settings, read_spec

Format = Annotated[
    Literal["table", "csv", "json"],
    typer.Option("--format", metavar="table|csv|json", help="How to print the results."),
]
Spec = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A TOML file of these settings; options override it."),
]
_PANELS = [None, "Reading", "File form", "Where"]
_CLUSTERS = {"scheduler", "workers", "cluster"}


def with_settings(command: Callable[..., Any]) -> Callable[..., Any]:
    """Replace the parameter `settings` by an option for each field of its class.

    If the command has a parameter `spec`, that file gives the values that no option does.
    """
    model: type[Settings] = get_type_hints(command)["settings"]
    hints = {name: _hint(field) for name, field in model.model_fields.items()}
    fields = sorted(
        (name for name, hint in hints.items() if not hint.spec_only),
        key=lambda name: _PANELS.index(hints[name].panel),
    )

    @functools.wraps(command)
    def run(**values: Any) -> Any:
        given = {name: value for name in fields if (value := values.pop(name)) is not None}
        if values.get("spec"):
            given = overridden(read_spec(values["spec"]), given)
        return command(settings=model.of(given), **values)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
    parameters = [_parameter(name, model.model_fields[name]) for name in fields]
    parameters += [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def overridden(spec: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """An option that says where to run replaces whichever of its kind the spec has."""
    replaced = _CLUSTERS if _CLUSTERS & given.keys() else set()
    return {name: spec[name] for name in spec if name not in replaced} | given


def _hint(field: FieldInfo) -> Cli:
    return next((item for item in field.metadata if isinstance(item, Cli)), Cli())


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    """Values stay text here, and the settings class parses them."""
    hint = _hint(field)
    kind: Any = str
    option: Any
    if hint.positional:
        kind = list[str] if get_origin(field.annotation) is list else str
        option = typer.Argument(metavar=hint.metavar, help=field.description, show_default=False)
    else:
        kind = bool if field.annotation is bool else str
        default = field.default if not field.is_required() and kind is str else None
        shown = ",".join(map(str, default)) if isinstance(default, list) else default
        suffix = "" if shown in (None, "", {}) else f" Default: {shown}."
        option = typer.Option(
            f"--{name.replace('_', '-')}",
            *hint.flags,
            metavar=hint.metavar,
            help=f"{field.description}{suffix}",
            rich_help_panel=hint.panel,
        )
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
