"""The `shiftlab` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import codecs
import io
import sys
import unicodedata
from collections.abc import Sequence
from importlib.metadata import version

from shiftlab.pipeline.cli import evaluate, logs, runs, theory
from shiftlab.pipeline.cli.arguments import add_completion
from shiftlab.pipeline.cli.completion import complete
from shiftlab.pipeline.errors import InputError

EXAMPLES = """examples:
  shiftlab reproduce profile=smoke
  shiftlab run env=hopper seed=1 ridge=1e-3
  shiftlab run -m env=cartpole gamma=0.9,0.99 seed=0,1
  shiftlab evaluate --policy model.zip --data logs.csv

`shiftlab run --help` lists the config groups and keys.
"""
PLAIN = dict(zip("−–±×†∞≥≤✓✗…", ["-", "-", "+-", "x", "+", "inf", ">=", "<=", "*", "x", "..."], strict=True))


def main(arguments: Sequence[str] | None = None) -> int:
    codecs.register_error("spelled", _spelled)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spelled")
    parser, commands = _parser()
    # argparse would not let flags stand between overrides.
    options, rest = parser.parse_known_args(arguments)
    if rest and ("overrides" not in options or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        options.overrides += rest
    if not (options.command or options.shell_completion):
        parser.error("the following arguments are required: COMMAND")
    try:
        if options.shell_completion:
            complete(options.shell_completion, commands)
            return 0
        return int(options.handler(options) or 0)
    except (InputError, OSError) as error:
        print(f"shiftlab: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2
    except MemoryError as error:
        print(f"shiftlab: out of memory; use fewer rows or features. {error}".strip(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("shiftlab: interrupted; the same command carries on from the store", file=sys.stderr)
        return 130


def _spelled(error: UnicodeError) -> tuple[str, int]:
    """For a console or pipe whose encoding lacks a character, as cp1252 lacks λ."""
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    kind, _, letter = unicodedata.name(character, "").replace("LAMDA", "LAMBDA").rpartition(" ")
    plain = letter.lower() if kind.startswith("GREEK") else PLAIN.get(character, ascii(character)[1:-1])
    return plain, error.start + 1


def _parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(
        prog="shiftlab",
        description="Off-policy evaluation with frozen features under distribution shift.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"shiftlab {version('shiftlab')}")
    add_completion(parser)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, conflict_handler="resolve")

    for module in (runs, evaluate, logs, theory):
        module.add(command)
    return parser, commands.choices
