"""Whole commands, start-up included."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import Bench
from shiftlab.offline.theory.instances import hard

PROGRAM = Path(sys.executable).with_name("shiftlab")


def shiftlab(*arguments: object) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([PROGRAM, *map(str, arguments)], check=True, capture_output=True, cwd=folder)


def commands(bench: Bench) -> None:
    bench.time("`shiftlab --help`", lambda: shiftlab("--help"))
    shiftlab("reproduce", f"store={bench.store}")
    bench.time("`shiftlab reproduce`, fully cached", lambda: shiftlab("reproduce", f"store={bench.store}"))


def theory(bench: Bench) -> None:
    bench.time("`shiftlab theory`", lambda: shiftlab("theory"))
    rng = np.random.default_rng(0)
    bench.time("200 trials of LSPE, d = 8, H = 8, as a call", lambda: hard(8, 8).error(2000, 1e-3, 200, rng))
