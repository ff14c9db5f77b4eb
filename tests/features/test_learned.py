"""Learned features on a block MDP whose observations are mostly noise."""

import numpy as np
import pytest
import torch

from shiftlab.features.learned import OBJECTIVES, learned
from shiftlab.offline import Box, Discrete, Transitions

LATENTS, NOISES = 3, 37
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(LATENTS + NOISES,) * 2))[0]


def block_mdp(actions, rows, seed):
    """A ring: one action steps on, and the other stays."""
    rng = np.random.default_rng(seed)
    latent, taken = rng.integers(LATENTS, size=rows), actions.sample(rows, rng)
    following = np.where(taken.reshape(rows) > 0, (latent + 1) % LATENTS, latent)

    def observe(states):
        return np.float32(
            np.hstack([np.eye(LATENTS)[states], rng.normal(size=(rows, NOISES)) / 2]) @ ROTATION
        )

    rewards = np.float32(latent == 0)
    return latent, Transitions(
        observe(latent), taken, rewards, observe(following), np.zeros(rows, bool), np.arange(rows)
    )


def fit(objective, actions, steps, seed=0):
    def policy(states):
        return np.ones(len(states), int) if isinstance(actions, Discrete) else np.ones((len(states), 1))

    data = block_mdp(actions, 20_000, 0)[1]
    return learned(data, policy, actions, 0.9, seed, objective, dimension=3, steps=steps).feature_map(actions)


def accuracy(features, actions):
    """Of a linear reading of the latent state from φ(s, π(s)), on fresh rows."""
    latent, data = block_mdp(actions, 4000, 1)
    phi = features(data.observations, np.ones_like(data.actions))
    weights = np.linalg.lstsq(phi[:2000], np.eye(LATENTS)[latent[:2000]])[0]
    return np.mean((phi[2000:] @ weights).argmax(axis=1) == latent[2000:])


@pytest.mark.parametrize("actions", [Discrete(2), Box((-1,), (1,))], ids=["discrete", "continuous"])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_each_objective_reveals_the_latent_state(objective, actions):
    trained, untrained = (accuracy(fit(objective, actions, steps), actions) for steps in (400, 0))
    assert untrained < 0.6
    assert trained > 0.85


def test_the_seed_alone_decides_the_features():
    actions = Discrete(2)
    data, before = block_mdp(actions, 5, 2)[1], torch.get_rng_state()
    first, again, other = (
        fit("contrastive", actions, 3, seed)(data.observations, data.actions) for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), before)
