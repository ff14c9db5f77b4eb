"""What feature maps and networks do to their inputs and outputs."""

import numpy as np

from shiftlab.offline.transitions import Array


def standardisation(values: Array) -> tuple[Array, Array]:
    """Each column's mean and sd. A column that varies only by float32 rounding is constant, with sd 1."""
    mean, sd = values.mean(axis=0, dtype=np.float64), values.std(axis=0, dtype=np.float64)
    return mean, np.where(sd <= 1e-6 * np.abs(mean), 1, sd)


def with_constant(values: Array) -> Array:
    return np.concatenate([values, np.ones((len(values), 1), values.dtype)], axis=1)
