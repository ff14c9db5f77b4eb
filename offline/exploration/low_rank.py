"""Steps 3 and 4 of the lecture's loop for low-rank MDPs, given the features that step 2 learned."""

from numpy.random import Generator

from shiftlab.offline.exploration.optimism import Ellipsoid, Greedy, linear_plus, unit_rewards
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import FeatureMap, Transitions


def lsvi_ucb(
    data: Transitions, features: FeatureMap, actions: ActionSpace, horizon: int, beta: float, rng: Generator
) -> Greedy:
    """The policy that maximises r + β√(φᵀΣ⁻¹φ), with Σ = Σφφᵀ + I, in the linear model of the rows."""
    logged, rewards = features(data.observations, data.actions), unit_rewards(data)
    gram = Ellipsoid.of(logged)
    optimist = linear_plus(lambda phi: beta * gram.norm(phi))
    return Greedy(
        data, features, actions, lambda v: gram.solve((rewards + v) @ logged), optimist, horizon, rng
    )
