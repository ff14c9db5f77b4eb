"""From the overrides that a user wrote to those that Hydra is given."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override, Quote, QuotedString
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf

from shiftlab.pipeline.config.composer import Composer, in_one_line
from shiftlab.pipeline.config.settings import PATH_KEYS, key_of
from shiftlab.pipeline.errors import InputError

ANY_TARGETS = ("train.save_minutes", "train.keep_state", "pick.fractions")
GROUPS = ("env", "profile", "features", "estimators")
PARAMS = "hydra.sweeper.params"
FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")


class Overrides:
    """`lines` are for Hydra's command line. `parsed` has those of `hydra.sweeper.params` too, by key."""

    def __init__(self, composer: Composer, arguments: Sequence[str]) -> None:
        self.composer = composer
        lines = [line for argument in arguments for line in self._unpacked(argument)]
        given = {key_of(line): self._parse(line) for line in lines}
        groups = {key: each for key, each in given.items() if self._is_hydras(key)}
        base = composer.compose([line_of(each) for each in groups.values()])
        self.grid = base.hydra.sweeper._target_.endswith(".BasicSweeper")
        with in_one_line():
            self.params = [
                f"{key}={value}" for key, value in (base.hydra.sweeper.get("params") or {}).items()
            ]
        in_files = {key_of(line): line for line in self.params}
        if self.grid and "ridge" in given and given["ridge"].is_discrete_sweep():
            # λ is chosen within a job, so a sweep over it is one list.
            values = ",".join(each.strip("[]") for each in given["ridge"].sweep_string_iterator())
            given["ridge"] = self._parse(f"ridge=[{values}]")
        self.parsed = {key: self._parse(line) for key, line in in_files.items()} | given
        self.lines = []
        self.unheld = [key for key, each in given.items() if not (each.is_delete() or _holds(base, key))]
        """Keys that the chosen files lack, as they do those of a method that is not selected."""
        for key, override in given.items():
            line, swept = line_of(override), key.partition(".")[0] in set(self.swept) & set(groups)
            if key in in_files:
                # A sweeper lets the command line win only over a key that is spelled alike.
                line = in_files[key].partition(key)[0] + line.lstrip("+")
            elif key not in groups and not override.is_delete():
                # Forcing a key in leaves an unknown one to our own check, which says what is allowed.
                line = "++" * (swept or not _holds(base, key)) + line.lstrip("+")
            self.lines.append(line)
        launcher = base.hydra.runtime.choices["hydra/launcher"]
        if launcher in composer.options("preset") and "preset" not in given:
            self.add(f"preset={launcher}")
        self._imply_training()

    @property
    def swept(self) -> dict[str, Override]:
        return {key: each for key, each in self.parsed.items() if each.is_sweep_override()}

    def add(self, line: str) -> None:
        self.parsed[key_of(line)] = self._parse(line)
        self.lines.append(line)

    def corners(self) -> list[list[str]]:
        """One job's overrides, then those that differ from it in one choice, or one end of a range."""
        values, spelled = {}, {key_of(line): line for line in [*self.params, *self.lines]}
        for key, override in self.parsed.items():
            name = override.get_key_element() if self._is_hydras(key) else f"++{key}"
            values[key] = [f"{name}={value}" for value in _values(override)] or [spelled[key]]
        first = {key: lines[0] for key, lines in values.items()}
        others = [first | {key: line} for key, lines in values.items() for line in lines[1:]]
        return [list(job.values()) for job in (first, *others)]

    def _unpacked(self, argument: str) -> list[str]:
        """Hydra 1.3 cannot set `params` from the command line, where they are plain overrides anyway."""
        if not (key := key_of(argument)).startswith(PARAMS):
            return [argument]
        override, name = self._parse(argument), key.removeprefix(PARAMS).lstrip(".")
        if name:
            return [f"{name}={argument.partition('=')[2].strip('\'"')}"]
        if not isinstance(params := override.value(), dict):
            raise InputError(f"{PARAMS}: must be written as {{gamma:'0.9,0.99'}}")
        return [f"{name}={value}" for name, value in params.items()]

    def _is_hydras(self, key: str) -> bool:
        """Whether it is a config group or one of Hydra's own keys."""
        return key.startswith(("hydra.", "hydra/")) or bool(self.composer.options(key.partition("@")[0]))

    def _imply_training(self) -> None:
        """Whoever says how to train or pick wants that done."""
        for key in list(self.parsed):
            if key.partition(".")[0] in ("train", "pick") and key not in ANY_TARGETS:
                if "targets" not in self.parsed:
                    self.add("targets=train")
                elif self.parsed["targets"].value() != "train":
                    raise InputError(
                        f"{key}: has no effect on ready-made targets; allowed with targets=train"
                    )

    def _parse(self, argument: str) -> Override:
        key, value = key_of(argument), argument.partition("=")[2]
        # Real paths hold commas, brackets and accents, which Hydra's grammar reads otherwise.
        words = {"train", "shipped"} if key == "targets" else {"null"}
        plain = words & set(value.split(",")) or value.startswith(("'", '"'))
        if key in (*PATH_KEYS, *FOLDER_KEYS) and not plain:
            argument = f"{key}={quoted(value)}"
        if key == "collectors":
            raise InputError(
                "collectors: a mixture selects one by its name, as in 'mixtures=[{target:1,noisy:2}]'"
            )
        parser = OverridesParser.create(self.composer.loader)
        try:
            override = parser.parse_overrides([argument.lstrip("+") if key in GROUPS else argument])[0]
        except OverrideParseException:
            raise InputError(f"{argument}: cannot read this; settings are written key=value") from None
        except HydraException as error:
            raise InputError(f"{argument}: {error.__cause__ or error}") from None
        if override.is_discrete_sweep() and not any(override.sweep_string_iterator()):
            raise InputError(f"{argument}: names no value")
        if key in (*GROUPS, "experiment", "hydra/launcher", "hydra/sweeper") and not override.is_delete():
            for choice in override.sweep_iterator() if override.is_discrete_sweep() else [override.value()]:
                many = isinstance(choice, list) and key in ("features", "estimators", "experiment")
                for name in choice if many and choice else [choice]:  # type: ignore[union-attr]
                    self._check_option(key, getattr(name, "text", name))
        return override

    def _check_option(self, group: str, name: Any) -> None:
        if name not in (options := self.composer.options(group)):
            hint = "; `pip install 'shiftlab[optuna]'` adds it" * (name == "optuna")
            raise InputError(f"{group}: no such choice {name!r}; allowed: {', '.join(options)}{hint}")


def line_of(override: Override) -> str:
    return str(override.input_line)


def path_override(key: str, path: Path) -> str:
    return f"{key}={quoted(str(path).replace('${', '\\${'))}"


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _holds(composed: DictConfig, key: str) -> bool:
    section, _, name = key.rpartition(".")
    node = OmegaConf.select(composed, section, throw_on_resolution_failure=False)
    return isinstance(node, DictConfig) and name in set(node)


def _values(override: Override) -> list[Any]:
    if not override.is_sweep_override():
        return []
    if isinstance(interval := override.value(), IntervalSweep):
        return [interval.start, interval.end]
    values = list(override.sweep_string_iterator())
    return [values[0], values[-1]] if override.is_range_sweep() else values
