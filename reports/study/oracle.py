"""Statistics across seeds, and the oracle λ. It needs the truth, so no estimator may use it."""

import math
import statistics
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

CELL = ["env", "features", "estimator", "dataset"]


def positions[Key](keys: Iterable[Key]) -> dict[Key, list[int]]:
    """Where each key stands, in the order of their first places."""
    found: dict[Key, list[int]] = {}
    for position, key in enumerate(keys):
        found.setdefault(key, []).append(position)
    return found


def ratio(top: ArrayLike, bottom: ArrayLike, alike: float = 1) -> NDArray[Any]:
    """`alike` where both are 0, or both infinite."""
    top, bottom = np.asarray(top, float), np.asarray(bottom, float)
    with np.errstate(all="ignore"):
        return np.asarray(np.where(top == bottom, np.nan_to_num(top / bottom, nan=alike), top / bottom))


def mean(values: NDArray[Any]) -> Any:
    """Over the first axis. A diverged seed stays in: the mean is then huge or infinite, never NaN."""
    return (values / len(values)).sum(axis=0)


def median(values: Iterable[float]) -> float:
    """Of those that are not NaN. Halved on the way, so that the two middle ones cannot overflow."""
    halves = [float(value) / 2 for value in values if not math.isnan(value)]
    return 2 * statistics.median(halves or [math.nan])


def sd(values: NDArray[Any]) -> float:
    """The sample standard deviation, which one seed does not have."""
    if len(values) < 2:
        return np.nan
    scale = np.abs(values).max()
    return float(scale * (values / scale).std(ddof=1) if 0 < scale < np.inf else scale)


def summarize(fits: pd.DataFrame) -> pd.DataFrame:
    """One row for each cell and λ. `rows` are its positions in `fits`."""
    rmse, start_rmse, status = (fits[name].to_numpy() for name in ("rmse", "start_rmse", "status"))
    groups: Any = fits.assign(ridge=fits.ridge.fillna(-1)).groupby([*CELL, "ridge"], sort=False).indices
    return pd.DataFrame(
        {
            **dict(zip(CELL, key, strict=False)),
            "ridge": key[-1] if key[-1] >= 0 else np.nan,
            "seeds": len(rows),
            "rmse_mean": mean(rmse[rows]),
            "rmse_sd": sd(rmse[rows]),
            "rmse_median": median(rmse[rows]),
            "start_rmse_mean": mean(start_rmse[rows]),
            **{
                name: int((status[rows] == name).sum())
                for name in ("unstable", "unconverged", "out_of_range")
            },
            "rows": rows,
        }
        for key, rows in sorted(groups.items(), key=lambda item: item[1][0])
    )


def at_oracle(summary: pd.DataFrame) -> pd.DataFrame:
    """Each cell's row of lowest mean RMSE, among the λ that the most seeds ran."""
    ranked = summary.sort_values(
        ["seeds", "rmse_mean", "unstable", "ridge"], ascending=[False, True, True, False]
    )
    return ranked.drop_duplicates(CELL).sort_index()
