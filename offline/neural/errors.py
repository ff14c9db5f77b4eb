"""A model's held-out errors, from which its rollouts draw chance of any shape."""

import numpy as np
import torch
from torch import Tensor

CELLS, CELL_ROWS = 128, 64


class Errors:
    """Errors (n, k), by the cell of their inputs. Where they are `chance`, cells pool their sizes."""

    def __init__(self, inputs: Tensor, errors: Tensor, chance: Tensor) -> None:
        self.centres = inputs[: np.clip(len(inputs) // CELL_ROWS, 1, CELLS)].unique(dim=0)
        cells = self._cells(inputs)
        self.counts = torch.bincount(cells, minlength=len(self.centres))
        self.firsts = (self.counts.cumsum(0) - self.counts).clamp(max=len(cells) - 1)

        def means(values: Tensor, prior: Tensor | int) -> tuple[Tensor, Tensor]:
            """Each cell's; and that, drawn to `prior` as far as cells differ by luck (James–Stein)."""
            totals = torch.zeros(len(self.centres), values.shape[1]).index_add_(0, cells, values)
            found = totals[cells] / self.counts[cells, None]
            luck = (values - prior).square().mean(0) * len(self.centres) / (found - prior).square().sum(0)
            return found, found + (prior - found) * luck.nan_to_num(1).clamp(max=1)

        found, centres = means(errors, 0)
        variances, pooled = means((errors - found).square(), (errors - found).square().mean(dim=0))
        # Centring took one degree of freedom from each cell.
        scales = (pooled / variances / (1 - len(self.centres) / (len(cells) + 1))).nan_to_num(1, 1).sqrt()
        self.sorted = (centres + (errors - found) * (1 + chance * (scales - 1)))[cells.argsort(stable=True)]

    def __len__(self) -> int:
        return len(self.sorted)

    def draw(self, inputs: Tensor, luck: Tensor) -> Tensor:
        """`luck` is uniform from 0 to 1, one for each of the inputs."""
        cells = self._cells(inputs.flatten(0, -2)).view_as(luck)
        return self.sorted[self.firsts[cells] + (luck * self.counts[cells]).long()]

    def _cells(self, inputs: Tensor) -> Tensor:
        distances = torch.addmm(self.centres.square().sum(dim=1), inputs, self.centres.T, alpha=-2)
        return torch.from_numpy(distances.numpy().argmin(axis=1))
