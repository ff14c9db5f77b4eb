"""One step's change and reward, from inputs: a least-squares line, plus a network for what it leaves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

from shiftlab.offline.neural.ensemble import Ensemble

MEMBERS, FOLDS = 3, 5
LINE_ROWS, HELD_OUT_ROWS = 100_000, 4096
RATE = 0.012
STEPS_BY_ROWS = [0, 10_000, 50_000, 200_000], [300, 1200, 2500, 5000]
EXACT, FLOOR = 1e-4, 0.01
"""Shares of the line's error. The floor keeps one well-fitted output from drowning the others."""
AGREE, DISAGREE = 0.2, 0.35
"""The members' spread over their error. If they agree and still err, the error is the task's chance."""


@dataclass(frozen=True)
class Examples:
    """Shuffled rows. `inputs` begin with the state, in units of `sd`.

    `targets` are its change, then the reward twice: for steps that go on, and for those that end.
    """

    inputs: Tensor
    sd: Tensor
    targets: Tensor
    counted: Tensor


class StepModel:
    """Each member leaves a fifth of the rows out, and `held` lists some of them."""

    def __init__(self, examples: Examples, classify: bool, effort: float, seed: int) -> None:
        rows, self.size = len(examples.inputs), len(examples.sd)
        folds = torch.arange(max(rows, FOLDS) // FOLDS * FOLDS).view(-1, FOLDS) % rows
        self.held = folds[:HELD_OUT_ROWS, :MEMBERS].T
        self.trained = torch.stack([folds.roll(-member, 1)[:, 1:].flatten() for member in range(MEMBERS)])
        self.odds = ((examples.counted[:, -1].sum() + 0.5) / (rows + 1)).logit()
        self.large = self.size > 8 and rows > 15_000
        self._fit_lines(examples)
        self._fit_networks(examples, classify, effort, torch.Generator().manual_seed(seed))

    def __call__(self, inputs: Tensor, tamed: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """The targets' means, the chance of ending, and the last hidden layer. The networks see `tamed`."""
        outputs = self.networks.output(hidden := self.networks.hidden(inputs if tamed is None else tamed))
        means = torch.baddbmm(self.offsets, inputs, self.slopes).addcmul_(outputs[..., :-1], self.units)
        return means, (outputs[..., -1] + self.odds).sigmoid(), hidden

    def doubts(self, examples: Examples) -> tuple[Tensor, float]:
        """How much of each coordinate's error is the task's own chance, from 0 to 1; and the roughness.

        That is the members' spread over the spread of the changes themselves.
        """
        rows = self.held[0][examples.counted[self.held[0], 0]]
        if not len(rows):
            return torch.zeros(self.size), 0
        means = self(examples.inputs[rows].expand(MEMBERS, -1, -1))[0]
        error = (means[0] - examples.targets[rows]).abs().mean(dim=0)
        spread = (means - means.mean(dim=0)).square().sum(dim=0).div(MEMBERS - 1).sqrt().mean(dim=0)
        chance = ((DISAGREE - spread / error) / (DISAGREE - AGREE)).nan_to_num(0).clamp(0, 1)
        shares = (spread / examples.targets[rows].std(dim=0, correction=0))[: self.size]
        return chance[: self.size], float(shares.nan_to_num(0, 0).clamp(max=1).mean())

    def _fit_lines(self, examples: Examples) -> None:
        width, outputs = examples.inputs.shape[1], self.size + 2
        self.slopes = torch.zeros(MEMBERS, width, outputs)
        self.offsets, self.units = torch.zeros(2, MEMBERS, 1, outputs)
        for member, rows in enumerate(self.trained[:, :LINE_ROWS]):
            for columns in (slice(0, -2), slice(-2, -1), slice(-1, None)):
                counted = examples.counted[:, columns.start]
                # A member with none of a rare kind of row borrows the others'.
                some = rows[counted[rows]] if counted[rows].any() else counted.nonzero()[:, 0]
                if len(some):
                    x, y = examples.inputs[some].double(), examples.targets[some, columns].double()
                    centred = x - x.mean(dim=0)
                    # A few rows give a nearly flat line, and many are fitted as they are.
                    ridge = torch.eye(width) * width**2 / len(x)
                    slopes = torch.linalg.solve(centred.T @ centred + ridge, centred.T @ y)
                    offsets = y.mean(dim=0) - x.mean(dim=0) @ slopes
                    self.slopes[member, :, columns], self.offsets[member, 0, columns] = slopes, offsets
                    self.units[member, 0, columns] = (y - x @ slopes - offsets).std(dim=0, correction=0)
        # What a line gets exactly, the networks leave alone.
        spread = examples.targets.std(dim=0, correction=0)
        self.units *= (self.units > EXACT * spread) & (spread > 0)

    def _fit_networks(
        self, examples: Examples, classify: bool, effort: float, generator: torch.Generator
    ) -> None:
        size, (rows, inputs) = self.size, examples.inputs.shape
        width, batch = (96, 512) if self.large else (48, 256)
        self.networks = Ensemble(MEMBERS, inputs, width, size + 3, generator)
        scales, entropy = (1 / self.units).nan_to_num(posinf=0), log_loss(self.odds, self.odds.sigmoid())
        level, shaken, shake = torch.ones(MEMBERS, 2), torch.zeros(size), torch.zeros(MEMBERS, batch, size)

        def errors(
            network: Callable[[Tensor], Tensor], chosen: Tensor, shift: Tensor | float = 0
        ) -> tuple[Tensor, Tensor, Tensor]:
            """The network's outputs, what they should be, and its loss on ending."""
            x, y, counted = (
                examples.inputs[chosen],
                examples.targets[chosen],
                examples.counted[chosen].float(),
            )
            x[..., :size] += shift / examples.sd
            y[..., :size] -= shift
            left, outputs = (y - torch.baddbmm(self.offsets, x, self.slopes)) * scales, network(x)
            ending = log_loss(outputs[..., -1] + self.odds, counted[..., -1], reduction="none").mean(dim=1)
            counted = counted * (scales > 0)
            return outputs[..., :-1] * counted, left.clamp(-1e3, 1e3) * counted, ending * classify / entropy

        def parts(outputs: Tensor, wanted: Tensor, ending: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
            moves, rewards = (outputs - wanted).split([size, 2], dim=2)
            # A value needs the mean reward, which only squares give.
            going, last = rewards.square().mean(dim=1).T
            typical = moves.detach().abs().mean(dim=1, keepdim=True) + FLOOR
            return moves, typical, torch.stack([going + FLOOR**2, ending + FLOOR], dim=1), last

        def loss(network: Callable[[Tensor], Tensor]) -> Tensor:
            drawn = torch.randint(self.trained.shape[1], (MEMBERS, batch), generator=generator)
            moves, typical, rest, last = parts(*errors(network, self.trained.gather(1, drawn), shake))
            # Half of the next batch starts from states that are off by errors like the model's own, and
            # must still end at the logged ones. Rollouts then return to the logs instead of drifting.
            shake[:, batch // 2 :] = moves.detach()[:, : batch // 2] * self.units[..., :size] * shaken
            # A batch's own level would favour those that hold no rare reward or ending.
            level.lerp_(rest.detach(), 0.01)
            # Squared for small errors, and absolute for the large ones that contacts give.
            moved = (1 + (moves / typical).square()).sqrt().sum() / batch
            return moved + ((rest / level).sum() / 2 + last.sum()) * max(1, size / 4)

        def score() -> Tensor:
            shaken[:] = self.large * (self.doubts(examples)[0] == 0) * self.networks.weights[2].any()
            _, typical, rest, last = parts(*errors(self.networks, self.held))
            return typical.log().sum(dim=(1, 2)) + (rest.log().sum(dim=1) / 2 + last) * max(1, size / 4)

        self.networks.train(loss, round(effort * np.interp(rows, *STEPS_BY_ROWS)), score, RATE)
        # An output that the networks only overfit is left to the line.
        outputs, wanted, _ = errors(self.networks, self.held)
        trust = ((outputs * wanted).sum(dim=(0, 1)) / outputs.square().sum(dim=(0, 1))).nan_to_num(0)
        self.units = self.units * (trust / 0.9).clamp(0, 1)
