"""The commands that make and keep runs."""

import argparse
from pathlib import Path

from shiftlab.pipeline.cli.arguments import Command, add_completion, add_overrides
from shiftlab.pipeline.errors import InputError

INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


def add(command: Command) -> None:
    reproduce = command("reproduce", "run the profile's tasks and seeds on all cores, then the report")
    run = command("run", "run one job, or a sweep with -m, then the report")
    for each in (reproduce, run):
        add_overrides(each)
        _add_hydras_flags(each)
        each.set_defaults(handler=_run, multirun=each is reproduce, parser=each)
    run.add_argument("-m", "--multirun", action="store_true", help="sweep over values written a,b")

    report = command("report", "write a run's report again, or say what differs between several")
    report.add_argument("runs", nargs="+", type=Path, metavar="DIR")
    report.add_argument(
        "--out", type=Path, metavar="DIR", help="default: the run, or a new folder for several"
    )
    report.add_argument("--figures", action="store_true", help="write every setting's figures as PNG and PDF")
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
    export.add_argument("--config-name", "-cn", metavar="NAME", help="a main config of your own")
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


def _add_hydras_flags(parser: argparse.ArgumentParser) -> None:
    add, add_answer = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--config-name", "-cn", metavar="NAME", help="a main config of your own, in --config-dir")
    add_answer("--show-config", action="store_true", help="print the first job's checked settings and stop")
    add_answer("--cfg", "-c", choices=["job", "hydra", "all"], help="print the composed config and stop")
    add("--resolve", action="store_true", help="with --cfg or --help: resolve interpolations")
    add("--package", "-p", metavar="KEY", help="with --cfg: print only this part")
    add_answer("--info", "-i", nargs="?", const="all", choices=INFO, help="print how Hydra finds the config")
    add_answer("--hydra-help", action="store_true", help="list Hydra's own groups")
    # In place of argparse's own, as groups and keys depend on the other arguments.
    add("-h", "--help", action="store_true", help="list these flags, the groups and the keys")
    add_completion(parser)


def _run(options: argparse.Namespace) -> int:
    from shiftlab.pipeline.config.inspection import inspect
    from shiftlab.pipeline.config.sweep import Sweep

    if options.resolve and not (options.cfg or options.help):
        raise InputError("--resolve: goes with --cfg or --help")
    if options.package and not options.cfg:
        raise InputError("--package: goes with --cfg")
    given = {
        name: getattr(options, name) for name in ("cfg", "package", "info", "resolve", "help", "hydra_help")
    }
    flags = [
        f"--{name.replace('_', '-')}={value}".removesuffix("=True") for name, value in given.items() if value
    ]
    if options.help:
        print(options.parser.format_help())
    if flags:
        return inspect(flags, options.overrides, options.config_dir, options.config_name)
    reproduce = options.command == "reproduce"
    if not reproduce:
        _refuse_keys(options, ["reproduce", "theory"])
    sweep = Sweep.compose(
        options.overrides, options.config_dir, options.multirun, reproduce, options.config_name
    )
    if options.show_config:
        print(sweep.show(), end="")
        return 0
    from shiftlab.pipeline.runs.run import run

    return run(sweep, with_theory=reproduce)


def _refuse_keys(options: argparse.Namespace, sections: list[str]) -> None:
    from shiftlab.pipeline.config.settings import key_of

    for key in map(key_of, options.overrides):
        if key.replace("/", ".").partition(".")[0] in sections:
            raise InputError(f"{key}: has no effect on `shiftlab {options.command}`")


def _report(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.runs.report import report_again

    report_again(options.runs, options.out, options.figures)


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

    _refuse_keys(options, ["reproduce", "theory", "hydra"])
    sweep = Sweep.compose(options.overrides, options.config_dir, False, config_name=options.config_name)
    if sweep.multirun:
        raise InputError("export: takes one job, and this config is a sweep")
    export(sweep.jobs[0], options.what, options.to, options.dataset, options.overrides)
