# @package _global_
env:
  id: MountainCar-v0
train:
  dqn:
    steps: 120_000
    learning_rate: 4.0e-3
    batch_size: 128
    buffer_size: 10_000
    gamma: 0.98
    train_freq: 16
    gradient_steps: 8
    target_update_interval: 600
    exploration_fraction: 0.2
    exploration_final_eps: 0.07
