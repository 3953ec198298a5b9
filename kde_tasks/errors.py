"""The two failures that callers treat differently from a crash."""


class InputError(ValueError):
    """Bad input or settings. The message is one line that names the cause and the remedy."""


class NoEstimate(InputError):
    """These rows have no answer under this method, so a sweep marks the cell `na`."""
