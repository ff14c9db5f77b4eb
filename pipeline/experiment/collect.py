"""One segment of one policy's transitions."""

import logging
from pathlib import Path

import numpy as np

from shiftlab.pipeline.collectors.mixtures import Segment
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.simulators.rollouts import collect, noisy_policy, random_policy
from shiftlab.pipeline.store.artifacts import Artifact, Content, write_json
from shiftlab.pipeline.store.formats import save_transitions

log = logging.getLogger(__name__)


def transitions(job: Job, segment: Segment, policy: Content | None) -> Artifact:
    """Shards of rows, and the whole episodes' mean return. Without a policy, actions are random."""
    rows, limit = segment.stop - segment.start, job.task.facts.time_limit
    noise = vars(job.config.noisy) if segment.policy == "noisy" else {}

    def build(folder: Path) -> None:
        draws = job.stream("actions", segment.name)
        actor = job.actor(policy) if policy else random_policy(job.task, draws)
        if noise:
            actor = noisy_policy(job.task, actor, seed=draws, **noise)
        returns, done = [], 0
        for index, shard in enumerate(collect(job.task, actor, rows, job.stream("collect", segment.name))):
            save_transitions(folder / f"{index:05d}.safetensors", shard)
            whole = (np.bincount(shard.episodes, shard.terminated) > 0) | (
                np.bincount(shard.episodes) == limit
            )
            returns += np.bincount(shard.episodes, shard.rewards)[whole].tolist()
            if (done := done + len(shard)) < rows:
                log.info("collect: %s, row %s of %s", segment.policy, f"{done:,}", f"{rows:,}")
        write_json(folder / "episodes.json", {"mean_return": np.mean(returns) if returns else None})

    settings = {**job.simulation, **vars(segment), **noise, "time_limit": limit}
    inputs = {"policy": policy} if policy else {}
    return job.get(job.recipe("collect", 1, segment.name, settings, inputs), build)
