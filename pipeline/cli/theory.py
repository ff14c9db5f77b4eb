"""`shiftlab theory`."""

import argparse

from shiftlab.pipeline.cli.arguments import Command, add_overrides
from shiftlab.pipeline.errors import InputError

THEORY_KEYS = ("theory", "seed", "profile", "store", "out")


def add(command: Command) -> None:
    theory = command(
        "theory",
        "run LSPE on the hard instance and its cures (out=RUN adds it to that run's report); or, by NAME, "
        "long_horizon, hard_trees, objectives, linear_q, lock, abstraction or all",
    )
    add_overrides(theory)
    theory.set_defaults(handler=_theory)


def _theory(options: argparse.Namespace) -> None:
    names = [word for word in options.overrides if "=" not in word and not word.startswith("~")]
    if names:
        _named(names, [word.partition("=") for word in options.overrides if word not in names])
    else:
        _amplification(options)


def _named(names: list[str], overrides: list[tuple[str, str, str]]) -> None:
    import yaml

    from shiftlab.pipeline.theory import show

    values = {}
    for key, _, text in overrides:
        try:
            values[key] = text if key == "out" else yaml.safe_load(text)
        except yaml.YAMLError:
            raise InputError(f"{key}: cannot read {text!r}; a list is written [a,b]") from None
    show(names, values)


def _amplification(options: argparse.Namespace) -> None:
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
