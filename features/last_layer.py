"""The last hidden layer of the target's own Q-network, in which its Q is exactly linear."""

from shiftlab.features.networks import Agent
from shiftlab.offline import FeatureMap, Policy
from shiftlab.offline.scaling import with_constant


def last_layer(policy: Policy) -> FeatureMap:
    """The first critic's at (s, a), or a DQN's at s in the block of a, with a constant 1."""
    if not isinstance(policy, Agent) or not policy.has_q_network:
        raise ValueError("last_layer features need a policy with a Q-network; use fourier")
    return policy.actions.feature_map(
        lambda states: with_constant(policy.actor.hidden(policy.inputs(states))),
        lambda states, taken: with_constant(policy.critics[0].hidden(policy.critic_inputs(states, taken))),
    )
