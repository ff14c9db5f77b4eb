"""Users' SB3 zips: the same actions as SB3, VecNormalize, refusals, and no code run."""

import base64
import io
import json
import pickle
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from models import IMAGE, LOPSIDED, STATISTICS, VECTOR, ZIP, Spaces, build, saved, states
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from shiftlab.features.networks import ACTIVATIONS
from shiftlab.offline import Transitions
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies import sb3 as policies
from shiftlab.pipeline.policies.saved import load_agent, save_agent
from shiftlab.pipeline.policies.sb3 import check_unnormalized, read_policy


class Trap:
    """Makes a file if it is ever unpickled for real."""

    def __reduce__(self):
        return open, ("ran", "w")


def assert_same_actions(model):
    expected = model.predict(states(model), deterministic=True)[0]
    assert len(np.unique(expected, axis=0)) > 1
    np.testing.assert_allclose(read_policy(ZIP)(states(model)), expected, rtol=1e-5, atol=1e-5)


def member(name):
    with zipfile.ZipFile(ZIP) as archive:
        return archive.read(name)


def rewrite(data=None, weights=None):
    members = {name: member(name) for name in ("data", "policy.pth")}
    if data is not None:
        members["data"] = json.dumps(data)
    if weights is not None:
        torch.save(weights, buffer := io.BytesIO())
        members["policy.pth"] = buffer.getvalue()
    with zipfile.ZipFile(ZIP, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def refusal(*arguments):
    with pytest.raises(InputError) as caught:
        read_policy(*arguments or [ZIP])
    (line,) = str(caught.value).splitlines()
    assert line.startswith(f"{arguments[-1] if arguments else ZIP}: ")
    return line


@pytest.mark.parametrize("algorithm", [DQN, PPO, A2C, "QRDQN", "TRPO", "ARS"])
def test_discrete_actions_equal_sb3s(algorithm):
    assert_same_actions(saved(build(algorithm, Spaces())))


@pytest.mark.parametrize("algorithm", [TD3, DDPG, SAC, PPO, A2C, "TQC", "CrossQ", "TRPO", "ARS"])
@pytest.mark.parametrize("env", ["Pendulum-v1", Spaces(actions=LOPSIDED)], ids=["pendulum", "lopsided"])
def test_continuous_actions_equal_sb3s(algorithm, env):
    assert_same_actions(saved(build(algorithm, env)))


@pytest.mark.parametrize("algorithm", [DQN, TD3, SAC, PPO])
@pytest.mark.parametrize("layers", [[], [9], [12, 9, 12, 9, 12, 9, 12]], ids=len)
def test_any_depth(algorithm, layers):
    env = Spaces() if algorithm is DQN else Spaces(actions=LOPSIDED)
    assert_same_actions(saved(build(algorithm, env, net_arch=layers, activation_fn=nn.Tanh)))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_any_activation(name):
    assert_same_actions(saved(build(TD3, Spaces(actions=LOPSIDED), activation_fn=getattr(nn, name))))


@pytest.mark.parametrize(
    ("algorithm", "network"),
    [
        *((SAC, {"clip_mean": limit}) for limit in (0.5, np.float32(0.3), 0, -1.0)),
        *((PPO, {"squash_output": squash}) for squash in (True, np.True_, np.False_)),
        (SAC, {}),
        ("TQC", {}),
        ("CrossQ", {"batch_norm_eps": 0.5}),
    ],
)
def test_state_dependent_exploration(algorithm, network):
    model = build(algorithm, Spaces(actions=LOPSIDED), settings={"use_sde": np.True_}, **network)
    assert_same_actions(saved(model))


@pytest.mark.parametrize(("algorithm", "count"), [(TD3, 2), (DDPG, 1), (SAC, 2), ("TQC", 2), ("CrossQ", 2)])
def test_critics_equal_sb3s(algorithm, count):
    model = saved(build(algorithm, Spaces(actions=LOPSIDED), net_arch={"pi": [8], "qf": [6, 7]}))
    actions = np.float32(np.random.default_rng(1).uniform(LOPSIDED.low, LOPSIDED.high, (300, 3)))
    model.policy.set_training_mode(False)
    with torch.no_grad():
        expected = model.critic(torch.tensor(states(model)), torch.tensor(model.policy.scale_action(actions)))
    if algorithm == "TQC":
        expected = expected.mean(dim=2, keepdim=True).unbind(dim=1)
    agent = read_policy(ZIP)
    assert len(agent.critics) == count
    for critic, values in zip(agent.critics, expected, strict=True):
        np.testing.assert_allclose(critic(agent.critic_inputs(states(model), actions)), values, atol=1e-4)


def test_sb3_1_layout_with_shared_layers():
    model = saved(build(PPO, Spaces()))
    data = json.loads(member("data"))
    data["observation_space"][":serialized:"] = ""
    data["observation_space"]["shape"] = data["observation_space"].pop("_shape")
    data["action_space"] = {":type:": "<class 'gym.spaces.discrete.Discrete'>", "n": 4}
    weights = {
        name.replace("policy_net.0", "shared_net.0").replace("policy_net.2", "policy_net.0"): tensor
        for name, tensor in model.policy.state_dict().items()
    }
    rewrite(data, weights)
    assert_same_actions(model)


@pytest.mark.parametrize("network", [{}, {"with_bias": True, "squash_output": True}])
def test_a_linear_ars_policy(network):
    assert_same_actions(saved(build("ARS", Spaces(actions=LOPSIDED), "LinearPolicy", **network)))


def test_sb3_1_stretched_the_mean_with_no_tanh():
    model = saved(build(PPO, Spaces(actions=LOPSIDED)))
    data = json.loads(member("data"))
    data["policy_kwargs"]["squash_output"] = model.policy._squash_output = True
    rewrite(data)
    expected = model.predict(states(model), deterministic=True)[0].clip(LOPSIDED.low, LOPSIDED.high)
    np.testing.assert_allclose(read_policy(ZIP)(states(model)), expected, rtol=1e-5, atol=1e-4)


def test_bounds_are_exact_however_they_were_printed():
    high = np.linspace(1e-3, np.pi, 1001, dtype=np.float32)
    with np.printoptions(precision=2):
        saved(build(TD3, Spaces(actions=spaces.Box(-high, high))))
    assert read_policy(ZIP).actions.high == tuple(high.tolist())


def test_a_fixed_action_coordinate_gives_finite_critic_inputs():
    model = saved(build(TD3, Spaces(actions=spaces.Box(np.float32([-1, 3]), np.float32([1, 3])))))
    assert_same_actions(model)
    inputs = read_policy(ZIP).critic_inputs(np.zeros((1, 3)), np.array([[0.5, 3]]))
    assert inputs.tolist() == [[0, 0, 0, 0.5, -1]]


def test_a_zip_that_was_zipped_again_inside_a_folder():
    model = saved(build(DQN, Spaces()))
    members = {name: member(name) for name in ("data", "policy.pth")}
    with zipfile.ZipFile(ZIP, "w") as archive:
        for name, content in members.items():
            archive.writestr(f"model/{name}", content)
    assert_same_actions(model)


MIXED = spaces.Dict([("speed", VECTOR), ("gear", spaces.Discrete(4)), ("aim", spaces.Box(-9, 9, (2,)))])


def drawn(space):
    """A batch as SB3 takes it, and as a flat vector."""
    space.seed(0)
    draws = [space.sample() for _ in range(200)]
    if not isinstance(space, spaces.Dict):
        return np.array(draws), np.float32(draws).reshape(200, -1)
    batch = {key: np.array([each[key] for each in draws]) for key in sorted(space)}
    return batch, np.column_stack(list(batch.values())).astype(np.float32)


@pytest.mark.parametrize("algorithm", [DQN, PPO, SAC])
@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(16),
        spaces.MultiDiscrete([3, 5]),
        spaces.MultiBinary(6),
        spaces.Box(-9, 9, (2, 3), np.int32),
        MIXED,
    ],
    ids=lambda space: type(space).__name__,
)
def test_any_observations_that_are_not_images(algorithm, space):
    env = Spaces(space, LOPSIDED if algorithm is SAC else None)
    model = saved(build(algorithm, env, "MultiInputPolicy" if space is MIXED else "MlpPolicy", net_arch=[]))
    batch, flat = drawn(space)
    expected = model.predict(batch, deterministic=True)[0]
    assert len(np.unique(expected, axis=0)) > 1
    save_agent(Path("agent"), read_policy(ZIP))
    for agent in (read_policy(ZIP), load_agent(Path("agent"))):
        assert agent.observation_size == flat.shape[1]
        np.testing.assert_allclose(agent(flat), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("space", [spaces.MultiDiscrete([2, 4, 3]), spaces.MultiBinary(3)], ids=str)
def test_an_action_of_several_choices_is_one_index(space):
    model = saved(build(PPO, Spaces(actions=space)))
    save_agent(Path("agent"), read_policy(ZIP))
    agent, expected = load_agent(Path("agent")), model.predict(states(model), deterministic=True)[0]
    _, second, third = agent.actions.nvec
    np.testing.assert_array_equal(agent(states(model)), expected @ [second * third, third, 1])
    np.testing.assert_array_equal(agent.actions.choices(agent.actions.conform(expected)), expected)


def test_statistics_of_some_entries_of_a_dict():
    env = DummyVecEnv([lambda: Spaces(MIXED, LOPSIDED)])
    env = VecNormalize(env, norm_obs_keys=["speed"], clip_obs=0.7)
    model = saved(build(TD3, env, "MultiInputPolicy").learn(20))
    env.save(STATISTICS)
    batch, flat = drawn(MIXED)
    expected = model.predict(env.normalize_obs(batch), deterministic=True)[0]
    np.testing.assert_allclose(read_policy(ZIP, STATISTICS)(flat), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "policy", "env", "named"),
    [
        ("RecurrentPPO", "MlpLstmPolicy", Spaces(), "recurrent policies are not supported"),
        ("MaskablePPO", "MlpPolicy", Spaces(), "masks"),
        (
            "PPO",
            "MlpPolicy",
            Spaces(actions=spaces.MultiDiscrete([10] * 9)),
            "1,000,000,000 discrete actions",
        ),
        ("DQN", "MlpPolicy", Spaces(spaces.Discrete(20_000)), "20,000 inputs"),
    ],
)
def test_memory_masks_and_limits(algorithm, policy, env, named):
    build(algorithm, env, policy).save(ZIP)
    assert named in refusal()


