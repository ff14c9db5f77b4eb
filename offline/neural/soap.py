"""SOAP: Adam in the eigenbasis of Shampoo's preconditioner (Vyas et al., arXiv 2409.11321)."""

import torch
from torch import Tensor

MOMENTUM, DECAY = 0.9, 0.99
STATISTICS_EVERY, BASIS_EVERY = 4, 80
MAX_SIZE = 512


class Soap:
    """For one stack of matrices (members, rows, columns). Large ones get plain Adam, as bases cost size³."""

    def __init__(self, weights: Tensor) -> None:
        self.weights, self.steps = weights, 0
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)
        sizes = weights.shape[1:] if max(weights.shape[1:]) <= MAX_SIZE else ()
        self.grams = [torch.zeros(len(weights), size, size) for size in sizes]
        self.bases = [torch.eye(size).repeat(len(weights), 1, 1) for size in sizes]

    def step(self, gradient: Tensor, rate: float) -> None:
        if self.bases and self.steps % STATISTICS_EVERY == 0:
            for gram, side in zip(self.grams, (gradient, gradient.mT), strict=True):
                gram.lerp_(side @ side.mT, 1 - DECAY**STATISTICS_EVERY)
        # Early gradients turn quickly, so the first bases come sooner.
        if self.bases and (self.steps % BASIS_EVERY == 0 or self.steps in (4, 12, 32)):
            self._refresh()
        self.steps += 1
        rotated = self.bases[0].mT @ gradient @ self.bases[1] if self.bases else gradient
        self.mean.lerp_(rotated, 1 - MOMENTUM)
        self.square.mul_(DECAY).addcmul_(rotated, rotated, value=1 - DECAY)
        update = self.square.add(1e-20).rsqrt_().mul_(self.mean)
        update = self.bases[0] @ update @ self.bases[1].mT if self.bases else update
        self.weights.sub_(update, alpha=rate * (1 - DECAY**self.steps) ** 0.5 / (1 - MOMENTUM**self.steps))

    def _refresh(self) -> None:
        """One step of orthogonal iteration, with the moments carried into the new bases."""
        turns = []
        for side, gram in enumerate(self.grams):
            old = self.bases[side]
            moved = gram @ old
            order = (old * moved).sum(dim=1).argsort(dim=1, descending=True)[:, None].expand_as(old)
            new = torch.linalg.qr((moved + 1e-6 * moved.abs().amax((1, 2), True) * old).gather(2, order)).Q
            self.bases[side] = new.contiguous()
            turns.append(old.mT @ new)
        self.mean = turns[0].mT @ self.mean @ turns[1]
        self.square = turns[0].square().mT @ self.square @ turns[1].square()
