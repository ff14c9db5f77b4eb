"""FQE, importance sampling, doubly robust and DICE against exact values."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
import tabular
from scipy.stats import norm
from tabular import ACTIONS, GAMMA, REWARDS

from shiftlab.offline import Box, Estimator, Policy, Problem, Transitions
from shiftlab.offline.importance.dice import dice
from shiftlab.offline.importance.doubly_robust import doubly_robust
from shiftlab.offline.importance.ratios import Ratios
from shiftlab.offline.importance.sampling import importance
from shiftlab.offline.neural.fqe import Q, fqe
from shiftlab.offline.policies import Deterministic, Noisy

QUICK = {
    "fqe": partial(fqe, steps=400, width=32),
    "importance": importance,
    "doubly_robust": partial(doubly_robust, steps=200, width=32),
    "dice": dice,
}
every = pytest.mark.parametrize("estimator", QUICK.values(), ids=QUICK)
STATES = np.float32([[0], [1], [2], [3]])
CLIMB = Deterministic(tabular.climb, ACTIONS)
LINE = Box((-1.0,), (1.0,))


@dataclass(frozen=True)
class Coin(Policy):
    """Steps on with a chance for each state."""

    chances: tuple[float, ...]
    stated: bool = True
    actions, samples = ACTIONS, True

    def __call__(self, observations, rng=None):
        return np.int64(rng.random(len(observations)) < np.take(self.chances, np.int64(observations[:, 0])))

    def log_probabilities(self, observations, actions):
        chances = np.take(self.chances, np.int64(observations[:, 0]))
        return np.log(np.where(actions, chances, 1 - chances)) if self.stated else None


def exact(chances, gamma=GAMMA, horizon=500, hazard=0):
    values, chances = np.zeros(4), np.array(chances)
    for _ in range(horizon):
        q = REWARDS + gamma * (1 - hazard) * values[tabular.step(np.arange(4)[:, None], np.arange(2))]
        values = (1 - chances) * q[:, 0] + chances * q[:, 1]
    return values


def ring(episodes=500, length=40, hazard=0):
    """With its probabilities. Each step ends the episode with chance `hazard`."""
    data = tabular.log(episodes, length)
    ends = np.random.default_rng(1).random((episodes, length)) < hazard
    data = replace(data, terminated=ends.ravel(), log_probabilities=np.log(np.where(data.actions, 0.7, 0.3)))
    return data[(ends.cumsum(axis=1) == ends).ravel()]


def at_starts(data, policy, gamma=GAMMA, **more):
    return Problem([data], [policy], gamma, data.observations[data.starts], **more)


def by_hand(*episodes):
    """From each episode's (action, reward) steps, all of which the log took with probability ½."""
    rows = [(index, time, *step) for index, steps in enumerate(episodes) for time, step in enumerate(steps)]
    ids, times, actions, rewards = np.array(rows).T
    seen, last = np.float32(times[:, None]), np.append(ids[1:] != ids[:-1], True)
    return Transitions(seen, actions, 1.0 * rewards, seen + 1, last, ids, np.full(len(ids), np.log(0.5)))


@every
def test_every_state_of_a_table_under_a_policy_that_samples(estimator):
    # The logging policy's values are lower by 3.6 or more.
    chances = (0.9, 0.7, 0.9, 0.4)
    problem = Problem([ring()], [Coin(chances)], GAMMA, STATES)
    ((fit,),) = Estimator(estimator).fit(problem)
    assert fit.values == pytest.approx(exact(chances), abs=1)
    assert fit.at(STATES[::-1]) == pytest.approx(fit.values[::-1])
    assert fit.verdict == "doubtful"


@every
def test_an_undiscounted_horizon_with_terminations(estimator):
    estimator = fqe if estimator is QUICK["fqe"] else estimator
    (fit,) = estimator(at_starts(ring(4000, 8, hazard=0.1), CLIMB, gamma=1, horizon=6))
    assert fit.values.mean() == pytest.approx(exact((1, 1, 1, 0), 1, 6, hazard=0.1)[0], rel=0.04)


@every
def test_an_action_that_was_never_logged_is_unusable(estimator):
    data = ring(100)
    data = data[(data.observations[:, 0] != 3) | (data.actions == 1)]
    problem = Problem([data], [CLIMB], GAMMA, STATES[:1])
    (fit,) = (partial(estimator, steps=1) if isinstance(estimator, partial) else estimator)(problem)
    assert (fit.verdict, fit.reason[:10]) == ("unusable", "no overlap")
    assert problem.bounds[0] <= fit.values[0] <= problem.bounds[1]


@every
def test_the_seed_decides_the_answer(estimator):
    estimator = partial(estimator, steps=5) if isinstance(estimator, partial) else estimator
    problem = at_starts(ring(20), Noisy(CLIMB, 0.5, 0))
    first, again, other = (estimator(replace(problem, seed=seed))[0].values[0] for seed in (0, 0, 1))
    assert first == again != other


@every
def test_continuous_actions(estimator):
    """s′ = a and r = s + a, so a = ½ is worth s + ½ + γ/(1 − γ)."""
    taken = np.float32(np.random.default_rng(0).uniform(-1, 1, (3000, 7)))
    now, then = taken[:, :-1].reshape(-1, 1), taken[:, 1:].reshape(-1, 1)
    ids = np.arange(len(now)) // 6
    data = Transitions(now, then, (now + then)[:, 0], then, ids < 0, ids, np.full(len(now), np.log(0.5)))
    problem = at_starts(data, Deterministic(lambda states: 0 * states + 0.5, LINE), gamma=0.5)
    (fit,) = estimator(problem)
    assert fit.values.mean() == pytest.approx(problem.states.mean() + 1.5, abs=0.1)
    assert np.corrcoef(fit.values, problem.states[:, 0])[0, 1] > 0.8


