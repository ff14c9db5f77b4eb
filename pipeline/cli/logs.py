"""The options that say how to read a log."""

import argparse
from typing import Any

from shiftlab.pipeline.cli.arguments import Command
from shiftlab.pipeline.errors import InputError


def add(command: Command) -> None:
    pass


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--column", action="append", default=[], metavar="ROLE=NAMES", help="as in obs='state_*'; repeatable")
    add(
        "--episode-ends", choices=["terminated", "truncated"], help="what ends are where the log does not say"
    )
    add(
        "--time-limit",
        type=int,
        metavar="STEPS",
        help="such ends are timeouts at this length, and falls before it",
    )


def reading(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `ReadOptions`."""
    if wrong := [each for each in options.column if "=" not in each]:
        raise InputError(f"--column: must be ROLE=NAMES, as in obs='state_*'; got {wrong[0]!r}")
    columns = dict(each.split("=", 1) for each in options.column)
    return {"columns": columns, "episode_ends": options.episode_ends, "time_limit": options.time_limit}
