"""Collected data, exported to Minari."""

from pathlib import Path

import minari
import numpy as np
import pytest
from support import TINY, error_line, shiftlab

from shiftlab.offline import Transitions
from shiftlab.pipeline.readers.columns import ReadOptions
from shiftlab.pipeline.readers.logs import read_log
from shiftlab.pipeline.store.formats import Shards


@pytest.mark.parametrize(("task", "falls"), [("CartPole-v1", True), ("Pendulum-v1", False)])
def test_exported_data_loads_in_minari_and_reads_back(task, falls, monkeypatch):
    assert shiftlab("export", "data", *TINY, f"env.id={task}", "--to", "sets/play-v0") == 0
    stored = Transitions.concatenate(
        Shards([path for path in Path("store/collect").iterdir() if path.is_dir()])
    )
    assert stored.terminated.any() == falls

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("sets").resolve()))
    dataset = minari.load_dataset("play-v0")
    assert (dataset.total_steps, dataset.total_episodes) == (600, stored.starts.sum())
    assert dataset.recover_environment().spec.id == task
    for index, episode in enumerate(dataset):
        rows = stored[stored.episodes == index]
        np.testing.assert_array_equal(episode.observations[:-1], rows.observations)
        np.testing.assert_array_equal(episode.observations[1:], rows.next_observations)
        np.testing.assert_array_equal(episode.terminations, rows.terminated)
        assert episode.truncations.tolist() == [False] * (len(rows) - 1) + [not rows.terminated[-1]]
        assert dataset.action_space.contains(episode.actions[0])

    back = read_log("play-v0", ReadOptions()).transitions
    for name, column in vars(stored).items():
        np.testing.assert_array_equal(getattr(back, name).reshape(column.shape), column, name)


def test_a_refused_export_writes_nothing(capsys):
    line = error_line(capsys, "export", "data", *TINY, "--dataset", "expert", "--to", "play-v0")
    assert "no mixture 'expert'; allowed: target" in line
    assert not Path("play-v0").exists()
    Path("notes").write_text("mine")
    assert "exists already" in error_line(capsys, "export", "data", *TINY, "--to", "notes")
    assert Path("notes").read_text() == "mine"
