"""Runs in the peers' environment: for each number of steps read, prints SBX's steps a second."""

import sys
import time

import mujoco
import numpy as np
from sbx import TD3
from stable_baselines3.common.noise import NormalActionNoise

mujoco.set_mju_user_warning(lambda message: None)
model = TD3(
    "MlpPolicy",
    "Hopper-v5",
    batch_size=256,
    learning_rate=1e-3,
    learning_starts=1000,
    train_freq=8,
    gradient_steps=8,
    action_noise=NormalActionNoise(np.zeros(3), np.full(3, 0.1)),
    policy_kwargs={"net_arch": [256, 256]},
    seed=0,
).learn(1200)
for line in sys.stdin:
    started = time.perf_counter()
    model.learn(int(line), reset_num_timesteps=False)
    print(int(line) / (time.perf_counter() - started), flush=True)
