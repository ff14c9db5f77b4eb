"""What a log's columns are called, what the user may say of them, and the limits on its size."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from numbers import Integral

from shiftlab.pipeline.errors import InputError

MAX_ROWS = 50_000_000
MAX_BYTES = 2**34
MAX_WIDTH = 4096

_ID, _AT, _OBS = r"(_?(ids?|idx|index|num(ber)?|no))?", r"(_?\d+)?", r"obs(ervations?)?"
_BEHAVIOUR = r"(infos_)?((behaviou?r|logging)_(policy_)?)?(action_)?"
# A role's later patterns count only where its earlier ones match nothing.
NAMES = {
    "episode": (r"episodes?(_ids?)?", rf"(episode|eps?|traj(ectory)?|rollout){_ID}"),
    "env": (rf"env{_ID}",),
    "step": (r"steps?", rf"(ep(isode)?_)?step{_ID}"),
    "time": (rf"time_?steps?{_ID}", r"t|frame_index", r"time_?stamps?|time"),
    "obs": (_OBS + _AT, rf"states?{_AT}"),
    "action": (rf"actions?{_AT}", rf"acts?{_AT}"),
    "reward": (r"rewards?", r"rews?"),
    "next_obs": (rf"next_{_OBS}{_AT}", rf"(next|new)_?{_OBS}{_AT}|{_OBS}_?next{_AT}"),
    "terminated": (r"terminated|terminals?|terminations", r"(is_?)?termina(teds?|tion|l)|terms?"),
    "truncated": (
        r"truncated|timeouts?|truncations",
        r"(is_?|(infos?_)?time_?limit_)?(trunc(ateds?|ation|s)?|timed?_?outs?)",
    ),
    "done": (r"dones?", r"is_?done|(ep|episode)_(terminals|ends?|dones?)"),
    "episode_start": (r"episode_?starts?|is_first|new_episode",),
    # Gymnasium's `prob` is that of the next state.
    "probability": (
        rf"(?!(infos_)?prob$){_BEHAVIOUR}prob(s|ability|abilities)?|propensit(y|ies)(_score)?|pscore",
    ),
    "log_probability": (rf"{_BEHAVIOUR}log_?p(rob(s|ability|abilities)?)?",),
}
VECTORS = ("obs", "action", "next_obs")
ENDS = ("terminated", "truncated", "done")
FLAGS = (*ENDS, "episode_start")
LABELS = ("episode", "env")
HINTS = ("time", "probability", "log_probability")
"""Roles that a log can do without, so that what cannot be read in them is no fault."""
REQUIRED = ("obs", "action", "reward")
CHOICES = {
    "episode_ends": ("terminated", "truncated"),
    "goal_flags": ("end", "ignore"),
    "starts": ("first-rows", "lowest-step"),
    "logged_actions": ("raw", "scaled", "unclipped"),
}


@dataclass(frozen=True)
class ReadOptions:
    """What the user says of their logs. `columns` maps a role to its names or patterns."""

    columns: Mapping[str, str] = field(default_factory=dict)
    episode_ends: str | None = None
    time_limit: int | None = None
    envs: int | None = None
    goal_flags: str | None = None
    starts: str | None = None
    logged_actions: str | None = None
    late_rewards: bool = False
    late_actions: bool = False
    as_logged: bool = False

    def __post_init__(self) -> None:
        if unknown := set(self.columns) - set(NAMES):
            raise InputError(f"--column: no role {min(unknown)!r}; allowed: {', '.join(NAMES)}")
        for name, given in vars(self).items():
            flag = "--" + name.replace("_", "-")
            if name in CHOICES and given not in (None, *CHOICES[name]):
                raise InputError(f"{flag}: must be {' or '.join(CHOICES[name])}; got {given!r}")
            counts = name in ("time_limit", "envs") and given is not None
            if counts and not (isinstance(given, Integral) and int(given) >= 1):
                raise InputError(f"{flag}: must be 1 or more, and whole; got {given!r}")


def check_size(rows: int, size: int = 0) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{rows:,} rows are past the limit of {MAX_ROWS:,}")
    if size > MAX_BYTES:
        raise InputError(f"it holds {size / 2**30:.1f} GiB; the limit is {MAX_BYTES / 2**30:g} GiB")


def check_width(role: str, width: int) -> None:
    if width > MAX_WIDTH:
        raise InputError(f"{role} has {width:,} numbers a row; the limit is {MAX_WIDTH:,}")


def plain(name: str) -> str:
    return re.sub(r"[^\w*?]+", "_", name.casefold()).strip("_")


def match_roles(names: Sequence[str], given: Mapping[str, str]) -> dict[str, list[int]]:
    """The positions of each role's columns: by their numbers if they have any, else as they stand."""
    simple = list(map(plain, names))

    def ordered(found: list[int]) -> list[int]:
        numbers = {index: list(map(int, re.findall(r"\d+", simple[index]))) for index in found}
        return sorted(found, key=numbers.__getitem__) if all(numbers.values()) else found

    roles = {
        role: [
            index
            for pattern in filter(None, map(plain, patterns.split(",")))
            for index in ordered([at for at, name in enumerate(simple) if fnmatchcase(name, pattern)])
        ]
        for role, patterns in given.items()
    }
    taken = {index for found in roles.values() for index in found}
    free = [at for at in range(len(names)) if at not in taken]
    for role, patterns in NAMES.items():
        # One --column can then serve several files, of which only some need it.
        if roles.get(role) or given.get(role) == "":
            continue
        tiers = ([at for at in free if re.fullmatch(pattern, simple[at])] for pattern in patterns)
        roles[role] = ordered(next(filter(None, tiers), []))
        if not roles[role] and role in VECTORS:
            # A dict's entries, as `obs.goal` or `obs/goal`.
            entries = (at for at in free if re.match(rf"({patterns[0]})[./]", names[at].casefold()))
            roles[role] = sorted(entries, key=names.__getitem__)
        if role in HINTS and len(roles[role]) > 1:
            roles[role] = []
    if not (given.get("obs") or roles["next_obs"]) and sorted(simple[at] for at in roles["obs"]) == [
        "obs",
        "obs2",
    ]:
        # Spinning Up's names.
        roles["obs"], roles["next_obs"] = (
            [simple.index("obs")],
            [simple.index("obs2")] * ("next_obs" not in given),
        )
    following = _following(simple, roles["obs"])
    if following and ("next_obs" not in given or set(following) == set(roles["next_obs"])):
        roles["next_obs"] = following
    if roles["step"]:
        roles["time"] = []
    return {role: found for role, found in roles.items() if found}


