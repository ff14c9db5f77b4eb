"""What a run still has to build, and whether the disk can hold it."""

import shutil
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path

from shiftlab.pipeline import targets
from shiftlab.pipeline.config.settings import STAGES, Config
from shiftlab.pipeline.errors import InputError, NotStoredError
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.experiment.stages import Experiment
from shiftlab.pipeline.experiment.train import training_plan
from shiftlab.reports.render.text import size_text

STEPS, TRUTHS, ROWS = "training steps", "sets of true values", "rows"


def plan_budget(jobs: Sequence[Config]) -> str:
    """A line on what is left to simulate. A store whose disk cannot hold its rows is refused."""
    # Jobs of a sweep share whatever they have in common.
    parts = {
        (job.store, repr(job.env), job.seed, part[0]): part[1:] for job in jobs for part in _missing(job)
    }
    counts, sizes = Counter[str](), Counter[Path]()
    for (store, *_), (unit, count, size) in parts.items():
        counts[unit] += count
        sizes[store] += size
    for store, size in sizes.items():
        free = shutil.disk_usage(next(path for path in (store, *store.parents) if path.exists())).free
        if size > free:
            raise InputError(
                f"store: this run needs about {size_text(size)} in {store}, and its disk has "
                f"{size_text(free)} free; choose another store, lower samples, or see `shiftlab store`"
            )
    if not parts:
        return "the store holds all that has to be simulated"
    listed = ", ".join(f"{unit} {count:,}" for unit, count in counts.items())
    return f"to simulate: {listed}; about {size_text(sizes.total())}"


def _missing(config: Config) -> Iterator[tuple[Hashable, str, int, int]]:
    """What tells each piece of work from others, its unit, its amount, and its bytes."""
    job = Job(config, building=False)
    experiment, facts = Experiment(job), job.task.facts
    stages = STAGES[: STAGES.index(config.until) + 1]
    row = 4 * (facts.observation_size + (2 if facts.actions.discrete else facts.actions.size)) + 13
    if not (config.env.checkpoint or targets.chosen(config)) and _lacks(lambda: experiment.checkpoints):
        algorithm = training_plan(job).algorithm
        encoded = row + 4 * (facts.observations.inputs - facts.observation_size)
        yield config.train, STEPS, algorithm.steps, encoded * min(algorithm.steps, algorithm.buffer_size)
    if "truth" in stages and _lacks(lambda: experiment.truths):
        yield (config.train, config.truth, config.gamma), TRUTHS, 1, 0
    for segment in {each for parts in experiment.segments.values() for each in parts}:
        if "collect" in stages and _lacks(partial(experiment.rows, segment)):
            rows = segment.stop - segment.start
            yield (segment, config.train), ROWS, rows, rows * row


def _lacks(get: Callable[[], object]) -> bool:
    try:
        get()
    except NotStoredError:
        return True
    return False
