"""VecNormalize: reading its statistics, and noticing a policy that was trained with them."""

from pathlib import Path

import numpy as np

from shiftlab.features.networks import Normalizer
from shiftlab.offline.transitions import Array, Transitions
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.archives import MAX_POLICY_BYTES, reading, sb3_array, sb3_data, unpickle_inert

SAMPLE_ROWS = 20_000
MARGIN = 2
ROUNDING = 1e-3


def read_normalizer(path: Path, size: int) -> Normalizer | None:
    """From the file that `VecNormalize.save` writes. None if it left observations alone."""
    with reading(path, "a VecNormalize file"):
        if path.stat().st_size > MAX_POLICY_BYTES:
            raise InputError(f"it is over the limit of {MAX_POLICY_BYTES / 2**30:g} GiB")
        state = unpickle_inert(path.read_bytes()).state
        if not state["norm_obs"]:
            return None
        mean, variance = (state["obs_rms"].state[name].array() for name in ("mean", "var"))
        if mean.shape != (size,):
            raise InputError(f"it normalises {mean.size} numbers, and the policy observes {size}")
        sd = np.sqrt(variance + state["epsilon"])
        return Normalizer(tuple(mean.tolist()), tuple(sd.tolist()), float(state["clip_obs"]))


def check_unnormalized(path: Path, data: Transitions, option: str) -> None:
    """Refuse a policy that shows a sign of VecNormalize. `data` is raw play on its task."""
    with reading(path, "a Stable-Baselines3 zip"):
        if sign := _sign(path, data):
            raise InputError(
                f"it seems to have been trained with VecNormalize ({sign}). Give its statistics "
                f"with {option}FILE, or {option}none if it takes these observations as they are"
            )


def _sign(path: Path, data: Transitions) -> str | None:
    # Where SB3's callbacks and RL Zoo put the statistics.
    stem = path.stem.removesuffix("_steps").rpartition("_")
    names = [f"{path.stem}/vecnormalize.pkl", f"{stem[0]}_vecnormalize_{stem[2]}_steps.pkl"]
    if beside := next((name for name in names if (path.parent / name).is_file()), None):
        return f"{beside} lies beside it"
    saved = sb3_data(path)
    if "buffer_size" not in saved:
        return "it keeps unnormalised observations apart" if saved.get("_last_original_obs") else None
    # Off-policy zips always hold both: one state before and after normalising, or else two in a row.
    seen, raw = sb3_array(saved.get("_last_obs")), sb3_array(saved.get("_last_original_obs"))
    if seen is None or raw is None or np.array_equal(seen, raw):
        return None
    if seen.dtype != raw.dtype or not all(_can_follow(*pair, data) for pair in zip(raw, seen, strict=True)):
        return "the last observation it saw is not like a raw one"
    return None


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