def played(algorithm, task, **normalization):
    """A model that has seen a few steps, through VecNormalize if that has settings."""
    env = DummyVecEnv([lambda: gym.make(task)])
    env = VecNormalize(env, **normalization) if normalization else env
    model = saved(build(algorithm, env, settings={"n_epochs": 1} if algorithm is PPO else {}).learn(50))
    return model, env


def random_play(task):
    env, rows = gym.make(task, max_episode_steps=20), []
    env.action_space.seed(0)
    for episode in range(20):
        state, ended = env.reset(seed=episode)[0], False
        while not ended:
            action = env.action_space.sample()
            following, reward, fell, cut, _ = env.step(action)
            rows.append((state, action, reward, following, fell, episode))
            state, ended = following, fell or cut
    return Transitions(*map(np.array, zip(*rows, strict=True)))


@pytest.mark.parametrize(
    "settings",
    [
        {"clip_obs": 1.5, "epsilon": 0.1},
        {"clip_obs": np.float32(0.5)},
        {"norm_obs": False},
        {"norm_obs": np.False_},
    ],
)
def test_statistics_are_applied_as_vecnormalize_does(settings):
    model, env = played(TD3, "Pendulum-v1", **settings)
    env.save(STATISTICS)
    expected = model.predict(env.normalize_obs(states(model)), deterministic=True)[0]
    np.testing.assert_allclose(read_policy(ZIP, STATISTICS)(states(model)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "task"),
    [(DQN, "CartPole-v1"), (PPO, "CartPole-v1"), (TD3, "Pendulum-v1"), (SAC, "Pendulum-v1")],
)
def test_only_a_policy_trained_with_vecnormalize_is_refused_without_statistics(algorithm, task):
    data = random_play(task)
    played(algorithm, task)
    check_unnormalized(ZIP, data, "--normalization ")
    played(algorithm, task, norm_obs=True)
    with pytest.raises(InputError, match=r"model\.zip: .*VecNormalize.*--normalization FILE"):
        check_unnormalized(ZIP, data, "--normalization ")


