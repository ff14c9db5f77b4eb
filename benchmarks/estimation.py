"""Features, moments and FQI, beside plain NumPy."""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
from scipy import linalg

from benchmarks.evaluation import problem
from benchmarks.timing import Bench, seconds
from shiftlab.features.last_layer import last_layer
from shiftlab.features.networks import Agent, Network
from shiftlab.offline import Discrete, Transitions, accumulate, fqi
from shiftlab.pipeline.collectors.mixtures import plan
from shiftlab.pipeline.policies.saved import load_agent
from shiftlab.pipeline.store.formats import Shards

SAMPLES = 1_000_000
TIMED_ROUNDS = 3
OTHERS = ["random:0.5", "random:1", "random:2", *(f"weaker_{rank}:1" for rank in range(1, 5))]
CHAPTER_MIXTURES = "mixtures=[{target:1}," + ",".join(f"{{target:1,{other}}}" for other in OTHERS) + "]"


def _hidden(network: Network, values: np.ndarray) -> np.ndarray:
    for weight, bias in network.layers[:-1]:
        values = np.maximum(values @ weight.numpy().T + bias.numpy(), 0)
    return values


def plain_features(agent: Agent, data: Transitions) -> tuple[np.ndarray, np.ndarray]:
    """φ and φ′ in float64, for actions in [−1, 1] or discrete ones."""
    weight, bias = (tensor.numpy() for tensor in agent.actor.layers[-1])
    following = _hidden(agent.actor, data.next_observations)
    outputs, rows = following @ weight.T + bias, np.arange(len(data))
    if isinstance(agent.actions, Discrete):
        phi = np.zeros((2, len(data), agent.actions.count, following.shape[1] + 1))
        for block, hidden, actions in zip(
            phi,
            (_hidden(agent.actor, data.observations), following),
            (data.actions, outputs.argmax(1)),
            strict=True,
        ):
            block[rows, actions, :-1], block[rows, actions, -1] = hidden, 1
    else:
        phi = np.ones((2, len(data), following.shape[1] + 1))
        phi[0, :, :-1] = _hidden(agent.critics[0], np.hstack([data.observations, data.actions]))
        phi[1, :, :-1] = _hidden(agent.critics[0], np.hstack([data.next_observations, np.tanh(outputs)]))
    phi[1, data.terminated] = 0
    return phi[0].reshape(len(data), -1), phi[1].reshape(len(data), -1)


def plain_moments(agent: Agent, data: Transitions) -> list[np.ndarray]:
    totals = [0] * 6
    for chunk in data.chunks(4096):
        phi, phi_next = plain_features(agent, chunk)
        squares = phi.T @ phi, phi.T @ phi_next, phi_next.T @ phi_next
        sums = *squares, phi.T @ chunk.rewards, phi_next.T @ chunk.rewards, phi.sum(axis=0)
        totals = [total + part for total, part in zip(totals, sums, strict=True)]
    return totals


def moments(bench: Bench) -> None:
    for env in ("hopper", "halfcheetah", "cartpole", "mountaincar"):
        _compare_moments(bench, env)


def _compare_moments(bench: Bench, env: str) -> None:
    experiment = bench.experiment(f"env={env}")
    agent, data = problem(experiment, "target+1x_random")
    features = last_layer(agent)
    ours, plain = accumulate([data], agent, features), plain_moments(agent, data)
    assert np.linalg.norm(ours.phi_next - plain[1]) < 1e-3 * np.linalg.norm(plain[1])
    silent = np.mean(np.diag(ours.phi_phi) == 0)
    contenders = {
        "ours": lambda: len(data) / seconds(lambda: accumulate([data], agent, features)),
        "NumPy": lambda: len(data) / seconds(lambda: plain_moments(agent, data)),
    }
    work = f"Features and moments, {experiment.job.task.id}, d = {ours.dimension} ({silent:.0%} dead)"
    bench.compare(work, "rows/s", contenders)


def curves(bench: Bench) -> None:
    """The quick profile's rows are repeated up to N, as the time does not depend on their values."""
    experiment = bench.experiment("env=hopper", CHAPTER_MIXTURES)
    config, agent = experiment.job.config, load_agent(experiment.policy("target").path)
    copies, features = SAMPLES // config.samples, last_layer(agent)
    sources = {segment: list(Shards([rows.path])) * copies for segment, rows in experiment.data.items()}

    def all_curves() -> None:
        sums = {segment: accumulate(shards, agent, features) for segment, shards in sources.items()}
        for parts in experiment.segments.values():
            mixture = reduce(add, (sums[part] for part in parts))
            for ridge in config.ridge:
                fqi(mixture, config.gamma, ridge, config.rounds)

    data = Transitions.concatenate(sources[experiment.segments["target"][0]])
    phi, phi_next = np.empty((2, len(data), 257))
    covariance = np.zeros((257, 257))

    def in_memory() -> None:
        for start in range(0, len(data), 4096):
            rows = slice(start, start + 4096)
            phi[rows], phi_next[rows] = plain_features(agent, data[rows])
        np.matmul(phi.T, phi, out=covariance)

    def rounds() -> None:
        factor, theta = linalg.cho_factor(covariance / len(data) + 1e-3 * np.eye(257)), np.zeros(257)
        for _ in range(TIMED_ROUNDS):
            theta = linalg.cho_solve(
                factor, phi.T @ (data.rewards + config.gamma * (phi_next @ theta)) / len(data)
            )

    def pass_a_round() -> float:
        """Timed on N rows, and scaled to all rows, rounds and λ."""
        mixtures = plan(config.mixtures, SAMPLES).values()
        mixed = sum(part.stop - part.start for parts in mixtures for part in parts) / SAMPLES
        distinct = sum(len(shard) for shards in sources.values() for shard in shards) / SAMPLES
        setup = distinct * seconds(in_memory)
        return setup + mixed * len(config.ridge) * config.rounds * seconds(rounds) / TIMED_ROUNDS

    contenders = {"ours": lambda: 3600 / seconds(all_curves), "a pass a round": lambda: 3600 / pass_a_round()}
    replace(bench, repeats=min(bench.repeats, 2)).compare(
        "All 40 FQI curves of Hopper, N = 1,000,000", "an hour", contenders
    )
