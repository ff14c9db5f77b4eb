"""The `shiftlab` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from shiftlab.pipeline.errors import InputError

EXAMPLES = """examples:
  shiftlab reproduce profile=smoke
  shiftlab run env=hopper seed=1 ridge=1e-3
  shiftlab run -m env=cartpole gamma=0.9,0.99 seed=0,1
"""


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    # argparse would not let flags stand between overrides.
    options, rest = parser.parse_known_args(arguments)
    if rest and ("overrides" not in options or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        options.overrides += rest
    try:
        return int(options.handler(options) or 0)
    except (InputError, OSError) as error:
        print(f"shiftlab: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("shiftlab: interrupted; the same command carries on from the store", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shiftlab",
        description="Off-policy evaluation with frozen features under distribution shift.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    reproduce = command("reproduce", "run the profile's tasks and seeds on all cores, then the report")
    run = command("run", "run one job, or a sweep with -m, then the report")
    run.add_argument("-m", "--multirun", action="store_true", help="sweep over values written a,b")
    for each in (reproduce, run):
        _add_overrides(each)
        each.add_argument(
            "--show-config", action="store_true", help="print the first job's settings and stop"
        )
        each.set_defaults(handler=_run, multirun=each is reproduce)

    report = command("report", "write the report again, from finished or partial runs")
    report.add_argument("runs", nargs="+", type=Path, metavar="DIR")
    report.add_argument(
        "--out", type=Path, metavar="DIR", help="default: the run, or a new folder for several"
    )
    report.set_defaults(handler=_report)

    export = command("export", "write one job's target as an SB3 zip")
    export.add_argument("what", choices=["policy"])
    export.add_argument("--to", type=Path, required=True, metavar="PATH")
    _add_overrides(export)
    export.set_defaults(handler=_export)
    return parser


def _add_overrides(command: argparse.ArgumentParser) -> None:
    command.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="Hydra overrides")
    command.add_argument(
        "--config-dir", type=Path, metavar="DIR", help="your own env/, features/, estimators/ and profile/"
    )


def _run(options: argparse.Namespace) -> int:
    from shiftlab.pipeline.config import Sweep

    sweep = Sweep.compose(
        options.overrides, options.config_dir, options.multirun, options.command == "reproduce"
    )
    if options.show_config:
        print(sweep.show(), end="")
        return 0
    from shiftlab.pipeline.runs import run

    return run(sweep.jobs, sweep.launch)


def _report(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.publish import report_again

    report_again(options.runs, options.out)


def _export(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.config import Sweep
    from shiftlab.pipeline.export import export

    export(
        options.what, Sweep.compose(options.overrides, options.config_dir, multirun=False).jobs[0], options.to
    )
