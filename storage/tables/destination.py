"""Where an output file goes: never over an input, and whole or not at all."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from kde_tasks.errors import InputError
from storage.location import Location
from storage.tables.sources import would_list


def check_destination(path: str, inputs: Sequence[str] = ()) -> None:
    """`inputs` are files, folders or globs."""
    target = Location.of(path)
    for source in inputs:
        if would_list(source, path):
            raise InputError(f"{path} is, or would be, part of the input {source}; change --out.")
    if target.is_local:
        file = Path(target.url)
        if file.exists() and not file.is_file():
            raise InputError(f"{path} is not a regular file; change --out.")
        if not file.parent.is_dir():
            raise InputError(f"There is no folder {file.parent} to write {file.name} in.")


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file to write, which takes the path's place only if the `with` ends well."""
    target = Location.of(path)
    if not target.is_local:
        with tempfile.TemporaryFile() as file:
            yield file
            file.seek(0)
            with target.os_errors():
                target.objects.put(target.key, file)
        return
    final = Path(target.url)
    partial = final.with_name(f".mllkde-{uuid.uuid4().hex}.part")
    try:
        with partial.open("xb") as file:
            if final.exists():
                shutil.copymode(final, partial)
            yield file
        partial.replace(final)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = path
        raise
    finally:
        partial.unlink(missing_ok=True)
