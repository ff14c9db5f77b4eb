"""From Hydra overrides to checked jobs, and from jobs to Hydra's launchers."""

import os
import re
import subprocess
import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, OverrideParseException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from shiftlab.pipeline import targets
from shiftlab.pipeline.config.methods import files_of
from shiftlab.pipeline.config.settings import PARAMETERS, PATH_KEYS, Config, key_of, parse
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.runs.workers import follow

ANY_TARGETS = ("train.save_minutes", "train.keep_state", "pick.fractions")
GROUPS = ("env", "profile", "features", "estimators")


@dataclass(frozen=True)
class Sweep:
    """Jobs, with the overrides that made each."""

    hydra: Hydra
    overrides: Sequence[Sequence[str]]
    jobs: Sequence[Config]

    @classmethod
    def compose(
        cls, arguments: Sequence[str], config_dir: Path | None, multirun: bool, reproduce: bool = False
    ) -> Sweep:
        hydra = _start(config_dir)
        parsed = [_parse(hydra, argument) for argument in _with_targets(arguments)]
        for override in parsed:
            if override.is_interval_sweep():
                raise InputError(f"{override.input_line.lstrip('+')}: an interval names no list of values")
            if override.is_sweep_override() and (override.is_hydra_override() or not multirun):
                raise InputError(
                    f"{override.input_line}: several values need `shiftlab run -m`, or [a,b] for a list"
                )
        batch = BasicSweeper.split_arguments(parsed, None)[0]
        if reproduce:
            batch = [job for overrides in batch for job in _repetitions(hydra, overrides)]
        jobs = [_config(hydra, overrides) for overrides in batch]
        if config_dir and "targets" not in map(key_of, batch[0]):
            for job in {repr((job.env, job.train, job.pick)): job for job in jobs}.values():
                _check_unused_training(hydra, job)
        return cls(hydra, batch, jobs)

    @property
    def here(self) -> bool:
        return "slurm" not in _compose(self.hydra, self.overrides[0]).hydra.runtime.choices["hydra/launcher"]

    def show(self) -> str:
        return OmegaConf.to_yaml(self.jobs[0].resolved())

    def launch_config(self, folder: Path) -> DictConfig:
        """With the launcher's preset, if it has one."""
        place = _quoted(str(folder).replace("${", "\\${"))
        overrides = [*self.overrides[0], f"hydra.sweep.dir={place}"]
        launcher = _compose(self.hydra, overrides).hydra.runtime.choices["hydra/launcher"]
        presets = self.hydra.config_loader.get_group_options("preset")
        return _compose(self.hydra, overrides + [f"+preset={launcher}"] * (launcher in presets))

    def launch[T](self, work: Callable[[int], T], folder: Path) -> list[T]:
        """Call `work` with each job's number, wherever the launcher runs it."""
        config, parent = self.launch_config(folder), None
        if (kind := config.hydra.runtime.choices["hydra/launcher"]) == "submitit_slurm":
            config.hydra.launcher.name += f"-{uuid.uuid4().hex[:8]}"
        elif kind == "joblib":
            pool, parent = config.hydra.launcher, os.getpid()
            # A lone job runs in this process, and jobs are too uneven to hand out in batches.
            pool.n_jobs, pool.batch_size = pool.n_jobs if len(self.jobs) > 1 else 1, "1"
        context = HydraContext(self.hydra.config_loader, Callbacks(config))
        launcher = Plugins.instance().instantiate_launcher(context, partial(_numbered, work, parent), config)
        try:
            # The jobs are composed already, so the launcher needs only their number.
            results = launcher.launch([[] for _ in self.jobs], initial_job_idx=0)
        except KeyboardInterrupt:
            if kind == "submitit_slurm":
                subprocess.run(["scancel", f"--name={config.hydra.launcher.name}"], check=False)
            raise
        return [result.return_value for result in results]


def _numbered[T](work: Callable[[int], T], parent: int | None, config: DictConfig) -> T:
    if parent not in (None, os.getpid()):
        follow(parent)
    return work(HydraConfig.get().job.num)


def _start(config_dir: Path | None) -> Hydra:
    version.setbase("1.3")
    search_path = create_config_search_path("pkg://shiftlab.conf")
    if config_dir is not None:
        if not config_dir.is_dir():
            raise InputError(f"--config-dir: {config_dir} is not a folder")
        search_path.prepend("user", f"file://{config_dir.absolute()}", SearchPathQuery("schema"))
    GlobalHydra.instance().clear()
    return Hydra.create_main_hydra2("shiftlab", search_path)


def _with_targets(arguments: Sequence[str]) -> Sequence[str]:
    """Whoever says how to train or pick wants that done."""
    given = dict(argument.lstrip("+").partition("=")[::2] for argument in arguments)
    training = [key for key in given if key.partition(".")[0] in ("train", "pick") and key not in ANY_TARGETS]
    if training and given.get("targets", "train") != "train":
        raise InputError(f"{training[0]}: has no effect on ready-made targets; allowed with targets=train")
    return [*arguments, "targets=train"] if training else arguments


