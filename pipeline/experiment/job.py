"""One task and seed, and its way into the store."""

import logging
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from shiftlab.features.device import resolve_device
from shiftlab.features.networks import Agent
from shiftlab.offline import Actor
from shiftlab.offline.linear.acting import Remembering
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.provenance import watch_reads
from shiftlab.pipeline.config.settings import Config
from shiftlab.pipeline.policies.saved import load_agent
from shiftlab.pipeline.seeds import stream
from shiftlab.pipeline.simulators.task import Task
from shiftlab.pipeline.store.artifacts import Artifact, Content
from shiftlab.pipeline.store.build import Recipe, Store

log = logging.getLogger(__name__)

QUIET_SECONDS = 2


class Job:
    def __init__(self, config: Config, building: bool = True) -> None:
        self.config = config
        self.store = Store(config.store, building)
        self.task = Task(config.env.id, config.env.kwargs, config.env.max_steps)
        if not self.task.stock:
            watch_reads()
        self.rollout_device = resolve_device(config.device, large_batches=False)
        self.feature_device = resolve_device(config.device, large_batches=True)
        self._remembering: dict[Content, Actor] = {}

    def stream(self, *names: object) -> np.random.SeedSequence:
        return stream(self.config.seed, self.task.id, *names)

    @cached_property
    def simulation(self) -> dict[str, Any]:
        """The settings of every stage that runs the simulator."""
        return {"task": self.task.identity, "seed": self.config.seed, "device": self.rollout_device}

    @property
    def stock(self) -> bool:
        """Whether none of the user's code or files takes part."""
        config = self.config
        methods = [*config.features.values(), *config.estimators.values(), *config.collectors.values()]
        own = [self.task.identity.get(key) for key in ("code", "files", "model")]
        own += [config.env.checkpoint, isinstance(config.targets, Path)]
        return self.task.stock and not any([*own, *(plugins.identity(each)["code"] for each in methods)])

    def actor(self, policy: Content) -> Agent:
        return load_agent(policy.path).to(self.rollout_device)

    def remembering(self, policy: Content) -> Actor:
        """For passes over stored rows, which all maps and mixtures share. Only the latest one is kept."""
        if policy not in self._remembering:
            self._remembering = {policy: Remembering(load_agent(policy.path).to(self.feature_device))}
        return self._remembering[policy]

    def recipe(
        self, stage: str, version: int, what: str, settings: Mapping[str, Any], inputs: Mapping[str, Content]
    ) -> Recipe:
        label = "-".join(filter(None, [self.config.env.name, str(self.config.seed), what]))
        return Recipe(stage, version, label, settings, inputs)

    def get(self, recipe: Recipe, build: Callable[[Path], None]) -> Artifact:
        def timed(folder: Path) -> None:
            started = time.perf_counter()
            build(folder)
            seconds = time.perf_counter() - started
            level = logging.INFO if seconds > QUIET_SECONDS else logging.DEBUG
            log.log(level, "%s: built %s in %.1f s", recipe.stage, recipe.label, seconds)

        return self.store.get(recipe, timed)
