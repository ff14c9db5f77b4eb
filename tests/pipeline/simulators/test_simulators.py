"""Batched rollouts against plain Gymnasium."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from support import random_agent

from shiftlab.offline import Transitions
from shiftlab.offline.policies import Uniform
from shiftlab.pipeline.seeds import stream
from shiftlab.pipeline.simulators import rollouts
from shiftlab.pipeline.simulators.classic import RULES, ClassicSimulator
from shiftlab.pipeline.simulators.locomotion import BODIES, LocomotionSimulator
from shiftlab.pipeline.simulators.quiet import quiet_mujoco
from shiftlab.pipeline.simulators.rollouts import collect, horizon, simulate
from shiftlab.pipeline.simulators.task import Task, UnstableSimulationError
from shiftlab.pipeline.simulators.values import Rollouts
from shiftlab.pipeline.simulators.vector import VectorSimulator
from shiftlab.pipeline.store.formats import load_transitions, save_transitions


class Walk(gym.Env):
    """Observes (its random length, its age), and earns its age plus `noise` times a coin of ±1."""

    observation_space = gym.spaces.Box(0, np.inf, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, lengths=(2, 30), noise=0.0):
        self.lengths, self.noise = lengths, noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([self.np_random.choice(self.lengths), 0], np.float32)
        return self.state.copy(), {}

    def step(self, action):
        reward = self.state[1] + self.noise * self.np_random.choice([-1, 1])
        self.state[1] += 1
        return self.state.copy(), float(reward), bool(self.state[1] == self.state[0]), False, {}


gym.register("Walk-v0", Walk, max_episode_steps=20)


def stand_still(observations):
    return np.zeros(len(observations), np.int64)


def test_mujocos_timers_and_warnings_are_changed_only_while_shiftlab_simulates():
    def timed(env):
        env.reset(seed=0)
        env.step(np.zeros(3))
        return env.unwrapped.data.timer[mujoco.mjtTimer.mjTIMER_STEP].duration > 0

    task = Task("Hopper-v5")
    with quiet_mujoco(timers=False):
        assert not timed(task.make())
    next(collect(task, Uniform(task.facts.actions).drawing(stream(0)), 5, stream(1)))
    assert timed(gym.make("Hopper-v5"))
    assert mujoco.get_mju_user_warning() is None


@pytest.mark.parametrize("name", BODIES)
def test_locomotion_equals_gymnasium_over_whole_episodes(name):
    task, lanes, seed = Task(name, BODIES[name].kwargs), np.arange(2), stream(0)
    simulator, policy = simulate(task, 2, seed), Uniform(task.facts.actions).drawing(stream(1))
    assert isinstance(simulator, LocomotionSimulator)
    envs = [task.make() for _ in lanes]
    first = [
        env.reset(seed=int(state))[0]
        for env, state in zip(envs, seed.generate_state(2, np.uint64), strict=True)
    ]
    np.testing.assert_array_equal(simulator.reset(lanes), np.float32(first))
    falls = resets = 0
    for _ in range(1010):
        # Past the bounds too, where the physics clamps what the cost does not.
        actions = 1.2 * policy(lanes)
        for lane, observation, reward, terminated in zip(lanes, *simulator.step(lanes, actions), strict=True):
            expected = envs[lane].step(actions[lane])
            np.testing.assert_array_equal(observation, np.float32(expected[0]))
            assert (reward, terminated) == (pytest.approx(expected[1], abs=1e-6), expected[2])
            if terminated or expected[3]:
                falls, resets = falls + terminated, resets + 1
                np.testing.assert_array_equal(
                    simulator.reset(lanes[[lane]])[0], np.float32(envs[lane].reset()[0])
                )
    assert resets >= 2
    assert (falls > 0) == (name != "HalfCheetah-v5")


@pytest.mark.parametrize("name", RULES)
def test_classic_tasks_equal_gymnasium_over_whole_episodes(name):
    task, rng = Task(name), np.random.default_rng(0)

    def policy(observations):
        """Mostly good: the cart runs off the track or drops the pole, and the car hits the wall and wins."""
        lean = observations @ ([0, 0, 1, 0.2] if name == "CartPole-v1" else [0, 1])
        return (task.facts.actions.size - 1) * ((lean > 0) ^ (rng.random(len(lean)) < 0.2))

    ours, theirs = simulate(task, 8, stream(0)), VectorSimulator(task, 8, stream(0))
    assert isinstance(ours, ClassicSimulator)
    lanes, ends = np.arange(8), 0
    np.testing.assert_array_equal(seen := ours.reset(lanes), theirs.reset(lanes))
    for _ in range(600):
        seen, _, ended = stepped = ours.step(lanes, actions := policy(seen))
        np.testing.assert_equal(stepped, theirs.step(lanes, actions))
        if ended.any():
            seen[ended], ends = ours.reset(lanes[ended]), ends + ended.sum()
            np.testing.assert_array_equal(seen[ended], theirs.reset(lanes[ended]))
    assert ends >= 8


def test_other_arguments_go_through_gymnasium():
    task = Task("Hopper-v5", {"healthy_reward": 100})
    assert (
        next(collect(task, Uniform(task.facts.actions).drawing(stream(0)), 5, stream(0))).rewards.min() > 90
    )


def test_an_unstable_simulation_is_an_error():
    simulator = simulate(Task("Hopper-v5"), 2, stream(0))
    simulator.reset(np.arange(2))
    simulator.qvel[1] = 1e30
    with pytest.raises(UnstableSimulationError):
        simulator.step(np.arange(2), np.zeros((2, 3)))


@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCar-v0", "HalfCheetah-v5", "Hopper-v5"])
def test_every_collected_row_obeys_the_dynamics(name, tmp_path):
    task = Task(name, max_steps=25)
    (data,) = collect(task, Uniform(task.facts.actions).drawing(stream(0)), 333, stream(1))
    save_transitions(tmp_path / "rows", data)
    data = load_transitions(tmp_path / "rows")
    assert len(data) == 333
    env = task.make(limited=False).unwrapped
    for row in range(len(data)):
        env.reset(seed=0)
        state = data.observations[row].astype(float)
        if name in BODIES:
            if name == "Hopper-v5" and np.abs(state).max() == 10:
                continue  # The observation has lost the true speed.
            env.set_state(np.append(0, state[: env.model.nq - 1]), state[env.model.nq - 1 :])
        else:
            env.state = state
        following, reward, terminated, *_ = env.step(data.actions[row])
        np.testing.assert_allclose(
            data.next_observations[row], following, atol=2e-3 if name in BODIES else 1e-6
        )
        assert (data.rewards[row], data.terminated[row]) == (pytest.approx(reward, abs=1e-4), terminated)
    within = ~data.starts[1:]
    np.testing.assert_array_equal(data.next_observations[:-1][within], data.observations[1:][within])
    assert not data.terminated[:-1][within].any()


@pytest.mark.parametrize("rows", [1, 19, 20, 21, 1000, 7001])
def test_episodes_are_whole_and_a_time_limit_is_not_termination(rows, monkeypatch):
    monkeypatch.setattr(rollouts, "SHARD_ROWS", 4000)
    shards = list(collect(Task("Walk-v0"), stand_still, rows, stream(0)))
    assert sum(map(len, shards)) == rows
    for shard in shards:
        np.testing.assert_array_equal(shard.next_observations - shard.observations, [[0, 1]] * len(shard))
        np.testing.assert_array_equal(shard.starts, shard.observations[:, 1] == 0)
        last = shard[np.append(shard.starts[1:], False)]
        np.testing.assert_array_equal(last.next_observations[:, 1], np.minimum(last.observations[:, 0], 20))
        np.testing.assert_array_equal(last.terminated, last.observations[:, 0] == 2)


def test_short_episodes_are_not_favoured():
    data = Transitions.concatenate(
        shard for seed in range(10) for shard in collect(Task("Walk-v0"), stand_still, 2000, stream(seed))
    )
    lengths = data.observations[data.starts, 0]
    assert (lengths == 2).mean() == pytest.approx(0.5, abs=3 * 0.5 / np.sqrt(len(lengths)))


def test_neighbouring_seeds_and_purposes_share_no_start_state():
    seeds = [stream(0, "a"), stream(1, "a"), stream(0, "b")]
    for name in ("CartPole-v1", "Hopper-v5"):
        starts = np.concatenate([simulate(Task(name), 8, seed).reset(np.arange(8)) for seed in seeds])
        assert len(np.unique(starts, axis=0)) == 24


def true_value(length, age, gamma):
    return sum(gamma**ahead * (age + ahead) for ahead in range(int(length - age)))


def test_true_values_carry_on_past_the_time_limit():
    starts, states, _ = Rollouts(Task("Walk-v0"), 200, stream(0), 0.9, 1e-4, repeats=5).states(
        stand_still, window=10
    )
    for each in (starts, states):
        np.testing.assert_allclose(
            each.values, [true_value(*state, 0.9) for state in each.observations], rtol=1e-6
        )
        assert not each.errors.any()
    assert not starts.observations[:, 1].any()
    lengths, ages = states.observations.T
    assert set(ages[lengths == 2]) == {0, 1}
    assert set(ages[lengths == 30]) == set(range(10))


def test_random_dynamics_are_averaged_and_their_noise_is_measured():
    task = Task("Walk-v0", {"lengths": (6,), "noise": 1.0})
    _, states, _ = Rollouts(task, 30, stream(0), 0.9, 1e-2, repeats=25).states(stand_still, window=3)
    ages = states.observations[:, 1]
    errors = np.sqrt((1 - 0.81 ** (6 - ages)) / 0.19 / 25)
    assert states.errors.mean() == pytest.approx(errors.mean(), rel=0.1)
    scores = (states.values - [true_value(6, age, 0.9) for age in ages]) / errors
    assert 0.6 < np.sqrt(np.mean(scores**2)) < 1.4


def test_policies_meet_the_same_start_states():
    task = Task("Hopper-v5")
    first, second = (
        Rollouts(task, 3, stream(0), 0.5, 0.1).starts(random_agent(task, seed)) for seed in (0, 5)
    )
    np.testing.assert_array_equal(first.observations, second.observations)
    assert (first.values != second.values).all()


@pytest.mark.parametrize(("gamma", "steps"), [(0.99, 917), (0.5, 14), (0, 1)])
def test_horizon(gamma, steps):
    assert horizon(gamma, 1e-4) == steps
