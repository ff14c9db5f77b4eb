"""Rows in order of time, by whatever the log has: lanes, ids, steps, clocks or next observations."""

import numpy as np
import pandas as pd

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.readers.columns import ENDS, ReadOptions
from shiftlab.pipeline.readers.motion import breaks, distinct, keys, scale, whole
from shiftlab.pipeline.readers.padding import without_padding
from shiftlab.pipeline.readers.rows import Rows, after, any_across, before, edges, lengths, sample, spread

ORDER_ADVICE = "add `episode` and `step` columns"


def in_order(rows: Rows, options: ReadOptions) -> Rows:
    """Each lane's rows together, or each episode's. Ids become numbers, and a `time` a `step` or nothing."""
    if options.envs and "env" not in rows:
        rows = rows.having(env=np.arange(len(rows)) % options.envs)
    if "env" in rows:
        rows = rows.having(env=_numbered(rows, "env"))
        rows = rows.taking(np.argsort(rows["env"], kind="stable"))
    rows = _labelled(without_padding(rows, "env"))
    if "time" in rows:
        rows = _by_clock(rows)
    if "step" in rows:
        steps = rows["step"]
        rows.refuse(~np.isfinite(steps) | (steps != np.round(steps)), "step is blank or not a whole number")
    if "episode" in rows:
        rows = without_padding(_by_episode(rows), "episode")
    elif "step" in rows and len(np.unique(rows["step"])) == len(rows) and "env" not in rows:
        rows = _sorted(rows, np.argsort(rows["step"]), "step")
    elif "step" in rows and (through := _counted_through(rows)).any():
        rows.note(through, "step counts on through episodes' ends, so it does not say where they begin")
        rows = rows.having(step=None)
    return rows


def _counted_through(rows: Rows) -> Array:
    """Flags that `step` runs past, if it is a place in a rollout and starts again with each."""
    rises, flagged = np.diff(rows["step"], append=0), rows.flag(*ENDS)
    through = flagged & ~before(flagged) & after(rises == 1) & (rises == 1) & before(rises == 1)
    return np.asarray(
        through & (through.sum() > flagged.sum() / 2) & ((rises < 0) & ~edges(rows, "env")).any()
    )


def _numbered(rows: Rows, role: str) -> Array:
    numbers: Array = pd.factorize(rows[role], sort=True)[0]
    rows.refuse(numbers < 0, f"{role} is blank")
    return numbers


def _labelled(rows: Rows) -> Rows:
    """A row with only a final observation may leave its episode and step to the row above."""
    for role in filter(rows.__contains__, ("episode", "step", "time")):
        if rows[role].dtype.kind == "f" and (blank := np.isnan(rows[role])).any():
            final = np.flatnonzero(blank & after(~blank) & (np.isnan(rows["reward"] + rows["action"][:, 0])))
            column = rows[role].copy()
            column[final] = column[final - 1] + (role != "episode")
            rows = rows.having(**{role: column})
    if "episode" not in rows:
        return rows
    episodes = _numbered(rows, "episode")
    if "env" in rows:
        # Each lane may count its own episodes.
        episodes = episodes + rows["env"] * (episodes.max() + 1)
    return rows.having(episode=episodes)


def _sorted(rows: Rows, order: Array, by: str) -> Rows:
    rows.note(order != np.arange(len(order)), f"rows are out of order, and were sorted by {by}")
    return rows.taking(order)


def _by_episode(rows: Rows) -> Rows:
    episodes = rows["episode"]
    rises = np.diff(episodes)
    if "step" not in rows:
        order = np.argsort(episodes, kind="stable")
        if (rises < 0).any() and not any(map(rows.__contains__, ("next_obs", "truncated", "done"))):
            # Nothing else would show that two episodes share an id.
            resumed = np.zeros(len(order), bool)
            resumed[order[1:]] = (np.diff(episodes[order]) == 0) & (np.diff(order) > 1)
            rows.refuse(resumed, "its episode's id was used further up; add a `step` column, or renumber")
        return rows.taking(order)
    if ((rises > 0) | ((rises == 0) & (np.diff(rows["step"]) > 0))).all():
        return rows
    rows = rows.taking(np.lexsort((rows["step"], episodes)))
    twice = after(~edges(rows, "episode", "step"))
    rows.refuse(twice, "its episode has this step twice; if ids repeat between lanes, give --column env=NAME")
    return rows


