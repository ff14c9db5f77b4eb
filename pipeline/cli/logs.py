"""`shiftlab inspect`, and the options that say how to read a log."""

import argparse
import json
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from shiftlab.pipeline.cli.arguments import Command
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.columns import CHOICES, ReadOptions

FORMATS = "Minari, HDF5, npz, CSV, JSON, Parquet or Arrow"


def add(command: Command) -> None:
    parser = command("inspect", "show how a log is read: its columns, episodes, ranges and checks")
    parser.add_argument("log", metavar="LOG", help=FORMATS)
    parser.add_argument("--out", metavar="DIR", help="write a page with plots")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_reading(parser)
    parser.set_defaults(handler=_inspect)


def _inspect(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.readers.inspection import inspect

    show(inspect(options.log, out=options.out, **reading(options)), options)


def show(result: Any, options: argparse.Namespace) -> None:
    """As text or JSON, and then where its page is."""
    print(json.dumps(result.as_dict(), indent=1) if options.json else result)
    if options.out:
        page = Path(options.out, "index.html").expanduser().absolute()
        print(f"\nPage: {page}", file=sys.stderr if options.json else sys.stdout)


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what a log leaves open (a refusal names the one to give)").add_argument
    add("--column", action="append", default=[], metavar="ROLE=NAMES", help="as in obs='state_*'; repeatable")
    add("--episode-ends", choices=CHOICES["episode_ends"], help="what ends are where the log does not say")
    add(
        "--time-limit",
        type=int,
        metavar="STEPS",
        help="such ends are timeouts at this length, and falls before it",
    )
    add("--envs", type=int, metavar="N", help="rows take turns between this many environments")
    add("--goal-flags", choices=CHOICES["goal_flags"], help="for terminal flags after which play goes on")
    add("--starts", choices=CHOICES["starts"], help="which rows are start states")
    add("--logged-actions", choices=CHOICES["logged_actions"], help="how continuous actions were stored")
    add("--late-rewards", action="store_true", help="each reward stands on the row after its action")
    add("--late-actions", action="store_true", help="each action and reward stands with the state it led to")
    add("--as-logged", action="store_true", help="believe the rows, however the state jumps")


def reading(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `ReadOptions`."""
    if wrong := [each for each in options.column if "=" not in each]:
        raise InputError(f"--column: must be ROLE=NAMES, as in obs='state_*'; got {wrong[0]!r}")
    given = vars(options) | {"columns": dict(each.split("=", 1) for each in options.column)}
    return {each.name: given[each.name] for each in fields(ReadOptions)}
