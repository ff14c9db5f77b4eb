# @package _global_
# How does the error grow with the horizon?
mixtures:
  - {target: 1}
  - {target: 1, random: 2}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      gamma: 0.8,0.9,0.95,0.99
      seed: range(3)
