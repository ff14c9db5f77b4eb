"""DualDICE (Nachum et al., arXiv 1906.04733) on indicator features, where its saddle point is exact."""

import numpy as np

from shiftlab.offline.cells import CELLS, Cells
from shiftlab.offline.estimators import Problem
from shiftlab.offline.fits import Fit
from shiftlab.offline.pairs import expected
from shiftlab.offline.policies import Policy


def dice(problem: Problem, cells: int = CELLS) -> list[Fit]:
    """Σ d·ζ·r over cells, where d is the log's share of each and the correction ζ solves dζ = d₀ + γ·Pᵀdζ.

    That sum is linear in the start distribution d₀, with coefficients (I − γP)⁻¹·r. These are solved for
    once, and give each state the estimate that it would have as the only start. No probabilities are
    needed: P takes one draw of the policy's next action for each row.
    """
    if cells < 1:
        raise ValueError(f"cells must be at least 1; got {cells}")
    table = Cells(problem, cells)

    def fit(policy: Policy) -> Fit:
        chain, rewards = table.chain(policy), table.mean(problem.data.rewards)
        moves, values = chain.moves(np.ones(len(problem.data), bool)), np.zeros(len(rewards))
        for _ in problem.discounts:
            values = rewards + problem.gamma * (moves @ values)
        return chain.fit(
            lambda states: expected(
                lambda *pairs: values[table.nearest(*pairs)[0]], policy, states, problem.seed
            )
        )

    return [fit(policy) for policy in problem.policies]
