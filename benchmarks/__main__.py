"""`make bench`: every benchmark in turn, on one pinned core, as a Markdown table."""

import argparse
import os
from pathlib import Path

from benchmarks import collection, commands, estimation, evaluation, fqe, learning, survival, training
from benchmarks.timing import Bench, row
from shiftlab.pipeline.threads import use_one_thread

BENCHMARKS = {
    "td3": training.td3,
    "dqn": training.dqn,
    "td3-profile": training.td3_profile,
    "collection": collection.collection,
    "moments": estimation.moments,
    "curves": estimation.curves,
    "commands": commands.commands,
    "theory": commands.theory,
    "evaluate": evaluation.sizes,
    "learned": evaluation.learned_maps,
}
SLOW = {
    "equivalence": learning.equivalence,
    "time-to-return": learning.time_to_return,
    "fqe": fqe.fqe,
    "kills": survival.kills,
    "cores": survival.cores,
    "scale": survival.scale,
}
EVERY = BENCHMARKS | SLOW

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "names",
    nargs="*",
    metavar="NAME",
    help=f"default: {', '.join(BENCHMARKS)}; on request: {', '.join(SLOW)}",
)
parser.add_argument("--store", type=Path, default=Path("store"), help="keeps trained networks and data")
parser.add_argument("--repeats", type=int, default=5)
options = parser.parse_args()
if unknown := set(options.names) - set(EVERY):
    parser.error(f"no benchmark {min(unknown)}; allowed: {', '.join(EVERY)}")

cores = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, cores[-1:])
use_one_thread()
row("Work", "shiftlab", "Baseline", "Ratio: median (range)")
row(*["---"] * 4)
for name in options.names or BENCHMARKS:
    EVERY[name](Bench(options.store.absolute(), options.repeats, cores))
