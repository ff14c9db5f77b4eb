"""What the encoder is trained to do. Each objective makes its own head, and returns it with its loss."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from shiftlab.features.learned.encoder import network

LOG_DETERMINANT_WEIGHT = 0.01
FROZEN_CODE = 32


class Batch(NamedTuple):
    """States and rewards are standardised. `next_actions` are the policy's; `discounts` 0 at a fall."""

    states: Tensor
    actions: Tensor
    rewards: Tensor
    next_states: Tensor
    next_actions: Tensor
    discounts: Tensor


class Sizes(NamedTuple):
    state: int
    action: int
    code: int
    discrete: bool


Objective = tuple[nn.Module, Callable[[Batch], Tensor]]


def inverse_dynamics(encode: nn.Module, sizes: Sizes) -> Objective:
    """Predict a from z(s) and z(s′)."""
    head = network(2 * sizes.code, sizes.action)

    def loss(batch: Batch) -> Tensor:
        return _action_loss(head(_join(encode(batch.states), encode(batch.next_states))), batch, sizes)

    return head, loss


def backward_prediction(encode: nn.Module, sizes: Sizes) -> Objective:
    """Predict a and a frozen, random code of s from z(s′). A code that was trained too would collapse."""
    head = network(sizes.code, sizes.action + FROZEN_CODE)
    frozen = network(sizes.state, FROZEN_CODE).requires_grad_(False)

    def loss(batch: Batch) -> Tensor:
        actions, codes = head(encode(batch.next_states)).split([sizes.action, FROZEN_CODE], dim=1)
        before = functional.batch_norm(frozen(batch.states), None, None, training=True)
        return _action_loss(actions, batch, sizes) + functional.mse_loss(codes, before)

    return head, loss


def contrastive(encode: nn.Module, sizes: Sizes) -> Objective:
    """Tell a real (s, a, s′) from one spliced with another row's s′."""
    head = network(sizes.code + sizes.action, sizes.code)

    def loss(batch: Batch) -> Tensor:
        logits = head(_join(encode(batch.states), batch.actions)) @ encode(batch.next_states).T
        return functional.softplus(-logits.diagonal()).mean() + _spliced_mean(functional.softplus(logits))

    return head, loss


def low_rank(encode: nn.Module, sizes: Sizes) -> Objective:
    """Fit φ(s, a)ᵀμ(s′) to p(s′ | s, a) / p(s′) by least squares, with other rows' s′ as the noise."""
    mu = network(sizes.state, sizes.code)

    def loss(batch: Batch) -> Tensor:
        ratios = encode(_join(batch.states, batch.actions)) @ mu(batch.next_states).T
        return _spliced_mean(ratios.square()) - 2 * ratios.diagonal().mean()  # type: ignore[no-any-return]

    return mu, loss


def bellman_complete(encode: nn.Module, sizes: Sizes) -> Objective:
    """Make r and γφ′ linear in φ, while a log-determinant keeps φ from collapsing."""
    head = nn.Linear(sizes.code, 1 + sizes.code)

    def loss(batch: Batch) -> Tensor:
        phi = encode(_join(batch.states, batch.actions))
        ahead = batch.discounts * encode(_join(batch.next_states, batch.next_actions))
        errors = (head(phi) - _join(batch.rewards, ahead)).square().sum(dim=1).mean()
        spread = torch.logdet(phi.T.cov().reshape(sizes.code, -1) + 1e-4 * torch.eye(sizes.code))
        return errors - LOG_DETERMINANT_WEIGHT * spread  # type: ignore[no-any-return]

    return head, loss


OBJECTIVES = {
    each.__name__: each
    for each in (inverse_dynamics, backward_prediction, contrastive, low_rank, bellman_complete)
}
OF_PAIRS = ("low_rank", "bellman_complete")
"""These encode (s, a), and the others s."""


def _join(*parts: Tensor) -> Tensor:
    return torch.cat(parts, dim=1)


def _action_loss(outputs: Tensor, batch: Batch, sizes: Sizes) -> Tensor:
    return (functional.cross_entropy if sizes.discrete else functional.mse_loss)(outputs, batch.actions)


def _spliced_mean(pairs: Tensor) -> Tensor:
    return (pairs.sum() - pairs.trace()) / (pairs.numel() - len(pairs))
