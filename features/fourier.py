"""Random Fourier features of a Gaussian kernel, with the bandwidth chosen offline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import pdist

from shiftlab.offline import Actor, FeatureMap, Transitions
from shiftlab.offline.linear.acting import Remembering
from shiftlab.offline.linear.selection import held_out_td_error
from shiftlab.offline.scaling import standardisation
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Array

BANDWIDTHS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0)
DISTANCE_ROWS = 1000


@dataclass(frozen=True)
class Fourier:
    """√(2/D)·cos(W(x − mean) + b), with x = (s, a), or x = s in the block of a discrete action."""

    mean: Array
    frequencies: Array
    phases: Array
    bandwidth: float

    def feature_map(self, actions: ActionSpace) -> FeatureMap:
        return actions.feature_map(self._waves, lambda *pair: self._waves(np.concatenate(pair, axis=1)))

    def _waves(self, inputs: Array) -> Array:
        angles: Array = (inputs - self.mean).astype(np.float32) @ self.frequencies
        angles += self.phases
        np.cos(angles, out=angles)
        angles *= np.float32(np.sqrt(2 / len(self.phases)))
        return angles

    @classmethod
    def draw(cls, inputs: Array, dimension: int, bandwidth: float, seed: int) -> Self:
        """For standardised `inputs`, at `bandwidth` times their median distance."""
        rng = np.random.default_rng(seed)
        mean, sd = standardisation(inputs)
        distances = pdist(inputs[rng.permutation(len(inputs))[:DISTANCE_ROWS]] / sd)
        # A policy that holds a pose logs mostly one state, and then the median says nothing of the rest.
        median = max(np.median(distances), np.sqrt(np.mean(distances**2)) / 2) if distances.any() else 1.0
        frequencies = rng.normal(size=(len(sd), dimension)) / (sd[:, None] * median * bandwidth)
        phases = rng.uniform(0, 2 * np.pi, dimension)
        return cls(mean, frequencies.astype(np.float32), phases.astype(np.float32), bandwidth)


def fourier(
    data: Transitions,
    policy: Actor,
    actions: ActionSpace,
    gamma: float,
    seed: int,
    dimension: int = 512,
    bandwidths: Sequence[float] = BANDWIDTHS,
    selection_ridge: float = 1e-8,
) -> Fourier:
    """The draw, among `bandwidths`, under which LSTD's held-out TD error on `data` is least."""
    if actions.discrete and actions.size > dimension:
        raise ValueError(
            f"fourier shares its {dimension:,} features among the actions, and there are {actions.size:,}; "
            "raise its `dimension`, or use an estimator that takes no features"
        )
    inputs, dimension = inputs_of(data, actions, dimension)
    policy = Remembering(policy)
    return min(
        (Fourier.draw(inputs, dimension, bandwidth, seed) for bandwidth in bandwidths),
        key=lambda draw: held_out_td_error(data, policy, draw.feature_map(actions), gamma, selection_ridge),
    )


def inputs_of(data: Transitions, actions: ActionSpace, dimension: int) -> tuple[Array, int]:
    """The x of each row, and how many waves of x make `dimension` features."""
    if actions.discrete:
        return data.observations, max(dimension // actions.size, 1)
    return np.concatenate([data.observations, data.actions], axis=1), dimension
