"""Progress as whole lines that name their job, so that parallel jobs can share a terminal or a file."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def when_slow(seconds: float = 5) -> Iterator[None]:
    """Progress goes to the terminal, a line every few `seconds`, unless the caller has set up logging."""
    logger, handler, due = logging.getLogger("shiftlab"), logging.StreamHandler(), time.monotonic() + seconds

    def is_due(_: logging.LogRecord) -> bool:
        nonlocal due
        if show := time.monotonic() >= due:
            due = time.monotonic() + seconds
        return show

    level = logger.level
    if not logger.hasHandlers():
        handler.addFilter(is_due)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def logging_to(label: str, shared: Path | None = None, own: Path | None = None) -> Iterator[None]:
    """Progress goes to the terminal and `shared`; `own` also gets the details."""
    logger = logging.getLogger("shiftlab")
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    handlers += [logging.FileHandler(path, encoding="utf-8") for path in (shared, own) if path]
    for handler in handlers[: -1 if own else None]:
        handler.setLevel(logging.INFO)
    formatter = logging.Formatter(
        "%(asctime)s %(label)-16s %(message)s", "%H:%M:%S", defaults={"label": label}
    )
    for handler in handlers:
        handler.setFormatter(formatter)
    # A full disk is reported once, by whatever needs it, and not with a traceback for each line.
    logging.raiseExceptions = False
    before, logger.handlers, logger.propagate = logger.handlers, handlers, False
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.handlers = before
        for handler in handlers:
            with suppress(OSError):
                handler.close()
