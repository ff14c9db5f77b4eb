"""A frozen feature map, and its moments."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.utils import set_random_seed

from shiftlab.features.device import product_on
from shiftlab.features.fourier import Fourier
from shiftlab.features.learned import Learned
from shiftlab.features.networks import Agent
from shiftlab.offline import FeatureMap, Transitions, accumulate_folds
from shiftlab.offline.linear.accumulate import dimension_of
from shiftlab.pipeline.collectors.mixtures import Segment
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.policies.saved import load_agent
from shiftlab.pipeline.seeds import as_integer
from shiftlab.pipeline.store.artifacts import Artifact, Content
from shiftlab.pipeline.store.formats import Shards, load_arrays, load_fields, save_arrays, save_folds

FOURIER, PROBE = "fourier.safetensors", "probe.safetensors"
STORED: dict[str, type[Fourier | Learned]] = {FOURIER: Fourier, "learned.safetensors": Learned}
MOMENTS = "moments.safetensors"
PROBE_ROWS = 32

log = logging.getLogger(__name__)


def numbered(name: str, parts: Sequence[Content]) -> dict[str, Content]:
    return {f"{name}_{index}": part for index, part in enumerate(parts)}


@dataclass(frozen=True)
class Features:
    """One feature map of one job. Nothing is loaded until something has to be built."""

    job: Job
    name: str
    target: Content
    target_data: Sequence[Artifact]
    random_data: Sequence[Artifact]

    @cached_property
    def artifact(self) -> Artifact:
        """Fourier and learned maps are stored. Any other map is code, so only a sample of its output is."""
        config = self.job.config
        method = config.features[self.name]
        wanted = plugins.wanted(method, plugins.FEATURE_ARGUMENTS)
        settings = {
            **plugins.identity(method),
            "seed": config.seed,
            "gamma": config.gamma if "gamma" in wanted else None,
            "rows": config.feature_rows if {"data", "mixed_data"} & set(wanted) else None,
            "device": self.job.feature_device,
        }

        def build(folder: Path) -> None:
            for file, kind in STORED.items():
                if isinstance(self._made, kind):
                    return save_arrays(folder / file, vars(self._made))
            rows = self._data.head(PROBE_ROWS)
            dimension_of(self._made, rows)
            inputs = {"observations": rows.observations, "actions": rows.actions}
            # With the recipe inside, the digest changes with the code even where the probe does not.
            probe = {**inputs, "phi": self._made(*inputs.values())}
            return save_arrays(folder / PROBE, probe, recipe.ingredients)

        data = numbered("data", [*self.target_data, *self.random_data])
        recipe = self.job.recipe("features", 1, self.name, settings, {"target": self.target, **data})
        return self.job.get(recipe, build)

    @cached_property
    def policy(self) -> Agent:
        return load_agent(self.target.path).to(self.job.feature_device)

    @cached_property
    def map(self) -> FeatureMap:
        for file, kind in STORED.items():
            if file in self.artifact.files:
                return kind(**load_fields(self.artifact.path / file)).feature_map(self.policy.actions)
        probe = load_arrays(self.artifact.path / PROBE)
        phi = np.asarray(self._made(probe["observations"], probe["actions"]))
        scale = np.abs(probe["phi"].astype(float)).max()
        if phi.shape != probe["phi"].shape or np.abs(phi - probe["phi"].astype(float)).max() > 1e-4 * scale:
            raise ValueError(
                f"features.{self.name} no longer gives the features in {self.artifact.path}: it "
                "must depend only on its code and arguments, and draw its randomness from `seed`"
            )
        made: FeatureMap = self._made
        return made

    @property
    def bandwidth(self) -> float | None:
        stored = FOURIER in self.artifact.files
        return load_fields(self.artifact.path / FOURIER)["bandwidth"] if stored else None

    def moments(self, segment: Segment, data: Artifact) -> Artifact:
        def build(folder: Path) -> None:
            policy, product = self.job.remembering(self.target), product_on(self.job.feature_device)
            save_folds(folder / MOMENTS, accumulate_folds(Shards([data.path]), policy, self.map, product))

        return self.get("moments", segment.name, {"data": data}, build)

    def get(
        self,
        stage: str,
        what: str,
        inputs: Mapping[str, Content],
        build: Callable[[Path], None],
        settings: dict[str, Any] | None = None,
    ) -> Artifact:
        """An artifact that is made with this map."""
        inputs = {"features": self.artifact, "target": self.target, **inputs}
        settings = {"device": self.job.feature_device, **(settings or {})}
        return self.job.get(self.job.recipe(stage, 1, f"{self.name}-{what}", settings, inputs), build)

    @property
    def _data(self) -> Shards:
        return Shards([part.path for part in self.target_data])

    @cached_property
    def _made(self) -> Any:
        config, seed = self.job.config, as_integer(self.job.stream("features"))
        # A map that draws from the global generators is repeatable too.
        set_random_seed(seed)
        offered: dict[str, Callable[[], Any]] = {
            "data": lambda: self._data.head(config.feature_rows),
            "mixed_data": lambda: Transitions.concatenate(
                Shards([part.path for part in parts]).head(config.feature_rows)
                for parts in (self.target_data, self.random_data)
            ),
            "policy": lambda: self.policy,
            "actions": lambda: self.policy.actions,
            "gamma": lambda: config.gamma,
            "seed": lambda: seed,
        }
        return plugins.call(config.features[self.name], offered)
