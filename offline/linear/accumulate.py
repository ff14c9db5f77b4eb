"""From rows, a policy and a feature map to moments, a chunk at a time."""

from collections.abc import Iterable

import numpy as np

from shiftlab.offline.linear.acting import next_actions
from shiftlab.offline.linear.moments import CHUNK_ROWS, Moments, MomentSums, Product, inner_products
from shiftlab.offline.spaces import BlockFeatures
from shiftlab.offline.transitions import Actor, Array, FeatureMap, Transitions, share_states

MAX_DIMENSION = 4096
FOLDS = 5


def accumulate(
    data: Iterable[Transitions], policy: Actor, features: FeatureMap, product: Product = inner_products
) -> Moments:
    """The moments of `data`, with φ′ = φ(s′, policy(s′))."""
    return accumulate_folds(data, policy, features, product, folds=1)[0]


def accumulate_folds(
    data: Iterable[Transitions],
    policy: Actor,
    features: FeatureMap,
    product: Product = inner_products,
    folds: int = FOLDS,
) -> list[Moments]:
    """The same in folds of whole episodes, so that validation is sums."""
    sums: list[MomentSums] = []
    for part in filter(len, data):
        sums = sums or [MomentSums(dimension_of(features, part), product) for _ in range(folds)]
        fold_of, ahead = part.units(folds) % folds, next_actions(part, policy)
        for fold, each in enumerate(sums):
            rows = np.flatnonzero(fold_of == fold)
            for start in range(0, len(rows), CHUNK_ROWS):
                chunk = rows[start : start + CHUNK_ROWS]
                _add(each, part[chunk], ahead[chunk], features)
    if not sums:
        raise ValueError("there are no transitions")
    return [each.total() for each in sums]


def _add(sums: MomentSums, chunk: Transitions, ahead: Array, features: FeatureMap) -> None:
    if isinstance(features, BlockFeatures):
        _add_blocks(sums, chunk, ahead, features)
    else:
        phi = np.asarray(features(chunk.observations, chunk.actions))
        phi_next = np.asarray(features(chunk.next_observations, ahead))
        sums.add(phi, chunk.rewards, phi_next, chunk.terminated)


def dimension_of(features: FeatureMap, data: Transitions) -> int:
    """The number of features, once the map has shown that it keeps its contract."""
    probe = data[:3]
    shape = np.shape(features(probe.observations, probe.actions))
    if len(shape) != 2 or shape[0] != len(probe):
        raise ValueError(f"a feature map must return (n, d); for n = {len(probe)} it gave {shape}")
    if not 1 <= shape[1] <= MAX_DIMENSION:
        raise ValueError(f"there are {shape[1]:,} features; the limit is {MAX_DIMENSION:,}")
    return int(shape[1])


def _add_blocks(sums: MomentSums, chunk: Transitions, ahead: Array, features: BlockFeatures) -> None:
    observations, following = share_states(chunk.observations, chunk.next_observations)
    states = features.of_states(observations)
    blocks = np.arange(features.count * states.shape[1]).reshape(features.count, -1)
    pairs = chunk.actions.astype(np.int64) * features.count + ahead
    for pair in np.unique(pairs):
        rows = np.flatnonzero(pairs == pair)
        action, next_action = divmod(int(pair), features.count)
        sums.add(
            states[rows],
            chunk.rewards[rows],
            states[following[rows]],
            chunk.terminated[rows],
            places=(blocks[action], blocks[next_action]),
        )
