"""d3rlpy's neural FQE at its defaults, on a saved problem. Writes seconds and predictions as it goes."""

import sys
import time

import d3rlpy
import numpy as np
import torch

STEPS, EVERY = 80_000, 2500

torch.set_num_threads(1)
d3rlpy.seed(0)
problem = dict(np.load(sys.argv[1]))
layers = [[torch.from_numpy(problem[f"{part}_{index}"]) for part in ("weight", "bias")] for index in range(3)]


def act(values):
    for layer in layers[:-1]:
        values = torch.nn.functional.linear(values, *layer).relu()
    return torch.nn.functional.linear(values, *layers[-1]).tanh()


dataset = d3rlpy.dataset.MDPDataset(
    *(problem[name] for name in ("observations", "actions", "rewards", "terminals", "timeouts"))
)
policy = d3rlpy.algos.TD3Config().create(device="cpu:0")
policy.build_with_dataset(dataset)
policy.impl.predict_best_action = act
fqe = d3rlpy.ope.FQE(policy, d3rlpy.ope.FQEConfig(gamma=float(problem["gamma"])), device="cpu:0")
states, started, times, values = problem["states"], time.perf_counter(), [], []
silent = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
for _ in fqe.fitter(dataset, STEPS, EVERY, **silent):
    times.append(time.perf_counter() - started)
    values.append(fqe.predict_value(states, act(torch.from_numpy(states)).numpy()))
np.savez(sys.argv[2], seconds=times, values=values)
