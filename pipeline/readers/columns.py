"""What a log's columns are called, and the limits on its size."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from shiftlab.pipeline.errors import InputError

MAX_ROWS = 50_000_000
MAX_BYTES = 2**34

NAMES = {
    "episode": r"episodes?(_ids?)?",
    "step": r"steps?",
    "obs": r"obs(ervations?)?(_?\d+)?",
    "action": r"actions?(_?\d+)?",
    "reward": r"rewards?",
    "next_obs": r"next_obs(ervations?)?(_?\d+)?",
    "terminated": r"terminated|terminals?|terminations",
    "truncated": r"truncated|timeouts?|truncations",
    "done": r"dones?",
    "episode_terminals": r"episode_terminals",
}
VECTORS = ("obs", "action", "next_obs")
FLAGS = ("terminated", "truncated", "done", "episode_terminals")
REQUIRED = ("obs", "action", "reward")


@dataclass(frozen=True)
class ReadOptions:
    """What the user says of their logs. `columns` maps a role to its names or patterns."""

    columns: Mapping[str, str] = field(default_factory=dict)
    episode_ends: Literal["terminated", "truncated"] | None = None
    time_limit: int | None = None

    def __post_init__(self) -> None:
        if unknown := set(self.columns) - set(NAMES):
            raise InputError(f"--column: no role {min(unknown)!r}; allowed: {', '.join(NAMES)}")
        if self.episode_ends not in (None, "terminated", "truncated"):
            raise InputError(f"--episode-ends: must be terminated or truncated; got {self.episode_ends!r}")
        if self.time_limit is not None and self.time_limit < 1:
            raise InputError(f"--time-limit: must be 1 or more; got {self.time_limit}")


def check_size(rows: int, size: int = 0) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{rows:,} rows are past the limit of {MAX_ROWS:,}")
    if size > MAX_BYTES:
        raise InputError(f"it holds {size / 2**30:.1f} GiB; the limit is {MAX_BYTES / 2**30:g} GiB")


def _plain(name: str) -> str:
    return re.sub(r"[^\w*?]+", "_", name.casefold()).strip("_")


def match_roles(names: Sequence[str], given: Mapping[str, str]) -> dict[str, list[int]]:
    """The positions of each role's columns: by their numbers if they have any, else as they stand."""
    plain = list(map(_plain, names))

    def ordered(found: list[int]) -> list[int]:
        numbers = {index: list(map(int, re.findall(r"\d+", plain[index]))) for index in found}
        return sorted(found, key=numbers.__getitem__) if all(numbers.values()) else found

    roles = {
        role: [
            index
            for pattern in patterns.split(",")
            for index in ordered([at for at, name in enumerate(plain) if fnmatchcase(name, _plain(pattern))])
        ]
        for role, patterns in given.items()
    }
    taken = {index for found in roles.values() for index in found}
    for role, pattern in NAMES.items():
        # One --column can then serve several files, of which only some need it.
        if not roles.get(role):
            roles[role] = ordered(
                [at for at, name in enumerate(plain) if at not in taken and re.fullmatch(pattern, name)]
            )
    return {role: found for role, found in roles.items() if found}


def find_roles(
    names: Sequence[str], given: Mapping[str, str], required: Sequence[str]
) -> dict[str, list[int]]:
    roles = match_roles(names, given)
    if missing := [role for role in required if role not in roles]:
        shown = ", ".join(repr(name) for name in names[:20]) + (", …" if len(names) > 20 else "")
        raise InputError(
            f"no column for {', '.join(missing)} among {shown}; name yours with --column {missing[0]}=NAME"
        )
    used = [_plain(names[index]) for found in roles.values() for index in found]
    if len(set(used)) < len(used):
        raise InputError(f"the column {max(used, key=used.count)!r} appears or is matched twice")
    for role, found in roles.items():
        if len(found) > 1 and role not in VECTORS:
            raise InputError(
                f"{' and '.join(repr(names[index]) for index in found)} could each be {role}; "
                f"choose with --column {role}=NAME"
            )
    return roles
