"""`shiftlab theory`."""

import argparse

from shiftlab.pipeline.cli.arguments import Command, add_overrides
from shiftlab.pipeline.errors import InputError

THEORY_KEYS = ("theory", "seed", "profile", "store", "out")


def add(command: Command) -> None:
    theory = command(
        "theory", "run LSPE on the hard instance and its cures; out=RUN adds it to that run's report"
    )
    add_overrides(theory)
    theory.set_defaults(handler=_theory)


def _theory(options: argparse.Namespace) -> None:
    from shiftlab.pipeline.config.settings import key_of
    from shiftlab.pipeline.config.sweep import Sweep
    from shiftlab.pipeline.runs.report import report_theory

    for override in options.overrides:
        if (key := key_of(override)).partition(".")[0] not in THEORY_KEYS:
            raise InputError(
                f"{key}: has no effect on the theory; allowed: {', '.join(THEORY_KEYS)}, as in "
                "theory.samples=1e4"
            )
    report_theory(Sweep.compose(options.overrides, options.config_dir, multirun=False).jobs[0])
