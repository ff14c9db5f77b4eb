import json
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from shiftlab.offline import Transitions
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.store.artifacts import Content
from shiftlab.pipeline.store.build import Recipe, Store
from shiftlab.pipeline.store.formats import Shards, load_transitions, save_transitions
from shiftlab.pipeline.store.inventory import prune

RECIPE = Recipe("stage", 1, "label", {"size": 1}, {"input": Content(Path("a"), "digest")})


def write(folder):
    (folder / "value").write_text("whole")


def test_the_key_follows_content_and_settings_but_not_paths(tmp_path):
    store = Store(tmp_path)
    moved = Recipe("stage", 1, "label", {"size": 1}, {"input": Content(Path("b"), "digest")})
    changed = [
        Recipe("stage", 2, "label", RECIPE.settings, RECIPE.inputs),
        Recipe("stage", 1, "label", {"size": 2}, RECIPE.inputs),
        Recipe("stage", 1, "label", RECIPE.settings, {"input": Content(Path("a"), "other")}),
    ]
    for recipe in [RECIPE, moved, *changed]:
        store.get(recipe, write)
    assert (store.built, store.reused) == (4, 1)


def test_a_failed_build_leaves_nothing(tmp_path):
    def fail(folder):
        write(folder)
        raise RuntimeError

    with pytest.raises(RuntimeError):
        Store(tmp_path).get(RECIPE, fail)
    assert not list(tmp_path.rglob("value"))


@pytest.mark.parametrize(("name", "text"), [("value", "wh"), ("value", "wrong"), ("manifest.json", "{")])
def test_damage_is_noticed_and_rebuilt(tmp_path, name, text):
    path = Store(tmp_path).get(RECIPE, write).path
    time.sleep(0.02)  # File times tick coarsely.
    (path / name).write_text(text)
    store = Store(tmp_path)
    assert (store.get(RECIPE, write).path / "value").read_text() == "whole"
    assert store.built == 1


def test_a_newer_format_is_refused(tmp_path):
    manifest = Store(tmp_path).get(RECIPE, write).path / "manifest.json"
    manifest.write_text(json.dumps({"format": 3}))
    with pytest.raises(InputError, match="format 3"):
        Store(tmp_path).get(RECIPE, write)


def test_jobs_at_once_build_once(tmp_path):
    def slow(folder):
        time.sleep(0.1)
        write(folder)

    stores = [Store(tmp_path) for _ in range(3)]
    threads = [threading.Thread(target=store.get, args=(RECIPE, slow)) for store in stores]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(store.built for store in stores) == 1


def test_a_prune_leaves_what_a_running_job_was_given(tmp_path):
    used, unused = (Recipe("collect", 1, name, {}, {}) for name in ("used", "unused"))
    paths = [Store(tmp_path).get(recipe, write).path for recipe in (used, unused)]
    # A killed job's lease has no lock on it.
    (tmp_path / ".leases").mkdir()
    (tmp_path / ".leases/dead.txt").write_text(paths[1].name)
    store = Store(tmp_path)
    with store.holding():
        store.get(used, write)
        list(prune(tmp_path, ["collect"], resumable=False))
        assert [path.exists() for path in paths] == [True, False]
    list(prune(tmp_path, ["collect"], resumable=False))
    assert not paths[0].exists()
    assert not list(tmp_path.glob(".leases/*"))


def test_a_missing_shard_is_an_error(tmp_path):
    states, zeros = np.zeros((3, 1), np.float32), np.zeros(3, np.int64)
    rows = Transitions(states, zeros, np.ones(3, np.float32), states, zeros > 0, zeros)

    def two_shards(folder):
        for name in "01":
            save_transitions(folder / f"{name}.safetensors", rows)

    path = Store(tmp_path).get(RECIPE, two_shards).path
    assert sum(map(len, Shards([path]))) == 6
    (path / "1.safetensors").unlink()
    for folder in (path, tmp_path / "gone"):
        with pytest.raises(FileNotFoundError):
            list(Shards([folder]))


@pytest.mark.parametrize("actions", [np.arange(5000) % 3, np.linspace([-1, 0], [1, np.pi], 5000)])
def test_rows_are_stored_smaller_and_come_back_to_the_last_bit(actions, tmp_path):
    states = np.random.default_rng(0).normal(size=(5001, 3)).astype(np.float32)
    steps = np.arange(5000)
    following = np.where(steps[:, None] % 50 == 49, -states[1:], states[1:])
    rows = Transitions(states[:-1], actions, np.ones(5000), following, steps % 100 == 99, steps // 50)
    save_transitions(tmp_path / "rows", rows)
    np.testing.assert_equal(vars(load_transitions(tmp_path / "rows")), vars(rows))
    assert (tmp_path / "rows").stat().st_size < states.nbytes + actions.nbytes
