"""The benchmark's policies: shipped, briefly trained, and DOPE's."""

from pathlib import Path

import numpy as np
import torch

from shiftlab.features.networks import Network
from shiftlab.offline import Box, Policy
from shiftlab.offline.policies import Deterministic
from shiftlab.pipeline.config.sweep import Sweep
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.experiment.stages import Experiment
from shiftlab.pipeline.policies.saved import load_agent
from shiftlab.pipeline.targets import SHIPPED

TRAINED = {
    "pendulum": ["env.id=Pendulum-v1", "train.steps=10000", "train.td3.learning_starts=1000"],
    "acrobot": [
        "env.id=Acrobot-v1",
        "env.max_steps=500",
        "train.steps=16000",
        "train.dqn.learning_rate=6e-4",
    ],
}


def of_task(name: str, store: Path) -> dict[str, Policy]:
    """Every seed's target, and the first seed's weaker policies."""
    if name == "mountaincar_continuous":
        return {key: _pushing(policy) for key, policy in of_task("mountaincar", store).items()}
    folders = (
        [_trained(name, seed, store) for seed in (0, 1)] if name in TRAINED else (SHIPPED / name).iterdir()
    )
    folders = sorted(folders)
    files = {f"target_{seed}": folder / "target.safetensors" for seed, folder in enumerate(folders)}
    files |= {file.stem: file for file in sorted(folders[0].glob("weaker_*"))}
    return {key: load_agent(file) for key, file in files.items()}


def _trained(name: str, seed: int, store: Path) -> Path:
    overrides = [
        *TRAINED[name],
        f"env.name={name}",
        "train.hidden=[128,128]",
        f"seed={seed}",
        f"store={store}",
    ]
    return Experiment(Job(Sweep.compose(overrides, None, multirun=False).jobs[0])).policies.path


def _pushing(policy: Policy) -> Policy:
    """A MountainCar policy, with its push as a force."""
    return Deterministic(lambda states: 0.7 * (policy(states) - 1), Box((-1.0,), (1.0,)))


class Blind(Policy):
    """A policy that is shown 0 in place of one coordinate."""

    def __init__(self, policy: Policy, hidden: int) -> None:
        self.policy, self.actions, self.hidden = policy, policy.actions, hidden

    def __call__(self, observations, rng=None):
        return self.policy(np.insert(observations, self.hidden, 0, axis=1))


class Dope(Policy):
    """One of the tanh-Gaussian policies of Fu et al. (ICLR 2021), from its arrays."""

    samples = True

    def __init__(self, file: Path) -> None:
        arrays = {name: torch.from_numpy(array).float() for name, array in np.load(file).items()}
        layers = [(arrays[f"{name}.weight"], arrays[f"{name}.bias"]) for name in ("fc0", "fc1")]
        heads = (
            torch.cat([arrays[f"last_fc{head}.{kind}"] for head in ("", "_log_std")])
            for kind in ("weight", "bias")
        )
        self.network = Network((*layers, tuple(heads)))
        size = len(arrays["last_fc.bias"])
        self.actions = Box((-1.0,) * size, (1.0,) * size)

    def __call__(self, observations, rng=None):
        mean, log_sd = np.split(self.network(observations), 2, axis=1)
        return np.tanh(mean + np.exp(log_sd.clip(-20, 2)) * rng.standard_normal(mean.shape, np.float32))
