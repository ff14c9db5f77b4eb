"""Packed runs."""

from pathlib import Path

import numpy as np
import pandas as pd
from support import error_line, made_up_job, shiftlab

from shiftlab.reports import records


def write_run(name, seed, error):
    errors = {("fqi", "target", 1e-3): np.pi, ("fqi", "target+2x_random", 1e-3): error}
    records.write(
        Path(name, "jobs/0"),
        made_up_job(errors, seed, store="/someone/store", targets=str(Path("mine").absolute())),
    )


def test_packs_add_up_and_give_the_runs_results():
    write_run("a", 0, np.inf)
    write_run("b", 1, 1.234e300)
    for run in "aba":
        assert shiftlab("pack", run, "--to", "pack") == 0
    first, second = map(records.read, sorted(Path("pack/jobs").iterdir()))
    assert (first.config["store"], first.config["targets"]) == (None, "mine")
    assert first.outcome.fits[1].curve[-1] == np.inf
    np.testing.assert_allclose(second.outcome.fits[1].curve, [100, 1.234e300], rtol=1e-3)
    np.testing.assert_allclose(second.outcome.fits[0].predictions, 100 + np.pi, rtol=5e-7)
    assert shiftlab("report", "pack") == 0
    assert pd.read_csv("pack/results.csv").rmse.tolist() == [np.pi, np.inf, np.pi, 1.234e300]


def test_bad_runs_and_damaged_packs_are_named(capsys):
    write_run("a", 0, 1)
    write_run("rerun", 0, 2)
    assert "typo is not a run" in error_line(capsys, "pack", "a", "typo", "--to", "pack")
    assert shiftlab("pack", "a", "--to", "pack") == 0
    assert "different results" in error_line(capsys, "pack", "rerun", "--to", "pack")
    (file,) = Path("pack/jobs").iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[:-40], whole[:90] + bytes(20) + whole[110:]):
        file.write_bytes(damaged)
        assert f"{file} is damaged" in error_line(capsys, "report", "pack")
