"""What decides how far random data multiplies LSTD's error. docs/amplification.md has the method.

All work is kept in .amplification/. Delete it when the shipped targets or the settings here change.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.cache import kept
from benchmarks.training import changed
from shiftlab.features.last_layer import last_layer
from shiftlab.features.networks import Agent, Network
from shiftlab.offline import Actor, FeatureMap, Moments, Transitions, accumulate, diagnose, lstd
from shiftlab.offline.fits import rmse
from shiftlab.offline.policies import Noisy, Uniform
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.config.sweep import Sweep
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.experiment.train import checkpoints, training_plan
from shiftlab.pipeline.policies.saved import load_agent, save_agent
from shiftlab.pipeline.simulators.rollouts import collect
from shiftlab.pipeline.simulators.values import Rollouts, Visited
from shiftlab.pipeline.store.artifacts import write_json
from shiftlab.pipeline.store.formats import load_arrays, load_transitions, save_arrays, save_transitions
from shiftlab.pipeline.targets import ABOUT, SHIPPED
from shiftlab.pipeline.threads import use_one_thread
from shiftlab.pipeline.training.td3 import FastTD3
from shiftlab.reports import records
from shiftlab.reports.render.drawing import COLOURS, STYLE
from shiftlab.reports.study import chapter
from shiftlab.reports.study.results import studies

STATE, DOCS = Path(".amplification"), Path("docs")
FALLING, TARGETS, SEEDS, STEPS = ("hopper", "walker2d"), (0, 1), (0, 1), (10_000, 15_000)
SAMPLES, EPISODES, TOLERANCE = 20_000, 20, 1e-3
REPLAY_RANDOM, REPLAY_EACH, UPDATES = 5000, 10_000, 10_000
TRAINING = ("device=cpu", "train.precision=float32", "train.td3.learning_rate=5e-4", "train.keep_state=true")

PREDICTORS = ["bias", "residual", "min_singular_value", "spectral_radius", "saturated", "dead", "collinear"]
PAIR = ["kind", "env", "target", "steps", "seed", "penalty"]
KINDS = {"shipped": ("*", 130), "refitted": ("s", 30), "trained": ("o", 22)}


@cache
def job(env: str, seed: int = 0, *overrides: str) -> Job:
    settings = [f"env={env}", f"seed={seed}", f"store={STATE / 'store'}", *TRAINING, *overrides]
    return Job(Sweep.compose(settings, None, multirun=False).jobs[0])


def rows(env: str, name: str, policy: Actor, count: int) -> Transitions:
    def play() -> Transitions:
        return Transitions.concatenate(
            collect(job(env).task, policy, count, job(env).stream("collect", name))
        )

    return kept(STATE / f"{env}/{name}.rows", play, save_transitions, load_transitions)


def random_rows(env: str, name: str, count: int) -> Transitions:
    return rows(
        env, name, Uniform(job(env).task.facts.actions).drawing(job(env).stream("actions", name)), count
    )


def truth(env: str, name: str, policy: Agent) -> Visited:
    config = job(env).config
    rollouts = Rollouts(job(env).task, EPISODES, job(env).stream("truth"), config.gamma, TOLERANCE)
    arrays = kept(
        STATE / f"{env}/{name}.truth",
        lambda: vars(rollouts.states(policy, config.truth.window)[2]),
        save_arrays,
        load_arrays,
    )
    return Visited(**arrays)


def shipped(env: str, number: int) -> Agent:
    return load_agent(SHIPPED / env / str(number) / "target.safetensors")


def n_steps_of(env: str, number: int) -> int:
    given = re.search(r"n_steps=(\d+)", (SHIPPED / env / str(number) / ABOUT).read_text())
    return int(given[1]) if given else 1


def replay(env: str, number: int) -> Transitions:
    """A stand-in for a shipped target's replay buffer. It shares no row with the data that LSTD gets."""
    parts, sd = [random_rows(env, "warm-up", REPLAY_RANDOM)], job(env).config.train.td3.action_noise
    for file in sorted((SHIPPED / env / str(number)).glob("*.safetensors")):
        name = f"shipped-{number}-noisy-{file.stem}"
        policy = Noisy(load_agent(file), 0, sd).drawing(job(env).stream("actions", name))
        parts.append(rows(env, name, policy, REPLAY_EACH))
    return Transitions.concatenate(parts)


