"""Keep users' text from acting on a terminal."""


def printable(text: str) -> str:
    """The text with control characters spelt out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
