"""TLS for a Dask cluster whose processes all read one file: to have it is to be let in."""

from pathlib import Path
from typing import Any

lazy from distributed import Security

_PARTS = [
    f"{role}_{part}" for role in ("client", "scheduler", "worker") for part in ("key", "cert")
]


def new_security(file: Path) -> Any:
    """Write a new key and its self-signed certificate. The file's folder must be private."""
    made = Security.temporary()
    file.write_text(made.tls_client_key + made.tls_client_cert)
    return security_of(file)


def security_of(file: Path) -> Any:
    files = {f"tls_{part}": str(file) for part in ("ca_file", *_PARTS)}
    return Security(require_encryption=True, **files)