@pytest.mark.parametrize(
    ("name", "beside"),
    [
        ("Task.zip", "Task/vecnormalize.pkl"),
        ("best_model.zip", "Task/vecnormalize.pkl"),
        ("rl_model_50_steps.zip", "rl_model_vecnormalize_50_steps.pkl"),
    ],
)
def test_statistics_lying_beside_a_zip_are_noticed(name, beside):
    build(DQN, "CartPole-v1").save(name)
    Path(beside).parent.mkdir(exist_ok=True)
    Path(beside).touch()
    with pytest.raises(InputError, match=f"{beside} lies beside it"):
        check_unnormalized(Path(name), random_play("CartPole-v1"), "--normalization ")


def test_statistics_of_rewards_alone_are_no_sign():
    model, env = played(PPO, "CartPole-v1", norm_obs=False)
    model.save("best_model.zip")
    Path("Task").mkdir()
    env.save("Task/vecnormalize.pkl")
    check_unnormalized(Path("best_model.zip"), random_play("CartPole-v1"), "")


def test_another_tasks_statistics_are_refused():
    VecNormalize(DummyVecEnv([lambda: gym.make("CartPole-v1")])).save(STATISTICS)
    saved(build(DQN, Spaces()))
    assert "normalises 4 numbers, and the policy observes 3" in refusal(ZIP, STATISTICS)


