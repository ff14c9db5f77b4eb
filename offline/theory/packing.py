"""Points that lie far apart."""

import math

import numpy as np
from numpy.random import Generator

from shiftlab.offline.transitions import Array


def unit_vectors(count: int, dimension: int, rng: Generator) -> Array:
    points = rng.normal(size=(count, dimension))
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))


def nearly_orthogonal(count: int, coherence: float, rng: Generator) -> Array:
    """Lemma 5.4.2: n unit vectors in ⌈8 ln n/ε²⌉ dimensions with |⟨p, q⟩| ≤ ε. Most draws succeed."""
    while True:
        points = unit_vectors(count, math.ceil(8 * math.log(max(count, 3)) / coherence**2), rng)
        if np.abs(np.triu(points @ points.T, 1)).max() <= coherence:
            return points


def farthest_first(points: Array, most: int, radius: float = 0) -> Array:
    """Keep adding the point farthest from those chosen, until all lie within `radius` of one."""
    chosen, distances = [0], np.linalg.norm(points - points[0], axis=1)
    while len(chosen) < most and distances.max() > radius:
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return points[chosen]
