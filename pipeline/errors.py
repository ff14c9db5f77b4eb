"""The error that the command line shows as one line."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something that the user gave is wrong, and the message says what."""


class NotStoredError(LookupError):
    """A store that may not build lacks an artifact."""


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Name the key or file that a `ValueError` concerns."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{subject}: {error}") from error
