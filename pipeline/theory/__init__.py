"""The results of `shiftlab theory NAME`. Each is its settings, and a `run` that measures it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from shiftlab.pipeline.config.settings import Place, Section, Whole, parse
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.folders import PAGE, Output, claim
from shiftlab.pipeline.progress import logging_to
from shiftlab.pipeline.runs.report import new_folder
from shiftlab.pipeline.seeds import stream
from shiftlab.pipeline.theory.blocks import Abstraction, Lock
from shiftlab.pipeline.theory.long_horizon import LongHorizon
from shiftlab.pipeline.theory.objectives import Objectives
from shiftlab.pipeline.theory.trees import HardTrees, LinearQ
from shiftlab.reports.theory.result import write_results

RESULTS: dict[str, Any] = {
    "long_horizon": LongHorizon,
    "hard_trees": HardTrees,
    "objectives": Objectives,
    "linear_q": LinearQ,
    "lock": Lock,
    "abstraction": Abstraction,
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shared(Section):
    seed: Whole = 0
    out: Place | None = None


def show(names: Sequence[str], values: Mapping[str, Any]) -> None:
    """Measure the results of these `names` and publish their page. `values` are by KEY or NAME.KEY."""
    if unknown := set(names) - {*RESULTS, "all"}:
        raise InputError(f"theory: no result {min(unknown)!r}; allowed: all, {', '.join(RESULTS)}")
    given: dict[str, dict[str, Any]] = {name: {} for name in ["", *(RESULTS if "all" in names else names)]}
    for key, value in values.items():
        name, _, own = key.rpartition(".")
        if name not in given or not (name or own in asdict(Shared())):
            keys = ", ".join(f"{each}.KEY" for each in given if each)
            raise InputError(f"{key}: has no effect on these results; allowed: seed, out, {keys}")
        given[name][own] = value
    shared = parse(Shared, given.pop(""))
    chosen = {name: parse(RESULTS[name], own, f"{name}.") for name, own in given.items()}
    folder, results = claim(shared.out or new_folder(), Output("results", PAGE), "out"), {}
    with logging_to("theory"):
        for name, each in chosen.items():
            log.info("measuring %s", name)
            with about(name):
                results[name] = each.run(np.random.default_rng(stream(shared.seed, "theory", name)))
    settings = {
        name: ", ".join(f"{key}={value}" for key, value in (asdict(each) | {"seed": shared.seed}).items())
        for name, each in chosen.items()
    }
    with folder.drafting() as draft:
        print(write_results(results, settings, draft))
    print(f"\nReport: {folder.path / 'index.html'}")
