"""d3rlpy's neural FQE at its defaults, on a saved problem. Writes predictions and core-seconds."""

import sys
import time

import d3rlpy
import numpy as np
import torch

torch.set_num_threads(1)
d3rlpy.seed(0)
problem = dict(np.load(sys.argv[1]))
observations, states = np.float32(problem["observations"]), np.float32(problem["states"])
row_of = {observation.tobytes(): row for row, observation in enumerate(observations)}
choices, rng = problem["at_rows"], np.random.default_rng(0)


def act(batch):
    """A terminal row's next observation is a stand-in, whose action counts for nothing."""
    rows = [row_of.get(observation.tobytes(), 0) for observation in batch.numpy()]
    chosen = torch.from_numpy(choices[rng.integers(len(choices), size=len(rows)), rows])
    return chosen.long() if problem["discrete"] else chosen.float()


if problem["discrete"]:
    space, holder, estimator = d3rlpy.ActionSpace.DISCRETE, d3rlpy.algos.DQNConfig, d3rlpy.ope.DiscreteFQE
else:
    space, holder, estimator = d3rlpy.ActionSpace.CONTINUOUS, d3rlpy.algos.TD3Config, d3rlpy.ope.FQE
columns = (problem[name] for name in ("actions", "rewards", "terminals", "timeouts"))
dataset = d3rlpy.dataset.MDPDataset(
    observations, *columns, action_space=space, action_size=int(problem["size"])
)
policy = holder().create(device="cpu:0")
policy.build_with_dataset(dataset)
policy.impl.predict_best_action = act
fqe = estimator(policy, d3rlpy.ope.FQEConfig(gamma=float(problem["gamma"])), device="cpu:0")
started, seconds, values = time.process_time(), [], []
silent = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
for _ in fqe.fitter(dataset, int(problem["steps"]), int(problem["every"]), **silent):
    seconds.append(time.process_time() - started)
    values.append(np.mean([fqe.predict_value(states, taken) for taken in problem["at_states"]], axis=0))
np.savez(sys.argv[2], seconds=seconds, values=values)
