"""A simulator learned from logs, and told nothing about the task."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shiftlab.offline.fits import reach
from shiftlab.offline.neural.errors import Errors
from shiftlab.offline.neural.steps import Examples, StepModel
from shiftlab.offline.neural.structure import Shape, find_walls
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Array, Transitions

MAX_ROWS, MAX_NUMBERS = 1_000_000, 40_000_000
RANGE_ROWS, NOVELTY_ROWS = 200_000, 30_000
LAGS, MAX_LAGGED_SIZE, MIN_MEMORY = 4, 128, 0.15
FAR = 4
"""How many times `reach` a state may go. Where episodes end at all, they are taken to end there."""


class Step(NamedTuple):
    """`novelty` is 1 at the held-out rows' 99th percentile.

    `beyond` is how far each input is below and above its logged range, in units of that range.
    """

    states: Tensor
    past: Tensor
    rewards: Tensor
    ending: Tensor
    novelty: Tensor
    beyond: Tensor


def learn(data: Transitions, actions: ActionSpace, effort: float, seed: int) -> Dynamics:
    """Noisy sensors and hidden state show as errors that the last step's errors predict."""
    dynamics = Dynamics(data, actions, 0, effort, seed)
    if dynamics.forgetful and dynamics.size + actions.size <= MAX_LAGGED_SIZE:
        return Dynamics(data, actions, LAGS, effort, seed)
    return dynamics


