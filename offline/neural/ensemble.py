"""Residual networks that train side by side, as batched products."""

import logging
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import silu

from shiftlab.offline.neural.soap import Soap

BLOCKS = 3
RATE = 4e-3
WARM_UP, CHECKS = 50, 20
PROGRESS_SECONDS = 5

log = logging.getLogger(__name__)


class Ensemble:
    """Maps (members, n, inputs) to (members, n, outputs). Every output starts at 0."""

    def __init__(
        self, members: int, inputs: int, width: int, outputs: int, generator: torch.Generator
    ) -> None:
        def drawn(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator).div(shape[-2] ** 0.5)

        # In order: the input layer, every block's in one stack, the output layer, and the biases.
        self.weights = [drawn(members, inputs, width), drawn(2 * BLOCKS * members, width, width) * 0.7]
        self.weights += [
            torch.zeros(members, width, outputs),
            torch.zeros(members, 1, (BLOCKS + 1) * width + outputs),
        ]

    def __call__(self, inputs: Tensor, weights: list[Tensor] | None = None) -> Tensor:
        return self.output(self.hidden(inputs, weights), weights)

    def output(self, hidden: Tensor, weights: list[Tensor] | None = None) -> Tensor:
        *_, last, biases = weights or self.weights
        return torch.baddbmm(biases[..., -last.shape[2] :], hidden, last)

    def hidden(self, inputs: Tensor, weights: list[Tensor] | None = None) -> Tensor:
        first, blocks, _, biases = weights or self.weights
        inner = biases.split(first.shape[2], dim=2)[: BLOCKS + 1]
        hidden = torch.baddbmm(inner[0], inputs, first)
        layers = blocks.chunk(2 * BLOCKS)
        for into, back, offset in zip(layers[::2], layers[1::2], inner[1:], strict=True):
            hidden = torch.baddbmm(hidden, silu(torch.baddbmm(offset, hidden, into)), back)
        return hidden

    def train(
        self,
        loss: Callable[[Callable[[Tensor], Tensor]], Tensor],
        steps: int,
        held_out: Callable[[], Tensor] | None = None,
        peak_rate: float = RATE,
    ) -> None:
        """Lower `loss` of the network. Each member ends at its least `held_out` loss, if that is given."""
        optimisers = [Soap(each) for each in self.weights[:-1]]
        biases = torch.optim.Adam(self.weights[-1:], betas=(0.9, 0.99), fused=True)
        best, least, shown = (
            [each.clone() for each in self.weights],
            torch.tensor(torch.inf),
            time.monotonic(),
        )
        for step in range(steps + 1):
            if held_out and (step % max(steps // CHECKS, 1) == 0 or step == steps):
                better = (found := held_out()) <= least
                least = torch.where(better, found, least)
                for kept, weights in zip(best, self.weights, strict=True):
                    chosen = better.repeat(len(kept) // len(better))
                    kept[chosen] = weights[chosen]
            if step == steps:
                break
            rate = peak_rate * min((step + 1) / WARM_UP, 1 - step / steps)
            leaves = [each.detach().requires_grad_() for each in self.weights]
            with torch.enable_grad():
                *gradients, last = torch.autograd.grad(loss(partial(self, weights=leaves)), leaves)
            for optimiser, gradient in zip(optimisers, gradients, strict=True):
                optimiser.step(gradient, rate)
            self.weights[-1].grad, biases.param_groups[0]["lr"] = last, rate
            biases.step()
            if time.monotonic() > shown + PROGRESS_SECONDS:
                log.info("training: step %s of %s", f"{step:,}", f"{steps:,}")
                shown = time.monotonic()
        if held_out:
            self.weights = best
