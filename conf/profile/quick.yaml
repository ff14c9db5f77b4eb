# @package _global_
profile: quick
targets: shipped
samples: 25_000
feature_rows: 20_000
reproduce:
  seeds: [0, 1, 2]
features:
  fourier: {dimension: 192}
truth:
  gap_episodes: 25
# For tasks that have no shipped targets.
train:
  td3: {steps: 35_000}
pick:
  episodes: 8
  tolerance: 1.0e-2