class FrozenActor(FastTD3):
    def _actor_step(self, observations: torch.Tensor, learning_rate: float) -> None:
        pass


def refitted(env: str, number: int, n_steps: int) -> Agent:
    """A shipped target whose critic has had more of TD3's updates, while its actor stood still."""
    agent, data, plan = shipped(env, number), replay(env, number), training_plan(job(env))
    simulator = job(env).task.make()
    arguments = changed(plan, n_steps=n_steps, buffer_size=len(data)).sb3_arguments(simulator)
    # Only the first critic is shipped.
    arguments["policy_kwargs"]["n_critics"] = 1
    model = FrozenActor("MlpPolicy", simulator, **arguments)
    weights = {}
    for lagged in ("", "_target"):
        weights |= agent.actor.weights(f"actor{lagged}.mu") | agent.critics[0].weights(f"critic{lagged}.qf0")
    model.policy.load_state_dict(weights)
    buffer, ends = model.replay_buffer, np.roll(data.starts, -1)
    for name in ("observations", "next_observations", "actions", "rewards"):
        getattr(buffer, name)[:, 0] = getattr(data, name)
    buffer.dones[:, 0], buffer.timeouts[:, 0], buffer.full = ends, ends & ~data.terminated, True
    model.train(UPDATES, plan.algorithm.batch_size)
    critic = Network.from_weights(model.policy.state_dict(), "critic.qf0", activation="ReLU")
    return replace(agent, critics=(critic,))


def trained(n_steps: int, penalty: float, seed: int, steps: int) -> Agent:
    """A Hopper run's last checkpoint. It carries on from the state of a shorter run."""
    settings = (
        f"train.td3.n_steps={n_steps}",
        f"train.td3.saturation_penalty={penalty}",
        f"train.steps={steps}",
    )
    made = checkpoints(job("hopper", seed, *settings))
    return load_agent(made.file(max(made.files)).path)


@dataclass(frozen=True)
class Case:
    """What LSTD is given. `played` names the policy's rollouts, which cases with one policy share."""

    env: str
    played: str
    agent: Agent
    features: FeatureMap
    random: Transitions

    @classmethod
    def of(cls, env: str, played: str, agent: Agent) -> Case:
        return cls(env, played, agent, last_layer(agent), random_rows(env, "random", 2 * SAMPLES))

    @property
    def own(self) -> Transitions:
        return rows(self.env, self.played, self.agent, SAMPLES)

    def moments(self, data: Transitions) -> Moments:
        return accumulate([data], self.agent, self.features)

    def projected(self, matrix: Array) -> Case:
        return replace(self, features=lambda states, actions: self.features(states, actions) @ matrix)


def without_dead_units(case: Case) -> Case:
    live = np.diag(case.moments(case.own).covariance) > 0
    return case.projected(np.eye(len(live))[:, live])


def whitened(case: Case, components: int | None = None) -> Case:
    variances, axes = np.linalg.eigh((case.moments(case.own) + case.moments(case.random)).covariance)
    largest = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1][:components]
    return case.projected(axes[:, largest] / np.sqrt(variances[largest]))


def unsaturated(case: Case) -> Case:
    return Case.of(case.env, f"{case.played}-unsaturated", replace(case.agent, output_limit=np.arctanh(0.95)))


def without_falls(case: Case) -> Case:
    return replace(case, random=case.random[~case.random.terminated])


CHANGES: dict[str, Callable[[Case], Case]] = {
    "no dead units": without_dead_units,
    "whitened": whitened,
    "64 components": partial(whitened, components=64),
    "actions within ±0.95": unsaturated,
    "no terminal rows": without_falls,
}


