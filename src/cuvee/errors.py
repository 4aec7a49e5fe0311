"""The one exception that users are meant to read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """An error in the data or the settings, stated in one sentence with its remedy.

    `metrics` are what a validation measured, under their sidecar keys, for the quality table.
    """

    def __init__(self, message: str, **metrics: float):
        super().__init__(message)
        self.metrics = metrics


def format_suggestion(word: str, known: Iterable[str]) -> str:
    """Return " (did you mean 'x'?)" for the nearest known word, or nothing."""
    matches = get_close_matches(word, list(known), n=1)
    return f" (did you mean '{matches[0]}'?)" if matches else ""


def format_list(items: Iterable[str], separator: str = ", ", max_count: int = 20) -> str:
    """Join `items` for a message, and give only the number of those beyond `max_count`."""
    words = list(items)
    if len(words) > max_count:
        words[max_count:] = [f"and {len(words) - max_count:,} more"]
    return separator.join(words)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Turn any error of a file's reader into an `InputError` that names `path`."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"{path} cannot be read ({str(error).rstrip('.')}); restore it from its source."
        ) from error