class Dynamics:
    """States are (members, n, k). A `past` holds the last `lags` steps' changes and actions."""

    def __init__(self, data: Transitions, actions: ActionSpace, lags: int, effort: float, seed: int) -> None:
        self.actions, self.lags, self.size = actions, lags, data.observations.shape[1]
        self.past_size = lags * (self.size + actions.size + 1)
        self.rows = min(len(data), MAX_ROWS, MAX_NUMBERS // (self.size + actions.size + self.past_size))
        chosen = np.random.default_rng(seed).permutation(len(data))[: self.rows]
        rows = data[chosen]
        self.walls, self.ends = find_walls(rows.next_observations, rows.terminated), rows.terminated.any()
        # Without walls nothing depends on an episode's last observation, which some logs make up.
        moving = ~rows.terminated | (self.walls is not None)
        seen = np.concatenate([rows.observations[:RANGE_ROWS], rows.next_observations[moving][:RANGE_ROWS]])
        self.logged = _tensor(np.stack([seen.min(axis=0), seen.max(axis=0)]))
        self.box, self.rewards = _tensor(reach(seen)), reach(rows.rewards)
        self.shape = Shape(seen)
        inputs = self._logged_inputs(data, chosen)
        self.span = torch.stack(inputs.aminmax(dim=0))[:, : self.size + actions.size]
        self.span[:, : self.size] = self.logged
        self.unwatched = torch.zeros_like(self.span, dtype=torch.bool)
        self.unwatched[:, : self.size] = _cut_off(data, self.logged) & (self.box != self.logged)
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
        self._learn_chance(examples, data, chosen[self.model.held.numpy()])
        self._learn_novelty(examples)

    def step(self, states: Tensor, taken: Array, past: Tensor, luck: Tensor) -> Step:
        """`luck` is uniform from 0 to 1."""
        encoded = _tensor(self.actions.encode(taken)).view(*states.shape[:2], -1)
        pair = torch.cat([states, encoded], dim=2)
        # Past the logged range the lines go on, and the networks, which would go anywhere, stay put.
        inputs, tamed = (
            (torch.cat([each, past], 2) - self.mean) / self.sd for each in (pair, pair.clamp(*self.span))
        )
        means, ending, hidden = self.model(inputs, tamed)
        following = states + means[..., : self.size]
        if self.drawn.any():
            following += self.drawn * self.errors.draw(tamed, luck)
        following.nan_to_num_()
        if self.walls is not None:
            ending = _outside(following, torch.from_numpy(self.walls))
        box = self.logged.lerp(self.box, FAR)
        if self.ends:
            ending = ending.maximum(_outside(following, box.where(box != self.logged, _EVERYWHERE)))
        following.clamp_(*box)
        self.shape.restore(following.numpy())
        if self.lags:
            latest = [following - states, encoded, torch.ones_like(ending[..., None])]
            past = torch.cat([*latest, past], dim=2)[..., : self.past_size]
        going, last = means[..., self.size :].nan_to_num().clamp(*self.rewards).unbind(2)
        low, high = self.span
        beyond = (
            torch.stack([low - pair, pair - high], dim=2) / (high - low + 1e-6 * self.sd[: len(low)])
        ).relu_()
        return Step(
            following, past, going.lerp(last, ending), ending, self._leverage(hidden) / self.usual, beyond
        )

    def _logged_inputs(self, data: Transitions, rows: Array) -> Tensor:
        """The state and action; then each earlier step's change, action and a 1, or else zeros."""
        parts = [data.observations[rows], self.actions.encode(data.actions[rows])]
        for lag in range(1, self.lags + 1):
            then = data[np.maximum(rows - lag, 0)]
            step = [then.next_observations - then.observations, self.actions.encode(then.actions), rows >= 0]
            same = (rows >= lag) & (then.episodes == data.episodes[rows])
            parts.append(np.column_stack(step) * same[:, None])
        return _tensor(np.column_stack(parts))

    def _learn_chance(self, examples: Examples, data: Transitions, held: Array) -> None:
        """Chance is drawn from the errors on the log's `held` rows, among those with similar inputs."""

        def errors_at(rows: Array) -> tuple[Tensor, Tensor]:
            inputs = (self._logged_inputs(data, rows.ravel()) - self.mean).div(self.sd).view(*rows.shape, -1)
            changes = _tensor(data.next_observations[rows] - data.observations[rows])
            return inputs.flatten(0, 1), (changes - self.model(inputs)[0][..., : self.size]).flatten(0, 1)

        self.chance, self.roughness = self.model.doubts(examples)
        # A large model smooths stumbles away, and is an optimist unless most of its own error is drawn too.
        self.drawn = self.chance.clamp(min=0.8 * self.model.large)
        (inputs, errors), moving = errors_at(held), examples.counted[self.model.held, 0].flatten()
        linked = moving & torch.from_numpy(~data.starts[held.ravel()])
        before = errors_at(np.maximum(held - 1, 0))[1]
        memory = torch.cosine_similarity(errors[linked], before[linked], dim=0, eps=1e-30).abs()
        matters = errors[moving].square().mean(dim=0) > 1e-4 * examples.targets[:, : self.size].var(0, False)
        least = max(MIN_MEMORY, 4 / max(int(linked.sum()), 1) ** 0.5)
        self.forgetful = bool(((memory > least) & (self.chance == 1) & matters).any())

        if moving.any():
            inputs, errors = inputs[moving], errors[moving]
        self.errors = Errors(inputs, errors, self.chance)

    def _learn_novelty(self, examples: Examples) -> None:
        """A step's novelty is its leverage, were the networks' last layers linear regressions."""
        hidden = self.model(examples.inputs[self.model.trained[:, :NOVELTY_ROWS]])[2].double()
        self.centre = hidden.mean(dim=1, keepdim=True).float()
        hidden -= self.centre
        covariance = hidden.mT @ hidden / hidden.shape[1]
        covariance += torch.eye(hidden.shape[2]) * (1e-6 * covariance.diagonal(0, 1, 2).mean() + 1e-12)
        self.whiten = torch.linalg.inv(torch.linalg.cholesky(covariance)).mT.float().contiguous()
        self.usual = self._leverage(self.model(examples.inputs[self.model.held])[2]).quantile(0.99)

    def _leverage(self, hidden: Tensor) -> Tensor:
        return torch.bmm(hidden - self.centre, self.whiten).square().mean(dim=-1) + 1e-6


_EVERYWHERE = torch.tensor([[-torch.inf], [torch.inf]])


def _cut_off(data: Transitions, logged: Tensor) -> Tensor:
    """The ends of the `logged` range that episodes reached only as their logs stopped."""
    last = _tensor(data.next_observations[np.roll(data.starts, -1) & ~data.terminated])
    return torch.stack([(last <= logged[0]).any(dim=0), (last >= logged[1]).any(dim=0)])


def _outside(states: Tensor, box: Tensor) -> Tensor:
    return ((states < box[0]) | (states > box[1])).any(dim=2).float()


def _tensor(values: Array) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32))