def test_importance_sampling_is_the_textbook_sum():
    """The weights are (3, 1, 3)/7, then (4.5, 1.5, 3)/9 with the third episode over."""
    data = by_hand([(1, 1), (1, 2)], [(0, 4), (1, 8)], [(1, 3)])
    (fit,) = importance(at_starts(data, Coin((0.75, 0.75, 0.75)), gamma=0.5))
    assert fit.values.mean() == pytest.approx(16 / 7 + 0.5 * 21 / 9)


def test_doubly_robust_is_the_textbook_sum():
    data = by_hand([(1, 1), (1, 2)], [(0, 4), (1, 8)], [(1, 3)], [(1, 5), (0, 0)])
    problem = at_starts(
        data, policy := Deterministic(lambda states: np.ones(len(states)), ACTIONS), gamma=0.5
    )
    first, second = Q(problem, policy, 1, 8).values(STATES[:2])
    # Σ γᵗ·(wₜ·(rₜ − Qₜ) + wₜ₋₁·Vₜ), with weights (1, 0, 1, 1)/3 and then (2, 0, 1, 0)/3.
    expected = (3 - first) + first + 0.5 * (2 / 3 * (2 - second) + 2 / 3 * second)
    assert doubly_robust(problem, steps=1, width=8)[0].values.mean() == pytest.approx(expected)


def test_doubly_robust_repairs_a_q_that_learned_nothing():
    chances = (0.9, 0.7, 0.9, 0.4)
    problem = at_starts(ring(), Coin(chances))
    assert fqe(problem, steps=1)[0].values.mean() < exact(chances)[0] - 1
    assert doubly_robust(problem, steps=1)[0].values.mean() == pytest.approx(exact(chances)[0], abs=0.4)


def test_a_cut_episode_is_not_an_ended_one():
    data = ring(4000, 12, hazard=0.1)
    ages = np.arange(len(data)) - np.flatnonzero(data.starts)[data.episodes]
    data = data[ages <= data.episodes % 12]
    (fit,) = importance(at_starts(data, Coin((0.7,) * 4), gamma=0.95))
    assert fit.values.mean() == pytest.approx(exact((0.7,) * 4, 0.95, hazard=0.1)[0], rel=0.03)


def test_pieces_that_begin_elsewhere_are_no_starts():
    data = by_hand([(1, 1), (1, 2)], [(1, 0), (1, 50)])[[0, 1, 3]]
    problem = Problem([data], [Coin((0.5,) * 3)], 0.5, STATES[:1])
    assert importance(problem)[0].values == pytest.approx([2])


def test_importance_sampling_gives_up_when_no_episode_follows_the_policy():
    (fit,) = importance(at_starts(ring(50), CLIMB, gamma=0.99))
    assert (fit.verdict, fit.reason[:14]) == ("unusable", "fewer than two")


def test_dice_is_exact_on_a_table():
    (fit,) = dice(Problem([tabular.log()], [CLIMB], GAMMA, STATES))
    assert fit.values == pytest.approx(tabular.exact_values(tabular.climb), rel=1e-4)


def test_probabilities_are_fitted_only_where_none_is_logged():
    data, policy = ring(200), Coin((0.9, 0.7, 0.9, 0.4))
    true = policy.log_probabilities(data.observations, data.actions) - data.log_probabilities
    lost = data.episodes % 2 == 1
    data = replace(data, log_probabilities=np.where(lost, np.nan, data.log_probabilities))
    ratios = Ratios(at_starts(data, policy), 0.3)
    errors = np.abs(ratios.logs(policy) - true)
    assert errors[~lost].max() < 1e-12 < errors[lost].mean() < 0.05
    drawn = np.exp(ratios.logs(replace(policy, stated=False)))
    assert drawn[true > 0].mean() == pytest.approx(np.exp(true[true > 0]).mean(), rel=0.05)


@pytest.mark.parametrize("logger", ["uniform", "clipped", "unknown"])
def test_a_kernels_ratios_average_one_at_a_bound_too(logger):
    rng = np.random.default_rng(0)
    states, ids = np.float32(rng.uniform(-1, 1, (20_000, 1))), np.arange(20_000)
    taken = rng.normal(0.5 * states, 0.2 if logger == "unknown" else 1).clip(-1, 1)
    tails = norm.logcdf(np.sign(taken) * (0.5 * states - taken))
    logs = np.where(np.abs(taken) == 1, tails, norm.logpdf(taken - 0.5 * states))[:, 0]
    policy = Deterministic(np.sign, LINE)
    if logger == "uniform":
        taken, logs = LINE.sample(len(ids), rng), np.full(len(ids), np.log(0.5))
    if logger == "unknown":
        policy, logs = Deterministic(lambda seen: 0.5 * seen + 0.2, LINE), logs * np.nan
    data = Transitions(states, taken, 0.0 * ids, states, ids >= 0, ids, logs)
    ratios = np.exp(Ratios(at_starts(data, policy), 0.3).logs(policy))
    assert ratios.mean() == pytest.approx(1, abs=0.06)
    assert np.average(np.abs(taken - policy(states))[:, 0], weights=ratios) < 0.16
