"""Logs kept as arrays: every format, episode ends, refusals and limits."""

import json
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from shiftlab.offline import Box, Discrete, Transitions
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers import arrays, columns
from shiftlab.pipeline.readers.columns import ReadOptions
from shiftlab.pipeline.readers.logs import fitted, read_log

# Four episodes: a fall, a timeout at 5 steps, a fall on the first step, and one that the log cuts off.
EPISODES = np.repeat([0, 1, 2, 3], [4, 5, 1, 3])
STEPS = np.array([0, 1, 2, 3, 0, 1, 2, 3, 4, 0, 0, 1, 2])
ROWS = np.arange(13)
FELL, TIMED_OUT, LAST = np.isin(ROWS, [3, 9]), ROWS == 8, np.isin(ROWS, [3, 8, 9, 12])
STATES = np.float32(np.random.default_rng(0).normal(size=(17, 3)))
TRUTH = Transitions(
    STATES[ROWS + EPISODES],
    np.float32(np.random.default_rng(1).uniform(-1, 1, (13, 2))),
    ROWS / 4,
    STATES[ROWS + EPISODES + 1],
    FELL,
    EPISODES,
)
BARE = {"observations": TRUTH.observations, "actions": TRUTH.actions, "rewards": TRUTH.rewards}
D4RL = {**BARE, "terminals": FELL, "timeouts": TIMED_OUT}
VECTOR, ACTIONS = spaces.Box(-9, 9, (3,)), spaces.Box(-1, 1, (2,))


def read(source, **options):
    return read_log(source, ReadOptions(**options))


def assert_true_to_the_episodes(log, *, final_states):
    """Without `final_states`, the two episodes that did not fall lose their last rows."""
    expected = TRUTH if final_states else TRUTH[FELL | ~LAST]
    found = log.transitions
    for name in ("observations", "actions", "rewards", "terminated", "starts"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), name)
    known = final_states | ~expected.terminated
    np.testing.assert_array_equal(found.next_observations[known], expected.next_observations[known])
    np.testing.assert_array_equal(log.starts, TRUTH.observations[STEPS == 0])
    np.testing.assert_array_equal([log.ages, log.rewards], [STEPS, TRUTH.rewards])
    assert (log.dropped, log.cut_short) == (0 if final_states else 2, 2)


def refusal(source, **options):
    with pytest.raises(InputError) as caught:
        read(source, **options)
    (line,) = str(caught.value).splitlines()
    assert line.startswith(f"{source if isinstance(source, str) else 'data'}: ")
    return line


def hdf5(named):
    with h5py.File("log.h5", "w") as file:
        file.update(named)
    return "log.h5"


def npz(named):
    np.savez_compressed("log.npz", **named)
    return "log.npz"


def minari(data_format="hdf5", observations=VECTOR, actions=ACTIONS, truth=TRUTH):
    folder = Path("sets/mine/play-v0").resolve()
    folder.mkdir(parents=True)
    storage = MinariStorage.new(folder / "data", observations, actions, data_format=data_format)
    for rows in [episode == EPISODES for episode in range(4)] if truth else []:
        part = truth[rows]
        buffer = EpisodeBuffer(
            observations=np.vstack([part.observations, part.next_observations[-1]]),
            actions=part.actions,
            rewards=part.rewards,
            terminations=part.terminated,
            truncations=TIMED_OUT[rows],
        )
        storage.update_episodes([buffer])
    return "sets/mine/play-v0"


@pytest.mark.parametrize("write", [hdf5, npz, dict])
@pytest.mark.parametrize("final_states", [False, True])
def test_d4rl_layout(write, final_states):
    following = {"next_observations": TRUTH.next_observations} if final_states else {}
    assert_true_to_the_episodes(read(write({**D4RL, **following})), final_states=final_states)


def test_flags_and_rewards_as_columns_of_floats():
    tall = {name: np.float32(D4RL[name][:, None]) for name in ("rewards", "terminals", "timeouts")}
    path = hdf5({**D4RL, **tall, "infos/qpos": np.ones((13, 9))})
    assert_true_to_the_episodes(read(path), final_states=False)


def test_d3rlpy_1_flags_a_fall_twice():
    twice = {"terminals": np.float32(FELL | (ROWS == 2)), "episode_terminals": np.float32(LAST)}
    path = hdf5({**BARE, **twice, "discrete_action": False, "version": "1.0"})
    assert_true_to_the_episodes(read(path), final_states=False)
    assert not read(
        path, columns={"done": "terminals"}, episode_ends="truncated"
    ).transitions.terminated.any()


