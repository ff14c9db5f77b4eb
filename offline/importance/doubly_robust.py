"""The weighted doubly robust estimator (Thomas and Brunskill, arXiv 1604.00923)."""

import numpy as np

from shiftlab.offline.cells import Cells
from shiftlab.offline.estimators import Problem
from shiftlab.offline.fits import Fit
from shiftlab.offline.importance.ratios import BANDWIDTH, Ratios
from shiftlab.offline.importance.returns import Paths
from shiftlab.offline.neural.fqe import STEPS, WIDTH, Q
from shiftlab.offline.policies import Policy
from shiftlab.offline.transitions import Array


def doubly_robust(
    problem: Problem, bandwidth: float = BANDWIDTH, steps: int = STEPS, width: int = WIDTH
) -> list[Fit]:
    """V(s₀) + Σₜ γᵗ·Σᵢ wᵢₜ·(rᵢₜ + γ·V(s′ᵢₜ) − Q(sᵢₜ, aᵢₜ)), with FQE's Q and importance sampling's w.

    Past the last step that any episode follows the policy to, FQE's value stands.
    """
    cells, ratios, paths = Cells(problem), Ratios(problem, bandwidth), Paths(problem)

    def fit(policy: Policy) -> Fit:
        q = Q(problem, policy, steps, width)
        timeless = None if problem.horizon else q.residuals(np.arange(len(problem.data)), 0)

        def residuals(rows: Array, time: int) -> Array:
            return q.residuals(rows, time) if timeless is None else np.asarray(timeless[rows])

        at, _ = paths.estimate(ratios.logs(policy), residuals, lambda sums, at: q.values(at) + sums.total)
        return cells.chain(policy).fit(at)

    return [fit(policy) for policy in problem.policies]
