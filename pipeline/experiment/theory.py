"""LSPE's errors on the hard instance and its cures."""

import logging
from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np

from shiftlab.offline.theory.instances import INSTANCES, predicted_error
from shiftlab.offline.theory.lspe import shift_constants
from shiftlab.pipeline.config.settings import Config
from shiftlab.pipeline.seeds import stream
from shiftlab.pipeline.store.artifacts import write_json
from shiftlab.pipeline.store.build import Recipe, Store
from shiftlab.reports.records import FORMAT, THEORY

log = logging.getLogger(__name__)


def theory(config: Config) -> Path:
    """A file with one row for each instance, against the horizon and then against N."""
    grid = config.theory

    def build(folder: Path) -> None:
        log.info("theory: %d trials of LSPE at each size", grid.trials)
        sizes = [(horizon, grid.samples) for horizon in grid.horizons]
        sizes += [(grid.horizon, samples) for samples in (grid.samples, *grid.sample_sizes)]
        rows = []
        for name, (horizon, samples) in product(INSTANCES, sorted(set(sizes))):
            instance = INSTANCES[name](grid.dimension, horizon)
            rng = np.random.default_rng(stream(config.seed, "theory", name, horizon, samples))
            constants = shift_constants(instance.moments(), instance.start)
            rows.append(
                {
                    "instance": name,
                    "dimension": grid.dimension,
                    "horizon": horizon,
                    "samples": samples,
                    "true_value": instance.value,
                    "rmse": instance.error(samples, grid.ridge, grid.trials, rng),
                    "predicted": predicted_error(grid.dimension, horizon, samples)
                    if name == "hard"
                    else None,
                    "first_constant": constants[0],
                    "later_constant": constants[-1] if horizon > 1 else None,
                    "constants_product": constants.prod(),
                }
            )
        write_json(folder / THEORY, {"format": FORMAT, "settings": settings, "rows": rows})

    settings = {**asdict(grid), "seed": config.seed}
    return Store(config.store).get(Recipe("theory", 1, "theory", settings, {}), build).path / THEORY
