# @package _global_
profile: smoke
samples: 3000
feature_rows: 3000
reproduce:
  envs: [hopper, cartpole]
  seeds: [0]
features:
  fourier: {dimension: 128}
train:
  dqn: {steps: 12_000}
  td3:
    steps: 3000
    learning_starts: 1000
    checkpoints: {min_gap: 200}
pick:
  episodes: 4
  tolerance: 1.0e-2
truth:
  episodes: 20
  repeats: 5
theory:
  trials: 20
