"""Whole commands, start-up included."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import Bench


def shiftlab(*arguments: object) -> None:
    program = Path(sys.executable).with_name("shiftlab")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([program, *map(str, arguments)], check=True, capture_output=True, cwd=folder)


def commands(bench: Bench) -> None:
    bench.time("`shiftlab --help`", lambda: shiftlab("--help"))
    shiftlab("reproduce", f"store={bench.store}")
    bench.time("`shiftlab reproduce`, fully cached", lambda: shiftlab("reproduce", f"store={bench.store}"))
