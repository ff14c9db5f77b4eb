# @package _global_
# How much random data does it take to do harm? One job holds all the mixtures, as they share their rows.
mixtures:
  - {target: 1}
  - {target: 1, random: 0.125}
  - {target: 1, random: 0.25}
  - {target: 1, random: 0.5}
  - {target: 1, random: 1}
  - {target: 1, random: 2}
  - {target: 1, random: 4}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(3)
