# @package _global_
profile: quick
samples: 50_000
feature_rows: 20_000
reproduce:
  seeds: [0, 1, 2]
features:
  fourier: {dimension: 256}
train:
  td3: {steps: 35_000}
pick:
  episodes: 8
  tolerance: 1.0e-2
