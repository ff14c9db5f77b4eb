"""One training run: checkpoints on a schedule, progress, and its state saved as it goes."""

import logging
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformObservation
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise

from shiftlab.features.networks import Agent, Network
from shiftlab.pipeline.config.settings import Algorithm, Td3
from shiftlab.pipeline.folders import drafted
from shiftlab.pipeline.policies.saved import save_agent
from shiftlab.pipeline.simulators.flat import vectors
from shiftlab.pipeline.simulators.quiet import quiet_mujoco
from shiftlab.pipeline.simulators.task import Task, TaskFacts
from shiftlab.pipeline.training.dqn import FastDQN
from shiftlab.pipeline.training.resume import Replayable, load_state, save_state, saved_steps
from shiftlab.pipeline.training.td3 import FastTD3
from shiftlab.pipeline.training.trainer import Trainer

STATE = "state.safetensors"
PROGRESS_SECONDS = 30

log = logging.getLogger(__name__)


class TrainingDivergedError(RuntimeError):
    pass


@dataclass(frozen=True)
class Plan:
    """Everything that decides a training run's result, but for the task."""

    algorithm: Algorithm
    hidden: tuple[int, ...]
    precision: str
    device: str
    seed: int

    def sb3_arguments(self, env: gym.Env[Any, Any]) -> dict[str, Any]:
        arguments = asdict(self.algorithm)
        del arguments["steps"], arguments["checkpoints"]
        if isinstance(self.algorithm, Td3):
            del arguments["saturation_penalty"]
            zeros = np.zeros(env.action_space.shape or ())
            arguments["action_noise"] = NormalActionNoise(zeros, zeros + self.algorithm.action_noise)
        architecture = {"net_arch": list(self.hidden)}
        return {**arguments, "policy_kwargs": architecture, "device": self.device, "seed": self.seed}

    def trainer(self, env: gym.Env[Any, Any]) -> Trainer:
        arguments = {"bfloat16": self.precision == "bfloat16", **self.sb3_arguments(env)}
        model: Trainer
        if isinstance(self.algorithm, Td3):
            model = FastTD3(
                "MlpPolicy", env, saturation_penalty=self.algorithm.saturation_penalty, **arguments
            )
        else:
            model = FastDQN("MlpPolicy", env, **arguments)
        # SB3's default logger makes a temporary folder for each run.
        model.set_logger(Logger(None, []))
        return model


def checkpoint_steps(algorithm: Algorithm) -> list[int]:
    """Dense while the policy changes fast. A longer run's schedule begins with a shorter one's."""
    schedule, every = algorithm.checkpoints, algorithm.train_freq
    steps, step = [], algorithm.learning_starts
    while step < algorithm.steps:
        gap = schedule.growth * (step - algorithm.learning_starts)
        step += int(min(max(gap, schedule.min_gap), schedule.max_gap))
        # The networks change only after whole rollouts.
        step = -(-min(step, algorithm.steps) // every) * every
        steps.append(step)
    return steps


def checkpoint_name(step: int) -> str:
    return f"{step:010d}.safetensors"


def train(task: Task, plan: Plan, folder: Path, save_minutes: float, keep_state: bool) -> None:
    """Write the checkpoints into `folder`, carrying on from the state there if it has one."""
    env = Replayable(_encoded(task), plan.seed)
    model = plan.trainer(env)
    if saved_steps(folder / STATE):
        load_state(folder / STATE, model, env)
        log.info("train: carrying on from step %s", f"{model.num_timesteps:,}")
    elif (folder / STATE).exists():
        log.warning("%s is damaged; training from the start", folder)
    keeper = _Keeper(model, env, task.facts, plan.algorithm, folder, 60 * save_minutes)
    with quiet_mujoco(timers=not task.stock):
        model.learn(plan.algorithm.steps - model.num_timesteps, keeper, reset_num_timesteps=False)
    keeper.checkpoint()
    if keep_state:
        save_state(folder / STATE, model, env)


def _encoded(task: Task) -> gym.Env[Any, Any]:
    """As a network sees it: a discrete observation is one-hot."""
    env, layout = task.make(), task.facts.observations
    if encode := layout.encoding:
        env = TransformObservation(env, lambda flat: encode(flat[None])[0], vectors(layout.inputs))
    return env


def freeze(model: Trainer, facts: TaskFacts, with_critics: bool) -> Agent:
    weights = model.policy.state_dict()
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise TrainingDivergedError(f"the networks hold NaN at step {model.num_timesteps:,}")
    actions, encoding = facts.actions, facts.observations.encoding

    def network(prefix: str) -> Network:
        return Network.from_weights(weights, prefix, activation="ReLU")

    if isinstance(model, FastDQN):
        return Agent(network("q_net.q_net"), actions, values_actions=True, encoding=encoding)
    critics = (network("critic.qf0"), network("critic.qf1")) if with_critics else ()
    return Agent(network("actor.mu"), actions, critics, encoding=encoding)


class _Keeper(BaseCallback):
    """Acts between rollouts, when the updates for all steps so far are done."""

    def __init__(
        self,
        trainer: Trainer,
        env: Replayable,
        facts: TaskFacts,
        algorithm: Algorithm,
        folder: Path,
        save_seconds: float,
    ) -> None:
        super().__init__()
        self.trainer, self.env, self.folder, self.save_seconds = trainer, env, folder, save_seconds
        self.facts, self.schedule = facts, checkpoint_steps(algorithm)
        self.saved_at = time.monotonic()
        self.reported = (self.saved_at, trainer.num_timesteps)

    def checkpoint(self) -> None:
        step = self.trainer.num_timesteps
        agent = freeze(self.trainer, self.facts, with_critics=step == self.schedule[-1])
        with drafted(self.folder / checkpoint_name(step)) as draft:
            save_agent(draft, agent)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        step, now = self.trainer.num_timesteps, time.monotonic()
        if step in self.schedule:
            self.checkpoint()
        if now - self.saved_at >= self.save_seconds and step:
            save_state(self.folder / STATE, self.trainer, self.env)
            self.saved_at = time.monotonic()
        if now - self.reported[0] >= PROGRESS_SECONDS:
            rate = (step - self.reported[1]) / (now - self.reported[0])
            returns = [episode["r"] for episode in self.trainer.ep_info_buffer or ()][-10:]
            recent = f", recent return {np.mean(returns):,.0f}" if returns else ""
            log.info(
                "train: step %s of %s, %.0f a second%s", f"{step:,}", f"{self.schedule[-1]:,}", rate, recent
            )
            self.reported = (now, step)
