"""A store outlives the code that filled it, so a stage whose results change must raise its version.

`golden.json` holds each artifact's version and a sketch of its numbers. After raising a version, or
adding an artifact, run this file with UPDATE_GOLDEN=1.
"""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from support import shiftlab, write

from shiftlab.pipeline.config.sweep import Sweep
from shiftlab.pipeline.experiment.theory import theory
from shiftlab.pipeline.store.formats import load_arrays, load_folds, load_notes

GOLDEN = Path(__file__).with_name("golden.json")
TOLERANCE = 2e-3

# Pinned, as a new default changes keys and needs no version. So short that a CPU's rounding cannot grow.
SETTINGS = """
    defaults: [config, _self_, {override profile: paper}]
    samples: 300
    gamma: 0.5
    rounds: 5
    ridge: [0.1, 0.01]
    mixtures: [{target: 1}, {target: 1, random: 1}, {target: 1, weaker_1: 1}, {noisy: 1}]
    noisy: {epsilon: 0.3, sd: 0.3}
    device: cpu
    env: {max_steps: 20}
    features:
      fourier: {dimension: 8, bandwidths: [1, 2], selection_ridge: 0.01}
    pick: {fractions: [0.5], gamma: 0.5, episodes: 2, tolerance: 0.01}
    truth: {episodes: 6, window: 5, tolerance: 0.01, repeats: 2}
    theory: {dimension: 4, horizon: 3, samples: 200, horizons: [2], sample_sizes: [400], trials: 3, ridge: 1}
    train:
      steps: 160
      hidden: [8, 8]
      precision: float32
      dqn:
        <<: &shared
          learning_rate: 0.01
          batch_size: 16
          buffer_size: 100
          learning_starts: 96
          gamma: 0.9
          train_freq: 16
          gradient_steps: 4
          checkpoints: {min_gap: 16, growth: 0, max_gap: 16}
        target_update_interval: 32
        exploration_fraction: 0.5
        exploration_final_eps: 0.1
      td3: {<<: *shared, tau: 0.1, action_noise: 0.1, n_steps: 2, saturation_penalty: 0.01}
"""
JOBS = "-m env=cartpole,hopper features=[last_layer,fourier] estimators=[fqi,lstd,reweighted] until=estimate"


def numbers_in(value):
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key != "version"]
    if isinstance(value, list):
        return [number for each in value for number in numbers_in(each)]
    return [value] if isinstance(value, float) else []


def sketch(folder, names):
    """Two sums that move with any array's size or direction, and hardly with its rounding."""
    arrays = []
    for file in (folder / name for name in names):
        if file.suffix == ".json":
            arrays.append(np.arcsinh(numbers_in(json.loads(file.read_text()))))
        elif file.name == "moments.safetensors":
            # The file leaves out zeros, and rounding decides which entries are.
            arrays += [each for fold in load_folds(file) for each in vars(fold).values()]
        else:
            arrays += [each for _, each in sorted(load_arrays(file).items())]
            arrays.append(np.arcsinh(numbers_in(load_notes(file))))
    total, rng = np.zeros(2), np.random.RandomState(0)
    for array in (np.ravel(each).astype(float) for each in arrays):
        array = array[np.isfinite(array)]
        size = np.linalg.norm(array)
        total += np.log1p(size), rng.normal(size=len(array)) @ array / (size + 0.01)
    return total.round(5).tolist()


def artifacts():
    """By name: the version and sketch, and the names of those that it was made from."""
    manifests = {
        re.sub(r"(-[0-9a-f]{12})?-[0-9a-f]{20}$", "", file.parent.relative_to("store").as_posix()): file
        for file in sorted(Path("store").glob("*/*/manifest.json"))
        if file.parts[1] != "job"
    }
    read = {name: json.loads(file.read_text()) for name, file in manifests.items()}
    made = {
        name: {each["digest"], *(file["sha256"] for file in each["files"].values())}
        for name, each in read.items()
    }
    found = {
        name: [each["version"], *sketch(manifests[name].parent, each["files"])] for name, each in read.items()
    }
    sources = {
        name: {other for other in read if other != name and made[other] & set(each["inputs"].values())}
        for name, each in read.items()
    }
    return found, sources


def test_results_change_only_with_their_stages_version():
    write("mine/golden.yaml", SETTINGS)
    assert shiftlab("run", "-cd", "mine", "-cn", "golden", *JOBS.split(), "hydra/launcher=basic") == 0
    theory(Sweep.compose([], Path("mine"), False, config_name="golden").jobs[0])
    (found, sources), golden = artifacts(), json.loads(GOLDEN.read_text())
    changed = {name for name in found if found[name] != pytest.approx(golden.get(name, []), abs=TOLERANCE)}
    stale = [
        name
        for name in sorted(changed & set(golden))
        if found[name][0] == golden[name][0] and not sources[name] & changed
    ]
    assert not stale, "users' stores would serve the old results: raise the version in these stages' recipes"
    if os.environ.get("UPDATE_GOLDEN"):
        lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in found.items())
        GOLDEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    else:
        assert not changed | (set(golden) - set(found)), "run this file with UPDATE_GOLDEN=1"
