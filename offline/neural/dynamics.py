"""A simulator learned from logs, and told nothing about the task."""

import numpy as np
import torch
from torch import Tensor

from shiftlab.offline.fits import reach
from shiftlab.offline.neural.steps import MEMBERS, Examples, StepModel
from shiftlab.offline.neural.walls import find_walls
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Array, Transitions

MAX_ROWS, RANGE_ROWS, NOVELTY_ROWS = 1_000_000, 200_000, 30_000
CELLS, CELL_ROWS = 128, 64
MAX_LEVELS = 32
LAGS, MIN_MEMORY = 4, 0.15
SHARED_ERROR = 4
"""The members' own error is about this many times the variance between them."""


def learn(data: Transitions, actions: ActionSpace, effort: float, seed: int) -> Dynamics:
    """Noisy sensors and hidden state show as errors that the last step's errors predict."""
    dynamics = Dynamics(data, actions, 0, effort, seed)
    return Dynamics(data, actions, LAGS, effort, seed) if dynamics.forgetful else dynamics


class Dynamics:
    """States are (members, n, k). A `past` holds the last `lags` steps' changes and actions."""

    def __init__(self, data: Transitions, actions: ActionSpace, lags: int, effort: float, seed: int) -> None:
        self.actions, self.lags, self.size = actions, lags, data.observations.shape[1]
        chosen = np.random.default_rng(seed).permutation(len(data))[:MAX_ROWS]
        rows = data[chosen]
        self.walls = find_walls(rows.next_observations, rows.terminated)
        # Without walls nothing depends on an episode's last observation, which some logs make up.
        moving = ~rows.terminated | (self.walls is not None)
        seen = np.concatenate([rows.observations[:RANGE_ROWS], rows.next_observations[moving][:RANGE_ROWS]])
        self.logged = _tensor(np.stack([seen.min(axis=0), seen.max(axis=0)]))
        self.box, self.rewards = _tensor(reach(seen)), reach(rows.rewards)
        self.ends, self.far, self.prior = bool(rows.terminated.any()), 4, True
        self.tame = 4
        self.levels = {
            index: _tensor(levels)
            for index, column in enumerate(seen.T)
            if len(levels := np.unique(column)) <= min(MAX_LEVELS, len(rows) // 10)
        }
        inputs = self._logged_inputs(data, chosen)
        self.mean, sd = inputs.mean(dim=0), inputs.std(dim=0, correction=0)
        self.sd = torch.where(sd > 1e-6 * self.mean.abs(), sd, 1)
        changes = np.where(moving[:, None], rows.next_observations - rows.observations, 0)
        examples = Examples(
            inputs.sub_(self.mean).div_(self.sd),
            self.sd[: self.size],
            _tensor(np.column_stack([changes, rows.rewards, rows.rewards])),
            torch.from_numpy(np.column_stack([*[moving] * self.size, ~rows.terminated, rows.terminated])),
        )
        self.model = StepModel(examples, self.walls is None, effort, seed)
        self._learn_chance(examples, data, chosen)
        self._learn_novelty(examples)

    def _logged_inputs(self, data: Transitions, rows: Array) -> Tensor:
        now = [data.observations[rows], self.actions.encode(data.actions[rows])]
        return torch.cat([*map(_tensor, now), self.past(data, rows)], dim=1)

    def past(self, data: Transitions, rows: Array) -> Tensor:
        """For each earlier step, the change, the action and a 1; zeros before the episode's start."""
        parts = [np.zeros((len(rows), 0), np.float32)]
        for lag in range(1, self.lags + 1):
            then = data[np.maximum(rows - lag, 0)]
            step = [then.next_observations - then.observations, self.actions.encode(then.actions), rows >= 0]
            same = (rows >= lag) & (then.episodes == data.episodes[rows])
            parts.append(np.column_stack(step) * same[:, None])
        return _tensor(np.column_stack(parts))

    def _learn_chance(self, examples: Examples, data: Transitions, chosen: Array) -> None:
        """Chance is drawn from held-out errors at similar inputs, less the share that is the model's own."""
        size, held = self.size, self.model.held
        inputs, moving = examples.inputs[held], examples.counted[held][..., :1]
        errors = (examples.targets[held] - self.model(inputs)[0])[..., :size] * moving
        variance = errors.square().mean(dim=(0, 1))
        self.mae = (errors.abs().mean(dim=(0, 1)) / examples.targets[:, :size].std(0)).mean()
        self.share = self.chance = self.model.chance(examples)

        before = np.maximum(chosen[held.numpy()] - 1, 0).ravel()
        earlier = (self._logged_inputs(data, before) - self.mean).div(self.sd).view_as(inputs)
        changes = _tensor(data.next_observations[before] - data.observations[before]).view_as(errors)
        linked = torch.from_numpy(~data.starts[chosen[held.numpy()]])[..., None]
        last = (changes - self.model(earlier)[0][..., :size]) * linked
        memory = torch.cosine_similarity((errors * linked).flatten(0, 1), last.flatten(0, 1), dim=0, eps=1e-30)
        self.memory = memory
        least = MIN_MEMORY + 4 / max(int(linked.sum()), 1) ** 0.5
        matters = variance > 1e-4 * examples.targets[:, :size].var(dim=0, correction=0)
        self.forgetful = bool(((memory.abs() > least) & (self.chance == 1) & matters).any())

        points = inputs.flatten(0, 1)[kept := moving.flatten() | ~moving.any()]
        self.centres = points[: np.clip(len(points) // CELL_ROWS, 1, CELLS)].unique(dim=0)
        cells = self._cells(points)
        self.errors = errors.flatten(0, 1)[kept][cells.argsort(stable=True)]
        self.counts = torch.bincount(cells, minlength=len(self.centres))
        self.firsts = self.counts.cumsum(0) - self.counts

    def _cells(self, points: Tensor) -> Tensor:
        distances = torch.addmm(self.centres.square().sum(dim=1), points, self.centres.T, alpha=-2)
        return torch.from_numpy(distances.numpy().argmin(axis=1))

    def _learn_novelty(self, examples: Examples) -> None:
        hidden = self.model(examples.inputs[self.model.trained[:, :NOVELTY_ROWS]])[2].double()
        self.centre = hidden.mean(dim=1, keepdim=True).float()
        hidden -= self.centre
        covariance = hidden.mT @ hidden / hidden.shape[1]
        covariance += torch.eye(hidden.shape[2]) * (1e-6 * covariance.diagonal(0, 1, 2).mean() + 1e-12)
        self.whiten = torch.linalg.inv(torch.linalg.cholesky(covariance)).mT.float().contiguous()
        self.usual = self._leverage(self.model(examples.inputs[self.model.held])[2]).quantile(0.99)

    def _leverage(self, hidden: Tensor) -> Tensor:
        return ((hidden - self.centre) @ self.whiten).square().mean(dim=-1)

    def step(self, states: Tensor, taken: Array, past: Tensor, luck: Tensor, noise=None):
        """The next states and past, the mean rewards, the chances of ending, and how novel the step was."""
        encoded = _tensor(self.actions.encode(taken)).view(*states.shape[:2], -1)
        inputs = (torch.cat([states, encoded, past], dim=2) - self.mean) / self.sd
        tamed = (torch.cat([states.clamp(*(self.logged + (self.box - self.logged) * self.tame)), encoded, past], dim=2) - self.mean) / self.sd
        means, ending, hidden = self.model(inputs, tamed)
        following = states + means[..., : self.size]
        if self.chance.any():
            cells = self._cells(inputs.flatten(0, 1)).view(MEMBERS, -1)
            following += (self.chance if noise is None else noise) * self.errors[self.firsts[cells] + (luck * self.counts[cells]).long()]
        following = following.nan_to_num_()
        if self.walls is not None:
            low, high = torch.from_numpy(self.walls)
            ending = ((following < low) | (following > high)).any(dim=2).float()
        box = self.logged + (self.box - self.logged) * self.far
        if self.ends and self.prior:
            beyond = ((following < box[0]) & (self.box[0] < self.logged[0])) | ((following > box[1]) & (self.box[1] > self.logged[1]))
            ending = ending.maximum(beyond.any(dim=2))
        following.clamp_(*box)
        for index, levels in self.levels.items():
            nearest = torch.bucketize(following[..., index].contiguous(), (levels[1:] + levels[:-1]) / 2)
            following[..., index] = levels[nearest]
        if self.lags:
            past = torch.cat([following - states, encoded, torch.ones_like(ending[..., None]), past], dim=2)[..., : past.shape[2]]
        rewards = torch.lerp(*means[..., self.size :].nan_to_num().clamp(*self.rewards).unbind(2), ending)
        return following, past, rewards, ending, self._leverage(hidden) / self.usual, inputs


def _tensor(values: Array) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32))
