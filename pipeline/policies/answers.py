"""What a function's answers mean: actions, scores or probabilities."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import special

from shiftlab.offline.policies import Policy
from shiftlab.offline.spaces import ActionSpace, Box
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.functions import Function, are_probabilities
from shiftlab.pipeline.policies.sampling import choose, normal_logs
from shiftlab.pipeline.policies.spaces import parts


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

    def log_probabilities(self, observations: Array, actions: Array) -> Array | None:
        if not (self.function.is_normal and isinstance(self.actions, Box)):
            return super().log_probabilities(observations, actions)
        mean, sd = self.function.moments(observations)
        bounds = np.float32([self.actions.low, self.actions.high]) if self.clips else ()
        return np.asarray(normal_logs(actions, mean, sd, *bounds).sum(axis=1))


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
        if not are_probabilities(answers):
            raise InputError("it gives action probabilities that are negative or do not sum to 1")
        return np.asarray(answers / answers.sum(axis=1, keepdims=True))


def as_policy(
    function: Function, actions: ActionSpace, bounded: bool, network: bool, stochastic: bool
) -> tuple[Policy, list[str]]:
    """With notes on how its answers were read. `bounded` says that the bounds are the task's own.

    Only a `network` may give scores, and only it or a Normal may leave the bounds: a function's author
    can finish the job.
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
    if actions.discrete or (bounded and not network and not function.is_normal):
        actions.conform(function.answers)
    if network and isinstance(actions, Box):
        if bounded and (function.answers != function.answers.clip(actions.low, actions.high)).any():
            notes.append("its outputs are clipped to the bounds")
        elif np.abs(function.answers).max() <= 1 < np.abs([actions.low, actions.high]).max():
            notes.append("its outputs are used as they are: within ±1, though the actions' range is wider")
    return Acting(function, actions, clips=bounded), notes
