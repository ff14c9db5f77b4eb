"""Tab completion: commands and flags from here, and overrides from Hydra."""

import argparse
import os
import re
from collections.abc import Mapping
from pathlib import Path

from shiftlab.pipeline.errors import InputError


def complete(request: str, commands: Mapping[str, argparse.ArgumentParser]) -> None:
    from shiftlab.pipeline.config.inspection import complete_overrides

    if not re.fullmatch("(install|uninstall|query)=(bash|zsh|fish)", request):
        raise InputError(
            f"--shell-completion: must be install= or uninstall= bash, zsh or fish; got {request!r}"
        )
    if not request.startswith("query"):
        return complete_overrides(request)
    # The last word is the one being typed, and is empty after a space.
    *before, last = re.split(r"\s+", os.environ.get("COMP_LINE", "").lstrip())[1:] or [""]
    parser = commands.get(before[0]) if before else None
    usage = parser.format_help() if parser else ""
    if not parser or last.startswith("-"):
        names = commands if not before else sorted(set(re.findall(r"--[a-z][a-z-]*", usage)))
        print(*(name for name in names if name.startswith(last)), sep="\n")
    elif "KEY=VALUE" in usage and (line := " ".join(before)).split()[-1] not in (
        "--config-dir",
        "-cd",
        "--to",
    ):
        folder, name = (_value(line, flags) for flags in ("--config-dir|-cd", "--config-name|-cn"))
        overrides = [word for word in before if "=" in word and not word.startswith("-")]
        complete_overrides(
            request, " ".join([*overrides, last]), Path(folder).expanduser() if folder else None, name
        )
    return None


def _value(line: str, flags: str) -> str | None:
    found = re.search(rf" (?:{flags})[ =](\S+)", line)
    return found[1] if found else None