def _by_clock(rows: Rows) -> Rows:
    """A time that counts in ones is a step. Any other may be no clock, so it must make sense of the rows."""
    times, name, rows = rows["time"], rows.names["time"][0], rows.having(time=None)
    if not np.isfinite(times).all():
        return rows
    groups = next((rows[role] for role in ("episode", "env") if role in rows), np.zeros(len(rows)))
    grouped = np.argsort(groups, kind="stable")
    within = np.diff(groups[grouped]) == 0
    gaps = np.diff(times[grouped])[within]
    order = grouped if (gaps > 0).all() else np.lexsort((times, groups))
    rises = np.diff(times[order])[within]
    if len(rises) == 0:
        return rows
    counts = np.mean(rises == 1) > 0.5 and rises.all() if "episode" in rows else np.mean(gaps == 1) > 0.4
    if whole(times) and (counts or (rises == 1).all()):
        return rows.having(step=times)
    if (gaps >= 0).all() or not rises.all():
        return rows
    observations, at = rows["obs"], sample(within)
    spreads = scale(observations) + 1e-12
    sorted_steps, logged_steps = (
        np.nanmean(np.abs(observations[each[at + 1]] - observations[each[at]]) / spreads)
        for each in (order, grouped)
    )
    return _sorted(rows, order, name) if (gaps < 0).all() or sorted_steps < 0.8 * logged_steps else rows


def without_repeats(rows: Rows) -> Rows:
    """A step that is logged again straight away, though it had led elsewhere."""
    at = np.flatnonzero(rows["broken"][:-1])
    for role in ("obs", "action", "next_obs"):
        at = at[~any_across(rows[role][at] != rows[role][at + 1])]
    if whole(rows["obs"][at]) or not distinct(rows["obs"], np.ones(len(rows), bool)):
        return rows
    repeated = np.isin(np.arange(len(rows)), at)
    rows.note(repeated, "the next row repeats this one, which is left out")
    return rows.without(repeated)


def chained(rows: Rows) -> Rows:
    """Each row followed by the one that its next observation begins, wherever that lay.

    This undoes shuffling, interleaving and a ring buffer's wrap. Where states repeat it cannot be done.
    """
    groups = [role for role in ("episode", "env") if role in rows]
    last = edges(rows, *groups)
    cut = rows["broken"] | last
    loose = cut & ~rows.flag(*ENDS)
    if not (loose & ~last).any() or not distinct(rows["obs"], np.ones(len(rows), bool)):
        return rows
    heads, tails = np.flatnonzero(after(cut, first=True)), np.flatnonzero(cut)
    begins, leads = (
        pd.Index(keys(np.column_stack([rows[role][at], *(rows[group][at] for group in groups)])))
        for role, at in (("obs", heads), ("next_obs", tails))
    )
    single = np.flatnonzero(~begins.duplicated(keep=False))
    # Each stretch's successor, or −1.
    successors = np.append(single, -1)[begins[single].get_indexer(leads)]
    successors[leads.duplicated(keep=False) | (successors == np.arange(len(heads)))] = -1
    linked = successors >= 0
    if not (linked & loose[tails]).any():
        return rows

    # Pointer jumping finds each stretch's first ancestor, and its depth below that.
    parents = np.arange(len(heads))
    parents[successors[linked]] = np.flatnonzero(linked)
    roots, depths = parents, (parents != np.arange(len(heads))).astype(int)
    for _ in range(len(heads).bit_length()):
        depths, roots = depths + depths[roots], roots[roots]
    problem = (
        f"the rows are not in order of time, and their next observations do not settle it; {ORDER_ADVICE}"
    )
    rows.refuse(spread(parents[roots] != roots, cut), problem)
    turns = np.lexsort((depths, roots))
    sizes = lengths(cut)[turns]
    order = np.arange(len(rows)) + np.repeat(heads[turns] - (np.cumsum(sizes) - sizes), sizes)
    if linked.sum() > len(rows) / 10:
        # Next observations that are a row off also form chains, but half of those come to no end.
        stray = (~linked & loose[tails]).sum() if "episode" not in rows else 0
        rows.refuse(loose & (stray > (~linked).sum() / 3) & (stray > 1), problem)
        if "episode" in rows:
            rows.refuse(loose & ((~linked).sum() > 1.3 * last.sum()), problem)
    rows.note(
        spread(linked, cut) & loose,
        "next_obs begins a row that lies elsewhere, as when rows are shuffled, interleaved or in a ring "
        "buffer; they were put in order",
    )
    rows = rows.taking(order)
    return rows.having(broken=breaks(rows))
