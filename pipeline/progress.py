"""Progress as whole lines that name their job, so that parallel jobs can share a terminal or a file."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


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
