"""One job's settings, and what each may be."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_type_hints

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from shiftlab.pipeline.errors import InputError

PATH_KEYS = ("out", "store", "targets", "env.checkpoint", "env.normalization")


def key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def allowed(description: str) -> WrapValidator:
    """Word every refusal of a value as what is allowed."""

    def check(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            if not isinstance(value, bool):
                return handler(value)
        except ValidationError:
            pass
        raise ValueError(f"must be {description}; got {value!r}")

    return WrapValidator(check)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Stage = Literal["train", "pick", "truth", "collect", "moments", "estimate", "report"]
STAGES: tuple[Stage, ...] = get_args(Stage)
Objective = Literal["inverse_dynamics", "backward_prediction", "contrastive", "low_rank", "bellman_complete"]
Criterion = Literal["rmse", "start_rmse", "bellman_residual", "risk"]
TRUE_ERRORS = ("rmse", "start_rmse")

type Many[T] = Annotated[tuple[T, ...], Field(min_length=1), BeforeValidator(_listed)]
Count = Annotated[int, Field(ge=1, le=10**9), allowed("a whole number from 1 to 1e9")]
Whole = Annotated[int, Field(ge=0), allowed("a whole number, 0 or more")]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), allowed("a finite number above 0")]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), allowed("a finite number, 0 or more")]
Discount = Annotated[float, Field(ge=0, lt=1), allowed("a number in [0, 1)")]
Share = Annotated[float, Field(ge=0, le=1), allowed("a number in [0, 1]")]
Tolerance = Annotated[float, Field(gt=0, lt=1), allowed("a number in (0, 1)")]
Episodes = Annotated[int, Field(ge=2, le=10**4), allowed("a whole number from 2 to 10,000")]
Place = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute()), allowed("a path")]


class Section:
    __pydantic_config__ = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class Env(Section):
    name: str
    id: str
    kwargs: dict[str, Any]
    max_steps: Count | None
    checkpoint: Place | None
    normalization: Annotated[Literal["none"] | Place | None, Field(union_mode="left_to_right")]


@dataclass(frozen=True)
class Checkpoints(Section):
    """The gap between two is `growth` times the steps of learning so far, within the limits."""

    min_gap: Count
    growth: NonNegative
    max_gap: Count


@dataclass(frozen=True)
class Algorithm(Section):
    steps: Count
    learning_rate: Positive
    batch_size: Count
    buffer_size: Count
    learning_starts: Whole
    gamma: Share
    train_freq: Count
    gradient_steps: Count
    checkpoints: Checkpoints


@dataclass(frozen=True)
class Dqn(Algorithm):
    target_update_interval: Count
    exploration_fraction: Annotated[float, Field(gt=0, le=1), allowed("a number in (0, 1]")]
    exploration_final_eps: Share


@dataclass(frozen=True)
class Td3(Algorithm):
    tau: Share
    action_noise: NonNegative
    saturation_penalty: NonNegative
    n_steps: Annotated[int, Field(ge=1, le=100), allowed("a whole number from 1 to 100")]


@dataclass(frozen=True)
class Train(Section):
    steps: Count | None
    hidden: Many[Count]
    precision: Annotated[Literal["auto", "float32", "bfloat16"], allowed("auto, float32 or bfloat16")]
    save_minutes: NonNegative
    keep_state: bool
    dqn: Dqn
    td3: Td3


@dataclass(frozen=True)
class Pick(Section):
    fractions: Many[Share]
    gamma: Discount
    episodes: Count
    tolerance: Tolerance


@dataclass(frozen=True)
class Truth(Section):
    episodes: Episodes
    gap_episodes: Episodes | None
    window: Count
    tolerance: Tolerance
    repeats: Annotated[int, Field(ge=2), allowed("a whole number, 2 or more")]

    @property
    def weaker_episodes(self) -> int:
        return min(self.gap_episodes or self.episodes, self.episodes)


@dataclass(frozen=True)
class Noisy(Section):
    epsilon: Share
    sd: NonNegative


Horizon = Annotated[int, Field(ge=1, le=100), allowed("a whole number from 1 to 100")]


@dataclass(frozen=True)
class Theory(Section):
    """The error is drawn against `horizons` at `samples`, and against `sample_sizes` at `horizon`."""

    dimension: Annotated[int, Field(ge=2, le=256, multiple_of=2), allowed("an even number from 2 to 256")]
    horizon: Horizon
    samples: Count
    horizons: Many[Horizon]
    sample_sizes: Many[Count]
    trials: Count
    ridge: Positive


@dataclass(frozen=True)
class Reproduce(Section):
    envs: Many[str]
    seeds: Many[Whole]


@dataclass(frozen=True)
class Method(Section):
    """A feature map or an estimator: `module:name` or `file.py:name`, and its own parameters."""

    function: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class FourierParameters(Section):
    dimension: Annotated[int, Field(ge=1, le=4096), allowed("a whole number from 1 to 4,096")]
    bandwidths: Many[Positive]
    selection_ridge: NonNegative


@dataclass(frozen=True)
class ReweightedParameters(Section):
    max_rows: Count


@dataclass(frozen=True)
class LearnedParameters(Section):
    objective: Annotated[Objective, allowed("one of " + ", ".join(get_args(Objective)))]
    dimension: Annotated[int, Field(ge=1, le=256), allowed("a whole number from 1 to 256")] | None = None
    steps: Whole = 4000


@dataclass(frozen=True)
class ExplorerParameters(Section):
    rounds: Count
    horizon: Count
    beta: Positive
    dimension: Annotated[int, Field(ge=1, le=1024), allowed("a whole number from 1 to 1,024")]


@dataclass(frozen=True)
class RewardFreeParameters(ExplorerParameters):
    bandwidth: Positive


@dataclass(frozen=True)
class FlsviParameters(RewardFreeParameters):
    oversampling: Positive


@dataclass(frozen=True)
class LowRankParameters(ExplorerParameters):
    steps: Whole
    epsilon: Share


PARAMETERS: dict[str, type] = {
    "shiftlab.pipeline.collectors.explorers:reward_free": RewardFreeParameters,
    "shiftlab.pipeline.collectors.explorers:flsvi": FlsviParameters,
    "shiftlab.pipeline.collectors.explorers:low_rank": LowRankParameters,
    "shiftlab.features.learned:learned": LearnedParameters,
    "shiftlab.features.fourier:fourier": FourierParameters,
    "shiftlab.offline:reweighted": ReweightedParameters,
}
"""The built-in methods' own settings."""

