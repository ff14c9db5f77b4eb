"""Clean logs are read as they are, and damaged ones rightly or not at all."""

from functools import cache
from itertools import product

import gymnasium as gym
import numpy as np
import pytest

from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.columns import ReadOptions
from shiftlab.pipeline.readers.logs import read_log

SEEDS = range(2)


# A task is its start state, and its step: (next state, reward, terminated).
def climb(rng):
    def step(state, action):
        height = state[0] + (0.12 + 0.1 * action) * (1.3 - state[0])
        return [height, state[1]], height**2, height > 1.05

    return lambda: [rng.uniform(0, 0.2), rng.choice([-1, 1])], step


def pole(rng):
    def step(state, action):
        speed = state[1] + 0.3 * state[0] + 0.2 * (action - 0.5)
        return [state[0] + 0.1 * speed, speed], 1.0, abs(state[0] + 0.1 * speed) > 0.3

    return lambda: rng.uniform(-0.05, 0.05, 2), step


def swing(rng):
    def step(state, action):
        speed = state[1] + 0.4 * np.sin(state[0]) + 0.1 * action
        angle = (state[0] + 0.2 * speed + np.pi) % (2 * np.pi) - np.pi
        return [angle, speed], -(angle**2), False

    return lambda: rng.uniform([-3, -1], [3, 1]), step


def drift(rng):
    def step(state, action):
        following = 0.95 * state + 0.4 * action + 0.2 * rng.normal(size=3)
        return following, following[0] + rng.normal(), following[0] > 3.2

    return lambda: 0.3 * rng.normal(size=3), step


def heavy_tails(rng):
    return lambda: rng.normal(size=2), lambda state, _: (
        0.9 * state + rng.standard_cauchy(2),
        state[0],
        False,
    )


def independent(rng):
    return lambda: rng.normal(size=2), lambda state, action: (rng.normal(size=2), action, rng.random() < 0.05)


def flip_flop(rng):
    return lambda: rng.normal(size=2), lambda state, _: (-state + 0.05 * rng.normal(size=2), state[0], False)


def corridor(rng):
    def step(state, action):
        place = max(state[0] + 2 * action - 1, 0)
        return [place], float(place == 4), place == 4

    return lambda: [0], step


def cliff(rng):
    def step(state, action):
        place = 0 if rng.random() < 0.08 else state[0] + action
        return [place], -1.0, place == 7

    return lambda: [0], step


def stock(rng):
    def step(state, action):
        left = max(state[0] - rng.exponential(1.5), 0)
        return [10 if left == 0 and action else left], state[0] - left, False

    return lambda: [10], step


SMOOTH = [climb, pole, swing, drift]
TASKS = [*SMOOTH, heavy_tails, independent, flip_flop, corridor, cliff, stock]


@cache
def play(task, seed, episodes=40, limit=12, goes_on=False):
    rng, rows = np.random.default_rng(seed), []
    start, step = task(rng)
    for episode in range(episodes):
        state = np.float32(start())
        for age in range(limit):
            action = rng.integers(2)
            following, reward, fell = step(state, action)
            ends = fell and not goes_on
            rows.append((episode, age, state, action, reward, following, fell, age == limit - 1 and not ends))
            state = np.float32(following)
            if ends:
                break
    kinds = {"episode": int, "step": int, "obs": "f4", "action": int, "reward": float, "next_obs": "f4"}
    kinds |= {"terminated": bool, "truncated": bool}
    return {
        name: np.array(each, kinds[name]) for name, each in zip(kinds, zip(*rows, strict=True), strict=True)
    }


LAYOUTS = {
    "whole": (),
    "no next": ("next_obs",),
    "no step": ("step",),
    "no episode": ("episode",),
    "ids": ("step", "next_obs"),
    "steps": ("episode", "next_obs"),
    "next": ("episode", "step"),
    "flags": ("episode", "step", "next_obs"),
}


def laid_out(log, layout):
    return {name: column for name, column in log.items() if name not in LAYOUTS[layout]}


def taken(log, order):
    return {name: column[order] for name, column in log.items()}


def ends(log):
    return np.flatnonzero(log["terminated"] | log["truncated"])


def as_set(*columns):
    return set(map(tuple, np.column_stack(columns).tolist()))


