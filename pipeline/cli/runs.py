"""The commands that make and keep runs."""

import argparse
from pathlib import Path

from shiftlab.pipeline.cli.arguments import Command, add_overrides
from shiftlab.pipeline.errors import InputError


def add(command: Command) -> None:
    reproduce = command("reproduce", "run the profile's tasks and seeds on all cores, then the report")
    run = command("run", "run one job, or a sweep with -m, then the report")
    run.add_argument("-m", "--multirun", action="store_true", help="sweep over values written a,b")
    for each in (reproduce, run):
        add_overrides(each)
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

    pack = command("pack", "add runs' results to a small folder to share, which `report` reads")
    pack.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    pack.add_argument("--to", type=Path, required=True, metavar="DIR")
    pack.set_defaults(handler=_pack)

    export = command(
        "export", "write one job's policy (an SB3 zip), data (Minari) or targets (for targets=DIR)"
    )
    export.add_argument("what", choices=["policy", "data", "targets"])
    export.add_argument("--dataset", default="target", metavar="MIXTURE", help="which data (default: target)")
    export.add_argument("--to", type=Path, required=True, metavar="PATH")
    add_overrides(export)
    export.set_defaults(handler=_export)

    store = command("store", "list what a store holds, or prune it")
    store.add_argument("action", nargs="?", choices=["list", "prune"], default="list")
    store.add_argument(
        "stages", nargs="*", default=[], metavar="STAGE", help="prune these, besides what killed jobs left"
    )
    store.add_argument("--store", type=Path, default=Path("store"), metavar="DIR", help="default: store")
    store.add_argument("--each", action="store_true", help="list every artifact")
    store.add_argument("--resumable", action="store_true", help="prune resumable training too")
    store.set_defaults(handler=_store)


def _run(options: argparse.Namespace) -> int:
    from shiftlab.pipeline.config.sweep import Sweep

    sweep = Sweep.compose(
        options.overrides, options.config_dir, options.multirun, options.command == "reproduce"
    )
    if options.show_config:
        print(sweep.show(), end="")
        return 0
    from shiftlab.pipeline.runs.run import run

    return run(sweep.jobs, sweep.launch, options.command == "reproduce", sweep.here)


def _report(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.runs.report import report_again

    report_again(options.runs, options.out)


def _pack(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.runs.pack import pack

    pack(options.runs, options.to)


def _store(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.store.upkeep import list_store, prune_store

    if options.action == "prune":
        prune_store(options.store, options.stages, options.resumable)
    elif options.stages or options.resumable:
        raise InputError("store: stages and --resumable go with `shiftlab store prune`")
    else:
        list_store(options.store, options.each)


def _export(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.config.sweep import Sweep
    from shiftlab.pipeline.runs.export import export

    (config,) = Sweep.compose(options.overrides, options.config_dir, multirun=False).jobs
    export(config, options.what, options.to, options.dataset, options.overrides)