def measure(case: Case) -> dict[str, float]:
    config, agent, visited = job(case.env).config, case.agent, truth(case.env, case.played, case.agent)
    phi = case.features(visited.observations, agent(visited.observations)).astype(float)
    own = case.moments(case.own)
    mixed = own + case.moments(case.random)

    def error(moments: Moments) -> float:
        values = np.array([phi @ lstd(moments, config.gamma, ridge) for ridge in config.ridge])
        return float(rmse(values, visited.returns).min())

    def q(states: Array, actions: Array) -> Array:
        return agent.critics[0](agent.critic_inputs(states, actions))[:, 0].astype(float)

    data = case.random
    following = ~data.terminated * q(data.next_observations, agent(data.next_observations))
    residuals = data.rewards + config.gamma * following - q(data.observations, data.actions)
    diagnostics = diagnose(mixed, config.gamma, min(config.ridge), phi)
    variances = np.linalg.eigvalsh(own.covariance)
    return {
        "value": visited.returns.mean(),
        "own": error(own),
        "mixed": error(mixed),
        "bias": residuals.mean(),
        "residual": np.sqrt(np.mean(residuals**2)),
        "min_singular_value": diagnostics.min_singular_value,
        "spectral_radius": diagnostics.spectral_radius,
        "saturated": np.mean(np.abs(case.own.actions) > 0.99),
        "dead": np.mean(np.diag(own.covariance) == 0),
        "collinear": np.mean(variances < 1e-6 * variances[-1]),
    }


def measured(env: str, name: str, case: Callable[[], Case]) -> dict[str, Any]:
    found = kept(
        STATE / f"{env}/{name}.json",
        lambda: measure(case()),
        write_json,
        lambda file: json.loads(file.read_text()),
    )
    return {"env": env, **found, "amplification": found["mixed"] / found["own"]}


def measure_shipped(env: str, number: int, change: str = "none") -> dict[str, Any]:
    def case() -> Case:
        plain = Case.of(env, f"shipped-{number}", shipped(env, number))
        return plain if change == "none" else CHANGES[change](plain)

    labels = {"kind": "shipped", "target": number, "n_steps": n_steps_of(env, number), "change": change}
    return labels | measured(env, f"shipped-{number}-{change}", case)


def measure_refitted(env: str, number: int, n_steps: int) -> dict[str, Any]:
    name = f"refitted-{number}-{n_steps}"
    agent = kept(
        STATE / f"{env}/{name}.agent", partial(refitted, env, number, n_steps), save_agent, load_agent
    )
    labels = {"kind": "refitted", "target": number, "n_steps": n_steps}
    return labels | measured(env, name, partial(Case.of, env, f"shipped-{number}", agent))


def measure_trained(steps: int, seed: int, penalty: float, n_steps: int) -> dict[str, Any]:
    name = f"trained-{n_steps}-{penalty}-{seed}-{steps}"
    agent = kept(
        STATE / f"hopper/{name}.agent",
        partial(trained, n_steps, penalty, seed, steps),
        save_agent,
        load_agent,
    )
    labels = {"kind": "trained", "steps": steps, "seed": seed, "penalty": penalty, "n_steps": n_steps}
    return labels | measured("hopper", name, partial(Case.of, "hopper", name, agent))


def measurements() -> Iterator[dict[str, Any]]:
    for env, number in product((*FALLING, "halfcheetah", "ant"), TARGETS):
        yield measure_shipped(env, number)
    for env, number, change in product(FALLING, TARGETS, CHANGES):
        yield measure_shipped(env, number, change)
    for env, number in product(FALLING, TARGETS):
        for n_steps in (1, n_steps_of(env, number)):
            yield measure_refitted(env, number, n_steps)
    for settings in product(STEPS, SEEDS, (0, 0.01), (1, 3)):
        yield measure_trained(*settings)