def assert_true_to(truth, found, share=0.85, strays=0):
    """Every row is a true one, as are all start states but `strays`, and few are lost."""
    data, going = found.transitions, ~truth["terminated"][:, None]
    rows = as_set(
        data.observations,
        data.actions,
        data.rewards,
        data.terminated,
        data.next_observations * ~data.terminated[:, None],
    )
    true = as_set(
        truth["obs"], truth["action"], truth["reward"], truth["terminated"], truth["next_obs"] * going
    )
    assert rows <= true
    assert len(as_set(found.starts) - as_set(truth["obs"][truth["step"] == 0])) <= strays
    assert share * len(truth["reward"]) <= len(data) <= len(truth["reward"])
    assert share * len(ends(truth)) <= len(found.starts) <= len(ends(truth))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("size", [(3, 60), (40, 12)], ids=str)
@pytest.mark.parametrize("task", TASKS)
def test_a_clean_log_is_never_refused_or_changed(task, size, seed):
    truth = play(task, seed, *size)
    for layout in LAYOUTS:
        log = laid_out(truth, layout)
        found = read_log(log, ReadOptions())
        kept = ~truth["truncated"] | ("next_obs" in log)
        np.testing.assert_array_equal(found.transitions.observations, truth["obs"][kept], layout)
        np.testing.assert_array_equal(found.starts, truth["obs"][truth["step"] == 0], layout)
        assert_true_to(truth, found)
        assert all(note.startswith("rows are no more like") for note in found.notes), layout


def scrambled(log, rng):
    return taken(log, rng.permutation(len(log["reward"])))


def scrambled_within(log, rng):
    return taken(log, np.lexsort((rng.random(len(log["reward"])), log["episode"])))


def swapped(log, rng):
    order = np.arange(len(log["reward"]))
    at = rng.choice(np.flatnonzero(log["step"] == 2), 10, replace=False)
    order[at], order[at + 1] = at + 1, at
    return taken(log, order)


def newest_first(log, rng):
    return taken(log, np.arange(len(log["reward"]))[::-1])


def interleaved(log, rng, lanes=3):
    rows = [np.flatnonzero(log["episode"] % lanes == lane) for lane in range(lanes)]
    return taken(log, np.column_stack([each[: min(map(len, rows))] for each in rows]).ravel())


