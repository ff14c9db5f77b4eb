# @package _global_
env:
  id: shiftlab.pipeline.simulators.lock:shiftlab/Lock-v0
  # Without the trail of small rewards, DQN would never find a target.
  kwargs: {depth: 10, actions: 3, noise: 0.05, trail: 0.1, combination: 0}
  max_steps: ${env.kwargs.depth}
train:
  hidden: [64, 64]
  dqn:
    steps: 5000
    learning_rate: 1.0e-3
    train_freq: 32
    gradient_steps: 8
    target_update_interval: 128
    exploration_fraction: 0.2
    exploration_final_eps: 0.15
    checkpoints: {min_gap: 32, growth: 0}
truth:
  window: ${env.kwargs.depth}