def published() -> pd.DataFrame:
    """Each distinct target's errors at its best λ, as means over the seeds that share it."""
    (study,) = studies([records.read(each) for each in records.jobs_of(DOCS / "results")])
    targets = {
        (env, record.config["seed"]): outcome.about.target
        for env in study.envs
        for record, outcome in study.finished(env)
    }
    fits = study.fits.query("features == 'last_layer' and estimator in ['fqi', 'lstd']")
    fits = fits.assign(policy=[targets[key] for key in zip(fits.env, fits.seed, strict=True)])
    keys = ["estimator", "env", "policy"]
    errors = fits.pivot_table("rmse", [*keys, "ridge"], "dataset").groupby(keys).min()
    ratios = errors["target+2x_random"] / errors["target"]
    return ratios.groupby(keys[:2]).agg(["count", "median", "min", "max"])


def effect(targets: pd.DataFrame, setting: str) -> pd.DataFrame:
    """Ratios within pairs that differ only in `setting`: its higher value's figures over its lower one's."""
    others = [key for key in (*PAIR, "n_steps") if key != setting]
    pairs = targets.sort_values(setting).groupby(others, dropna=False)[["amplification", "mixed", "own"]]
    ratios = pairs.last() / pairs.first()
    summary = ratios.agg(["count", "median", "min", "max"]).T.assign(higher=(ratios > 1).sum())
    return summary.rename_axis(f"{setting}, {targets.kind.iloc[0]}")


@rc_context(STYLE)
def draw(targets: pd.DataFrame) -> None:
    figure = Figure((9, 4), layout="constrained")
    pairs, scatter = figure.subplots(1, 2, sharey=True, width_ratios=(2, 3))
    colours = dict(zip(sorted(set(targets.env)), COLOURS[2:], strict=False))
    for (kind, env, *_), pair in targets.query("kind != 'shipped'").groupby(PAIR, dropna=False):
        line = {"color": colours[env], "marker": KINDS[kind][0], "markersize": 5, "linewidth": 0.8}
        pairs.plot((pair.n_steps > 1) + 2 * (kind == "refitted"), pair.amplification, **line)
    pairs.set_xticks(range(4), ["1", "3", "1", "3 or 5"])
    pairs.set(title="Short Hopper runs              Refitted critics", xlabel="n_steps", xlim=(-0.4, 3.4))
    pairs.set(yscale="log", ylabel="RMSE with 2× random data / RMSE on D*")
    pairs.yaxis.set_major_formatter("{x:g}×")
    for (kind, env), group in targets.groupby(["kind", "env"]):
        (marker, size), faces = KINDS[kind], np.where(group.n_steps > 1, colours[env], "white")
        scatter.scatter(group.bias, group.amplification, size, faces, marker=marker, edgecolors=colours[env])
    scatter.set(title="Every target (hollow: one-step returns)")
    scatter.set(xlabel="The critic's mean one-step Bellman error on random rows")
    keys = [Line2D([], [], color=colour, label=chapter.TITLES[env]) for env, colour in colours.items()]
    keys += [Line2D([], [], color="grey", ls="", marker=KINDS[kind][0], label=kind) for kind in KINDS]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    figure.savefig(DOCS / "amplification.png", dpi=160)


def main() -> None:
    use_one_thread()
    found = pd.DataFrame(measurements())
    targets = found[~found.change.isin(CHANGES)]
    falling = targets[targets.env.isin(FALLING)]
    groups = {"all": falling, "short runs": falling.query("kind == 'trained'")}
    groups["experts"] = falling.query("kind != 'trained'")
    correlations = {
        name: group[PREDICTORS].corrwith(group.amplification, method="spearman")
        for name, group in groups.items()
    }
    runs, refits = groups["short runs"], targets.query("kind == 'refitted'")
    effects = effect(refits, "n_steps"), effect(runs, "n_steps"), effect(runs, "penalty")
    for table in (found, *effects, pd.DataFrame(correlations), published()):
        print(table.to_string(float_format="{:.4g}".format, na_rep=""), end="\n\n")
    draw(targets)


if __name__ == "__main__":
    main()
