"""One segment of one collector's transitions."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from shiftlab.offline import Transitions
from shiftlab.pipeline.collectors import players
from shiftlab.pipeline.collectors.gathering import gather
from shiftlab.pipeline.collectors.mixtures import Segment
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.settings import Method
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.store.artifacts import Artifact, Content, write_json
from shiftlab.pipeline.store.formats import save_transitions

PLAIN = Method(f"{players.__name__}:plain", {})

log = logging.getLogger(__name__)


def transitions(job: Job, segment: Segment, policy: Callable[[str], Content]) -> Artifact:
    """Shards of rows, and the whole episodes' mean return. Other sources are the job's own policies."""
    rows, limit = segment.stop - segment.start, job.task.facts.time_limit
    method = job.config.collectors.get(segment.policy, PLAIN)
    played = segment.policy if method is PLAIN else "target"
    inputs = {"policy": policy(played)} if plugins.wanted(method, ["policy"]) else {}

    def build(folder: Path) -> None:
        returns, done = [], 0
        for index, shard in enumerate(_gathered(job, segment, method, inputs.get("policy"))):
            save_transitions(folder / f"{index:05d}.safetensors", shard)
            fell, lengths = np.bincount(shard.episodes, shard.terminated) > 0, np.bincount(shard.episodes)
            returns += np.bincount(shard.episodes, shard.rewards)[fell | (lengths == limit)].tolist()
            if (done := done + len(shard)) < rows:
                log.info("collect: %s, row %s of %s", segment.policy, f"{done:,}", f"{rows:,}")
        if done != rows:
            raise ValueError(f"collectors.{segment.policy} gave {done:,} rows, and was asked for {rows:,}")
        write_json(folder / "episodes.json", {"mean_return": np.mean(returns) if returns else None})

    identity = plugins.identity(method)
    # The source's name, which is in the key already, is all there is to say of a shipped function.
    named = identity["code"] is None and identity["function"] in (segment.policy, "plain")
    settings = {**job.simulation, **vars(segment), "time_limit": limit}
    settings |= method.parameters if named else {"collector": identity}
    return job.get(job.recipe("collect", 1, segment.name, settings, inputs), build)


def _gathered(job: Job, segment: Segment, method: Method, policy: Any) -> Iterable[Transitions]:
    seeds = job.stream("actions", segment.name), job.stream("collect", segment.name)
    return gather(method, job.task, lambda: job.actor(policy), segment.stop - segment.start, *seeds)
