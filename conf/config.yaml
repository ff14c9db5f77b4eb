# The values are the paper's scale. docs/configuration.md explains each key.
defaults:
  - _self_
  - env: cartpole
  - features: [last_layer, fourier]
  - estimators: [fqi, lstd, reweighted]
  - profile: quick
  - preset: null
  - override hydra/launcher: joblib
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
samples: 1_000_000
gamma: 0.99
ridge: [1.0e-1, 1.0e-2, 1.0e-3, 1.0e-4, 1.0e-8]
rounds: 1000
feature_rows: 30_000
targets: train
until: report
device: auto
store: store
out: null
objective: null

mixtures:
  - {target: 1}
  - {target: 1, random: 0.5}
  - {target: 1, random: 1}
  - {target: 1, random: 2}
  - {target: 1, weaker_1: 1}
  - {target: 1, weaker_2: 1}
  - {target: 1, weaker_3: 1}
  - {target: 1, weaker_4: 1}
  - {noisy: 1}
  - {noisy: 1, random: 2}
every_policy: false

noisy: {epsilon: 0.3, sd: 0.3}

reproduce:
  # Slowest first, so that the cores finish together.
  envs: [ant, walker2d, hopper, halfcheetah, mountaincar, cartpole]
  seeds: [0, 1, 2, 3, 4]

env:
  kwargs: {}
  max_steps: null
  checkpoint: null
  normalization: null

train:
  steps: null
  hidden: [256, 256]
  precision: auto
  save_minutes: 3
  keep_state: false
  dqn:
    steps: 50_000
    learning_rate: 2.3e-3
    batch_size: 64
    buffer_size: 100_000
    learning_starts: 1000
    gamma: 0.99
    train_freq: 256
    gradient_steps: 128
    target_update_interval: 10
    exploration_fraction: 0.16
    exploration_final_eps: 0.04
    checkpoints: {min_gap: 256, growth: 0.04, max_gap: 2000}
  td3:
    steps: 1_000_000
    learning_rate: 1.0e-3
    batch_size: 128
    buffer_size: 1_000_000
    learning_starts: 5000
    gamma: 0.99
    train_freq: 8
    gradient_steps: 8
    tau: 0.005
    action_noise: 0.1
    n_steps: 1
    saturation_penalty: 0
    checkpoints: {min_gap: 1000, growth: 0.1, max_gap: 25_000}

pick:
  fractions: [0.95, 0.9, 0.8, 0.6]
  gamma: 0.99
  episodes: 20
  tolerance: 1.0e-3

truth:
  episodes: 100
  gap_episodes: null
  window: 100
  tolerance: 1.0e-4
  repeats: 30

theory:
  dimension: 8
  horizon: 8
  samples: 2000
  horizons: [2, 4, 6, 8, 10, 12]
  sample_sizes: [500, 8000, 32_000, 128_000]
  trials: 200
  ridge: 1.0e-3

hydra:
  job:
    name: shiftlab
  # Unless one of these is changed, the folder is `out`, or else this with a suffix.
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}
    subdir: jobs/${hydra.job.num}
  help:
    template: |
      == Groups: choose with GROUP=NAME, or +experiment=NAME ==

      $APP_CONFIG_GROUPS

      == Keys: change with KEY=VALUE ==

      $CONFIG
