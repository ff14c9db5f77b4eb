# @package _global_
# Do explorers' rows serve all of a task's policies better than other rows do? See docs/exploration.md.
defaults:
  - override /features: [fourier]
  - override /estimators: [lstd]

every_policy: true
samples: 10_000
mixtures:
  - {target: 1}
  - {random: 1}
  - {noisy: 1}
  - {weaker_4: 1}
  - {reward_free: 1}
  - {flsvi: 1}
  - {low_rank: 1}
  - {target: 1, random: 1}
  - {target: 1, noisy: 1}
  - {target: 1, weaker_4: 1}
  - {target: 1, reward_free: 1}
  - {target: 1, flsvi: 1}
  - {target: 1, low_rank: 1}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: hopper,lock,mountaincar,cartpole
      seed: range(3)
