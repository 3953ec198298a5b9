"""A file or folder, on a disk or under an `s3://` prefix."""

import errno
import functools
import json
import mmap
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from obstore import exceptions
from obstore.store import LocalStore, S3Store

from kde_tasks.errors import InputError

FIRST_BACKOFF_SECONDS = 0.1

_S3 = "s3://"
_CREDENTIALS = (
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
    "AWS_SKIP_SIGNATURE",
)


class PassingFault(OSError):
    """A failure that may not happen again, so the stage that met it is retried."""


class Entry(NamedTuple):
    path: str
    """Relative to the folder that was listed, with forward slashes."""
    size: int
    modified: datetime
    etag: str | None


@dataclass(frozen=True)
class Location:
    """Only an address: each process that uses it takes S3 keys from its own environment.

    A file is written whole or not at all. Every failure is an `OSError` of one line.
    """

    url: str

    @classmethod
    def of(cls, place: str | os.PathLike[str] | Location) -> Location:
        text = str(place)
        if text.startswith(_S3):
            bucket = text.removeprefix(_S3).partition("/")[0]
            if not re.fullmatch(r"[\w.-]+", bucket):
                # The address is not repeated, in case it holds a key.
                raise InputError("Write S3 addresses as s3://BUCKET/PATH, and keys in AWS_*.")
            return cls(text.rstrip("/"))
        if scheme := re.match(r"[a-z][a-z0-9+]+://", text):
            raise InputError(f"{scheme[0]} is not supported; give a path or an s3:// address.")
        return cls(Path(text).expanduser().resolve().as_posix())

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> Location:
        if not {"", ".", ".."}.isdisjoint(name.split("/")):
            raise InputError(f"{name!r} cannot be the name of a file.")
        return Location(f"{self.url}/{name}")

    @property
    def is_local(self) -> bool:
        return not self.url.startswith(_S3)

    @property
    def key(self) -> str:
        """The path within `objects`."""
        return self.url.lstrip("/") if self.is_local else self.url[len(_S3) :].partition("/")[2]

    @property
    def objects(self) -> LocalStore | S3Store:
        """The obstore store of the whole disk or bucket. Never pickle it: it holds the keys."""
        if self.is_local:
            return _disk()
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        return _bucket(self.url[len(_S3) :].partition("/")[0], settings)

    def read(self) -> memoryview:
        with self.os_errors():
            return memoryview(self.objects.get(self.key).bytes())

    def read_into(self, buffer: memoryview, start: int) -> None:
        """Fill a buffer of bytes from that place in the file."""
        if self.is_local:
            with Path(self.url).open("rb") as file:  # Saves a copy on the hottest path.
                file.seek(start)
                if file.readinto(buffer) != len(buffer):
                    raise OSError(f"{self} is cut short.")
            return
        buffer[:] = self.view(start, len(buffer))

    def view(self, start: int, length: int) -> memoryview:
        """A range of the file's bytes. A disk reads only the pages of it that are touched."""
        if self.is_local:
            with Path(self.url).open("rb") as file:
                empty = os.fstat(file.fileno()).st_size == 0
                whole = b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            found = memoryview(whole)[start : start + length]
        else:
            with self.os_errors():
                found = memoryview(self.objects.get_range(self.key, start=start, length=length))
        if len(found) != length:
            raise OSError(f"{self} is cut short.")
        return found

    def write(self, content: bytes | memoryview) -> None:
        with self.os_errors():
            self.objects.put(self.key, content, use_multipart=False)

    def read_json(self) -> Any:
        return json.loads(bytes(self.read()))

    def write_json(self, value: Any) -> None:
        self.write(json.dumps(value, indent=1, allow_nan=False).encode())

    def exists(self) -> bool:
        """Whether a file is here."""
        with suppress(FileNotFoundError), self.os_errors():
            self.objects.head(self.key)
            return True
        return False

    def files(self) -> list[Entry]:
        """Every file below this folder, in order of path."""
        with self.os_errors():
            found = self.objects.list(self.key or None, chunk_size=1000).collect()
        return sorted(
            Entry(self._relative(file["path"]), file["size"], file["last_modified"], file["e_tag"])
            for file in found
        )

    def files_by_folder(self) -> dict[str, dict[str, Entry]]:
        """For each folder directly in this one, the files below it by their path within it."""
        folders: dict[str, dict[str, Entry]] = {}
        for file in self.files():
            folder, _, path = file.path.partition("/")
            if path:
                folders.setdefault(folder, {})[path] = file
        return folders

    def names(self) -> list[str]:
        """The files and folders directly in this folder, in order."""
        with self.os_errors():
            found = self.objects.list_with_delimiter(self.key or None)
        paths = [*found["common_prefixes"], *(file["path"] for file in found["objects"])]
        return sorted(map(self._relative, paths))

    def delete(self) -> None:
        """Remove this file, if it is there."""
        with suppress(FileNotFoundError), self.os_errors():
            self.objects.delete(self.key)

    def delete_folder(self) -> None:
        """Remove everything below this folder."""
        if self.is_local:
            shutil.rmtree(self.url, ignore_errors=True)  # Another process may be at it too.
        elif keys := [(self / file.path).key for file in self.files()]:
            with self.os_errors():
                self.objects.delete(keys)

    @contextmanager
    def os_errors(self) -> Iterator[None]:
        """Turn obstore's errors, whose long texts can quote an access key, into plain ones."""
        try:
            yield
        except (FileNotFoundError, exceptions.BaseError) as error:
            raise self._plain(error) from None

    def _plain(self, error: Exception) -> OSError:
        text = str(error)
        if "NoSuchBucket" in text:
            return OSError(f"The bucket of {self} does not exist.")
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.url)
        if self.is_local:
            code = re.search(r"os error (\d+)", text)
            if code is None:
                return OSError(f"{self}: {text.splitlines()[0]}")
            return OSError(int(code[1]), os.strerror(int(code[1])), self.url)
        status = re.search(r"status code: (\d+[\w ]*)", text)
        if status is None:
            return PassingFault(f"No answer from the S3 server of {self}; see AWS_ENDPOINT_URL.")
        if status[1].startswith(("401", "403")):
            return PermissionError(f"S3 denies access to {self}; check the keys in AWS_*.")
        kind = PassingFault if status[1].startswith(("5", "408", "429")) else OSError
        return kind(f"S3 answered {status[1].strip()} for {self}.")

    def _relative(self, path: str) -> str:
        return path[len(self.key) :].lstrip("/")


@functools.cache
def _disk() -> LocalStore:
    return LocalStore()


@functools.cache
def _bucket(name: str, settings: frozenset[tuple[str, str]]) -> S3Store:
    environment = dict(settings)
    keys = environment.get("AWS_ACCESS_KEY_ID") and environment.get("AWS_SECRET_ACCESS_KEY")
    if not (keys or any(map(environment.get, _CREDENTIALS))):
        raise InputError(
            f"No keys for s3://{name}: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or AWS_SKIP_SIGNATURE=true for a public bucket."
        )
    plain = any("ENDPOINT" in key and url.startswith("http://") for key, url in settings)
    return S3Store(
        name,
        client_options={"allow_http": plain, "timeout": timedelta(minutes=5)},
        retry_config={
            "max_retries": 6,
            "retry_timeout": timedelta(minutes=1),
            "backoff": {
                "init_backoff": timedelta(seconds=FIRST_BACKOFF_SECONDS),
                "max_backoff": timedelta(seconds=40 * FIRST_BACKOFF_SECONDS),
                "base": 3,
            },
        },
    )
