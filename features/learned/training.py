"""The one training loop."""

import numpy as np
import torch
from torch import nn

from shiftlab.features.learned.encoder import Learned, network
from shiftlab.features.learned.objectives import OBJECTIVES, OF_PAIRS, Batch, Sizes
from shiftlab.offline import Actor, Transitions
from shiftlab.offline.scaling import standardisation
from shiftlab.offline.spaces import ActionSpace

BATCH_ROWS = 256
LEARNING_RATE = 3e-3


def learned(
    mixed_data: Transitions,
    policy: Actor,
    actions: ActionSpace,
    gamma: float,
    seed: int,
    objective: str,
    dimension: int | None = None,
    steps: int = 4000,
) -> Learned:
    """An encoder trained on one of `OBJECTIVES`. Its code has 32 numbers for s, or 64 for (s, a)."""
    data, of_pairs = mixed_data, objective in OF_PAIRS
    mean, sd = standardisation(data.observations)
    reward_mean, reward_sd = standardisation(data.rewards[:, None])
    columns = [
        (data.observations - mean) / sd,
        actions.encode(data.actions),
        (data.rewards[:, None] - reward_mean) / reward_sd,
        (data.next_observations - mean) / sd,
        actions.encode(policy(data.next_observations)),
        gamma * ~data.terminated[:, None].astype(bool),
    ]
    rows = Batch(*(torch.tensor(np.asarray(column, np.float32)) for column in columns))
    code = dimension or (64 if of_pairs else 32)
    sizes = Sizes(len(mean), rows.actions.shape[1], code, actions.discrete)
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        encoder = network(sizes.state + of_pairs * sizes.action, code).append(nn.Tanh())
        head, loss = OBJECTIVES[objective](encoder, sizes)
        optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()], fused=True)
        for step in range(steps):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
            drawn = torch.randint(len(data), (BATCH_ROWS,))
            optimizer.zero_grad()
            loss(Batch(*(column[drawn] for column in rows))).backward()
            optimizer.step()
    weight_1, bias_1, weight_2, bias_2 = (each.detach().numpy() for each in encoder.parameters())
    return Learned(mean, sd, weight_1, bias_1, weight_2, bias_2, of_pairs)
