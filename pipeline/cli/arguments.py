"""What several commands' parsers share."""

import argparse
from collections.abc import Callable
from pathlib import Path

type Command = Callable[[str, str], argparse.ArgumentParser]
"""Adds a subcommand, given its name and summary."""


def add_overrides(command: argparse.ArgumentParser) -> None:
    command.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="Hydra overrides")
    command.add_argument(
        "--config-dir",
        "-cd",
        type=Path,
        metavar="DIR",
        help="your own experiment/, env/, estimators/ and so on",
    )


def add_completion(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--shell-completion", "-sc", metavar="install=SHELL", help='as in eval "$(shiftlab -sc install=bash)"'
    )
