import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pandas as pd
from support import TINY, fits_of, run_tiny

from shiftlab.pipeline.experiment import finished, stages

FEW = ["features=last_layer", "estimators=lstd", "mixtures=[{target:1}]"]


def test_a_rerun_imports_neither_torch_nor_a_simulator():
    first = run_tiny(*FEW)
    script = "import sys; from shiftlab.pipeline.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "run", "-m", *TINY, *FEW, "until=estimate", "out=again"]
    assert not {"torch", "gymnasium"} & set(subprocess.check_output(command, text=True).split())
    pd.testing.assert_frame_equal(fits_of("again"), first, check_exact=True)
    assert Path("again/jobs/0/.hydra/config.yaml").exists()


def test_other_code_or_another_registration_goes_through_the_stages(monkeypatch):
    run_tiny(*FEW)
    ran = []
    monkeypatch.setattr(
        stages.Experiment, "_outcome", lambda self, own=stages.Experiment._outcome: ran.append(1) or own(self)
    )
    with monkeypatch.context() as patched:
        patched.setattr(finished, "_code", lambda: "edited")
        run_tiny(*FEW)
    assert len(ran) == 1
    monkeypatch.setitem(gym.spec("CartPole-v1").kwargs, "sutton_barto_reward", True)
    assert run_tiny(*FEW).true_value.max() < 0
