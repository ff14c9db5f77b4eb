"""Users' functions as policies: whether one samples, and what its answers mean."""

import inspect
import math
import random
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.random import Generator, RandomState
from scipy import special

from shiftlab.offline.policies import Policy
from shiftlab.offline.spaces import ActionSpace, Box
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.sampling import choose
from shiftlab.pipeline.policies.spaces import parts

REPEATS, REPEATED_ROWS = 500, 32
SHARED_DRAW_ROWS = 16
"""The batch for a function that makes one draw for all its rows."""
SUM_TOLERANCE = 0.02


class Function:
    """A user's function, tried on logged observations. Its answers are (n, width)."""

    def __init__(self, function: Callable[..., Any], probe: Array) -> None:
        self.function, self.takes_rng = function, _takes_rng(function)
        self.generators = _generators_of(function)
        self.tried = probe[np.linspace(0, len(probe) - 1, REPEATED_ROWS).astype(int)]
        with self._seeded(0) as rng:
            self.answers = self._ask(probe, rng)
            # Reversed, to catch a function that starts from the same seed at each call.
            again = self._ask(probe[::-1], rng)[::-1]
            # Repeated, to catch a rare coin that is tossed once a call, as SB3's DQN tosses it.
            repeats = np.array([self._ask(self.tried, rng) for _ in range(REPEATS)], float)
        if not np.isfinite(self.answers).all():
            raise InputError("it answers NaN or infinity at some of the logged observations")
        rounding = 1e-4 * np.abs(self.answers).max(axis=0) if self.answers.dtype.kind == "f" else 0
        moves = np.abs(repeats - np.median(repeats, axis=0))
        varies = bool((moves > rounding).any())
        self.samples = varies or bool((np.abs(1.0 * self.answers - again) > rounding).any())
        # The variances of independent rows add up.
        sizes = moves.sum(axis=2)
        self.shares_draws = varies and bool(sizes.sum(axis=1).var() > 3 * sizes.var(axis=0).sum())

    def __call__(self, observations: Array, rng: Generator | None) -> Array:
        """Takes one number from `rng` if it samples."""
        if not self.samples:
            return self._ask(observations, np.random.default_rng(0) if self.takes_rng else None)
        assert rng is not None
        with self._seeded(int(rng.integers(2**63))) as own:
            order = own.permutation(len(observations))
            batches = math.ceil(len(order) / SHARED_DRAW_ROWS) if self.shares_draws else 1
            answers = [self._ask(observations[rows], own) for rows in np.array_split(order, batches)]
        return np.take(np.concatenate(answers), np.argsort(order), axis=0)

    @property
    def gives_probabilities(self) -> bool:
        return self.answers.shape[1] > 1 and _are_probabilities(self.answers)

    @property
    def notes(self) -> list[str]:
        if not self.samples:
            return []
        first, second = ([self(self.tried, np.random.default_rng(seed)) for seed in range(50)] for _ in "12")
        unseeded = "; they vary from run to run unless it draws from an argument `rng`"
        return [
            f"it samples, and its draws are averaged over{'' if np.array_equal(first, second) else unseeded}"
        ]

    def _ask(self, observations: Array, rng: Generator | None) -> Array:
        if len(observations) == 0:
            return self.answers[:0]
        try:
            answer = self.function(observations.copy(), **{"rng": rng} if self.takes_rng else {})
            numbers = _numbers(answer)
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
            raise InputError(f"it fails on a batch of observations {observations.shape} ({cause})") from error
        if numbers.dtype.kind not in "biuf" or numbers.shape[:1] != observations.shape[:1]:
            raise InputError(
                f"given observations {observations.shape}, it returned {numbers.dtype} {numbers.shape}, "
                "not a row of numbers for each"
            )
        return numbers.reshape(len(numbers), -1)

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[Generator]:
        """Every generator that the function may draw from follows `seed`, and is then put back."""
        rng = np.random.default_rng(seed)
        with ExitStack() as stack:
            for generator in self.generators:
                stack.callback(_reseed(generator, int(rng.integers(2**32))))
            yield rng


def _numbers(answer: Any) -> Array:
    if isinstance(answer, tuple):
        # SB3's `predict` adds a recurrent state. Any other pair could be a mean and its spread.
        if len(answer) != 2 or answer[1] is not None:
            raise TypeError("it returns a tuple; return the actions alone")
        answer = answer[0]
    if isinstance(answer, torch.distributions.Distribution):
        answer = answer.sample()
    # A copy, as some functions write each answer into the same array.
    return np.array(answer.numpy(force=True) if isinstance(answer, torch.Tensor) else answer)


def _takes_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function, annotation_format=Format.STRING).parameters
    except ValueError:  # Some built-ins have no signature.
        return False


