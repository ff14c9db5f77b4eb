"""What several commands' parsers share."""

import argparse
from collections.abc import Callable
from pathlib import Path

type Command = Callable[[str, str], argparse.ArgumentParser]
"""Adds a subcommand, given its name and summary."""


def add_overrides(command: argparse.ArgumentParser) -> None:
    command.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="Hydra overrides")
    command.add_argument(
        "--config-dir", type=Path, metavar="DIR", help="your own env/, features/, estimators/ and profile/"
    )