def _check_unused_training(hydra: Hydra, job: Config) -> None:
    """A user's file that says how to train may or may not mean the tasks that have shipped targets."""
    if job.targets != "shipped" or not targets.chosen(job):
        return
    stock = (_config(hydra, [f"env={job.env.name}", f"profile={name}"]) for name in ("quick", "paper"))
    train = replace(job.train, save_minutes=0, keep_state=False)
    if (train, job.pick) not in ((replace(each.train, save_minutes=0), each.pick) for each in stock):
        raise InputError(
            f"your train or pick settings have no effect on the shipped {job.env.name} targets; "
            "add targets=train to use those settings, or targets=shipped to go without"
        )


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _parse(hydra: Hydra, argument: str) -> Override:
    key, _, value = argument.partition("=")
    # Real paths hold commas, brackets and accents, which Hydra's grammar reads otherwise.
    words = {"train", "shipped"} if key.lstrip("+") == "targets" else {"null"}
    plain = words & set(value.split(",")) or value.startswith(("'", '"'))
    if key.lstrip("+") in PATH_KEYS and not plain:
        argument = f"{key}={_quoted(value)}"
    # Forcing each key in leaves unknown ones to our own check, which says what is allowed.
    key = key.lstrip("+")
    if key in GROUPS:
        argument = argument.lstrip("+")
    elif key == "collectors":
        raise InputError(
            "collectors: a mixture selects one by its name, as in 'mixtures=[{target:1,noisy:2}]'"
        )
    elif not key.startswith(("hydra", "~")) and not hydra.config_loader.get_group_options(key):
        argument = "++" + argument.lstrip("+")
    try:
        override = OverridesParser.create(hydra.config_loader).parse_overrides([argument])[0]
    except OverrideParseException:
        raise InputError(
            f"{argument.lstrip('+')}: cannot read this; settings are written key=value"
        ) from None
    if key == "ridge" and override.is_discrete_sweep():
        # λ is chosen within a job, so a sweep over it is one list.
        values = ",".join(each.strip("[]") for each in override.sweep_string_iterator())
        return _parse(hydra, f"ridge=[{values}]")
    if key in GROUPS:
        chosen = list(override.sweep_iterator()) if override.is_sweep_override() else [override.value()]
        for choice in chosen:
            many = isinstance(choice, list) and key in ("features", "estimators")
            for name in choice if many and choice else [choice]:  # type: ignore[union-attr]
                _check_option(hydra, key, name)
    return override


def _check_option(hydra: Hydra, group: str, name: Any) -> None:
    options = hydra.config_loader.get_group_options(group)
    if getattr(name, "text", name) not in options:
        raise InputError(f"{group}: no such choice {name!r}; allowed: {', '.join(options)}")


def _repetitions(hydra: Hydra, overrides: Sequence[str]) -> list[list[str]]:
    """The profile's tasks and seeds, but for whichever the user has set."""
    keys = set(map(key_of, overrides))
    grid = _config(hydra, overrides).reproduce
    for name in grid.envs:
        _check_option(hydra, "env", name)
    envs = [[]] if "env" in keys else [[f"env={name}"] for name in grid.envs]
    seeds = [[]] if "seed" in keys else [[f"seed={seed}"] for seed in grid.seeds]
    return [[*overrides, *env, *seed] for env in envs for seed in seeds]


def _compose(hydra: Hydra, overrides: Sequence[str]) -> DictConfig:
    return hydra.compose_config("config", list(overrides), RunMode.MULTIRUN, from_shell=False)


def _config(hydra: Hydra, overrides: Sequence[str]) -> Config:
    try:
        composed = _with_collectors(_compose(hydra, overrides))
        HydraConfig.instance().set_config(composed)
        keys = [key for key in composed if key != "hydra"]
        values: Any = OmegaConf.to_container(OmegaConf.masked_copy(composed, keys), resolve=True)  # type: ignore[arg-type]
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = f": {error.__cause__}" if error.__cause__ else ""
        raise InputError(re.sub(r"\s+", " ", f"{error}{cause}").replace("++", "")) from error
    if isinstance(values.get("env"), dict):
        values["env"].setdefault("name", composed.hydra.runtime.choices["env"])
    values.setdefault("profile", composed.hydra.runtime.choices["profile"])
    for group in ("features", "estimators", "collectors"):
        values[group] = _methods(group, values.get(group, {}), hydra.config_loader.get_group_options(group))
    return parse(Config, values)


def _with_collectors(composed: DictConfig) -> DictConfig:
    """A mixture that names a collector selects its file."""
    folders = [Path(each.path) for each in composed.hydra.runtime.config_sources if each.schema == "file"]
    mixtures = composed.mixtures if OmegaConf.is_list(composed.mixtures) else [composed.mixtures]
    # Learned feature maps take random rows, whatever the mixtures.
    named = {"random", *(name for mixture in mixtures if OmegaConf.is_dict(mixture) for name in mixture)}
    found = [OmegaConf.load(file) for name, file in files_of("collectors", folders).items() if name in named]
    with open_dict(composed):
        composed.collectors = OmegaConf.merge({}, *found, composed.get("collectors", {}))
    return composed


def _methods(group: str, entries: dict[str, Any], options: Sequence[str]) -> dict[str, Any]:
    methods = {}
    for name, entry in entries.items():
        if not isinstance(entry, dict) or ("function" not in entry and name not in options):
            raise InputError(f"{group}.{name}: must hold a `function` key, or be one of {', '.join(options)}")
        # A profile may size a method that this run does not select.
        if function := entry.pop("function", None):
            if function in PARAMETERS:
                entry = asdict(parse(PARAMETERS[function], entry, f"{group}.{name}."))
            methods[name] = {"function": function, "parameters": entry}
    if not methods and group != "collectors":
        raise InputError(f"{group}: needs at least one of {', '.join(options)}")
    return methods
