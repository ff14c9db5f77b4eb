"""Costly results kept in files, so that a benchmark can be stopped and resumed."""

from collections.abc import Callable
from pathlib import Path

from shiftlab.pipeline.folders import drafted


def kept[T](
    path: Path, make: Callable[[], T], save: Callable[[Path, T], None], load: Callable[[Path], T]
) -> T:
    if not path.exists():
        with drafted(path) as draft:
            save(draft, make())
    return load(path)
