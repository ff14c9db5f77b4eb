"""The `shiftlab` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from shiftlab.pipeline.errors import InputError

EXAMPLES = """examples:
  shiftlab reproduce profile=smoke
  shiftlab run env=hopper seed=1 ridge=1e-3
  shiftlab run -m env=cartpole gamma=0.9,0.99 seed=0,1
  shiftlab evaluate --policy model.zip --data logs.csv
"""
THEORY_KEYS = ("theory", "seed", "profile", "store", "out")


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

    pack = command("pack", "add runs' results to a small folder to share, which `report` reads")
    pack.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    pack.add_argument("--to", type=Path, required=True, metavar="DIR")
    pack.set_defaults(handler=_pack)

    _add_evaluate(command("evaluate", "estimate your own policies' values from your own logs"))

    export = command(
        "export", "write one job's policy (an SB3 zip), data (Minari) or targets (for targets=DIR)"
    )
    export.add_argument("what", choices=["policy", "data", "targets"])
    export.add_argument("--dataset", default="target", metavar="MIXTURE", help="which data (default: target)")
    export.add_argument("--to", type=Path, required=True, metavar="PATH")
    _add_overrides(export)
    export.set_defaults(handler=_export)

    theory = command(
        "theory", "run LSPE on the hard instance and its cures; out=RUN adds it to that run's report"
    )
    _add_overrides(theory)
    theory.set_defaults(handler=_theory)

    store = command("store", "list what a store holds, or prune it")
    store.add_argument("action", nargs="?", choices=["list", "prune"], default="list")
    store.add_argument(
        "stages", nargs="*", default=[], metavar="STAGE", help="prune these, besides what killed jobs left"
    )
    store.add_argument("--store", type=Path, default=Path("store"), metavar="DIR", help="default: store")
    store.add_argument("--each", action="store_true", help="list every artifact")
    store.add_argument("--resumable", action="store_true", help="prune resumable training too")
    store.set_defaults(handler=_store)
    return parser


def _add_evaluate(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--policy", action="append", required=True, metavar="ZIP", help="an SB3 zip; repeat to rank several")
    add(
        "--data",
        action="append",
        required=True,
        metavar="LOG",
        help="Minari, HDF5, npz, CSV or Parquet; repeatable",
    )
    add("--gamma", type=float, default=0.99, help="the discount (default: 0.99)")
    add(
        "--features",
        metavar="MAP",
        help="last_layer (the default, given a Q-network), fourier, or a learned map: "
        "inverse_dynamics, backward_prediction, contrastive, low_rank, bellman_complete",
    )
    add("--env", metavar="ID", help="a Gymnasium id: adds the true value and the error")
    add("--out", metavar="DIR", help="write a page with the λ sweep and the FQI curves")
    add("--json", action="store_true", help="print JSON")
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
    add(
        "--normalization",
        action="append",
        metavar="FILE",
        help="VecNormalize statistics, or none; once a policy",
    )
    command.set_defaults(handler=_evaluate)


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

    return run(sweep.jobs, sweep.launch, with_theory=options.command == "reproduce")


def _report(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.publish import report_again

    report_again(options.runs, options.out)


def _pack(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.pack import pack

    pack(options.runs, options.to)


def _theory(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.config import Sweep
    from shiftlab.pipeline.publish import report_theory
    from shiftlab.pipeline.settings import key_of

    for override in options.overrides:
        if (key := key_of(override)).partition(".")[0] not in THEORY_KEYS:
            raise InputError(
                f"{key}: has no effect on the theory; allowed: {', '.join(THEORY_KEYS)}, as in "
                "theory.samples=1e4"
            )
    report_theory(Sweep.compose(options.overrides, options.config_dir, multirun=False).jobs[0])


def _store(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.upkeep import list_store, prune_store

    if options.action == "prune":
        prune_store(options.store, options.stages, options.resumable)
    elif options.stages or options.resumable:
        raise InputError("store: stages and --resumable go with `shiftlab store prune`")
    else:
        list_store(options.store, options.each)


def _export(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.config import Sweep
    from shiftlab.pipeline.export import export

    (config,) = Sweep.compose(options.overrides, options.config_dir, multirun=False).jobs
    export(config, options.what, options.to, options.dataset, options.overrides)


def _evaluate(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.evaluate import evaluate

    if wrong := [each for each in options.column if "=" not in each]:
        raise InputError(f"--column: must be ROLE=NAMES, as in obs='state_*'; got {wrong[0]!r}")
    same = ("gamma", "features", "env", "out", "episode_ends", "time_limit", "normalization")
    evaluation = evaluate(
        options.policy,
        options.data,
        columns=dict(each.split("=", 1) for each in options.column),
        **{name: getattr(options, name) for name in same},
    )
    print(json.dumps(evaluation.as_dict(), indent=1) if options.json else evaluation)
    if options.out:
        print(
            f"\nPage: {Path(options.out, 'index.html').absolute()}",
            file=sys.stderr if options.json else sys.stdout,
        )
