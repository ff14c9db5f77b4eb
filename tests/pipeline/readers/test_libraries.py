"""Logs as other libraries leave them. Gymnasium, SB3 and Minari write theirs; the rest are built here."""

import base64
import json
import pickle
import re
from functools import cache
from pathlib import Path

import gymnasium as gym
import h5py
import msgpack
import numpy as np
import pyarrow as pa
import pytest
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from pyarrow import parquet
from stable_baselines3.common.buffers import ReplayBuffer

from shiftlab.offline import Box
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.columns import ReadOptions
from shiftlab.pipeline.readers.logs import fitted, read_log

LANES, LIMIT = 3, 20
NAMES = ("obs", "action", "reward", "next_obs", "terminated", "truncated")


@cache
def played(task="CartPole-v1", mode="SameStep", steps=150):
    """A vector environment's returns, each (steps, lanes, …), with the true final observations."""
    envs = gym.make_vec(task, LANES, "sync", {"autoreset_mode": mode}, max_episode_steps=LIMIT)
    envs.action_space.seed(0)
    seen, rows = envs.reset(seed=0)[0], []
    for _ in range(steps):
        following, *outcome, info = envs.step(actions := envs.action_space.sample())
        finals = info.get("final_obs", [None] * LANES)
        true = [each if final is None else final for each, final in zip(following, finals, strict=True)]
        rows.append((seen, actions, outcome[0], true, *outcome[1:]))
        seen = following
    return dict(zip(NAMES, map(np.array, zip(*rows, strict=True)), strict=True))


def episodes(task="CartPole-v1"):
    """The first lane's whole episodes."""
    lane = {name: column[:, 0] for name, column in played(task).items()}
    cuts = np.flatnonzero(lane["terminated"] | lane["truncated"]) + 1
    return [{name: each[a:b] for name, each in lane.items()} for a, b in zip([0, *cuts], cuts, strict=False)]


def states(episode):
    return np.vstack([episode["obs"], episode["next_obs"][-1]])


def assert_physical(log, rows):
    """CartPole itself confirms every row and start state."""
    data, env = log.transitions, gym.make("CartPole-v1").unwrapped
    for seen, action, following, fell in zip(
        data.observations, data.actions, data.next_observations, data.terminated, strict=True
    ):
        env.reset()
        env.state = seen.astype(float)
        true, _, truly_fell, *_ = env.step(int(action[0]))
        assert fell == truly_fell
        assert fell or np.allclose(following, true, atol=1e-5)
    assert (data.rewards == 1).all()
    assert 0 < np.abs(log.starts).max() <= 0.05
    assert 0.88 * rows <= len(data) <= rows


def assert_first_lane(path, **options):
    log, truth = read_log(path, ReadOptions(**options)), episodes()
    assert_physical(log, sum(len(each["reward"]) for each in truth))
    np.testing.assert_array_equal(log.starts, [each["obs"][0] for each in truth])
    return log


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("lanes_first", [False, True])
def test_a_vector_environment(mode, stated, lanes_first):
    named = {name: each for name, each in played(mode=mode).items() if stated or name != "next_obs"}
    log = read_log({name: each.swapaxes(0, int(lanes_first)) for name, each in named.items()}, ReadOptions())
    assert_physical(log, 150 * LANES)
    assert any("reset one" in note for note in log.notes) == (mode == "NextStep")


def sb3_buffer(size, task="CartPole-v1", scale=1):
    env = gym.make(task)
    buffer = ReplayBuffer(size, env.observation_space, env.action_space, "cpu", LANES)
    for seen, actions, rewards, following, fell, cut in zip(*played(task).values(), strict=True):
        infos = [{"TimeLimit.truncated": each} for each in cut & ~fell]
        buffer.add(seen, following, actions / scale, rewards, fell | cut, infos)
    return buffer


def arrays_of(buffer):
    return {name: each for name, each in vars(buffer).items() if isinstance(each, np.ndarray)}


@pytest.mark.parametrize("size", [333, 450, 453, 3000])
def test_an_sb3_buffer_however_full(size):
    assert_physical(read_log(arrays_of(sb3_buffer(size)), ReadOptions()), min(size, 450))


def test_sb3_keeps_continuous_actions_scaled():
    log = read_log(arrays_of(sb3_buffer(450, "Pendulum-v1", scale=2)), ReadOptions())
    taken = played("Pendulum-v1")["action"].swapaxes(0, 1).reshape(-1, 1)
    np.testing.assert_allclose(fitted(log, 3, Box((-2.0,), (2.0,))).actions, taken, atol=1e-6)