def _generators_of(function: Callable[..., Any]) -> list[Any]:
    """The global generators, and those that the function or its object holds or names."""
    held: list[Any] = [torch.default_generator]
    while isinstance(function, partial):
        held, function = [*held, *function.args, *function.keywords.values()], function.func
    held += getattr(getattr(function, "__self__", function), "__dict__", {}).values()
    if inspect.isfunction(function) or inspect.ismethod(function):
        names = inspect.getclosurevars(function)
        held += [*names.nonlocals.values(), *names.globals.values(), *(function.__defaults__ or ())]
    kinds = Generator, RandomState, random.Random, torch.Generator
    found = [each for each in held if isinstance(each, kinds) and not isinstance(each, random.SystemRandom)]
    return [np.random, random, *found]


def _reseed(generator: Any, seed: int) -> Callable[[], Any]:
    """Returns what undoes it."""
    if isinstance(generator, Generator):
        bits = generator.bit_generator
        undo = partial(setattr, bits, "state", bits.state)
        bits.state = type(bits)(seed).state
    elif hasattr(generator, "getstate"):
        undo = partial(generator.setstate, generator.getstate())
        generator.seed(seed)
    else:
        undo = partial(generator.set_state, generator.get_state())
        getattr(generator, "manual_seed", generator.seed)(seed)
    return undo


def _are_probabilities(answers: Array) -> bool:
    return bool((answers >= 0).all() and (np.abs(answers.sum(axis=1) - 1) <= SUM_TOLERANCE).all())


@dataclass(frozen=True)
class Acting(Policy):
    """Its answers are actions. If `clips`, they are held to the bounds, which otherwise only give a scale."""

    function: Function
    actions: ActionSpace
    clips: bool

    @property
    def samples(self) -> bool:
        return self.function.samples

    def __call__(self, observations: Array, rng: Generator | None = None) -> Array:
        answers = self.function(observations, rng)
        if not isinstance(self.actions, Box):
            return self.actions.conform(answers)
        if not np.isfinite(answers).all():
            raise InputError("it takes actions that are NaN or infinite")
        return (answers.clip(self.actions.low, self.actions.high) if self.clips else answers).astype("f")


@dataclass(frozen=True)
class Greedy(Policy):
    """Its answers score each action."""

    function: Function
    actions: ActionSpace

    @property
    def samples(self) -> bool:
        return self.function.samples

    def __call__(self, observations: Array, rng: Generator | None = None) -> Array:
        if np.isnan(scores := self.function(observations, rng)).any():
            raise InputError("it gives scores that are NaN")
        return np.asarray(scores.argmax(axis=1))


@dataclass(frozen=True)
class Choosing(Policy):
    """Its answers are each action's probability, or its logit."""

    function: Function
    actions: ActionSpace
    logits: bool = False
    samples = True

    def __call__(self, observations: Array, rng: Generator | None = None) -> Array:
        assert rng is not None
        return choose(self._probabilities(observations, rng), rng.random(len(observations)))

    def log_probabilities(self, observations: Array, actions: Array) -> Array | None:
        if self.function.samples:
            return None
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self._probabilities(observations)[np.arange(len(actions)), actions]))

    def _probabilities(self, observations: Array, rng: Generator | None = None) -> Array:
        answers = self.function(observations, rng).astype(float)
        if self.logits:
            answers = special.softmax(answers, axis=1)
        if not _are_probabilities(answers):
            raise InputError("it gives action probabilities that are negative or do not sum to 1")
        return np.asarray(answers / answers.sum(axis=1, keepdims=True))


def as_policy(
    function: Function, actions: ActionSpace, bounded: bool, network: bool, stochastic: bool
) -> tuple[Policy, list[str]]:
    """With notes on how its answers were read. `bounded` says that the bounds are the task's own.

    Only a `network` may give scores, or leave the bounds: a function's author can finish the job.
    """
    width = function.answers.shape[1]
    notes = function.notes
    if actions.discrete and width not in (1, len(parts(actions))):
        if width != actions.size:
            raise InputError(f"it gives {width} numbers a row, and there are {actions.size} actions")
        if function.gives_probabilities:
            return Choosing(function, actions), [*notes, "its answers are read as action probabilities"]
        if not network:
            raise InputError(
                "it gives a number for each action, but they are not probabilities that sum to 1; "
                "return those, or the actions themselves"
            )
        if stochastic:
            return Choosing(function, actions, logits=True), [*notes, "its outputs are read as logits"]
        return Greedy(function, actions), [*notes, "it takes the action with the highest output"]

    if not actions.discrete and width != actions.size:
        raise InputError(f"its actions hold {width} numbers, not {actions.size}")
    if actions.discrete or (bounded and not network):
        actions.conform(function.answers)
    if network and isinstance(actions, Box):
        if bounded and (function.answers != function.answers.clip(actions.low, actions.high)).any():
            notes.append("its outputs are clipped to the bounds")
        elif np.abs(function.answers).max() <= 1 < np.abs([actions.low, actions.high]).max():
            notes.append("its outputs are used as they are: within ±1, though the actions' range is wider")
    return Acting(function, actions, clips=bounded), notes
