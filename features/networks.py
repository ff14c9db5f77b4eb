"""Frozen networks, and the agents made of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shiftlab.offline.policies import Policy
from shiftlab.offline.spaces import ActionSpace, Box
from shiftlab.offline.transitions import Array

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "ReLU": torch.relu_,
    "Tanh": torch.tanh_,
    "Sigmoid": torch.sigmoid_,
    "CELU": functional.celu,
    "ELU": functional.elu,
    "GELU": functional.gelu,
    "Hardsigmoid": functional.hardsigmoid,
    "Hardswish": functional.hardswish,
    "Hardtanh": functional.hardtanh,
    "Identity": lambda values: values,
    "LeakyReLU": functional.leaky_relu,
    "LogSigmoid": functional.logsigmoid,
    "Mish": functional.mish,
    "ReLU6": functional.relu6,
    "SELU": functional.selu,
    "SiLU": functional.silu,
    "Softplus": functional.softplus,
    "Softsign": functional.softsign,
    "Tanhshrink": functional.tanhshrink,
}


@dataclass(frozen=True)
class Network:
    """Linear layers (weight, bias) in float32, with an activation between each two."""

    layers: tuple[tuple[Tensor, Tensor], ...]
    activation: str = "ReLU"

    @classmethod
    def from_weights(cls, weights: Mapping[str, Tensor], *prefixes: str, activation: str) -> Self:
        """The layers `<prefix>` or `<prefix>.<index>`, for each prefix in turn."""
        names = []
        for prefix in prefixes:
            found = [key.removesuffix(".weight") for key in weights if key.endswith(".weight")]
            found = [name for name in found if prefix in (name, name.rpartition(".")[0])]
            names += sorted(found, key=lambda name: (len(name), name))
        layers = [
            (weight := weights[f"{name}.weight"], weights.get(f"{name}.bias", torch.zeros(len(weight))))
            for name in names
        ]
        return cls(tuple((w.float().cpu().clone(), b.float().cpu().clone()) for w, b in layers), activation)

    def weights(self, prefix: str) -> dict[str, Tensor]:
        """Named as in an `nn.Sequential`, whose odd members are the activations."""
        return {
            f"{prefix}.{2 * index}.{kind}": tensor
            for index, layer in enumerate(self.layers)
            for kind, tensor in zip(("weight", "bias"), layer, strict=True)
        }

    def to(self, device: str) -> Self:
        return replace(self, layers=tuple((w.to(device), b.to(device)) for w, b in self.layers))

    def __call__(self, inputs: Array) -> Array:
        return functional.linear(self._hidden(inputs), *self.layers[-1]).cpu().numpy()

    def hidden(self, inputs: Array) -> Array:
        """The last hidden layer."""
        return self._hidden(inputs).cpu().numpy()

    def _hidden(self, inputs: Array) -> Tensor:
        values = torch.from_numpy(np.array(inputs, dtype=np.float32)).to(self.layers[0][0].device)
        for weight, bias in self.layers[:-1]:
            values = ACTIVATIONS[self.activation](functional.linear(values, weight, bias))
        return values


@dataclass(frozen=True)
class Normalizer:
    """clip((s − mean) / sd, ±clip), as SB3's VecNormalize applies it."""

    mean: tuple[float, ...]
    sd: tuple[float, ...]
    clip: float | tuple[float, ...]

    def __call__(self, observations: Array) -> Array:
        scaled: Array = (observations - np.array(self.mean)) / np.array(self.sd)
        return scaled.clip(np.negative(self.clip), self.clip)


@dataclass(frozen=True)
class Encoding:
    """A network's inputs: an observation's `columns` in turn, one-hot where their `classes` are not 0."""

    columns: tuple[int, ...]
    classes: tuple[int, ...]

    def __call__(self, observations: Array) -> Array:
        classes, ordered = np.array(self.classes), observations[:, self.columns]
        widths, hot = np.maximum(classes, 1), classes > 0
        offsets = np.cumsum(widths) - widths
        inputs = np.zeros((len(ordered), widths.sum()), np.float32)
        inputs[:, offsets[~hot]] = ordered[:, ~hot]
        # A model's states may stray past the last class.
        chosen = np.rint(ordered[:, hot]).clip(0, classes[hot] - 1).astype(np.intp)
        np.put_along_axis(inputs, offsets[hot] + chosen, 1, axis=1)
        return inputs


@dataclass(frozen=True)
class Agent(Policy):
    """A deterministic policy, with its critics if it has any.

    For discrete actions `actor` scores each choice of each part, or with `values_actions` gives
    each whole action's Q-value. Otherwise its output, cut to ±`output_limit`, passes through tanh if
    `squashed` and is clipped to the bounds if not.
    """

    actor: Network
    actions: ActionSpace
    critics: tuple[Network, ...] = ()
    values_actions: bool = False
    squashed: bool = True
    output_limit: float | None = None
    normalizer: Normalizer | None = None
    encoding: Encoding | None = None

    def __call__(self, observations: Array, rng: np.random.Generator | None = None) -> Array:
        outputs = self.actor(self.inputs(observations))
        if self.actions.discrete:
            return self._index([scores.argmax(axis=1) for scores in self._by_part(outputs)])
        return self._within_bounds(self._limited(outputs))

    @property
    def observation_size(self) -> int:
        return len(self.encoding.columns) if self.encoding else self.actor.layers[0][0].shape[1]

    @property
    def has_q_network(self) -> bool:
        return self.values_actions or bool(self.critics)

    def inputs(self, observations: Array) -> Array:
        normalized = self.normalizer(observations) if self.normalizer else observations
        return self.encoding(normalized) if self.encoding else normalized

    def critic_inputs(self, observations: Array, actions: Array) -> Array:
        return np.concatenate([self.inputs(observations), self._scaled(actions)], axis=1, dtype=np.float32)

    def to(self, device: str) -> Self:
        critics = tuple(critic.to(device) for critic in self.critics)
        return replace(self, actor=self.actor.to(device), critics=critics)

    @cached_property
    def _parts(self) -> tuple[int, ...]:
        whole = (self.actions.size,)
        return whole if self.values_actions else getattr(self.actions, "nvec", whole)

    def _by_part(self, scores: Array) -> list[Array]:
        return [scores[:, first:stop] for first, stop in pairwise(accumulate(self._parts, initial=0))]

    def _index(self, choices: list[Array]) -> Array:
        return np.asarray(np.ravel_multi_index(choices, self._parts))

    @cached_property
    def _bounds(self) -> Array:
        assert isinstance(self.actions, Box)
        return np.array([self.actions.low, self.actions.high], dtype=np.float32)

    def _limited(self, outputs: Array) -> Array:
        return outputs.clip(-self.output_limit, self.output_limit) if self.output_limit else outputs

    def _within_bounds(self, outputs: Array) -> Array:
        low, high = self._bounds
        if self.squashed:
            outputs = low + 0.5 * (np.tanh(outputs) + 1) * (high - low)
        return np.asarray(np.minimum(np.maximum(outputs, low), high))

    def _scaled(self, actions: Array) -> Array:
        """To [−1, 1], as critics take them. A fixed coordinate is −1."""
        low, high = self._bounds
        return np.asarray(2 * (actions - low) / np.where(high > low, high - low, 1) - 1)
