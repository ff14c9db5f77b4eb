"""`shiftlab inspect`."""

import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from support import error_line, shiftlab

# A fall that returns 3, and a timeout that returns 15.
LOG = """episode,<b>$x$,action,reward,terminated,truncated,comment
7,1.5,0,1,0,0,
7,2.5,1,2,1,0,
8,1.0,1,4,0,0,
8,3.0,1,5,0,0,
8,9.0,0,6,0,1,
"""
COMMAND = ("inspect", "log.csv", "--column", "obs=b_x")


@pytest.fixture(autouse=True)
def log():
    Path("log.csv").write_text(LOG)


def test_counts_and_ranges(capsys):
    assert shiftlab(*COMMAND, "--json") == 0
    found = json.loads(capsys.readouterr().out)
    counts = [found[name] for name in ("transitions", "dropped_rows", "start_states", "episodes_cut_short")]
    assert counts == [4, 1, 2, 1]
    assert found["columns"]["unused"] == ["comment"]
    ranges = {each["of"]: (each["least"], each["mean"], each["greatest"]) for each in found["ranges"]}
    assert ranges["episode length"] == (2, 2.5, 3)
    assert ranges["episode return"] == (3, 9, 15)
    assert ranges["<b>$x$"] == (1, 2, 3)


def test_it_says_what_was_done(capsys):
    Path("log.csv").write_text(LOG.replace("7,2.5,1,2,1,0,\n", "7,2.5,1,2,1,0,\n7,0,0,0,0,0,\n"))
    shiftlab(*COMMAND)
    shown = capsys.readouterr().out
    assert "1 terminated, 1 timed out" in shown
    assert "line 4: padding" in shown


def test_the_page_keeps_names_as_text_and_spares_other_files(capsys):
    assert shiftlab(*COMMAND, "--out", "seen") == 0
    page = Path("seen/index.html").read_text()
    assert page.count("data:image/png") == 3
    assert "&lt;b&gt;$x$" in page
    assert "<b>$x$" not in page
    Path("seen/index.html").write_text("mine")
    capsys.readouterr()
    assert "is your own" in error_line(capsys, *COMMAND, "--out", "seen")
    assert Path("seen/index.html").read_text() == "mine"


def test_it_imports_no_simulator():
    heavy = {"gymnasium", "mujoco", "torch", "matplotlib"}
    code = "import sys; from shiftlab.pipeline.cli import main; "
    code += f"sys.exit(main({COMMAND}) or any(sys.modules.keys() & {heavy}))"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_running_out_of_memory_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr("shiftlab.pipeline.readers.inspection.read_log", Mock(side_effect=MemoryError))
    assert "out of memory" in error_line(capsys, "inspect", "log.csv")
