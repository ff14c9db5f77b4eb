"""d3rlpy's FQE at its defaults, run in its own environment on a log of ours."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import peer
from shiftlab.offline import Policy, Transitions
from shiftlab.offline.linear.weights import continues
from shiftlab.offline.pairs import choices
from shiftlab.offline.transitions import Array

DRAWS = 8


def values(data: Transitions, policy: Policy, gamma: float, steps: int) -> tuple[float, float]:
    """The value at the log's start states, and the core-seconds of training."""
    predictions, seconds = curve(data, policy, gamma, data.observations[data.starts], steps, steps)
    return float(predictions[-1].mean()), float(seconds[-1])


def curve(
    data: Transitions, policy: Policy, gamma: float, states: Array, steps: int, every: int
) -> tuple[Array, Array]:
    """The values at `states`, and the core-seconds so far, after each `every` steps.

    The policy's actions are worked out here, so any policy serves and the peer is not charged for them.
    """
    rng, ended = np.random.default_rng(0), data.terminated.astype(bool)
    given = {name: getattr(data, name) for name in ("observations", "actions", "rewards")}
    given |= {"terminals": ended, "timeouts": np.append(~continues(data)[1:], True) & ~ended}
    given |= {"states": states, "at_states": choices(policy, states, DRAWS, rng)}
    given |= {"at_rows": choices(policy, data.observations, DRAWS, rng)}
    given |= {"discrete": policy.actions.discrete, "size": policy.actions.size}
    with TemporaryDirectory() as folder:
        problem, answer = Path(folder, "problem.npz"), Path(folder, "answer.npz")
        np.savez(problem, gamma=gamma, steps=steps, every=every, **given)
        subprocess.run([*peer("d3rlpy"), problem, answer], check=True, stdout=subprocess.DEVNULL)
        with np.load(answer) as found:
            return found["values"], found["seconds"]