def test_d3rlpy_2():
    named = {"columns": [*BARE, "terminated"], "num_episodes": 4, "version": "2.1"}
    for episode in range(4):
        part = TRUTH[episode == EPISODES]
        named[f"observations_{episode}"], named[f"actions_{episode}"] = part.observations, part.actions
        named[f"rewards_{episode}"], named[f"terminated_{episode}"] = (
            part.rewards[:, None],
            part.terminated[-1],
        )
    assert_true_to_the_episodes(read(hdf5(named)), final_states=False)
    named["observations_0_0"] = named.pop("observations_0")
    assert "tuple observations" in refusal(hdf5(named))


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_minari_by_path_and_by_id(data_format, monkeypatch):
    path = minari(data_format)
    monkeypatch.setenv("MINARI_DATASETS_PATH", "sets")
    for source in (path, f"{path}/data", f"{path}/data/metadata.json", "mine/play-v0"):
        assert_true_to_the_episodes(read(source), final_states=True)


def test_transitions_in_memory():
    assert_true_to_the_episodes(read(TRUTH), final_states=True)


def test_a_fall_at_the_time_limit_is_a_fall():
    assert_true_to_the_episodes(read({**D4RL, "timeouts": LAST}), final_states=False)


@pytest.mark.parametrize(
    ("extra", "options"),
    [({"next_observations": TRUTH.next_observations}, {}), ({"step": STEPS}, {}), ({}, {"time_limit": 5})],
)
def test_timeouts_that_no_flag_marks(extra, options):
    log = read({**BARE, "terminals": FELL, **extra}, **options)
    assert_true_to_the_episodes(log, final_states="next_observations" in extra)


def test_an_unmarked_reset_is_refused():
    walks = np.tile(np.arange(50.0), 3)
    named = {"obs": walks, "actions": 0 * walks, "rewards": walks, "terminals": 0 * walks}
    assert "row 49: the next row looks like a new episode" in refusal(named)


@pytest.mark.parametrize("extra", [{}, {"step": STEPS}])
def test_next_observations_put_shuffled_rows_in_order(extra):
    order = np.random.default_rng(0).permutation(13)
    named = {**D4RL, "next_observations": TRUTH.next_observations, **extra}
    log = read({name: column[order] for name, column in named.items()})
    data = log.transitions
    episodes = [(4 * data.rewards[data.episodes == each]).tolist() for each in range(4)]
    assert sorted(episodes) == [ROWS[each == EPISODES].tolist() for each in range(4)]
    assert "put in order" in log.notes[0]


def test_a_lone_done():
    named = {**BARE, "dones": FELL | TIMED_OUT}
    assert "--episode-ends terminated|truncated" in refusal(npz(named))
    assert read(named, episode_ends="terminated").transitions.terminated.sum() == 3
    log = read(named, episode_ends="truncated")
    assert (log.transitions.terminated.sum(), log.dropped) == (0, 4)
    assert_true_to_the_episodes(read(named, time_limit=5), final_states=False)


@pytest.mark.parametrize("options", [{}, {"episode_ends": "truncated"}, {"time_limit": 2}])
def test_options_do_not_overrule_a_log_that_says_how_episodes_end(options):
    for named in (D4RL, {**BARE, "dones": FELL | TIMED_OUT, "timeouts": TIMED_OUT}):
        assert_true_to_the_episodes(read({**named, "episode": EPISODES}, **options), final_states=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": np.where(ROWS == 6, np.nan, 1)}, "row 6: reward is blank, NaN"),
        ({"observations": np.where(ROWS == 2, 1e300, 1)}, "row 2: obs is blank, NaN or infinite"),
        ({"terminals": 2 * FELL}, "row 3: terminated must be true or false"),
        ({"actions": TRUTH.actions[:-1]}, "action has shape (12, 2), and reward has 13 rows"),
        ({"next_observations": np.ones((13, 4))}, "next_obs has 4 numbers a row, and obs has 3"),
        ({"observations": np.ones((13, 8, 8))}, "images"),
        ({"actions": np.full(13, b"left")}, "not numbers"),
        ({name: column[:0] for name, column in D4RL.items()}, "no rows"),
    ],
)
def test_bad_arrays(change, message):
    assert message in refusal(hdf5({**D4RL, **change}))


def test_dict_observations_are_joined_in_the_order_of_their_keys():
    parts = {"observations/speed": TRUTH.observations[:, 1:], "observations/goal": TRUTH.observations[:, 0]}
    rest = {name: each for name, each in D4RL.items() if name != "observations"}
    assert_true_to_the_episodes(read(hdf5(parts | rest)), final_states=False)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"observations": spaces.Dict({"goal": spaces.Text(5)})}, "Text observations"),
        ({"observations": spaces.Box(0, 255, (40, 40, 3), np.uint8)}, "images"),
        ({"actions": spaces.Dict({"arm": ACTIONS})}, "Dict actions"),
        ({}, "no rows"),
    ],
)
def test_unsupported_minari_datasets(space, message):
    assert message in refusal(minari(truth=None, **space))


