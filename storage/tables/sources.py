"""From what a user names (files, folders, globs, examples) to a list of files with versions."""

import fnmatch
import glob
import hashlib
import os
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from kde_tasks.errors import InputError
from storage.location import Location
from storage.store import MARKER
from storage.tables.names import listed

EXAMPLE, KNOWN = BUILT_IN = "example:", "known:"
EXAMPLES = ("digits", "wine", "iris", "battery")
ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")
SUFFIXES = frozenset(
    {".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".parquet", ".pq", ".npy", ".npz", ".zarr"}
    | {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".gz", ".bz2", ".xz"}
)
_CLOCK_TICK = 0.02


@dataclass(frozen=True)
class SourceFile:
    url: str
    shown: str
    """As the user would write it."""
    version: str
    """Differs whenever the content does."""
    partitions: tuple[tuple[str, str], ...] = ()
    """The `key=value` folders above it."""
    is_zarr: bool = False


@dataclass(frozen=True)
class Listing:
    files: list[SourceFile]
    notices: list[str]


def resolve(source: str) -> str:
    """The form of a source that means the same from any working directory."""
    if source.startswith(BUILT_IN) or "://" in source:
        return source if source.startswith(BUILT_IN) else Location.of(source).url
    return os.path.abspath(Path(source).expanduser())  # noqa: PTH100  Links may be repointed.


def list_sources(sources: Sequence[str]) -> Listing:
    files: dict[str, SourceFile] = {}
    notices = []
    for source in sources:
        if source.startswith(BUILT_IN):
            if source.startswith(EXAMPLE) and source.removeprefix(EXAMPLE) not in EXAMPLES:
                raise InputError(f"There is no {source}; the examples are {listed(EXAMPLES)}.")
            files[source] = SourceFile(source, source, "1")
            continue
        found, is_folder = _list_s3(source) if "://" in source else _list_local(source)
        tables = [file for file in found if _suffix(file.url) in SUFFIXES or file.is_zarr]
        if is_folder and tables and len(tables) < len(found):
            others = listed(file.shown for file in found if file not in set(tables))
            notices.append(f"Skipped files that are not tables: {others}.")
            found = tables
        if not found:
            raise InputError(f"There is no file, and no stored dataset, at {source}.")
        files.update((file.url, file) for file in found)
    return Listing(list(files.values()), notices)


def would_list(source: str, path: str) -> bool:
    """Whether a file at this path, now or once written, would be read as part of the source."""
    if source.startswith(BUILT_IN) or not source:
        return False
    with suppress(OSError):
        if Path(source).expanduser().samefile(Path(path).expanduser()):
            return True
    parts, pattern = Location.of(path).url.split("/"), Location.of(source).url.split("/")
    return parts[: len(pattern)] == pattern or _matches(parts, pattern)


def local_version(path: Path) -> str:
    """A later write changes this, even one that restores the size and modification time."""
    found = path.stat()
    age = time.time() - found.st_ctime
    # A write in the same tick of the file system's clock would leave the times as they are.
    if found.st_ctime_ns % 10**9 == 0 and age < 2:
        return f"unsettled-{uuid.uuid4().hex}"
    if 0 <= age < _CLOCK_TICK:
        time.sleep(_CLOCK_TICK - age)
    return f"{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}-{found.st_ino}"


def _list_local(source: str) -> tuple[list[SourceFile], bool]:
    if not source:
        return [], False
    path = Path(source).expanduser()
    if path.exists():
        matches = [path]
    else:
        found = glob.glob(str(path), recursive=True)  # noqa: PTH207  Path.glob takes no absolutes.
        matches = [Path(match) for match in sorted(found) if not _is_hidden(Path(match).name)]
    fixed = path if path.exists() else Path(_before_wildcards(path.as_posix()))
    files = []
    for match in matches:
        if not match.is_dir():
            if not match.is_file():
                raise InputError(f"{match} is not a regular file; save its content to one.")
            files.append(_local_file(match, local_version(match), fixed))
            continue
        paths = {
            (Path(folder) / name).relative_to(match).as_posix(): Path(folder) / name
            for folder, _, names in os.walk(match, onerror=_raise, followlinks=True)
            for name in names
        }
        for name, members in _tables_in(sorted(paths)).items():
            version = _joint([f"{member} {local_version(paths[member])}" for member in members])
            single = members == [name]
            version = local_version(paths[name]) if single else version
            files.append(_local_file(match / name, version, fixed, not single))
    return files, any(match.is_dir() for match in matches)


def _local_file(path: Path, version: str, fixed: Path, is_zarr: bool = False) -> SourceFile:
    below = path.relative_to(fixed).as_posix() if path.is_relative_to(fixed) else ""
    return SourceFile(resolve(str(path)), str(path), version, _partitions(below), is_zarr)


def _list_s3(source: str) -> tuple[list[SourceFile], bool]:
    location = Location.of(source)
    folder = Location(_before_wildcards(location.url))
    pattern = location.url[len(folder.url) :].strip("/").split("/") if folder != location else []
    if not pattern and location.key:
        try:
            with location.os_errors():
                found = location.objects.head(location.key)
            return [SourceFile(location.url, location.url, found["e_tag"] or _unknown())], False
        except FileNotFoundError:
            pass
    versions = {entry.path: entry.etag or _unknown() for entry in folder.files() if entry.size}
    files = []
    for name, members in _tables_in(list(versions)).items():
        if _matches(name.split("/"), pattern):
            url, single = f"{folder}/{name}".rstrip("/"), members == [name]
            version = versions[name] if single else _joint([m + versions[m] for m in members])
            files.append(SourceFile(url, url, version, _partitions(name), not single))
    return files, not pattern


def _tables_in(paths: list[str]) -> dict[str, list[str]]:
    """The files that make up each table in a folder: one, or all those of a Zarr folder."""
    split = [path.split("/") for path in paths]
    zarr = {tuple(parts[:-1]) for parts in split if parts[-1] in ZARR_MARKERS}
    stores = {tuple(parts[:-1]) for parts in split if parts[-1] == MARKER}
    tables: dict[str, list[str]] = {}
    for path, parts in zip(paths, split, strict=True):
        above = [tuple(parts[:depth]) for depth in range(len(parts))]
        table = next((folder for folder in above if folder in zarr), tuple(parts))
        if stores.isdisjoint(above) and not any(map(_is_hidden, table)):
            tables.setdefault("/".join(table), []).append(path)
    return tables


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """As a shell's glob matches the file or a folder above it."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(parts[skip:], pattern[1:]) for skip in range(len(parts)))
    matched = bool(parts) and fnmatch.fnmatchcase(parts[0], pattern[0])
    return matched and _matches(parts[1:], pattern[1:])


def _before_wildcards(pattern: str) -> str:
    parts = pattern.split("/")
    wild = [place for place, part in enumerate(parts) if not set(part).isdisjoint("*?[")]
    return "/".join(parts[: wild[0]]) if wild else pattern


def _partitions(below: str) -> tuple[tuple[str, str], ...]:
    pairs = (folder.partition("=") for folder in below.split("/")[:-1])
    return tuple(
        (unquote(key), "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value))
        for key, equals, value in pairs
        if key and equals
    )


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_", "~$")) and "=" not in name


def _suffix(url: str) -> str:
    return PurePosixPath(url).suffix.lower()


def _joint(versions: list[str]) -> str:
    return hashlib.sha256("\n".join(versions).encode(errors="surrogateescape")).hexdigest()


def _unknown() -> str:
    return f"unsettled-{uuid.uuid4().hex}"


def _raise(error: OSError) -> None:
    raise error
