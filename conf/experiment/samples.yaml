# @package _global_
# Does more data undo the harm of random rows?
mixtures:
  - {target: 1}
  - {target: 1, random: 2}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      samples: 1000,4000,16000,64000
      seed: range(3)
