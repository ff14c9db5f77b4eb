"""The collectors that replan from their own rows, on features that they fit anew each round."""

import numpy as np
from numpy.random import Generator

from shiftlab.features.fourier import Fourier, inputs_of
from shiftlab.features.learned import learned
from shiftlab.offline import FeatureMap, Transitions
from shiftlab.offline.exploration.flsvi import flsvi as optimistic
from shiftlab.offline.exploration.low_rank import lsvi_ucb
from shiftlab.offline.exploration.optimism import Play, explore
from shiftlab.offline.exploration.reward_free import exploring
from shiftlab.offline.policies import Noisy, Policy, Uniform
from shiftlab.offline.spaces import ActionSpace


def reward_free(
    play: Play,
    rows: int,
    actions: ActionSpace,
    seed: int,
    *,
    rounds: int,
    horizon: int,
    beta: float,
    dimension: int,
    bandwidth: float,
) -> Transitions:
    rng = np.random.default_rng(seed)

    def replan(data: Transitions) -> Policy:
        return exploring(data, _waves(data, actions, dimension, bandwidth, rng), actions, horizon, beta, rng)

    return explore(play, rows, rounds, actions, replan, rng)


def flsvi(
    play: Play,
    rows: int,
    actions: ActionSpace,
    seed: int,
    *,
    rounds: int,
    horizon: int,
    beta: float,
    dimension: int,
    bandwidth: float,
    oversampling: float,
) -> Transitions:
    rng = np.random.default_rng(seed)

    def replan(data: Transitions) -> Policy:
        features = _waves(data, actions, dimension, bandwidth, rng)
        return optimistic(data, features, actions, horizon, beta, oversampling, rng)

    return explore(play, rows, rounds, actions, replan, rng)


def low_rank(
    play: Play,
    rows: int,
    actions: ActionSpace,
    seed: int,
    *,
    rounds: int,
    horizon: int,
    beta: float,
    dimension: int,
    steps: int,
    epsilon: float,
) -> Transitions:
    """The uniform actions of the lecture's first step come as noise of size `epsilon` on every step."""
    rng, unused = np.random.default_rng(seed), Uniform(actions).drawing(seed)

    def replan(data: Transitions) -> Policy:
        fitted = learned(data, unused, actions, 0, int(rng.integers(2**32)), "low_rank", dimension, steps)
        return Noisy(
            lsvi_ucb(data, fitted.feature_map(actions), actions, horizon, beta, rng), epsilon, epsilon
        )

    return explore(play, rows, rounds, actions, replan, rng)


def _waves(
    data: Transitions, actions: ActionSpace, dimension: int, bandwidth: float, rng: Generator
) -> FeatureMap:
    inputs, dimension = inputs_of(data, actions, dimension)
    return Fourier.draw(inputs, dimension, bandwidth, int(rng.integers(2**32))).feature_map(actions)
