# @package _global_
env:
  id: shiftlab.pipeline.simulators.lock:shiftlab/Lock-v0
  # Without the trail of small rewards, DQN would never find a target.
  kwargs: {depth: 10, actions: 3, noise: 0.05, trail: 0.1, combination: 0}
  max_steps: ${env.kwargs.depth}
train:
  hidden: [64, 64]
  dqn:
    steps: 12_000
    train_freq: 128
    gradient_steps: 32
    target_update_interval: 128
    exploration_fraction: 0.1
    exploration_final_eps: 0.15
truth:
  window: ${env.kwargs.depth}
