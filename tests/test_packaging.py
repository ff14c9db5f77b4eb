"""A subpackage or data file left off the lists in pyproject.toml is silently missing from the wheel."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ("conf", "features", "offline", "pipeline", "reports")


def test_the_wheel_holds_every_source_file():
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, Path("source", folder), ignore=shutil.ignore_patterns("__pycache__"))
    expected = {
        f"shiftlab/{file.relative_to('source')}" for file in Path("source").rglob("*") if file.is_file()
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "source"], check=True)
    with zipfile.ZipFile(next(Path("source/dist").glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
