"""One thread a job: jobs share the cores, and a sum's rounding depends on how it is split."""

from collections.abc import Iterator
from contextlib import contextmanager

import scipy.linalg  # noqa: F401 (it has its own BLAS, and only loaded ones can be limited)
import torch
from threadpoolctl import threadpool_limits


def use_one_thread() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)


@contextmanager
def one_thread() -> Iterator[None]:
    """For library calls, which must leave the caller's settings as they were."""
    before = torch.get_num_threads()
    with threadpool_limits(1):
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(before)
