"""MuJoCo's settings are the whole process's, so they are changed only while shiftlab simulates."""

import ctypes
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import mujoco

log = logging.getLogger(__name__)


@contextmanager
def quiet_mujoco(timers: bool = True) -> Iterator[None]:
    """Left alone, it prints its warnings and writes them into the working directory.

    Its `timers` take up to a fifth of a step, and can go wherever none of the user's code runs.
    """
    handler = mujoco.get_mju_user_warning()
    clocks = [] if timers else [(clock, clock.value) for clock in _clocks() if clock.value]
    mujoco.set_mju_user_warning(log.debug)
    for clock, _ in clocks:
        clock.value = None
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)
        for clock, value in clocks:
            clock.value = value


@cache
def _clocks() -> list[ctypes.c_void_p]:
    """Only the C API stops the timers. Empty for a build that keeps the library elsewhere."""
    libraries = Path(mujoco.__file__).parent.glob("*mujoco.*")
    return [ctypes.c_void_p.in_dll(ctypes.CDLL(str(path)), "mjcb_time") for path in libraries]
