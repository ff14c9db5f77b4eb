"""Users' functions: calling one safely, and finding out whether it samples."""

import inspect
import math
from annotationlib import Format
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch.distributions import Categorical, Distribution, Independent, Normal

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.generators import generators_of, seeded

REPEATS, REPEATED_ROWS = 500, 32
SHARED_DRAW_ROWS = 16
"""The batch for a function that makes one draw for all its rows."""
ROUNDING = 1e-4
SUM_TOLERANCE = 0.02


class Function:
    """A user's function, tried on logged observations. Its answers are (n, width)."""

    def __init__(self, function: Callable[..., Any], probe: Array) -> None:
        self.function, self.takes_rng = function, _takes_rng(function)
        self.generators = generators_of(function)
        self.tried = probe[np.linspace(0, len(probe) - 1, REPEATED_ROWS).astype(int)]
        self.low, self.high = probe.min(axis=0), probe.max(axis=0)
        self.whole = (probe % 1 == 0).all(axis=0) & (self.low < self.high)
        with seeded(self.generators, 0) as rng:
            self.answers = self._ask(probe, rng)
            if not np.isfinite(self.answers).all():
                raise InputError("it answers NaN or infinity at some of the logged observations")
            # Reversed, to catch a function that starts from the same seed at each call.
            again = self._ask(probe[::-1], rng)[::-1]
            # Repeated, to catch a rare coin that is tossed once a call, as SB3's DQN tosses it.
            repeats = np.array([self._ask(self.tried, rng) for _ in range(REPEATS)], float)
            first, second = (self.moments(self.tried, rng) for _ in "12")
        self.is_normal = bool(first) and np.array_equal(first, second)
        rounding = ROUNDING * np.abs(self.answers).max(axis=0) if self.answers.dtype.kind == "f" else 0
        moves = np.abs(repeats - np.median(repeats, axis=0))
        varies = bool((moves > rounding).any())
        self.samples = varies or bool((np.abs(1.0 * self.answers - again) > rounding).any())
        # The variances of independent rows add up.
        sizes = moves.sum(axis=2)
        self.shares_draws = varies and bool(sizes.sum(axis=1).var() > 3 * sizes.var(axis=0).sum())
        if not self.samples:
            alone = np.concatenate([self(row[None], None) for row in self.tried])
            # With room for half precision, and for a few near ties.
            if (np.abs(alone - repeats[0]) <= 100 * rounding).all(axis=1).mean() < 0.75:
                raise InputError("its answer to an observation depends on the others in the batch")

    def __call__(self, observations: Array, rng: Generator | None) -> Array:
        """Takes one number from `rng` if it samples."""
        if self.whole.any():
            # A model's 2.999 would index a table at 2.
            observations = np.where(self.whole, np.rint(observations), observations)
        if not self.samples:
            return self._ask_near(observations, np.random.default_rng(0) if self.takes_rng else None)
        assert rng is not None
        with seeded(self.generators, int(rng.integers(2**63))) as own:
            order = own.permutation(len(observations))
            batches = math.ceil(len(order) / SHARED_DRAW_ROWS) if self.shares_draws else 1
            answers = [
                self._ask_near(observations[rows], own) for rows in np.array_split(order, batches or 1)
            ]
        return np.asarray(np.concatenate(answers)[np.argsort(order)])

    def moments(self, observations: Array, rng: Generator | None = None) -> list[Array]:
        """The mean and sd of the torch Normal that it returns; empty if it returns something else."""
        answer = self._raw(observations, rng or np.random.default_rng(0))
        normal = answer.base_dist if type(answer) is Independent else answer
        moments = (normal.loc, normal.scale) if type(normal) is Normal else ()
        return [_numbers(each).reshape(len(observations), -1) for each in moments]

    @property
    def gives_probabilities(self) -> bool:
        return self.answers.shape[1] > 1 and are_probabilities(self.answers)

    @property
    def notes(self) -> list[str]:
        if not self.samples:
            return []
        first, second = ([self(self.tried, np.random.default_rng(seed)) for seed in range(50)] for _ in "12")
        if np.array_equal(first, second):
            return ["it samples, and its draws are averaged over"]
        return [
            "its answers vary, and are averaged over as draws. They differ from run to run unless it draws "
            "from an argument `rng`. If it remembers earlier calls instead, this value means nothing"
        ]

    def _ask_near(self, observations: Array, rng: Generator | None) -> Array:
        """Where it has no answer, as for arccos(1.001), it is asked again within the logs' range."""
        with suppress(InputError):
            answers = self._ask(observations, rng)
            if not (finite := np.isfinite(answers)).all():
                failed = ~finite.all(axis=1)
                answers[failed] = self._ask(observations[failed].clip(self.low, self.high), rng)
            return answers
        return self._ask(observations.clip(self.low, self.high), rng)

    def _ask(self, observations: Array, rng: Generator | None) -> Array:
        if len(observations) == 0:
            return self.answers[:0]
        if len(observations) == 1:
            # A `squeeze` would drop the axis of a lone row.
            return self._ask(observations.repeat(2, axis=0), rng)[:1]
        try:
            numbers = _numbers(self._raw(observations, rng))
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
            raise InputError(f"it fails on a batch of observations {observations.shape} ({cause})") from error
        if numbers.dtype.kind not in "biuf" or numbers.shape[:1] != observations.shape[:1]:
            raise InputError(
                f"given observations {observations.shape}, it returned {numbers.dtype} {numbers.shape}, "
                "not a row of numbers for each"
            )
        return numbers.reshape(len(numbers), -1)

    def _raw(self, observations: Array, rng: Generator | None) -> Any:
        with np.errstate(invalid="ignore"):
            return self.function(observations.copy(), **{"rng": rng} if self.takes_rng else {})


def are_probabilities(answers: Array) -> bool:
    return bool((answers >= 0).all() and (np.abs(answers.sum(axis=1) - 1) <= SUM_TOLERANCE).all())


def _numbers(answer: Any) -> Array:
    if isinstance(answer, tuple):
        # SB3's `predict` adds a recurrent state. Any other pair could be a mean and its spread.
        if len(answer) != 2 or answer[1] is not None:
            raise TypeError("it returns a tuple; return the actions alone")
        answer = answer[0]
    if isinstance(answer, Categorical) and len(answer.batch_shape) == 1:
        answer = answer.probs
    if isinstance(answer, Distribution):
        answer = answer.sample()
    # A copy, as some functions write each answer into the same array.
    return np.array(answer.numpy(force=True) if isinstance(answer, torch.Tensor) else answer)


def _takes_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function, annotation_format=Format.STRING).parameters
    except ValueError:  # Some built-ins have no signature.
        return False
