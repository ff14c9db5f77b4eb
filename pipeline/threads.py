"""One thread a job: jobs share the cores, and a sum's rounding depends on how it is split."""

import torch
from threadpoolctl import threadpool_limits


def use_one_thread() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
