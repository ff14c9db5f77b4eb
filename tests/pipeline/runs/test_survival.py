"""Kills, shared stores, damage, full disks and clusters."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from filelock import FileLock
from support import TINY, error_line, fits_of, run_tiny, shiftlab

from shiftlab.pipeline.config.sweep import Sweep
from shiftlab.pipeline.experiment import collect
from shiftlab.pipeline.store import formats

FEW = ["features=last_layer", "estimators=lstd", "mixtures=[{target:1},{target:1,random:1}]"]
SWEEP = ["run", "-m", *TINY, *FEW, "seed=0,1", "until=estimate"]
FORMAT_1 = Path(__file__).parents[2] / "fixtures/format_1.zip"


def start(*arguments):
    command = [Path(sys.executable).with_name("shiftlab"), *arguments]
    # A shell's background job ignores Ctrl-C, and a command that it starts would too.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True, start_new_session=True
    )
    signal.signal(signal.SIGINT, before)
    return process


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alone(process):
    """Whether nothing that the command started is still running."""
    found = subprocess.run(
        ["ps", "-A", "-o", "pgid=,stat="], capture_output=True, text=True, check=True
    ).stdout
    return not any(
        int(group) == process.pid and state[0] != "Z" for group, state in map(str.split, found.splitlines())
    )


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_stopped_run_leaves_no_worker_and_carries_on(stop):
    slow = ["train.steps=4000", "train.save_minutes=0.001"]
    process = start(*SWEEP, *slow, "out=out")
    wait_for(lambda: list(Path("store").glob("train/*.partial/state.safetensors")))
    # A terminal signals the whole group, and `kill` only the command.
    (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    wait_for(lambda: process.poll() is not None and is_alone(process))
    if stop == signal.SIGINT:
        assert process.returncode == 130
        assert "Traceback" not in process.stderr.read()
    assert shiftlab(*SWEEP, *slow, "out=out", "hydra/launcher=basic") == 0
    assert "carrying on from step" in Path("out/run.log").read_text()
    assert shiftlab(*SWEEP, slow[0], "out=whole", "store=other", "hydra/launcher=basic") == 0
    pd.testing.assert_frame_equal(fits_of("out"), fits_of("whole"), check_exact=True)


def test_two_sweeps_on_one_store_build_each_artifact_once():
    processes = [start(*SWEEP, "hydra/launcher=basic") for _ in range(2)]
    logs = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    built = sum(
        int(line.split(": ")[-1].split()[0]) for line in logs.splitlines() if "artifacts built" in line
    )
    assert built == sum(path.parts[1] != "job" for path in Path("store").glob("*/*/manifest.json"))
    first, second = map(fits_of, Path("outputs").iterdir())
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_altered_rows_are_rebuilt_even_with_their_old_size_and_time():
    before = run_tiny(*FEW)
    file = next(Path("store").glob("collect/*/00000.safetensors"))
    whole, stat = file.read_bytes(), file.stat()
    file.write_bytes(whole[:-50] + bytes(range(50)))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    pd.testing.assert_frame_equal(run_tiny(*FEW), before)
    assert file.read_bytes() == whole


@pytest.mark.parametrize("name", ["state.safetensors", "0*.safetensors"])
def test_damaged_training_state_is_never_used(name):
    before = run_tiny(*FEW, "train.keep_state=true")
    file = min(Path("store").glob(f"train/*.partial/{name}"))
    file.write_bytes(file.read_bytes()[:-400] + bytes(400 * [1]))
    assert shiftlab("store", "prune", "train") == 0
    pd.testing.assert_frame_equal(run_tiny(*FEW), before)
    assert "damaged" in Path("out/run.log").read_text()


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_disk_fault_gives_one_line_and_spoils_nothing(code, monkeypatch, capsys):
    def fail(path, data):
        path.write_bytes(b"part")
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patched:
        patched.setattr(collect, "save_transitions", fail)
        assert shiftlab(*SWEEP, "hydra/launcher=basic", "out=out") == 2
    (line,) = [line for line in capsys.readouterr().err.splitlines() if not line[0].isdigit()]
    assert os.strerror(code) in line
    assert not list(Path("store").glob("collect/*/*"))
    pd.testing.assert_frame_equal(run_tiny(*FEW), run_tiny(*FEW, "store=other"))


def test_a_run_that_the_disk_cannot_hold_is_refused_unless_it_is_stored(monkeypatch, capsys):
    run_tiny(*FEW)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    run_tiny(*FEW)
    assert "needs about" in error_line(capsys, "run", *TINY, *FEW, "seed=1")
    assert not list(Path("store").glob("*/cartpole-1-*"))


def test_pruning_keeps_other_stages_running_work_and_the_users_files(capsys):
    run_tiny(*FEW, "train.keep_state=true")
    dead, live = (Path(f"store/truth/x-{digit * 20}.draft-00000000") for digit in "01")
    for folder in (dead, live, Path("store/collect/mine")):
        folder.mkdir()
    with FileLock(live.with_suffix(".lock")):
        assert shiftlab("store", "prune", "collect") == 0
    assert (dead.exists(), live.exists(), Path("store/collect/mine").exists()) == (False, True, True)
    capsys.readouterr()
    assert shiftlab("store") == 0
    listed = {tuple(line.split()[:3]) for line in capsys.readouterr().out.splitlines()}
    assert {("train", "finished", "1"), ("train", "resumable", "1"), ("moments", "finished", "3")} <= listed
    assert not any(line[0] == "collect" for line in listed)
    assert shiftlab("store", "prune", "--resumable") == 0
    assert not list(Path("store").glob("train/*.partial"))
    assert "allowed" in error_line(capsys, "store", "prune", "..")


def test_the_slurm_preset_applies_and_can_be_overridden():
    sweep = Sweep.compose(["hydra/launcher=submitit_slurm", "hydra.launcher.mem_gb=9"], None, multirun=True)
    launcher = sweep.master.hydra.launcher
    assert (launcher.timeout_min, launcher.mem_gb, launcher.additional_parameters.requeue) == (240, 9, True)


def test_submitit_gives_the_same_results():
    submitted = run_tiny(*FEW, "hydra/launcher=submitit_local")
    pd.testing.assert_frame_equal(submitted, run_tiny(*FEW, "store=other"), check_exact=True)


def test_a_store_and_a_run_of_format_1_still_open(monkeypatch):
    """The archive is never made again: it stands for what users have stored."""
    with zipfile.ZipFile(FORMAT_1) as archive:
        archive.extractall()
    assert shiftlab("report", "run", "--out", "again") == 0
    stored = pd.read_csv("run/results.csv")
    pd.testing.assert_frame_equal(pd.read_csv("again/results.csv")[stored.columns], stored)
    settings = Path("settings.txt").read_text().split()
    assert shiftlab("store", "prune", "assess", "estimate", "rank", "floor") == 0
    monkeypatch.setattr(formats, "load_transitions", None)
    assert shiftlab("run", *settings, "until=estimate", "out=out") == 0
    assert list(fits_of("out").rmse) == pytest.approx(list(stored.rmse), rel=1e-4)


def test_a_killed_worker_does_not_end_the_sweep():
    process = start(*SWEEP, "train.steps=4000", "hydra.launcher.n_jobs=2", "out=out")
    wait_for(lambda: list(Path("store").glob("train/*.partial")))
    worker = subprocess.check_output(["pgrep", "-P", str(process.pid), "-f", "LokyProcess"]).split()[0]
    os.kill(int(worker), signal.SIGKILL)
    assert "a worker was killed" in process.communicate()[1]
    assert (process.returncode, set(fits_of("out").seed)) == (0, {0, 1})


def test_a_job_that_outlives_its_command_leaves_a_later_run_alone(monkeypatch):
    orphans = []
    with monkeypatch.context() as patched:
        patched.setattr(Sweep, "_run_alone", lambda _, out, work: orphans.append(work) or [])
        shiftlab("run", *TINY, *FEW, "until=estimate", "seed=7", "out=out")
    later = run_tiny(*FEW)
    orphans[0](0)
    pd.testing.assert_frame_equal(fits_of("out"), later)
