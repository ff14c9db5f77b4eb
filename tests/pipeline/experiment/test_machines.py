"""A job's machine may not be the one that submitted it, nor the one that it began on."""

import errno
import fcntl
import io
import sys
from pathlib import Path

import pytest
import torch
from support import TINY, error_line, run_tiny, shiftlab

from shiftlab.pipeline.config.sweep import Sweep
from shiftlab.pipeline.experiment import checks, train
from shiftlab.pipeline.experiment.budget import plan_budget
from shiftlab.pipeline.experiment.job import Job


def config(*overrides):
    return Sweep.compose([*TINY, *overrides], None, multirun=False).jobs[0]


@pytest.mark.parametrize("setting", ["device=cuda", "train.precision=bfloat16"])
def test_hardware_is_asked_for_only_where_the_job_runs(setting, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(checks, "has_native_bfloat16", lambda: False)
    checks.check(config(setting))
    assert "training steps 1,600" in plan_budget([config(setting)])
    assert setting.partition("=")[0] in error_line(capsys, "run", *TINY, setting)


@pytest.mark.parametrize("native", [False, True])
def test_auto_precision_keeps_to_what_a_stopped_job_began_with(native, monkeypatch):
    def stop(task, plan, folder, *_):
        (folder / train.loop.STATE).touch()
        raise InterruptedError

    monkeypatch.setattr(train.loop, "train", stop)
    monkeypatch.setattr(train, "has_native_bfloat16", lambda: native)
    with pytest.raises(InterruptedError):
        train.checkpoints(Job(config("env=hopper")))
    monkeypatch.setattr(train, "has_native_bfloat16", lambda: not native)
    begun, fresh = (train.training_plan(Job(config("env=hopper", f"seed={seed}"))) for seed in (0, 1))
    assert (begun.precision == "bfloat16", fresh.precision == "bfloat16") == (native, not native)


def test_a_console_without_greek_gets_the_letters_names(monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stderr", console)
    assert shiftlab("report", "λ−é漢") == 2
    console.flush()
    assert "lambda-é\\u6f22" in console.buffer.getvalue().decode("cp1252")


def test_a_run_works_where_files_cannot_be_locked(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    assert len(run_tiny("features=last_layer", "estimators=lstd", "mixtures=[{target:1}]")) == 2
    assert shiftlab("store", "prune", "collect") == 0
    assert not list(Path("store").glob("collect/*/manifest.json"))