def test_minari_errors_name_the_episode():
    broken = Transitions(**{**vars(TRUTH), "rewards": np.where(ROWS == 6, np.nan, 1)})
    assert "episode 1, step 2: reward" in refusal(minari(truth=broken))


@pytest.mark.parametrize("write", [hdf5, npz])
def test_cut_off_empty_and_missing_files(write):
    path = Path(write(D4RL))
    path.write_bytes(path.read_bytes()[:-200])
    assert "cut off" in refusal(path.name)
    path.write_text("<html>Not found</html>")
    assert f"not a {path.suffix} file" in refusal(path.name)
    path.write_text("")
    assert "empty" in refusal(path.name)
    path.unlink()
    assert "no such file" in refusal(path.name)


def test_wrong_kinds_of_file():
    with zipfile.ZipFile("policy.zip", "w") as archive:
        archive.writestr("data", "{}")
    assert "--policy" in refusal("policy.zip")
    assert "Minari" in refusal(".")


class Trap:
    def __reduce__(self):
        return open, ("ran", "w")


def test_no_code_in_a_log_runs(monkeypatch):
    refusal(npz({**D4RL, "rewards": np.array([Trap()] * 13)}))
    Path("planted.py").write_text("open('ran', 'w').close()")
    monkeypatch.syspath_prepend(Path.cwd())
    path = minari()
    file = Path(path, "data/metadata.json")
    metadata = json.loads(file.read_text())
    metadata["env_spec"] = json.dumps(
        {"id": "Own-v0", "entry_point": "planted:Env", "additional_wrappers": []}
    )
    file.write_text(json.dumps(metadata))
    read(path)
    del metadata["action_space"]
    file.write_text(json.dumps(metadata))
    assert "lacks observation_space or action_space" in refusal(path)
    assert not Path("ran").exists()


def test_a_log_cannot_read_other_files():
    Path(hdf5(D4RL)).rename("other.h5")
    assert "another file" in refusal(hdf5({**D4RL, "rewards": h5py.ExternalLink("other.h5", "rewards")}))
    path = minari()
    with h5py.File(f"{path}/data/main_data.hdf5", "a") as file:
        del file["episode_1"]
        file["episode_1"] = h5py.ExternalLink(Path("other.h5").resolve(), "/")
    assert "episode_1/observations is stored in another file" in refusal(path)


@pytest.mark.parametrize(
    ("shape", "message"), [((10**11, 3), "limit of 50,000,000"), ((13, 10**10), "limit is 16 GiB")]
)
def test_declared_sizes_are_refused_before_reading(shape, message):
    with h5py.File(hdf5(D4RL), "a") as file:
        del file["observations"]
        file.create_dataset("observations", shape, "f4", chunks=(1, 3))
    assert message in refusal("log.h5")


def test_limits_on_npz_and_minari(monkeypatch):
    monkeypatch.setattr(columns, "MAX_ROWS", 12)
    for path in (npz(D4RL), minari()):
        assert "13 rows are past the limit of 12" in refusal(path)
    monkeypatch.setattr(arrays, "MAX_BYTES", 100)
    assert "unzips to" in refusal("log.npz")


def test_the_policy_decides_whether_whole_actions_are_discrete():
    log = read({**D4RL, "actions": ROWS % 2})
    expected = (ROWS % 2)[FELL | ~LAST]
    np.testing.assert_array_equal(fitted(log, 3, Discrete(5)).actions, expected, strict=True)
    continuous = fitted(log, 3, Box((-2.0,), (2.0,))).actions
    np.testing.assert_array_equal(continuous, np.float32(expected[:, None]), strict=True)


@pytest.mark.parametrize(
    ("action", "size", "space", "message"),
    [
        (0, 4, Discrete(2), "3 numbers in an observation, and the policy takes 4"),
        (0, 3, Box((0.0, 0.0), (1.0, 1.0)), "1 numbers in an action, and the policy gives 2"),
        (2, 3, Discrete(2), "row 10: the action 2 is outside"),
        (0.5, 3, Discrete(2), "row 10: the action 0.5 is outside"),
        (-0.1, 3, Box((0.0,), (1.0,)), "row 10: the action -0.1 is outside"),
    ],
)
def test_a_log_that_does_not_fit_the_policy(action, size, space, message):
    log = read({**D4RL, "actions": np.where(ROWS == 10, action, 0)})
    with pytest.raises(InputError, match=message):
        fitted(log, size, space)
