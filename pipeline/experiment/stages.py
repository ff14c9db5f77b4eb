"""One job, stage by stage: train → pick → truth, collect → moments → estimate."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from shiftlab.pipeline import targets
from shiftlab.pipeline.collectors.mixtures import Segment, mixture_name, plan
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.methods import estimator_of
from shiftlab.pipeline.config.settings import STAGES
from shiftlab.pipeline.experiment import collect, floor, pick, train, truth
from shiftlab.pipeline.experiment.estimate import Dataset
from shiftlab.pipeline.experiment.features import Features
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.store.artifacts import Artifact, Content
from shiftlab.pipeline.store.formats import load_arrays
from shiftlab.reports.records import About, FitRecord, Gap, Outcome, Picked, WeakerEstimates
from shiftlab.reports.study.results import NO_FEATURES

LEARNING_MIXTURE = {"target": 1.0, "random": 1.0}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Experiment:
    """Each property is a stage's output, built on first use unless the store has it."""

    job: Job

    def run(self) -> Outcome | None:
        """Every stage up to `until`, and the results if that includes the estimates."""
        if self.ready_made:
            log.info("using ready-made target %s; targets=train would train one", self.ready_made.name)
        elif self.job.config.targets == "shipped" and not self.job.config.env.checkpoint:
            log.info("no shipped target fits this task and pick.fractions, so it trains its own")
        outputs = ("checkpoints", "policies", "truths", "data", "moments", "fits")
        for stage, output in zip(STAGES, outputs, strict=False):
            log.debug("%s: starting", stage)
            getattr(self, output)
            if stage == self.job.config.until != "estimate":
                return None
        return self._outcome()

    @cached_property
    def ready_made(self) -> Path | None:
        return targets.chosen(self.job.config)

    @cached_property
    def checkpoints(self) -> Artifact:
        return pick.adopted(self.job, self.ready_made) if self.ready_made else train.checkpoints(self.job)

    @cached_property
    def policies(self) -> Artifact:
        return self.checkpoints if self.ready_made else pick.policies(self.job, self.checkpoints)

    def policy(self, name: str) -> Content:
        return self.policies.file(f"{name}.safetensors")

    @cached_property
    def segments(self) -> dict[str, list[Segment]]:
        return plan(self.job.config.mixtures, self.job.config.samples)

    @cached_property
    def truths(self) -> dict[str, Artifact]:
        used = {segment.policy for parts in self.segments.values() for segment in parts}
        config = self.job.config
        names = [name for name in ["target", *config.weaker_names] if name in used or config.every_policy]
        return {name: truth.true_values(self.job, name, self.policy(name)) for name in names}

    def rows(self, segment: Segment) -> Artifact:
        return collect.transitions(self.job, segment, self.policy)

    @cached_property
    def data(self) -> dict[Segment, Artifact]:
        every = dict.fromkeys(segment for parts in self.segments.values() for segment in parts)
        return {segment: self.rows(segment) for segment in every}

    @cached_property
    def features(self) -> dict[str, Features]:
        """No map is made unless an estimator takes one."""
        config, maps = self.job.config, {}
        linear = any(estimator_of(method).linear for method in config.estimators.values())
        target_data = [self.data[segment] for segment in self.segments["target"]]
        for name, method in config.features.items() if linear else ():
            random_data = []
            if plugins.wanted(method, ["mixed_data"]):
                mixed = plan([*config.mixtures, LEARNING_MIXTURE], config.samples)[
                    mixture_name(LEARNING_MIXTURE)
                ]
                random_data = [self.rows(part) for part in mixed if part.policy == "random"]
            maps[name] = Features(self.job, name, self.policy("target"), target_data, random_data)
        return maps

    @cached_property
    def moments(self) -> list[Artifact]:
        return [each.moments(*part) for each in self.features.values() for part in self.data.items()]

    def dataset(self, mixture: str, role: str) -> Dataset:
        rows = {part: self.data[part] for part in self.segments[mixture]}
        return Dataset(self.job, mixture, rows, role, self.policy(role), self.truths[role])

    @cached_property
    def fits(self) -> list[FitRecord]:
        return self._fits_of("target")

    def _fits_of(self, role: str) -> list[FitRecord]:
        config = self.job.config
        linear = [name for name, method in config.estimators.items() if estimator_of(method).linear]
        methods: list[tuple[str, Features | None]] = [
            (name, each) for each in self.features.values() for name in linear
        ]
        methods += [(name, None) for name in config.estimators if name not in linear]
        found = []
        for mixture in dict.fromkeys(map(mixture_name, config.mixtures)):
            dataset = self.dataset(mixture, role)
            log.debug("estimate: %s", dataset.name)
            found.append([fit for method in methods for fit in dataset.records(*method)])
        return [fit for same in zip(*found, strict=True) for fit in same]

    def _weaker_estimates(self) -> WeakerEstimates | None:
        """Each weaker policy's value from the mixture that holds its data, by the last estimator that
        does more than sum the target's moments.
        """
        config = self.job.config
        estimators = {name: estimator_of(method) for name, method in config.estimators.items()}
        if not (able := [name for name, each in estimators.items() if each.weights or not each.linear]):
            return None
        first = self.features.get("last_layer") or next(iter(self.features.values()), None)
        features = first if estimators[able[-1]].linear else None
        at_starts = partial(replace, truth=self.truths["target"], starts_only=True)
        values = {
            name: at_starts(self.dataset(f"target+{name}", name)).value(able[-1], features)
            for name in config.weaker_names
            if f"target+{name}" in self.segments
        }
        return WeakerEstimates(features.name if features else NO_FEATURES, values, able[-1])

    def _every_policy(self) -> list[dict[str, Any]]:
        sizes = {name: sum(each.stop - each.start for each in parts) for name, parts in self.segments.items()}
        return [
            {"policy": role, "rows": sizes[fit.row["dataset"]], **fit.row}
            for role in self.truths
            for fit in self._fits_of(role)
        ]

    def _outcome(self) -> Outcome:
        job, target = self.job, self.truths["target"]
        picked = self.policies.read_json(pick.PICKED)
        algorithm = "DQN" if job.task.facts.actions.discrete else "TD3"
        imported = job.config.env.checkpoint is not None
        steps = None if imported else train.training_plan(job).algorithm.steps
        about = About(
            algorithm="imported" if imported else algorithm,
            train_steps=self.policies.read_json(targets.ABOUT)["steps"] if self.ready_made else steps,
            target=self.policy("target").digest,
            shipped=bool(self.ready_made) and job.config.targets == "shipped",
            mean_return=self.data[self.segments["target"][0]].read_json("episodes.json")["mean_return"],
            picked={role: Picked(**each) for role, each in picked.items()},
            bandwidths={name: each.bandwidth for name, each in self.features.items() if each.bandwidth},
            floors={name: floor.floor(each, target) for name, each in self.features.items()},
            weaker_estimates=self._weaker_estimates(),
            every_policy=self._every_policy() if job.config.every_policy else [],
            gaps={
                name: Gap(**truth.gap(target, each)) for name, each in self.truths.items() if name != "target"
            },
        )
        values = load_arrays(target.path / truth.VALUES)
        return Outcome(about, self.fits, values["values"], values["errors"])
