"""Run the cells that are missing, then print the scores. docs/accuracy.md has the protocol."""

import argparse
import json
import re
import time
from pathlib import Path

import pandas as pd

from benchmarks.accuracy import d3rlpy
from benchmarks.accuracy.cells import MUJOCO, Cell, Contents, cells
from benchmarks.accuracy.scores import summary
from shiftlab.offline import Problem
from shiftlab.pipeline.evaluate import evaluate
from shiftlab.pipeline.evaluate.methods import DEFAULT, LINEAR, Methods
from shiftlab.pipeline.folders import drafted
from shiftlab.pipeline.threads import use_one_thread

PEER, PEER_STEPS = "d3rlpy", 30_000


def answers(method: str, cell: Cell, contents: Contents) -> dict:
    """The method gets the log and the policies, and nothing else."""
    data, policies, began = contents.data, list(contents.policies.values()), time.process_time()
    if method == PEER:
        values, seconds = zip(
            *(d3rlpy.values(data, each, cell.gamma, PEER_STEPS) for each in policies), strict=True
        )
        return {"policies": [{"value": value} for value in values], "seconds": sum(seconds)}
    if method == DEFAULT:
        found = evaluate(policies, data, gamma=cell.gamma).as_dict()
    else:
        sweeps = Methods.only([method]).fit(
            Problem([data], policies, cell.gamma, data.observations[data.starts])
        )[method]
        usable = [[fit for fit in sweep if fit.selected and fit.status == "ok"] for sweep in sweeps]
        found = {"policies": [{"value": float(each[0].values.mean()) if each else None} for each in usable]}
    return found | {"seconds": time.process_time() - began}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--method", action="append", help=f"an estimator, or {PEER} (default: {LINEAR} and {DEFAULT})")
    add("--split", choices=["development", "test", "all"], default="development")
    add("--cells", default="", metavar="PATTERN", help="only the cells whose names match")
    add("--dope", type=Path, metavar="DIR", help="DOPE's policies, which add its suite")
    add("--state", type=Path, default=Path(".accuracy"), help="logs, truths and answers")
    add("--again", action="store_true", help="forget the answers, as after a change to an estimator")
    options, records = parser.parse_args(), []
    use_one_thread()
    for method in options.method or [LINEAR, DEFAULT]:
        for cell in cells(options.state, options.dope):
            if options.split not in (cell.split, "all") or not re.search(options.cells, cell.name):
                continue
            file = options.state / "answers" / method / f"{cell.name}.json"
            if options.again or not file.exists():
                contents = cell.make(cell)
                found = answers(method, cell, contents) | {
                    "truths": contents.truths,
                    "errors": contents.errors,
                }
                with drafted(file) as draft:
                    draft.write_text(json.dumps(found, default=float))
                print(f"{method} on {cell.name}: {found['seconds']:.0f} s", flush=True)
            kind = ", MuJoCo" if cell.task in MUJOCO else ", classic"
            suite = cell.suite + kind * (cell.suite in ("noisy", "own"))
            labels = {"method": method, "split": cell.split, "suite": suite, "cell": cell.name}
            records.append(labels | json.loads(file.read_text()))
    with pd.option_context("display.float_format", "{:.3f}".format):
        print(summary(records).to_string(na_rep="–"))


main()
