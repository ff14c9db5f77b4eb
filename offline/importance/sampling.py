"""Self-normalised per-decision importance sampling (Precup, Sutton and Singh, 2000)."""

from shiftlab.offline.cells import Cells
from shiftlab.offline.estimators import Problem
from shiftlab.offline.fits import Fit
from shiftlab.offline.importance.ratios import BANDWIDTH, Ratios
from shiftlab.offline.importance.returns import Paths
from shiftlab.offline.policies import Policy

MOST_THIN = 0.5


def importance(problem: Problem, bandwidth: float = BANDWIDTH) -> list[Fit]:
    """Σₜ γᵗ·Σᵢ wᵢₜ·rᵢₜ, where wᵢₜ is episode i's product of π/b up to step t, normalised over episodes.

    `Ratios` says how π/b is found, and `Paths` how single states and cut episodes are valued.
    """
    cells, ratios, paths = Cells(problem), Ratios(problem, bandwidth), Paths(problem)

    def fit(policy: Policy) -> Fit:
        at, thin = paths.estimate(
            ratios.logs(policy),
            lambda rows, _: problem.data.rewards[rows],
            lambda sums, _: sums.total + sums.rest,
        )
        objection = f"fewer than two logged episodes follow the policy through {thin:.0%} of its steps"
        return cells.chain(policy).fit(at, objection if thin > MOST_THIN else "")

    return [fit(policy) for policy in problem.policies]
