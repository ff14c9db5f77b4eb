"""Tasks whose observations or actions are not plain vectors."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import DQN
from support import TINY, error_line, run_tiny, shiftlab

from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.saved import load_agent
from shiftlab.pipeline.simulators.task import Task
from shiftlab.pipeline.store.formats import load_arrays

FEW = ["features=last_layer", "estimators=lstd", "mixtures=[{target:1,random:1}]"]


class Dials(gym.Env):
    """Pays 1 for setting the dials as they are shown."""

    def __init__(self, observations=None, parts=True):
        # Not in the order of the keys.
        entries = [("shown", spaces.MultiDiscrete([2, 3])), ("noise", spaces.Box(-1, 1, (2, 1)))]
        self.observation_space = observations or spaces.Dict(entries)
        self.action_space = spaces.MultiDiscrete([2, 3]) if parts else spaces.Discrete(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.integers([2, 3])
        return {"shown": self.shown, "noise": self.np_random.uniform(-1, 1, (2, 1)).astype(np.float32)}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        pay = float(np.array_equal(action if np.ndim(action) else divmod(action, 3), self.shown))
        return self.reset()[0], pay, False, False, {}


@pytest.fixture(autouse=True)
def registered():
    gym.register("Dials-v0", Dials, max_episode_steps=20)
    yield
    del gym.registry["Dials-v0"]


def stored(pattern):
    return next(Path("store").glob(pattern))


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Taxi-v4"])
def test_true_values_solve_the_tables_bellman_equation(name):
    run_tiny(*FEW, f"env.id={name}", "truth.episodes=20", "truth.repeats=20")
    table = gym.make(name).unwrapped.P
    taken = load_agent(stored("pick/*/target.safetensors"))(np.arange(len(table))[:, None])
    moves, rewards = np.zeros((len(table),) * 2), np.zeros(len(table))
    for state, action in enumerate(taken):
        for chance, following, reward, ends in table[state][action]:
            moves[state, following] += chance * (not ends)
            rewards[state] += chance * reward
    exact = np.linalg.solve(np.eye(len(table)) - 0.9 * moves, rewards)
    states = load_arrays(stored("truth/*/states.safetensors"))["observations"][..., 0].astype(int)
    truth = load_arrays(stored("truth/*/values.safetensors"))
    error = np.linalg.norm(truth["errors"]) / states.size
    assert truth["values"].mean() == pytest.approx(exact[states].mean(), abs=4 * error + 0.01)


def test_a_dict_and_several_choices_are_learned():
    fits = run_tiny(*FEW, "env.id=Dials-v0", "train.dqn.gamma=0", "train.dqn.gradient_steps=128")
    assert list(fits.true_value) == pytest.approx([10, 10], rel=1e-3)
    assert fits.rmse.min() < 0.5
    # The noise comes first, and (1, 2) is the last of six actions.
    assert load_agent(stored("pick/*/target.safetensors"))(np.array([[0.3, -0.3, 1, 2]])) == [5]


def test_the_exported_zip_takes_the_tasks_own_observations(capsys):
    settings = [*TINY, "env.id=Dials-v0", "--to", "model.zip"]
    assert shiftlab("export", "policy", *settings, "env.kwargs.parts=false") == 0
    model, agent = DQN.load("model.zip"), load_agent(stored("pick/*/target.safetensors"))
    for seed in range(20):
        seen = Dials().reset(seed=seed)[0]
        flat = np.concatenate([seen["noise"].ravel(), seen["shown"]])
        assert model.predict(seen, deterministic=True)[0] == agent(flat[None])
    Path("model.zip").unlink()
    assert "multi-discrete" in error_line(capsys, "export", "policy", *settings)


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (spaces.Box(0, 255, (8, 8, 3), np.uint8), "images"),
        (spaces.Dict(view=spaces.Box(0, 255, (8, 8), np.uint8)), "images"),
        (spaces.Discrete(3, start=-1), "count from 0"),
    ],
)
def test_what_cannot_be_flattened_is_refused(space, cause):
    with pytest.raises(InputError, match=f"Dials-v0: .*{cause}"):
        _ = Task("Dials-v0", {"observations": space}).facts
