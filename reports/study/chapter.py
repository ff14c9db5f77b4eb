"""The published figures that ours stand beside.

From chapter 6 of Ruosong Wang, "Tackling Challenges in Modern Reinforcement Learning: Long Planning
Horizons and Large State Spaces", PhD thesis, CMU-CS-22-100, 2022.
"""

from math import inf

TITLES = {
    "ant": "Ant",
    "cartpole": "CartPole",
    "halfcheetah": "HalfCheetah",
    "hopper": "Hopper",
    "mountaincar": "MountainCar",
    "walker2d": "Walker2d",
}
"""In the order of Figures 6.5 to 6.10."""

ESTIMATORS = {"fqi": "FQI", "lstd": "LSTD"}
FQI, FOURIER_FQI, LSTD = ("last_layer", "fqi"), ("fourier", "fqi"), ("last_layer", "lstd")
"""The chapter's methods, as a feature map and an estimator."""

SAMPLES, REPETITIONS, STATES = 1_000_000, 5, 100

RANDOM_MIXTURES = ("target", "target+0.5x_random", "target+1x_random", "target+2x_random")
WEAKER_MIXTURES = tuple(f"target+weaker_{rank}" for rank in (1, 2, 3, 4))

VALUES = {
    "ant": (411.77, 96.824),
    "cartpole": (90.17, 20.61),
    "halfcheetah": (1053.71, 121.74),
    "hopper": (321.42, 30.26),
    "mountaincar": (-26.16, 17.83),
    "walker2d": (336.64, 49.80),
}
"""Table 6.1: mean and sd of the evaluation states' values."""

COMPARISONS = {
    "ant": ((inf, 26.18), (inf, 35.07), (inf, 145.83), (inf, 146.15)),
    "cartpole": ((6.58, 4.18), (inf, 7.04), (9.16, 8.10), (15.08, 12.86)),
    "halfcheetah": ((35.54, 118.29), (36.45, 166.31), (36.81, 346.05), (86.31, 482.80)),
    "hopper": ((36.22, -4.84), (35.54, -4.37), (165.11, 5.97), (inf, 17.43)),
    "mountaincar": ((1.46, 0.74), (2.19, 1.54), (2.43, 2.64), (inf, 3.98)),
    "walker2d": ((121.35, 5.28), (inf, 34.48), (43.47, 35.30), (inf, 107.93)),
}
"""Table 6.2: FQI's RMSE and the gap, for each weaker mixture. `inf` is printed there as >1000."""

LSTD_ERRORS = {
    "ant": ((44.03, 8.98), (48.05, 8.03), (57.90, 13.30), (72.80, 16.87)),
    "halfcheetah": ((24.86, 3.39), (27.54, 6.63), (30.14, 11.60), (36.66, 21.32)),
    "hopper": ((2.18, 1.14), (9.38, 3.84), (13.18, 2.77), (16.86, 2.84)),
    "walker2d": ((13.88, 11.22), (32.73, 11.05), (45.61, 17.06), (67.78, 24.77)),
}
"""Table 6.3: mean and sd of LSTD's RMSE, for each random mixture."""
