"""What every policy, estimator, feature map and collector must do. A breach raises `AssertionError`.

A method is given by its YAML file's name, with the user's `config_dir`, or as `file.py:name`.
"""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from shiftlab.offline import Box, Discrete, Policy, Problem, Transitions
from shiftlab.offline.policies import Deterministic
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.collectors.gathering import gather
from shiftlab.pipeline.config.methods import named
from shiftlab.pipeline.evaluate.methods import Given, Methods
from shiftlab.pipeline.seeds import stream
from shiftlab.pipeline.simulators.task import Task

GAMMA, EPISODES, STEPS = 0.5, 400, 10


def check_policy(policy: Policy, observations: Array) -> None:
    """It acts in its space, spares its input, and draws only from the generator that it is given."""
    before = observations.copy()
    first, again, other = (policy(observations, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert_array_equal(observations, before, "it changes its observations")
    assert_equal(len(first), len(observations), "it must give one action for each observation")
    assert_array_equal(policy.actions.conform(first), first, "its actions do not fit its space")
    assert_array_equal(again, first, "the same generator gives other actions")
    if not policy.samples:
        assert_array_equal(other, first, "it samples, and does not say so")
    if (logs := policy.log_probabilities(observations, first)) is not None:
        assert_equal(bool((logs > -np.inf).all()), True, "it takes actions to which it gives no chance")


def check_estimator(estimator: Given, config_dir: str | Path = ".", tolerance: float = 0.1) -> None:
    """On easy logs with either kind of action it is right, repeats itself, and spares the rows."""

    def features(observations: Array, actions: Array) -> Array:
        return np.column_stack([np.ones(len(actions)), observations, actions])

    for problem in (_problem(discrete=True), _problem(discrete=False)):
        before = deepcopy(vars(problem.data))
        runs = [Methods.only([estimator], features, [Path(config_dir)]).fit(problem) for _ in range(2)]
        first, again = (
            [fit.values for sweep in fits for fit in sweep if fit.selected]
            for (fits,) in map(dict.values, runs)
        )
        assert_equal(vars(problem.data), before, "it changes the rows")
        assert_equal(np.shape(first), (1, len(problem.states)), "it must give one value for each state")
        assert_array_equal(again, first, "the same seed gives other values")
        truth = 1 / (1 - GAMMA) + problem.states.mean()
        assert_allclose(np.mean(first), truth, tolerance, err_msg="its value is wrong")


def check_features(features: str, config_dir: str | Path = ".", problem: Problem | None = None) -> None:
    """It is finite, repeats itself, and takes each row alone. A `problem` replaces the built-in logs."""
    for each in [problem] if problem else [_problem(discrete=True), _problem(discrete=False)]:
        methods, rows = Methods.only([], features, [Path(config_dir)]), each.data
        first, again = (methods.feature_map(each, each.policies[0]) for _ in range(2))
        phi = np.asarray(first(rows.observations, rows.actions))
        assert_equal((phi.ndim, len(phi)), (2, len(rows)), "it must give one vector for each row")
        assert_equal(bool(np.isfinite(phi).all()), True, "its features are not finite")
        assert_array_equal(again(rows.observations, rows.actions), phi, "the same seed gives another map")
        some, close = first(rows.observations[:3], rows.actions[:3]), 1e-4 * np.abs(phi).max()
        assert_allclose(some, phi[:3], atol=close, err_msg="a row's features depend on the other rows")


def check_collector(collector: str, config_dir: str | Path = ".", rows: int = 300, **parameters: Any) -> None:
    """With either kind of action it gives the rows asked for, as whole steps, and repeats itself."""
    method = named("collectors", collector, [Path(config_dir)])
    method.parameters.update(parameters)
    for task in (Task("CartPole-v1"), Task("Pendulum-v1")):
        actions, seeds = task.facts.actions, (stream(0, "actions"), stream(0, "starts"))
        target = Deterministic(lambda seen: np.zeros(len(seen)), actions)
        first, again = (
            Transitions.concatenate(gather(method, task, _always(target), rows, *seeds)) for _ in range(2)
        )
        assert_equal(len(first), rows, "it must give the rows asked for")
        assert_equal(vars(again), vars(first), "the same seed gives other rows")
        assert_array_equal(actions.conform(first.actions), first.actions, "its actions do not fit the task")
        inner = ~first.starts[1:]
        assert_array_equal(
            first.next_observations[:-1][inner], first.observations[1:][inner], "its episodes skip steps"
        )


def _always(policy: Policy) -> Callable[[], Policy]:
    return lambda: policy


def _problem(discrete: bool) -> Problem:
    """States are ±1 at random, and a step pays s + a. The policy takes a = 1, as half of the episodes do."""
    rng, actions = np.random.default_rng(0), Discrete(2) if discrete else Box((0.0,), (1.0,))
    states = rng.choice(np.float32([-1, 1]), (EPISODES, STEPS + 1, 1))
    episodes = np.arange(len(states)).repeat(STEPS)
    taken = actions.conform(np.maximum(actions.sample(len(episodes), rng).ravel(), episodes % 2))
    seen, following = states[:, :-1].reshape(-1, 1), states[:, 1:].reshape(-1, 1)
    data = Transitions(seen, taken, seen.ravel() + taken.ravel(), following, episodes < 0, episodes)
    return Problem([data], [Deterministic(lambda each: np.ones(len(each)), actions)], GAMMA, states[:, 0])
