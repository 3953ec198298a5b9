"""Columns' names: making them distinct, and finding the one that a user means."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from kde_tasks.errors import InputError

_PLACEHOLDER = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.\d+")


def is_unnamed(written: str) -> bool:
    """Whether a name is missing, or was made up by pandas or R."""
    return bool(_PLACEHOLDER.fullmatch(written))


def is_made_up(name: str) -> bool:
    """Whether a name is one that a column gets here for lack of its own."""
    return bool(re.fullmatch(r"column\d+", name))


def distinct_names(written: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    given = set(written)
    for place, name in enumerate(written, 1):
        stem = chosen = name or f"column{place}"
        copy = 1
        while chosen in names or (chosen != name and chosen in given):
            copy += 1
            chosen = f"{stem}_{copy}"
        names[chosen] = None
    return list(names)


def loosely(name: str) -> str:
    """A name without its case, and with spaces, hyphens and underscores alike."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).strip().casefold())


def find_columns(wanted: Iterable[str], names: Sequence[str], origin: str) -> list[str]:
    """Each wanted column: by its exact name, or else by the only name that is like it."""
    exact = set(names)
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(loosely(name), []).append(name)
    found = []
    for name in wanted:
        matches = [name] if name in exact else alike.get(loosely(name), [])
        if len(matches) > 1:
            raise InputError(f"In {origin}, {name!r} could be any of {listed(matches)}.")
        if not matches:
            raise InputError(f"{origin} has no column {name!r}; it has {listed(names, 60)}.")
        found.append(matches[0])
    return found


def listed(names: Iterable[str], limit: int = 8) -> str:
    """Quoted, so that no character of a name can break the line or steer a terminal."""
    every = list(names)
    more = f" and {len(every) - limit:,} more" if len(every) > limit else ""
    return ", ".join(map(repr, every[:limit])) + more
