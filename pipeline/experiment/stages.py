"""One job, stage by stage: train → pick → truth, collect → moments → estimate."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from shiftlab.offline import reweighted
from shiftlab.pipeline import targets
from shiftlab.pipeline.collectors.mixtures import Segment, mixture_name, plan
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.settings import STAGES
from shiftlab.pipeline.experiment import assess, collect, estimate, floor, pick, train, truth
from shiftlab.pipeline.experiment.features import Features
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.store.artifacts import Artifact, Content
from shiftlab.pipeline.store.formats import load_arrays, load_notes
from shiftlab.reports.records import About, FitRecord, Gap, Outcome, Picked, WeakerEstimates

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
        outputs = ("checkpoints", "policies", "truths", "data", "fitters", "fits")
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
        names = [name for name in ["target", *self.job.config.weaker_names] if name in used]
        return {name: truth.true_values(self.job, name, self.policy(name)) for name in names}

    def rows(self, segment: Segment) -> Artifact:
        name = "target" if segment.policy == "noisy" else segment.policy
        return collect.transitions(self.job, segment, None if name == "random" else self.policy(name))

    @cached_property
    def data(self) -> dict[Segment, Artifact]:
        every = dict.fromkeys(segment for parts in self.segments.values() for segment in parts)
        return {segment: self.rows(segment) for segment in every}

    @cached_property
    def fitters(self) -> dict[str, estimate.Fitter]:
        return {name: self.fitter(name) for name in self.job.config.features}

    def fitter(self, name: str) -> estimate.Fitter:
        target_data = [self.data[segment] for segment in self.segments["target"]]
        random_data = []
        if plugins.wanted(self.job.config.features[name], ["mixed_data"]):
            mixed = plan([*self.job.config.mixtures, LEARNING_MIXTURE], self.job.config.samples)
            random_data = [
                self.rows(part) for part in mixed[mixture_name(LEARNING_MIXTURE)] if part.policy == "random"
            ]
        features = Features(self.job, name, self.policy("target"), target_data, random_data)
        mixtures = {each: self.segments[each] for each in map(mixture_name, self.job.config.mixtures)}
        used = dict.fromkeys(segment for parts in mixtures.values() for segment in parts)
        moments = {segment: features.moments(segment, self.data[segment]) for segment in used}
        datasets = {
            mixture: estimate.Dataset([self.data[part] for part in parts], [moments[part] for part in parts])
            for mixture, parts in mixtures.items()
        }
        return estimate.Fitter(features, datasets, self.truths["target"].file(truth.STATES))

    @cached_property
    def fits(self) -> list[FitRecord]:
        config = self.job.config
        found: list[FitRecord] = []
        fitters = {
            estimator: estimate.weighted(self.fitters, method)
            if plugins.load(method.function) is reweighted
            else self.fitters
            for estimator, method in config.estimators.items()
        }
        for features in self.fitters:
            for estimator, method in config.estimators.items():
                log.debug("estimate: %s on %s", estimator, features)
                for ridge in config.ridge if plugins.wanted(method, ["ridge"]) else [None]:
                    found += self._records(fitters[estimator][features], estimator, ridge)
        return found

    def _records(self, fitter: estimate.Fitter, estimator: str, ridge: float | None) -> Iterator[FitRecord]:
        built_in = plugins.load(self.job.config.estimators[estimator].function) in estimate.BUILT_IN
        assessments = fitter.assessments if built_in else {}
        file = estimate.fits(fitter, estimator, ridge, self.truths["target"]).path / estimate.FITS
        arrays, rows = load_arrays(file), load_notes(file)
        for dataset in fitter.datasets:
            row = {
                "features": fitter.features.name,
                "dataset": dataset,
                "estimator": estimator,
                "ridge": ridge,
            }
            row |= rows[dataset]
            if built_in and ridge is not None:
                found = assessments[dataset][ridge]
                row |= vars(found) | dict(
                    zip(("verdict", "reason"), found.verdict(rows[dataset]["status"]), strict=True)
                )
            yield FitRecord(row, arrays[f"curve:{dataset}"], arrays[f"predictions:{dataset}"])

    def _weaker_estimates(self) -> WeakerEstimates | None:
        """Each weaker policy's value from the mixture that holds its data, under the first feature map."""
        config = self.job.config
        if (method := config.estimators.get("reweighted")) is None:
            return None
        fitter = self.fitters.get("last_layer") or next(iter(self.fitters.values()))
        values = {
            name: assess.other_value(
                fitter.features, method, name, self.policy(name), dataset.rows, fitter.states
            )
            for name in config.weaker_names
            if (dataset := fitter.datasets.get(f"target+{name}"))
        }
        return WeakerEstimates(fitter.features.name, values, "reweighted")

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
            bandwidths={
                name: width for name, fitter in self.fitters.items() if (width := fitter.features.bandwidth)
            },
            floors={
                name: floor.floor(fitter.features, target, fitter.state_features)
                for name, fitter in self.fitters.items()
            },
            weaker_estimates=self._weaker_estimates(),
            gaps={
                name: Gap(**truth.gap(target, each)) for name, each in self.truths.items() if name != "target"
            },
        )
        values = load_arrays(target.path / truth.VALUES)
        return Outcome(about, self.fits, values["values"], values["errors"])
