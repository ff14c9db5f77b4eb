"""Hydra's answers that run no job: `--cfg`, `--info`, `--help` and tab completion."""

import os
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

from shiftlab.pipeline.config.composer import Composer
from shiftlab.pipeline.config.overrides import Overrides


def inspect(flags: Sequence[str], arguments: Sequence[str], folder: Path | None, name: str | None) -> int:
    """The exit status."""
    composer = Composer(folder, name)
    lines = Overrides(composer, arguments).lines
    if any(flag.startswith("--cfg") for flag in flags):
        # A mistyped key would be printed as if it were one.
        composer.settings(composer.compose(lines))
    try:
        composer.main([*lines, *flags])
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def complete_overrides(
    request: str, line: str = "", folder: Path | None = None, name: str | None = None
) -> None:
    """`request` is as in `install=bash`, and `line` the overrides that were typed so far."""
    with patch.dict(os.environ, COMP_LINE=f"shiftlab --multirun {line}"):
        Composer(folder, name).main(["--shell-completion", request])