class OwnExtractor(FlattenExtractor):
    pass


class OwnPolicy(DQNPolicy):
    pass


class ReLU(nn.Tanh):
    pass


@pytest.mark.parametrize(
    ("algorithm", "env", "options", "named"),
    [
        (DQN, Spaces(IMAGE), {"policy": "CnnPolicy"}, "images"),
        (DQN, Spaces(spaces.Dict({"eye": IMAGE})), {"policy": "MultiInputPolicy"}, "images"),
        (DQN, Spaces(actions=spaces.Discrete(3, start=-1)), {}, "do not count from 0"),
        (DQN, Spaces(), {"features_extractor_class": OwnExtractor}, "OwnExtractor"),
        (DQN, Spaces(), {"policy": OwnPolicy}, "test_sb3 are"),
        (DQN, Spaces(), {"activation_fn": nn.PReLU}, "PReLU"),
        (DQN, Spaces(), {"activation_fn": ReLU}, "test_sb3.ReLU"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(algorithm, env, options, named):
    build(algorithm, env, **options).save(ZIP)
    line = refusal()
    assert named in line
    assert "not supported" in line


def test_damaged_and_wrong_files():
    assert "no such file" in refusal()
    ZIP.touch()
    assert "empty" in refusal()
    weights = saved(build(DQN, Spaces())).policy.state_dict()
    rewrite(weights={**weights, "q_net.q_net.2.bias": torch.full((8,), torch.nan)})
    assert "NaN" in refusal()
    rewrite(weights={**weights, "q_net.q_net.2.weight": torch.ones(8)})
    assert "not a plain stack" in refusal()
    ZIP.write_bytes(ZIP.read_bytes()[:-100])
    assert "cut off" in refusal()
    np.savez("log.npz", rewards=np.ones(3))
    assert "not a Stable-Baselines3 zip" in refusal(Path("log.npz"))


def test_a_small_file_cannot_claim_huge_weights():
    weights = saved(build(DQN, Spaces())).policy.state_dict()
    rewrite(weights={**weights, "q_net.q_net.0.weight": torch.ones(1).expand(2**20, 2**20)})
    assert "limit of 1 GiB" in refusal()


def test_the_unzipped_size_is_limited(monkeypatch):
    saved(build(DQN, Spaces()))
    monkeypatch.setattr(policies, "MAX_POLICY_BYTES", 100)
    assert "unzips to" in refusal()


def test_no_code_in_a_users_file_runs():
    trap = pickle.dumps(Trap())
    model, _ = played(DQN, "CartPole-v1")
    data = json.loads(member("data"))
    for entry in data.values():
        if isinstance(entry, dict) and ":serialized:" in entry:
            entry[":serialized:"] = base64.b64encode(trap).decode()
    rewrite(data)
    assert_same_actions(model)
    with pytest.raises(InputError):
        check_unnormalized(ZIP, random_play("CartPole-v1"), "")
    STATISTICS.write_bytes(trap)
    assert "not a VecNormalize file" in refusal(ZIP, STATISTICS)
    rewrite(weights={"q_net.q_net.0.weight": Trap()})
    refusal()
    assert not Path("ran").exists()
    pickle.loads(trap).close()
    assert Path("ran").exists()