def _following(names: Sequence[str], observed: Sequence[int]) -> list[int]:
    """The columns named after the observation's, in its order."""
    places = {name: at for at, name in enumerate(names)}
    for form in ("next_{}", "{}_next", "next{}", "new_{}"):
        if None not in (found := [places.get(form.format(names[at])) for at in observed]):
            return found  # type: ignore[return-value]
    return []


def find_roles(names: Sequence[str], given: Mapping[str, str]) -> dict[str, list[int]]:
    roles = match_roles(names, given)
    for role, found in roles.items():
        check_width(role, len(found))
    if missing := [role for role in REQUIRED if role not in roles]:
        shown = ", ".join(repr(name) for name in names[:20]) + (", …" if len(names) > 20 else "")
        raise InputError(
            f"no column for {', '.join(missing)} among {shown}; name yours with --column {missing[0]}=NAME"
        )
    used = [plain(names[index]) for found in roles.values() for index in found]
    if len(set(used)) < len(used):
        raise InputError(f"the column {max(used, key=used.count)!r} appears or is matched twice")
    for role, found in roles.items():
        if len(found) > 1 and role not in VECTORS:
            raise InputError(
                f"{' and '.join(repr(names[index]) for index in found)} could each be {role}; "
                f"choose with --column {role}=NAME"
            )
    return roles


def doubts(names: Mapping[str, Sequence[str]], given: Mapping[str, str]) -> Iterator[str]:
    """A line for each column that was asked for and not found, or that seems left out by mistake."""
    for role, patterns in given.items():
        found = list(map(plain, names.get(role, ())))
        for pattern in filter(plain, patterns.split(",")):
            if not any(fnmatchcase(name, plain(pattern)) for name in found):
                yield f"no column matches --column {role}={pattern}"
    for role in ("obs", "action"):
        stems = {re.sub(r"\d+$", "", name) for name in names.get(role, ()) if re.search(r"_\d+$", name)}
        left = [
            name for name in names.get("unused", ()) if name.startswith(tuple(stems)) and role not in given
        ]
        if left:
            yield f"{left[0]} is not read; if it is part of {role}, give --column {role}='{min(stems)}*'"


def role_names(names: Sequence[str], roles: Mapping[str, Sequence[int]]) -> dict[str, list[str]]:
    """Each role's columns by name, and the rest under "unused"."""
    used = {index for found in roles.values() for index in found}
    named = {role: [names[index].strip() for index in found] for role, found in roles.items()}
    return named | {"unused": [name for at, name in enumerate(names) if at not in used and name.strip()]}