Mixture = Annotated[dict[str, Positive], Field(min_length=1)]
"""How many times `samples` rows each policy gives."""


@dataclass(frozen=True)
class Config(Section):
    profile: str
    env: Env
    seed: Whole
    features: dict[str, Method]
    estimators: dict[str, Method]
    collectors: dict[str, Method]
    mixtures: Many[Mixture]
    every_policy: bool
    noisy: Noisy
    samples: Count
    ridge: Annotated[Many[NonNegative], AfterValidator(lambda ridges: tuple(dict.fromkeys(ridges)))]
    gamma: Discount
    rounds: Annotated[int, Field(ge=1, le=10**5), allowed("a whole number from 1 to 100,000")]
    feature_rows: Count
    train: Train
    pick: Pick
    truth: Truth
    theory: Theory
    reproduce: Reproduce
    targets: Annotated[Literal["train", "shipped"] | Place, Field(union_mode="left_to_right")]
    until: Annotated[Stage, allowed("one of " + ", ".join(STAGES))]
    device: Annotated[Literal["auto", "cpu", "cuda"], allowed("auto, cpu or cuda")]
    store: Place
    out: Place | None
    objective: Annotated[Criterion | None, allowed("one of " + ", ".join(get_args(Criterion)))]

    def resolved(self) -> dict[str, Any]:
        """As plain data, in the shape of the YAML."""
        values: dict[str, Any] = json.loads(json.dumps(asdict(self), default=str))
        for group in ("features", "estimators", "collectors"):
            for method in values[group].values():
                method |= method.pop("parameters")
        if not self.objective:
            del values["objective"]
        return values

    @property
    def weaker_names(self) -> list[str]:
        return [f"weaker_{rank + 1}" for rank in range(len(self.pick.fractions))]


_adapters: dict[type, TypeAdapter[Any]] = {}


def parse[T](section: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """`values` as `section`, or one line on the first thing wrong with them."""
    if section not in _adapters:
        _adapters[section] = TypeAdapter(section)
    try:
        parsed: T = _adapters[section].validate_python(values)
    except ValidationError as error:
        first = min(error.errors(), key=lambda each: each["type"] != "unexpected_keyword_argument")
        path = [part for part in first["loc"] if isinstance(part, str)]
        key = prefix + ".".join(path)
        if first["type"] == "unexpected_keyword_argument":
            raise InputError(f"{key}: no such key; allowed: {_keys(section, path[:-1])}") from None
        if first["type"] == "too_short":
            raise InputError(f"{key}: needs at least one entry") from None
        raise InputError(f"{key}: {first['msg'].removeprefix('Value error, ')}") from None
    return parsed


def _keys(section: Any, path: list[str]) -> str:
    for name in path:
        section = get_type_hints(section)[name]
    assert is_dataclass(section)
    return ", ".join(field.name for field in fields(section))
