"""Returns against steps, over three seeds. These take hours, so all work is kept in the store."""

from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from benchmarks.timing import Bench, figure, row, spread
from benchmarks.training import ZOO, own_settings, stock
from shiftlab.offline import Policy
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.experiment.stages import Experiment
from shiftlab.pipeline.experiment.train import training_plan
from shiftlab.pipeline.simulators import rollouts
from shiftlab.pipeline.store.artifacts import Content, write_json

SEEDS = (0, 1, 2)
EPISODES = 10
GOALS = {"halfcheetah": 5000, "hopper": 1500}
STRIDE, MOST_STEPS = 20_000, 500_000
CURVES = {"halfcheetah": 40_000, "mountaincar": 120_000}
POINTS = 4


def mean_return(job: Job, policy: Policy) -> float:
    return rollouts.mean_return(job.task, policy, EPISODES, job.stream("bench returns"))


def _kept(job: Job, settings: dict, inputs: dict[str, Content], compute: Callable[[], object]):
    recipe = job.recipe("bench", 1, "", job.simulation | settings, inputs)
    return job.get(recipe, lambda folder: write_json(folder / "value.json", compute())).read_json(
        "value.json"
    )


def our_curve(experiment: Experiment) -> dict[int, float]:
    job, checkpoints = experiment.job, experiment.checkpoints

    def played(file: Content) -> float:
        return _kept(job, {}, {"policy": file}, lambda: mean_return(job, job.actor(file)))

    return {int(Path(name).stem): played(checkpoints.file(name)) for name in sorted(checkpoints.files)}


def stock_curve(experiment: Experiment, steps: list[int]) -> dict[int, float]:
    job, plan, returns = experiment.job, training_plan(experiment.job), []

    class Player(BaseCallback):
        def _on_step(self) -> bool:
            if self.num_timesteps in steps:
                returns.append(mean_return(job, lambda seen: self.model.predict(seen, deterministic=True)[0]))
            return True

    def learn() -> list[float]:
        stock(job.task, plan).learn(plan.algorithm.steps, Player())
        return returns

    return dict(zip(steps, _kept(job, {"plan": repr(plan), "steps": steps}, {}, learn), strict=True))


def _trained(bench: Bench, env: str, seed: int, steps: int, *overrides: str) -> Experiment:
    return bench.experiment(f"env={env}", f"seed={seed}", f"train.steps={steps}", *overrides)


def equivalence(bench: Bench) -> None:
    """Ours and stock SB3 at the same settings: each seed's mean return over each quarter of the run."""
    for env, steps in CURVES.items():
        runs = [_trained(bench, env, seed, steps, "train.keep_state=true") for seed in SEEDS]
        ours = [our_curve(run) for run in runs]
        stocks = [stock_curve(run, list(ours[0])) for run in runs]
        for end in range(steps // POINTS, steps + 1, steps // POINTS):
            window = [step for step in ours[0] if end - steps // POINTS < step <= end]
            cells = [
                ", ".join(f"{np.mean([curve[step] for step in window]):,.0f}" for curve in curves)
                for curves in (ours, stocks)
            ]
            row(
                f"Return by seed, {runs[0].job.task.id}, up to step {end:,}", cells[0], f"SB3: {cells[1]}", ""
            )


def steps_to_goal(bench: Bench, env: str, most: int, *overrides: str) -> list[float]:
    """Each seed's first checkpoint at the goal. Training stops once their median is known."""
    reached = dict.fromkeys(SEEDS, np.inf)
    for steps in range(STRIDE, most + 1, STRIDE):
        for seed in [seed for seed in SEEDS if reached[seed] == np.inf]:
            curve = our_curve(_trained(bench, env, seed, steps, "train.keep_state=true", *overrides))
            reached[seed] = min((step for step in curve if curve[step] >= GOALS[env]), default=np.inf)
        if median(reached.values()) < np.inf:
            break
    return list(reached.values())


def time_to_return(bench: Bench) -> None:
    """Steps needed × seconds a step. Our trainer finds the steps that RL Zoo's settings need, too.

    Those stop at about our number of steps, and if they need more, the ratio is a lower bound.
    """
    for env, goal in GOALS.items():
        ours = steps_to_goal(bench, env, MOST_STEPS)
        most = STRIDE * round(min(median(ours), MOST_STEPS) / STRIDE)
        theirs = steps_to_goal(bench, env, most, *ZOO)
        needed, rates = [median(ours), min(median(theirs), most)], own_settings(bench, env).values()
        times = needed / np.array([[rate() for rate in rates] for _ in range(bench.repeats)])
        mine, other = (
            f"{figure(seconds)} s (steps: {'; '.join(map(figure, steps)).replace('inf', 'more')})"
            for seconds, steps in zip(np.median(times, axis=0), (ours, theirs), strict=True)
        )
        bound, ratios = "over " * (median(theirs) > most), (times[:, 1] / times[:, 0]).tolist()
        row(
            f"TD3 to a return of {goal:,}, {env}",
            mine,
            f"SB3, RL Zoo's: {bound}{other}",
            bound + spread(ratios, "×"),
        )
