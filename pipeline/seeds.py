"""Named random streams, so that no two purposes share one."""

import hashlib

import numpy as np


def stream(seed: int, *names: object) -> np.random.SeedSequence:
    return substream(np.random.SeedSequence(seed), *names)


def substream(parent: np.random.SeedSequence, *names: object) -> np.random.SeedSequence:
    key = int.from_bytes(hashlib.sha256(repr(names).encode()).digest()[:16])
    return np.random.SeedSequence(parent.entropy, spawn_key=(*parent.spawn_key, key))


def as_integer(seed: np.random.SeedSequence) -> int:
    """For libraries that take a 32-bit seed."""
    return int(seed.generate_state(1)[0])
