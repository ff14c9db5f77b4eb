"""Only what shiftlab made is ever touched."""

import errno
import fcntl
import json
from pathlib import Path

import pytest

from shiftlab.pipeline import folders
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.folders import EVALUATION, REPORT, claim, drafted, locked, set_aside

OUT = Path("out")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def publish(files, output=EVALUATION):
    with claim(OUT, output, "--out").drafting() as draft:
        write(draft, files)


def held(folder=OUT):
    files = (each for each in folder.rglob("*") if each.is_file() and ".shiftlab" not in each.parts)
    return {each.relative_to(folder).as_posix(): each.read_text() for each in files}


def test_a_new_output_replaces_the_old_and_keeps_the_users_files():
    publish({"index.html": "1", "figures/a.png": "1", "figures/old/b.png": "1"})
    write(OUT, {"figures/sketch.svg": "mine"})
    publish({"index.html": "2", "figures/a.png": "2"})
    assert held() == {"index.html": "2", "figures/a.png": "2", "figures/sketch.svg": "mine"}
    assert not (OUT / "figures/old").exists()


@pytest.mark.parametrize("name", ["index.html", "evaluation.json", "figures/b.png", "tables/deep/c.tex"])
@pytest.mark.parametrize("earlier", [False, True])
def test_a_file_in_the_way_or_an_edit_is_refused_by_the_claim(name, earlier):
    if earlier:
        publish({"index.html": "1"})
    write(OUT, {name: "mine"})
    with pytest.raises(InputError, match=f"--out: out/{name.partition('/')[0]}"):
        claim(OUT, EVALUATION, "--out")


def test_another_kind_of_output_and_a_name_that_was_not_claimed_are_refused():
    publish({"index.html": "1"})
    with pytest.raises(InputError, match="other results"):
        claim(OUT, REPORT, "--out")
    write(OUT, {"notes.txt": "mine"})
    with pytest.raises(InputError, match="notes"):
        publish({"index.html": "2", "notes.txt": "2"})
    assert held() == {"index.html": "1", "notes.txt": "mine"}


def test_a_publication_that_stops_half_way_can_be_repeated(monkeypatch):
    publish({"index.html": "1", "figures/a.png": "1"})
    copy = folders.copy_files
    with monkeypatch.context() as patched:
        patched.setattr(folders, "copy_files", lambda *given: copy(*given[:2], [given[2][0], "missing"]))
        with pytest.raises(FileNotFoundError):
            publish({"index.html": "2", "figures/a.png": "2"})
    assert held() == {"index.html": "1", "figures/a.png": "2"}
    publish({"index.html": "3"})
    assert held() == {"index.html": "3"}


def test_a_page_of_format_1_is_known_by_its_links():
    page = '<title>shiftlab evaluation</title><a href="figures/policy_2.png">'
    described = json.dumps({"dropped_rows": 0, "start_states": 1})
    write(OUT, {"index.html": page, "evaluation.json": described, "figures/policy_2.png": "old"})
    write(OUT, {"figures/policy_sketch.svg": "mine"})
    publish({"index.html": "new"})
    assert held() == {"index.html": "new", "figures/policy_sketch.svg": "mine"}


def test_setting_aside_moves_only_the_output():
    publish({"index.html": "1", "figures/a.png": "1"})
    write(OUT, {"figures/sketch.svg": "mine"})
    set_aside(claim(OUT, EVALUATION, "--out"))
    assert set(held()) == {"earlier/1/index.html", "earlier/1/figures/a.png", "figures/sketch.svg"}
    assert len(claim(OUT / "earlier/1", EVALUATION, "--out").files) == 2


def test_a_ledger_speaks_for_nothing_outside_its_folder():
    write(Path(), {"mine.txt": "mine", "out/.shiftlab/evaluation.json": '{"../mine.txt": null}'})
    publish({"index.html": "1"})
    assert Path("mine.txt").exists()


def test_a_failed_draft_leaves_the_old_file_alone():
    write(OUT, {"a": "old"})
    with pytest.raises(ZeroDivisionError), drafted(OUT / "a") as draft:
        draft.write_text("part") / 0
    assert held() == {"a": "old"}


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS])
def test_a_file_system_without_locks_is_no_error(code, monkeypatch):
    def refuse(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with locked(Path("a.lock")) as has_lock:
        publish({"index.html": "1"})
    assert (has_lock, held()) == (False, {"index.html": "1"})
