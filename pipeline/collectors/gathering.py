"""The `Collector` interface: the one door through which any source gives its rows."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

from numpy.random import SeedSequence

from shiftlab.offline import Actor, Policy, Transitions
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.settings import Method
from shiftlab.pipeline.seeds import as_integer, substream
from shiftlab.pipeline.simulators.rollouts import collect
from shiftlab.pipeline.simulators.task import Task


def gather(
    method: Method,
    task: Task,
    policy: Callable[[], Actor],
    rows: int,
    draws: SeedSequence,
    starts: SeedSequence,
) -> Iterable[Transitions]:
    """`draws` seeds the actions, and `starts` the task."""
    calls = count()

    def drawing(actor: Actor, seed: SeedSequence) -> Actor:
        return actor.drawing(seed) if isinstance(actor, Policy) else actor

    def play(actor: Actor, rows: int) -> Transitions:
        seeds = [substream(each, "play", next(calls)) for each in (draws, starts)]
        return Transitions.concatenate(collect(task, drawing(actor, seeds[0]), rows, seeds[1]))

    offered: dict[str, Callable[[], Any]] = {
        "policy": policy,
        "actions": lambda: task.facts.actions,
        "play": lambda: play,
        "rows": lambda: rows,
        "seed": lambda: as_integer(draws),
    }
    made = plugins.call(method, offered)
    if isinstance(made, Transitions):
        return [Transitions.concatenate([made])]
    return collect(task, drawing(made, draws), rows, starts)
