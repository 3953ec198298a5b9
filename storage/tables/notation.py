"""How people write numbers, gaps and dates in the cells of a table."""

import math
import re
from collections import Counter
from collections.abc import Iterable

MISSING = frozenset(
    spelling
    for word in ("", "?", "NA", "N/A", "#N/A", "<NA>", "NaN", "null", "None")
    for spelling in (word, word.lower(), word.upper())
)
ENOUGH_VOTES = 25
BOOLEANS = {"true": 1.0, "false": 0.0}

_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－＋", "0123456789.,-+")
_CURRENCY = "[$€£¥₹]"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−–]?)\s*{_CURRENCY}?\s*(?P<inner_sign>[-−]?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’\s]*[0-9.])?)(?:[eEdD](?P<power>[-+]?[0-9]+))?"
    rf"\s*(?:(?P<percent>%)|{_CURRENCY})?(?(open)\)|(?P<late_sign>-)?)"
)
_DIGITS = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{3}})+)(?:{re.escape(mark or '.')}[0-9]*)?"
    )
    for mark, groups in ((None, r"['’\s]"), (".", r"[,'’\s]"), (",", r"[.'’\s]"))
}
_PLAIN = re.compile(r"-?[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?(?:inf|infinity|nan)", re.IGNORECASE)
_DATE = re.compile(
    r"\d{1,4}[-/. ](?:\d{1,2}|[^\W\d]{3,9})[-/. ]\d{1,4}(?:[ T,].*)?"
    r"|[^\W\d]{3,9}\.? \d{1,2}, \d{4}.*|\d{4}-\d\d|\d{1,2}:\d\d.*"
)


def number(text: str, decimal: str | None) -> float | None:
    """The value of a cell: NaN for a gap, and None for a word.

    Without a known decimal mark it is a point, and a comma makes a word.
    """
    text = text.strip().translate(_FULL_WIDTH)
    if text in MISSING:
        return math.nan
    found = _DRESSED.fullmatch(text)
    if found is None:
        return float(text) if _NOT_FINITE.fullmatch(text) else None
    if not _DIGITS[decimal].fullmatch(found["digits"]):
        return None
    whole, _, fraction = found["digits"].partition(decimal or ".")
    power = int(found["power"] or 0) - (2 if found["percent"] else 0)
    value = float(f"{re.sub(r'[^0-9]', '', whole)}.{fraction}e{power}")
    negative = any(found.group("open", "inner_sign", "late_sign")) or found["sign"] not in ("", "+")
    return -value if negative else value


def is_gap(text: str) -> bool:
    return text.strip() in MISSING


def is_number(text: str) -> bool:
    """Whether it is one under either decimal mark."""
    if _PLAIN.fullmatch(text):
        return True
    return not is_gap(text) and (number(text, ".") is not None or number(text, ",") is not None)


def is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text.strip()))


def holds_numbers(cells: Iterable[str]) -> bool:
    """Whether a column is numeric, stray words or not. One word counts once, however often."""
    counts = Counter(cell for cell in cells if not is_gap(cell))
    numbers = [count for cell, count in counts.items() if is_number(cell)]
    return bool(numbers) and sum(numbers) >= len(counts) - len(numbers)


def decimal_evidence(cells: Iterable[str]) -> tuple[str | None, str | None]:
    """The decimal mark that the cells prove, if any, and a cell such as 1,234 that proves none."""
    votes: Counter[str] = Counter()
    unsure = None
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in ".," if number(cell, mark) is not None]
            if len(marks) == 1:
                votes[marks[0]] += 1
                if votes[marks[0]] == ENOUGH_VOTES:
                    break
            elif marks and (unsure is None or "," in cell):
                unsure = cell.strip()
    return (votes.most_common(1)[0][0] if votes else None), unsure
