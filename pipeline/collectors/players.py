"""The collectors that only play a policy.

A collector is a function that names any of `ARGUMENTS`. It returns a policy for shiftlab to play, or the
`rows` transitions that it gathered itself through `play`.
"""

from shiftlab.offline.policies import Noisy, Policy, Uniform
from shiftlab.offline.spaces import ActionSpace

ARGUMENTS = ("policy", "actions", "play", "rows", "seed")


def plain(policy: Policy) -> Policy:
    return policy


def random(actions: ActionSpace) -> Policy:
    return Uniform(actions)


def noisy(policy: Policy, epsilon: float, sd: float) -> Policy:
    return Noisy(policy, epsilon, sd)
