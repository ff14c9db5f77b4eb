"""VecNormalize: reading its statistics, and noticing a policy that was trained with them."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from shiftlab.features.networks import Normalizer
from shiftlab.offline.transitions import Array, Transitions
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.observations import Layout
from shiftlab.pipeline.policies.pickles import check_bytes, unpickle_inert
from shiftlab.pipeline.readers.archives import reading

SAMPLE_ROWS = 20_000
MARGIN = 2
ROUNDING = 1e-3


def read_normalizer(path: Path, size: int) -> Normalizer | None:
    """From the file that `VecNormalize.save` writes. None if it left observations alone."""
    with reading(path, "a VecNormalize file"):
        check_bytes(path.stat().st_size)
        return normalizer_of(unpickle_inert(path.read_bytes()), size)


def normalizer_of(wrapper: Any, size: int) -> Normalizer | None:
    """From a VecNormalize, live or unpickled. Of a dict it may normalise only some entries."""
    if not np.asarray(wrapper.norm_obs):
        return None
    layout = Layout.of(wrapper.observation_space)
    if layout.size != size:
        raise InputError(f"it normalises {layout.size} numbers, and the policy observes {size}")
    limit, epsilon = float(np.asarray(wrapper.clip_obs)), float(np.asarray(wrapper.epsilon))
    mean, sd, clip = np.zeros(size), np.ones(size), np.full(size, np.inf)
    by_key = wrapper.obs_rms if isinstance(wrapper.obs_rms, dict) else {"": wrapper.obs_rms}
    for key, running in by_key.items():
        place = layout.places[key]
        mean[place], sd[place] = np.ravel(running.mean), np.sqrt(np.ravel(running.var) + epsilon)
        clip[place] = limit
    if not (np.isfinite(mean + sd).all() and sd.all()):
        raise InputError("its statistics hold NaN or infinite values, or no variance")
    limits = limit if (clip == limit).all() else tuple(clip.tolist())
    return Normalizer(tuple(mean.tolist()), tuple(sd.tolist()), limits)


def beside(path: Path) -> Path | None:
    """The statistics of the zip at `path`, where SB3's callbacks or RL Zoo put them."""
    name = re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", path.stem)
    places = [path.parent / path.stem / "vecnormalize.pkl"]
    if name != path.stem:
        places.append(path.parent / f"{name}.pkl")
    if path.stem == "best_model" or path.stem.startswith("rl_model_"):
        # RL Zoo names the folder after the task, which these zips do not name.
        places += sorted(path.parent.glob("*/vecnormalize.pkl"))
    return next((place for place in places if place.is_file()), None)


def check_signs(
    seen: Any, raw: Any, off_policy: bool, statistics: Path | None, data: Transitions, option: str
) -> None:
    """`seen` and `raw` are a model's `_last_obs` and `_last_original_obs`."""
    if statistics:
        # VecNormalize is often there for the rewards alone.
        with suppress(InputError):
            if read_normalizer(statistics, data.observations.shape[1]) is None:
                return
        sign: str | None = f"{statistics} lies beside it"
    else:
        sign = _sign(seen, raw, off_policy, data)
    if sign:
        raise InputError(
            f"it seems to have been trained with VecNormalize ({sign}). Give its statistics "
            f"with {option}FILE, or {option}none if it takes these observations as they are"
        )


def _sign(seen: Any, raw: Any, off_policy: bool, data: Transitions) -> str | None:
    if raw is None:
        return None
    # Normalising leaves no integers.
    if seen is not None and all(entry.dtype.kind != "f" for entry in _entries(seen)):
        return None
    if not off_policy:
        return "it keeps unnormalised observations apart"
    if seen is None:
        return None
    # Off-policy models always hold both: one state before and after normalising, or else two in a row.
    before, after = (
        np.hstack([entry.reshape(len(entry), -1) for entry in _entries(each)], dtype=float)
        for each in (raw, seen)
    )
    retyped = [entry.dtype for entry in _entries(seen)] != [entry.dtype for entry in _entries(raw)]
    if np.array_equal(before, after):
        return None
    if retyped or not all(_can_follow(*pair, data) for pair in zip(before, after, strict=True)):
        return "the last observation it saw is not like a raw one"
    return None


def _entries(observations: Any) -> list[Array]:
    by_key = observations if isinstance(observations, dict) else {"": observations}
    return [np.asarray(by_key[key]) for key in sorted(by_key)]


def _can_follow(before: Array, after: Array, data: Transitions) -> bool:
    """Whether `after` is one step from `before`, or a start state, going by `data`."""
    sample = data[:: -(-len(data) // SAMPLE_ROWS)]
    if _leaves_circle(before, after, sample.observations):
        return False
    stride = np.abs(sample.next_observations - sample.observations).max(axis=0)
    starts = data.observations[data.starts]
    centre, spread = (starts.max(axis=0) + starts.min(axis=0)) / 2, np.ptp(starts, axis=0)
    return bool(
        (np.abs(after - before) <= MARGIN * stride + 1e-6).all()
        or (np.abs(after - centre) <= MARGIN * spread + 1e-6).all()
    )


def _leaves_circle(before: Array, after: Array, states: Array) -> bool:
    """Whether `after` alone breaks a law such as cos² + sin² = 1. Normalising barely moves such numbers."""
    squares = np.vstack([before, after, states]).astype(float) ** 2
    squares /= squares[2:].mean(axis=0) + 1e-12
    squares -= squares[2:].mean(axis=0)
    variances, directions = np.linalg.eigh(squares[2:].T @ squares[2:] / len(states))
    errors = np.linalg.norm(squares[:2] @ directions[:, variances < ROUNDING**2], axis=1)
    return bool(errors[0] < 3 * ROUNDING and errors[1] > 10 * ROUNDING)