def test_a_pickle_is_refused_with_two_lines_that_convert_it():
    Path("buffer.pkl").write_bytes(pickle.dumps(sb3_buffer(600)))
    with pytest.raises(InputError, match="could run code") as caught:
        read_log("buffer.pkl", ReadOptions())
    first, second = re.findall("`(.*?)`", str(caught.value))
    exec(f"{first}\n{second}", {})
    assert_physical(read_log("log.npz", ReadOptions()), 450)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari_with_dict_observations(data_format):
    half = gym.spaces.Box(-np.inf, np.inf, (2,))
    seen, actions = gym.spaces.Dict([("pole", half), ("cart", half)]), gym.spaces.Discrete(2)
    storage = MinariStorage.new(Path("data").resolve(), seen, actions, data_format=data_format)
    storage.update_episodes(
        EpisodeBuffer(
            observations={"pole": states(each)[:, 2:], "cart": states(each)[:, :2]},
            actions=each["action"],
            rewards=each["reward"],
            terminations=each["terminated"],
            truncations=each["truncated"],
        )
        for each in episodes()
    )
    assert_first_lane("data")


def test_a_tianshou_buffer_that_has_wrapped():
    names = {"action": "act", "reward": "rew", "next_obs": "obs_next"}
    with h5py.File("log.hdf5", "w") as file:
        file.attrs["_size"], file["last_index"] = 145, [39]
        for name, column in played().items():
            file[f"_meta/{names.get(name, name)}"] = np.roll(column[5:, 0], 40, axis=0)
    log = read_log("log.hdf5", ReadOptions())
    assert_physical(log, 145)
    np.testing.assert_array_equal(log.transitions.observations, played()["obs"][5:, 0])


def test_d3rlpy_1_0_logs_rewards_a_row_late():
    parts = episodes("Pendulum-v1")
    last = np.tile(np.arange(LIMIT + 1) == LIMIT, len(parts))
    with h5py.File("log.h5", "w") as file:
        file["observations"] = np.vstack(list(map(states, parts)))
        file["actions"] = np.vstack([np.vstack([each["action"], [0]]) for each in parts])
        file["rewards"] = np.concatenate([[0, *each["reward"]] for each in parts])
        file.update(terminals=0.0 * last, episode_terminals=1.0 * last, discrete_action=False)
    data = read_log("log.h5", ReadOptions()).transitions
    for found, name in ((data.rewards, "reward"), (data.next_observations, "next_obs")):
        np.testing.assert_array_equal(found, np.concatenate([each[name] for each in parts]))


def lz4(array):
    stream = pa.BufferOutputStream()
    with pa.CompressedOutputStream(stream, "lz4") as file:
        file.write(pickle.dumps(array))
    return base64.b64encode(stream.getvalue()).decode()


def test_rllib_json_with_compressed_observations():
    Path("out").mkdir()
    for index, each in enumerate(episodes()):
        steps = np.arange(len(each["reward"]))
        batch = {"eps_id": 0 * steps + 2**60 + index, "t": steps, "actions": each["action"]}
        batch |= {f"{name}s": each[name] for name in ("reward", "terminated", "truncated")}
        batch = {name: column.tolist() for name, column in batch.items()}
        batch |= {
            "obs": lz4(each["obs"]),
            "new_obs": lz4(each["next_obs"]),
            "action_prob": [0.5] * len(steps),
        }
        Path(f"out/output-{index}.json").write_text(json.dumps({"policy_batches": {"default_policy": batch}}))
    np.testing.assert_allclose(assert_first_lane("out").transitions.log_probabilities, np.log(0.5))


def test_rllib_parquet_of_packed_episodes():
    def array(each):
        return {
            b"nd": True,
            b"type": each.dtype.str,
            b"kind": b"",
            b"shape": each.shape,
            b"data": each.tobytes(),
        }

    def packed(index, each):
        parts = {
            "observations": list(states(each)),
            "actions": each["action"].tolist(),
            "rewards": each["reward"].tolist(),
        }
        state = {name: {"data": data[:1] + data, "lookback": 1} for name, data in parts.items()}
        state |= {f"is_{name}": bool(each[name][-1]) for name in ("terminated", "truncated")}
        return msgpack.packb(
            state | {"id_": f"e{index:02}", "t_started": 0, "extra_model_outputs": None}, default=array
        )

    parquet.write_table(pa.table({"item": [packed(*each) for each in enumerate(episodes())]}), "log.parquet")
    assert_first_lane("log.parquet")


def test_imitation_calls_timeouts_terminal():
    parts = episodes()
    records = [
        {"obs": states(each).tolist(), "acts": each["action"], "rews": each["reward"], "terminal": True}
        | {
            "infos": [
                json.dumps({"TimeLimit.truncated": bool(cut)})
                for cut in each["truncated"] & ~each["terminated"]
            ]
        }
        for each in parts
    ]
    table = pa.Table.from_pylist(records)
    with pa.ipc.new_stream("data.arrow", table.schema) as file:
        file.write(table)
    assert any(each["truncated"][-1] for each in parts)
    assert_first_lane("data.arrow")
