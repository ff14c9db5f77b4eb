"""Users' functions: what their answers mean, and their draws."""

import random
from functools import partial

import numpy as np
import pytest
import torch
from models import policy_of, subjects
from numpy.random import default_rng
from scipy import stats

from shiftlab.offline import Box, Discrete
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.spaces import MultiDiscrete
from shiftlab.pipeline.simulators.task import Task

SEEN = np.float32(default_rng(0).normal(size=(200, 2)))
MANY = SEEN.repeat(100, axis=0)
OWN = default_rng()


def sign(seen):
    return (seen[:, 0] > 0).astype(int)


class Holder:
    def __init__(self):
        self.generator = np.random.RandomState()

    def __call__(self, seen):
        return self.generator.rand(len(seen)) < 0.3


COINS = {
    "argument": lambda seen, rng: rng.random(len(seen)) < 0.3,
    "numpy": lambda seen: np.random.rand(len(seen)) < 0.3,  # noqa: NPY002
    "python": lambda seen: [random.random() < 0.3 for _ in seen],
    "torch": lambda seen: torch.rand(len(seen)) < 0.3,
    "global": lambda seen: OWN.random(len(seen)) < 0.3,
    "attribute": Holder(),
    "partial": partial(lambda own, seen: own.random(len(seen)) < 0.3, default_rng()),
    "restarted": lambda seen: default_rng(0).random(len(seen)) < 0.3,
    "once a call": lambda seen: np.full(len(seen), random.random() < 0.3),
    "probabilities": lambda seen: np.tile([0.7, 0.3], (len(seen), 1)),
    "distribution": lambda seen: torch.distributions.Categorical(torch.tensor([[0.7, 0.3]] * len(seen))),
}


@pytest.mark.parametrize("name", COINS)
def test_a_function_that_samples_follows_the_generator_that_it_is_given(name):
    policy = policy_of(COINS[name], SEEN, [0, 1])
    assert (policy.samples, policy.actions) == (True, Discrete(2))
    first, again, other = (policy(MANY, default_rng(seed)) for seed in (0, 0, 1))
    assert first.mean() == pytest.approx(0.3, abs=0.04)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_shuffled_rows_get_their_own_answers():
    policy = policy_of(lambda seen, rng: seen + rng.normal(0, 0.01, seen.shape), SEEN, SEEN)
    np.testing.assert_allclose(policy(SEEN, default_rng(0)), SEEN, atol=0.06)


def test_a_rare_coin_for_the_whole_batch_is_noticed():
    assert policy_of(lambda seen: sign(seen) ^ (random.random() < 0.02), SEEN, [0, 1]).samples


def test_the_users_generators_are_left_as_they_were():
    def state():
        numpy = np.random.get_state()  # noqa: NPY002
        return (
            random.getstate(),
            numpy[1].tolist(),
            numpy[2],
            torch.get_rng_state().tolist(),
            OWN.bit_generator.state,
        )

    before = state()
    for name in ("numpy", "python", "torch", "global"):
        policy_of(COINS[name], SEEN, [0, 1])(SEEN, default_rng(0))
    assert state() == before


def test_draws_that_cannot_be_seeded_are_noted():
    functions = [lambda seen: default_rng().integers(2, size=len(seen)), COINS["numpy"]]
    assert ["run to run" in each.notes[0] for each in subjects(functions, SEEN, [0, 1])] == [True, False]


def test_probabilities_give_log_probabilities():
    policy = policy_of(lambda seen: np.where(seen[:, :1] > 0, [0.2, 0.8, 0], [0, 0.5, 0.5]), SEEN, [0, 1])
    assert policy.actions == Discrete(3)
    found = policy.log_probabilities(np.float32([[1, 0], [1, 0], [-1, 0]]), np.array([1, 2, 2]))
    assert np.exp(found) == pytest.approx([0.8, 0, 0.5])
    assert set(policy(np.abs(MANY), default_rng(0))) == {0, 1}


