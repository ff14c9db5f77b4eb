"""Users' functions: what their answers mean, and their draws."""

import random
from functools import partial

import numpy as np
import pytest
import torch
from models import policy_of, subjects
from numpy.random import default_rng

from shiftlab.offline import Box, Discrete
from shiftlab.pipeline.errors import InputError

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
