"""The logging policy, cloned by maximum likelihood."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from shiftlab.offline.neural.ensemble import Ensemble
from shiftlab.offline.pairs import States, chunked
from shiftlab.offline.scaling import standardisation
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Array, Transitions

STEPS, WIDTH, BATCH = 600, 64, 256
HELD_OUT_SHARE, HELD_OUT_ROWS = 0.1, 4000
LEAST_LOG_SD = -4


def log_frequencies(data: Transitions, actions: ActionSpace, seed: int) -> Array:
    """The log probability of each row's discrete action, under a softmax."""
    taken = torch.tensor(data.actions, dtype=torch.long)
    scores = _fitted(data, actions.size, lambda outputs, rows: cross_entropy(outputs, taken[rows]), seed)
    return -cross_entropy(scores, taken, reduction="none").double().numpy()


def normal(data: Transitions, seed: int) -> tuple[Array, Array]:
    """The mean and sd of each row's continuous action."""
    centre, spread = standardisation(data.actions)
    taken = torch.from_numpy((data.actions - centre) / spread).float()

    def moments(outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_sd = outputs.chunk(2, dim=1)
        return mean, log_sd.exp() + np.exp(LEAST_LOG_SD)

    def surprise(outputs: Tensor, rows: Array) -> Tensor:
        mean, sd = moments(outputs)
        return (((taken[rows] - mean) / sd).square() / 2 + sd.log()).mean()

    mean, sd = moments(_fitted(data, 2 * len(centre), surprise, seed))
    return centre + spread * mean.numpy(), spread * sd.numpy()


def _fitted(data: Transitions, size: int, surprise: Callable[[Tensor, Array], Tensor], seed: int) -> Tensor:
    """A network's outputs at each row. It stops early, or it would learn every logged action by heart."""
    rng = np.random.default_rng([seed, 3])
    states = torch.from_numpy(States(data.observations)(data.observations))[None]
    order, count = rng.permutation(len(data)), min(int(HELD_OUT_SHARE * len(data)), HELD_OUT_ROWS)
    held_out, kept = order[: max(count, 1)], order[count:]
    ensemble = Ensemble(1, states.shape[2], WIDTH, size, torch.Generator().manual_seed(seed))

    def loss(network: Callable[[Tensor], Tensor], rows: Array) -> Tensor:
        return surprise(network(states[:, rows])[0], rows)

    ensemble.train(
        lambda network: loss(network, rng.choice(kept, BATCH)), STEPS, lambda: loss(ensemble, held_out)[None]
    )
    return torch.from_numpy(chunked(lambda rows: ensemble(states[:, rows])[0].numpy(), np.arange(len(data))))