def test_torch_distributions_give_log_probabilities():
    coin = policy_of(COINS["distribution"], SEEN, [0, 1])
    assert np.exp(coin.log_probabilities(SEEN[:2], np.array([1, 0]))) == pytest.approx([0.3, 0.7])

    def normal(seen):
        return torch.distributions.Normal(torch.tensor(seen[:, 0]), 3)

    seen, actions = np.float32(default_rng(0).normal(size=(3, 3))), np.float32([[-2], [0.5], [2]])
    law = stats.norm(seen[:, 0], 3)
    free, held = (policy_of(normal, seen, [0.5], task=task) for task in (None, Task("Pendulum-v1")))
    assert free.log_probabilities(seen, actions) == pytest.approx(law.logpdf(actions[:, 0]), rel=1e-5)
    expected = [law.logcdf(-2)[0], law.logpdf(0.5)[1], law.logsf(2)[2]]
    assert held.log_probabilities(seen, actions) == pytest.approx(expected, rel=1e-5)
    drawn = held(seen[:1].repeat(5000, axis=0), default_rng(0))
    assert np.mean(drawn == -2) == pytest.approx(law.cdf(-2)[0], abs=0.02)
    shaken = policy_of(lambda seen, rng: normal(rng.normal(seen)), seen, [0.5])
    assert shaken.log_probabilities(seen, actions) is None


def test_a_function_is_asked_within_the_logs_range_only_where_it_has_no_answer():
    seen = np.float32(np.linspace([-1, 0], [1, 1], 50))
    policy = policy_of(lambda seen: np.arccos(seen[:, 0]) + seen[:, 1], seen, [0.5])
    assert policy(np.float32([[-1.01, 0], [1, 7]]))[:, 0] == pytest.approx([np.pi, 7])


def test_a_table_is_read_at_the_nearest_whole_state():
    table = np.array([3, 0, 2, 1])
    policy = policy_of(lambda seen: table[seen.squeeze().astype(int)], np.arange(40.0)[:, None] % 4, [0])
    assert policy(np.float32([[0.99], [1.7], [4.2]])).tolist() == [0, 2, 1]
    assert policy(np.float32([[2]])).tolist() == [2]
    assert policy(np.zeros((0, 1))).tolist() == []


def test_a_function_may_change_its_input_and_reuse_its_output():
    answers = np.zeros(len(SEEN), int)

    def careless(seen):
        seen *= -2
        answers[: len(seen)] = seen[:, 0] < 0
        return answers[: len(seen)]

    seen = SEEN.copy()
    policy = policy_of(careless, seen, [0, 1])
    first, _ = policy(seen), policy(-seen)
    assert not policy.samples
    assert np.array_equal(first, sign(SEEN))
    assert np.array_equal(seen, SEEN)


@pytest.mark.parametrize(
    ("function", "logged", "space"),
    [
        (sign, [0, 4], Discrete(5)),
        (lambda seen: 3 * sign(seen), [0, 1], Discrete(4)),
        (lambda seen: 1.0 * sign(seen), [0, 2], Box((0,), (2,))),
        (lambda seen: 4 * sign(seen) - 2, [0.5, 1], Box((-2,), (2,))),
        (lambda seen: (seen > 0) * [1, 2], [[0, 0], [1, 3]], MultiDiscrete((2, 4))),
        (COINS["probabilities"], [[0, 1], [1, 0]], Box((0, 0), (1, 1))),
    ],
)
def test_the_action_space_follows_from_answers_and_logs(function, logged, space):
    assert policy_of(function, SEEN, logged).actions == space


def test_bounds_from_the_logs_do_not_hold_a_function_back():
    assert policy_of(lambda seen: seen[:, 0], SEEN, [0.5])(np.float32([[99, 0]])).tolist() == [[99]]


@pytest.mark.parametrize(
    ("function", "logged", "words"),
    [
        (lambda seen: int(seen[0] > 0), [0, 1], r"fails on a batch of observations \(200, 2\)"),
        (lambda seen: seen[0], [0, 1], "not a row of numbers for each"),
        (lambda seen: ["left"] * len(seen), [0, 1], "not a row of numbers for each"),
        (lambda seen: (seen, seen), SEEN, "tuple"),
        (lambda seen: np.nan * seen, SEEN, "NaN"),
        (lambda seen: seen[:, 0] > seen[:, 0].mean(), [0, 1], "others in the batch"),
        (lambda seen: (seen - seen.mean(axis=0)) / seen.std(axis=0), SEEN, "others in the batch"),
        (np.abs, [0, 1], "not probabilities"),
        (sign, [0, 10**9], "the action 1,000,000,000 is past the limit of 4,096"),
        (lambda seen: 10**9 * sign(seen), [0, 1], "past the limit"),
        (COINS["probabilities"], [0, 2], "action"),
    ],
)
def test_what_is_no_policy_gets_one_line(function, logged, words):
    with pytest.raises(InputError, match=words) as caught:
        policy_of(function, SEEN, logged)
    assert "(policy 1)" in str(caught.value)
    assert "\n" not in str(caught.value)