def wrapped(log, rng):
    """The newest rows have overwritten the oldest, and the last episode is under way."""
    newest = ends(log)[-1] - 1
    return taken(log, np.roll(np.arange(2, newest), newest - ends(log)[len(ends(log)) // 2] + 2))


def padded(log, rng):
    return {name: np.concatenate([column, np.zeros_like(column)]) for name, column in log.items()}


def padded_episodes(log, rng):
    size = log["step"].max() + 4
    rows = log["episode"] * size + log["step"]
    blocks = {
        name: np.zeros((rows.max() // size * size + size, *column.shape[1:]), column.dtype)
        for name, column in log.items()
    }
    for name, block in blocks.items():
        block[rows] = log[name]
    return blocks | dict(zip(("episode", "step"), divmod(np.arange(len(blocks["step"])), size), strict=True))


def autoreset(log, rng, first=False):
    last = ends(log)[:-1]
    filler = {
        "obs": log["next_obs"][last],
        "next_obs": log["obs"][last + 1],
        "action": rng.choice(log["action"], len(last)),
    }
    filler |= {"episode": log["episode"][last] + first, "step": 0 if first else log["step"][last] + 1}
    log = log | {"step": log["step"] + first * (log["episode"] > 0)}
    return {name: np.insert(column, last + 1, filler.get(name, 0), axis=0) for name, column in log.items()}


def autoreset_counted_first(log, rng):
    return autoreset(log, rng, first=True)


def reset_as_next(log, rng):
    return log | {"next_obs": np.vstack([log["obs"][1:], log["next_obs"][-1:]])}


def timeouts_unmarked(log, rng):
    return log | {"truncated": np.zeros_like(log["truncated"])}


def flags_late(log, rng):
    return log | {name: np.append(False, log[name][:-1]) for name in ("terminated", "truncated")}


def flags_early(log, rng):
    return log | {name: np.append(log[name][1:], False) for name in ("terminated", "truncated")}


def next_shifted(log, rng):
    return log | {"next_obs": np.roll(log["next_obs"], -1, axis=0)}


def steps_from_either(log, rng):
    return log | {"step": log["step"] + (log["episode"] >= 20)}


DAMAGE = [
    *(scrambled, scrambled_within, swapped, newest_first, interleaved, wrapped, padded, padded_episodes),
    *(autoreset, autoreset_counted_first, reset_as_next, timeouts_unmarked, flags_late, flags_early),
    *(next_shifted, steps_from_either),
]
# Layouts that hold enough to undo the damage, so that a refusal fails too.
SETTLED = {
    scrambled: ("whole", "no next", "no step", "next"),
    scrambled_within: ("whole", "no next", "no step", "next"),
    swapped: ("whole", "no next", "no step", "next"),
    newest_first: ("whole", "no next", "no step", "next"),
    interleaved: ("whole", "no next", "ids", "next"),
    wrapped: ("whole", "no next", "next"),
    timeouts_unmarked: ("whole", "ids", "steps", "next"),
    **dict.fromkeys([padded, padded_episodes, autoreset, autoreset_counted_first, reset_as_next], LAYOUTS),
}
# A few misplaced rows among noisy ones need not show, with no step or next observation to contradict them.
HIDDEN = {swapped: ("ids", "flags"), wrapped: ("flags",), scrambled_within: ("flags",)}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("task", SMOOTH)
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_log_is_read_rightly_or_refused(damage, task, seed):
    truth = play(task, seed)
    damaged = damage(truth, np.random.default_rng(seed))
    for layout in sorted(set(LAYOUTS) - set(HIDDEN.get(damage, ()))):
        try:
            found = read_log(laid_out(damaged, layout), ReadOptions())
        except InputError:
            if layout in SETTLED.get(damage, ()):
                raise
        else:
            assert_true_to(truth, found, share=0.75, strays=int(damage is wrapped))


def refused_then_read(log, cause, **settling):
    with pytest.raises(InputError, match=cause):
        read_log(log, ReadOptions())
    return read_log(log, ReadOptions(**settling))


@pytest.mark.parametrize("task", SMOOTH)
def test_the_flag_that_a_refusal_names_settles_it(task):
    truth = play(task, 0)
    turns = laid_out(interleaved(truth, None), "flags")
    assert_true_to(truth, refused_then_read(turns, "--envs 3", envs=3), share=0.75)


@pytest.mark.parametrize("task", [swing, drift])
def test_unmarked_timeouts_are_found_with_their_limit(task):
    truth = play(task, 0)
    log = laid_out(timeouts_unmarked(truth, None), "flags")
    assert_true_to(truth, refused_then_read(log, "--time-limit 12,", time_limit=12))


def test_timeouts_are_found_among_the_large_steps_that_begin_each_episode():
    def settle(rng):
        return lambda: rng.uniform(-3, 3, 2), lambda state, _: (np.sin(state[::-1]) * [0.9, -0.9], 0.0, False)

    truth = play(settle, 0, 20, 100)
    log = laid_out(timeouts_unmarked(truth, None), "flags")
    assert_true_to(truth, refused_then_read(log, "--time-limit 100,", time_limit=100))


def test_a_wall_that_is_hit_at_one_age_is_no_reset():
    def bounce(rng):
        def step(state, _):
            place = state[0] + state[1] / 10
            return [min(place, 2), state[1] + 0.05 if place < 2 else -0.5], -1.0, place < 1.8 and state[1] < 0

        return lambda: [rng.uniform(0, 0.01), 0], step

    truth = play(bounce, 0, 6, 40)
    assert_true_to(truth, read_log(laid_out(truth, "flags"), ReadOptions()))


@pytest.mark.parametrize("layout", ["whole", "steps", "next", "flags"])
def test_runs_of_goal_flags(layout):
    truth = play(climb, 0, limit=20, goes_on=True)
    log = laid_out(truth, layout)
    reached = np.cumsum(truth["terminated"].reshape(40, 20), axis=1).ravel()
    ended = taken(truth, reached - truth["terminated"] == 0)
    assert_true_to(ended, refused_then_read(log, "--goal-flags", goal_flags="end"))
    endless = truth | {"terminated": np.zeros(800, bool)}
    assert_true_to(endless, read_log(log, ReadOptions(goal_flags="ignore")))


@pytest.mark.parametrize("layout", ["no next", "ids", "flags"])
def test_rewards_logged_a_row_late(layout):
    truth = play(swing, 0)
    late = truth | {"reward": np.where(truth["step"] == 0, 0, np.roll(truth["reward"], 1))}
    found = refused_then_read(laid_out(late, layout), "--late-rewards", late_rewards=True)
    assert_true_to(truth, found)


@pytest.mark.parametrize("layout", ["whole", "no episode", "steps"])
def test_steps_that_count_through_each_of_two_runs(layout):
    truth = play(pole, 0)
    half = int((truth["episode"] < 20).sum())
    steps = np.concatenate([np.arange(half), np.arange(len(truth["step"]) - half)])
    assert_true_to(truth, read_log(laid_out(truth | {"step": steps}, layout), ReadOptions()), share=0.9)


def test_a_log_that_begins_within_an_episode():
    truth = play(swing, 0)
    found = read_log(laid_out(taken(truth, slice(5, None)), "flags"), ReadOptions())
    np.testing.assert_array_equal(found.starts, truth["obs"][truth["step"] == 0][1:])


def test_a_large_offset_is_kept_or_else_refused():
    truth = laid_out(play(drift, 0), "no next")
    shifted = truth | {"obs": truth["obs"] + np.array([1.7e9, 0, 0])}
    np.testing.assert_array_equal(read_log(shifted, ReadOptions()).starts, shifted["obs"][truth["step"] == 0])
    clock = np.column_stack([1.7e9 + np.arange(len(truth["obs"])), truth["obs"]])
    refused_then_read(truth | {"obs": np.float32(clock)}, "float32 has a precision of 128", as_logged=True)


def test_a_code_for_a_missing_value_is_refused():
    log = play(drift, 0)
    coded = np.where(np.arange(len(log["obs"]))[:, None] == 77, -9999, log["obs"])
    refused_then_read(laid_out(log | {"obs": coded}, "ids"), "row 77: obs holds -9999", as_logged=True)


@pytest.mark.parametrize("first", [0, np.nan])
def test_actions_and_rewards_logged_with_the_state_that_they_led_to(first):
    truth = laid_out(play(pole, 0), "whole")
    starts, last = np.flatnonzero(truth["step"] == 0), ends(truth)
    log = {name: np.insert(truth[name].astype(float), starts, first) for name in ("action", "reward")}
    log |= {name: np.insert(truth[name], starts, False) for name in ("terminated", "truncated")}
    log["obs"] = np.insert(truth["obs"], last + 1, truth["next_obs"][last], axis=0)
    log["episode"] = np.insert(truth["episode"], starts, truth["episode"][starts])
    if first == 0:
        assert_true_to(truth, refused_then_read(log, "--late-actions", late_actions=True), share=1)
        with pytest.raises(InputError, match="--late-actions"):
            read_log(log, ReadOptions(late_rewards=True))
    else:
        assert_true_to(truth, read_log(log, ReadOptions()), share=1)


def test_a_policy_that_reveals_the_state_has_no_late_actions():
    states = np.random.default_rng(0).normal(size=(500, 1))
    log = {"episode": np.arange(500) // 50, "obs": states, "action": -2 * states, "reward": states}
    assert len(read_log(log, ReadOptions(episode_ends="terminated")).transitions) == 500


@pytest.mark.parametrize("task", [pole, swing])
@pytest.mark.parametrize("copies", [(0, 1), (2, 1)], ids=["missing", "repeated"])
def test_rows_that_are_missing_or_repeated(task, copies):
    truth = play(task, 0, 40, 30)
    counts = np.where(
        (np.random.default_rng(0).random(len(truth["step"])) < 0.1) & (truth["step"] > 0), *copies
    )
    log = laid_out(taken(truth, np.repeat(np.arange(len(counts)), counts)), "next")
    assert_true_to(truth, read_log(log, ReadOptions()), share=0.75)


@pytest.mark.parametrize("layout", ["whole", "next", "flags"])
def test_padding_with_another_number(layout):
    truth = play(pole, 0)
    log = padded(truth, None)
    log["obs"][len(truth["obs"]) :] = log["next_obs"][len(truth["obs"]) :] = -1
    assert_true_to(truth, read_log(laid_out(log, layout), ReadOptions()))


@pytest.mark.parametrize("layout", ["next", "flags"])
def test_a_lone_done_beside_autoreset_rows(layout):
    truth = play(swing, 0)
    log = laid_out(autoreset(truth, np.random.default_rng(0)), layout)
    log["done"] = log.pop("terminated") | log.pop("truncated")
    assert_true_to(truth, read_log(log, ReadOptions(time_limit=12)))


@cache
def random_play(name, seed, steps, **settings):
    env, rng, rows = gym.make(name, **settings), np.random.default_rng(seed), []
    state = env.reset(seed=seed)[0]
    for action in rng.integers(env.action_space.n, size=steps):
        following, reward, fell, cut, _ = env.step(int(action))
        rows.append((state, action, reward, fell, cut))
        state = env.reset()[0] if fell or cut else following
    names = "obs", "action", "reward", "terminated", "truncated"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Taxi-v4", "CliffWalking-v1"])
def test_clean_logs_of_discrete_states_are_read_from_their_flags_alone(name):
    for seed, size in product(range(4), (52, 102, 206, 500)):
        log = taken(random_play(name, seed, 500), slice(size))
        kept = log["terminated"] | ~np.append(log["truncated"][:-1], True)
        found = read_log(log, ReadOptions())
        np.testing.assert_array_equal(found.transitions.observations[:, 0], log["obs"][kept])
        assert size < 200 or not found.notes


def test_shuffled_discrete_states_are_refused_or_doubted():
    log, rng = random_play("FrozenLake-v1", 0, 500), np.random.default_rng(0)
    with pytest.raises(InputError, match="out of order"):
        read_log(taken(log, rng.permutation(500)), ReadOptions())
    found = read_log(taken(log, rng.permutation(80)), ReadOptions())
    assert "if they are shuffled" in found.notes[0]
    assert not any("order" in check for check in found.checks)


def test_a_discrete_jump_that_its_task_never_makes_is_an_unmarked_reset():
    actions = np.tile([1, 1, 0], 60)
    places = np.cumsum(2 * actions - 1) - (2 * actions - 1)
    obs, action = (np.concatenate([each[:120], each]) for each in (places, actions))
    log = {"obs": obs, "action": action, "reward": -np.ones(300), "terminated": np.zeros(300, bool)}
    assert len(refused_then_read(log, "row 119: .* new episode", as_logged=True).transitions) == 299


@pytest.mark.parametrize("layout", ["whole", "next"])
@pytest.mark.parametrize("share", [0, 1], ids=["zeros", "a copy"])
def test_a_placeholder_for_each_final_observation_is_not_used(share, layout):
    truth = play(drift, 0)
    log = truth | {"next_obs": truth["next_obs"].copy()}
    log["next_obs"][ends(truth)] = share * truth["obs"][ends(truth)]
    assert_true_to(truth, read_log(laid_out(log, layout), ReadOptions()))


def test_next_observations_called_obs2():
    truth = play(pole, 0)
    log = laid_out(truth, "flags") | {"obs2": truth["next_obs"]}
    assert_true_to(truth, read_log(log, ReadOptions()), share=1)
    log["obs1"] = log.pop("obs")
    found = refused_then_read(log, "--column next_obs=obs2", columns={"obs": "obs1", "next_obs": "obs2"})
    assert_true_to(truth, found, share=1)


@pytest.mark.parametrize("layout", ["whole", "next", "flags"])
def test_a_time_limit_that_the_log_contradicts_is_refused(layout):
    truth = play(climb, 0)
    log = laid_out(truth, layout)
    log["done"] = log.pop("terminated") | log.pop("truncated")
    with pytest.raises(InputError, match="--time-limit 5"):
        read_log(log, ReadOptions(time_limit=5))


@pytest.mark.parametrize("timeouts", [True, False])
def test_timeouts_that_are_all_called_terminal_are_doubted(timeouts):
    truth = play(swing, 0)
    log = truth | {"terminals": truth["truncated"]}
    log = {name: log[name] for name in log if name != "terminated" and (timeouts or name != "truncated")}
    assert "--column done=terminals" in read_log(log, ReadOptions()).notes[0]
    assert_true_to(truth, read_log(log, ReadOptions({"done": "terminals"}, "truncated")), share=1)


def test_columns_that_seem_missed_are_named():
    log = laid_out(play(pole, 0), "no next")
    log["obs_0"], log["obs_speed"] = log.pop("obs").T
    mistyped, missed = read_log(log, ReadOptions({"reward": "rewrd"})).notes
    assert "reward=rewrd" in mistyped
    assert missed.startswith("obs_speed is not read")
    assert not read_log(log, ReadOptions({"obs": "obs_*"})).notes
