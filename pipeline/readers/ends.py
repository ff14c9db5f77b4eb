"""Where episodes end, checked against where the state jumps."""

import numpy as np

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.readers.columns import ENDS, ReadOptions
from shiftlab.pipeline.readers.motion import Motion, breaks, distinct, keys, stands_out, whole
from shiftlab.pipeline.readers.order import ORDER_ADVICE
from shiftlab.pipeline.readers.padding import empty
from shiftlab.pipeline.readers.rows import (
    Rows,
    after,
    any_across,
    any_in,
    before,
    edges,
    lengths,
    positions,
    sample,
    spread,
)


def with_ends(rows: Rows, options: ReadOptions) -> Rows:
    """Adds `last`, for each episode's last row, and `cut`, for those that nothing in the log marks as one."""
    edge = edges(rows, "episode", "env")
    last, cut = edge | rows.flag("last"), np.zeros(len(rows), bool)
    if "episode" in rows:
        if "next_obs" in rows and not options.as_logged:
            _check_chain(rows, rows["broken"] & ~last & _consecutive(rows), last)
        return rows.having(last=last)
    if "next_obs" in rows and not options.as_logged:
        rows = _with_flags_at_breaks(rows, edge)
    flagged = rows.flag(*ENDS)
    if "step" in rows and ((np.diff(rows["step"], append=0) < 0) & ~edge).any():
        # Steps that start again say where episodes end, as ids do.
        flagged &= ~_consecutive(rows)
    last |= flagged | before(rows.flag("episode_start"))
    if "step" in rows:
        steps = rows["step"]
        skips = ~_consecutive(rows) & ~last
        cut = skips & before(steps > max(steps.min(), 1))
        # Lanes laid side by side repeat each step, and seem to be episodes of one row.
        wrong = cut | (skips & before(steps == 1) & (steps <= 1))
        if wrong.sum() > max(len(rows) / 10, 1):
            rows.refuse(
                after(wrong),
                "step neither follows the last nor starts again; add `episode`, "
                "or give the number of interleaved environments with --envs",
            )
        last |= skips
    if "next_obs" in rows:
        cut |= rows["broken"] & ~last
        if cut.sum() > max(len(rows) / 5, 1) and not options.as_logged:
            sizes = lengths(last | cut)
            if not (sizes[cut[last | cut]] == sizes.max()).all() or sizes.max() == 1:
                problem = (
                    f"the rows are not in order of time, so start states cannot be found; {ORDER_ADVICE}"
                )
                rows.refuse(cut, problem)
        last |= cut
    if options.time_limit and not ("next_obs" in rows and cut.any()):
        due = (positions(last) + 1) % options.time_limit == 0
        # One more row before `done` is that of an autoreset, or a final observation.
        last |= due & ~(before(rows.flag("done")) & (lengths(last).max() == options.time_limit + 1))
    return rows.having(last=last, cut=cut)


def _consecutive(rows: Rows) -> Array:
    return np.append(np.diff(rows["step"]) == 1, False) if "step" in rows else np.ones(len(rows), bool)


def _check_chain(rows: Rows, broken: Array, last: Array) -> None:
    if broken.sum() > max((~last).sum() / 3, 1):
        advice = "" if "step" in rows else "rows out of order need a `step` column; "
        problem = f"next_obs is not the next row's obs; {advice}leave a wrong one out with --column next_obs="
        rows.refuse(broken, f"{problem}, or give --as-logged")
    rows.note(broken, "next_obs is not the next row's obs, as when rows are missing; it is taken as stated")


def _with_flags_at_breaks(rows: Rows, edge: Array) -> Rows:
    """Flags that stand on the row after each break, as where `done` is stored with the next observation."""
    flagged, broken = rows.flag(*ENDS), rows["broken"] & ~edge
    most = 0.8 * min(flagged.sum(), broken.sum())
    early = flagged & before(broken & ~flagged) & ~rows["broken"]
    if early.sum() >= max(most, 3):
        rows.refuse(
            early, "next_obs goes on for one row after each flag; correct the flags, or give --as-logged"
        )
    late = flagged & after(broken & ~flagged) & ~rows["broken"]
    if late.sum() < max(most, 2):
        return rows
    rows.note(late, "flags stand one row after the state is reset, and were moved up")
    # A lane's last row has lost its flag, and so has no known outcome.
    flags = {role: before(rows[role]) & ~edge for role in ENDS if role in rows}
    return rows.having(next_obs=np.where(edge[:, None], np.nan, rows["next_obs"]), **flags)


def folded(rows: Rows, final: Array, joined: Array) -> Rows:
    """Without the rows that only hold a `final` observation. A row `joined` to one ends with it."""
    at = np.flatnonzero(joined & before(final))
    following = rows["next_obs"].copy() if "next_obs" in rows else np.full_like(rows["obs"], np.nan)
    following[at] = np.where(np.isnan(following[at]), rows["obs"][at + 1], following[at])
    flags = {role: rows[role] | (before(rows[role] & final) & joined) for role in ENDS if role in rows}
    # Whatever ended the dropped row's stretch now ends with the row before.
    last = rows.flag("last") | (before(final) & (joined | before(rows.flag("last"))))
    rows = rows.having(next_obs=following, last=last, **flags).without(final)
    return rows.having(broken=breaks(rows))


def repaired(rows: Rows, options: ReadOptions) -> Rows:
    """With the rows around each end as the task had them."""
    rows = _cut_at_flags(rows, options)
    if options.as_logged:
        return rows
    last = rows["last"]
    inner = ~last & _consecutive(rows) & ~rows.flag("broken")
    away = inner & ~before(last) & ~after(last)
    motion = Motion(rows, away if away.sum() > inner.sum() / 3 else inner)
    if not motion.known:
        return rows
    if (filler := _fillers(rows, motion)).any():
        rows.note(filler, "a row leads from an episode's final observation to the reset one, and is left out")
        if "step" in rows:
            rows = rows.having(step=rows["step"] - any_in(filler & ~last, last))
        return folded(rows, filler, before(filler) & ~edges(rows, "env"))
    rows.checks.append("No row was added at resets, as a vector environment's autoreset does.")
    if "next_obs" in rows:
        rows = _without_resets_as_next(_without_placeholders(rows), motion)
    elif "episode" not in rows and "step" not in rows:
        _check_flags_meet_jumps(rows, motion)
    if options.time_limit and "episode" not in rows:
        _check_time_limit(rows, motion, options.time_limit)
    if "episode" not in rows and (running := _running_on(rows, motion)).any():
        return _cut_at_flags(rows.having(last=last & ~running), options)
    return rows


def _cut_at_flags(rows: Rows, options: ReadOptions) -> Rows:
    """Where an episode has rows after a flag, end it there, or else refuse."""
    if options.goal_flags == "ignore":
        goals = {role: np.zeros(len(rows), bool) for role in ("terminated", "done") if role in rows}
        if "episode" not in rows:
            rows = rows.having(last=edges(rows, "env") | rows.flag("truncated", "broken"))
        rows = rows.having(**goals)
    last, flagged = rows["last"], rows.flag(*ENDS)
    if not (early := flagged & ~last).any():
        return rows
    seen = np.cumsum(flagged) - flagged
    beyond = seen > spread(seen[after(last, first=True)], last)
    observations = rows["obs"]
    still = after(np.append(~any_across(observations[1:] != observations[:-1]), False))
    zero = empty(rows)
    final = after(flagged & ~beyond) & beyond & ~zero & ~still
    # One more row after every end, or rows that only mark time, earn nothing and hide nothing.
    extra = (final & last).sum() >= max((flagged & ~beyond).sum() - 1, 1)
    idle = (rows["reward"] == 0) & (flagged | still | zero | (final & (extra | before(still & beyond))))
    if not (beyond & ~idle).any():
        rows.note(beyond, "rows that earn nothing follow their episode's end, and are left out")
    else:
        rows.refuse(
            early & rows.flag("truncated"),
            "truncated is set, but its episode goes on; episode ids may repeat, or rows be out of order",
        )
        if options.goal_flags != "end":
            rows.refuse(
                early,
                f"{'terminated' if 'terminated' in rows else 'done'} is set, but its episode goes on. If "
                "such runs of flags mark a goal, give --goal-flags end|ignore; if not, episode ids may "
                "repeat, or rows be out of order",
            )
        rows.note(beyond, "rows follow their episode's first terminal flag, and are left out")
    flags = {role: rows[role] & ~beyond for role in ENDS if role in rows}
    return folded(rows.having(last=last | flagged, **flags), beyond, before(final))


def _marked(rows: Rows) -> Array:
    """The ends that the log marks, and that have two more rows after them."""
    flagged, edge = rows.flag(*ENDS), edges(rows, "env")
    return (flagged if flagged.any() else rows["last"]) & ~edge & ~before(edge)


def _lane_starts(rows: Rows, at: Array) -> Array:
    """For each of these rows, the first row of its lane, which is most likely a start state."""
    firsts = np.flatnonzero(after(edges(rows, "env"), first=True))
    return np.asarray(firsts[np.searchsorted(firsts, at, "right") - 1])


def _resets_at(rows: Rows, motion: Motion, ends: Array, offset: int) -> bool:
    """Whether the state is reset `offset` rows from these ends, and not at them."""
    homes = _lane_starts(rows, ends)
    here, there = motion.distance(ends + 1, homes), motion.distance(ends + offset + 1, homes)
    if np.median(here) <= 0.5 * np.median(there):
        return False
    reference = max(float(np.median(motion.surprise(ends))), motion.usual)
    return stands_out(motion.surprise(ends + offset), reference) or (
        offset == 1 and len(ends) >= 5 and not there.any() and bool(here.all())
    )


def _fillers(rows: Rows, motion: Motion) -> Array:
    """The rows of a next-step autoreset, which earn nothing and begin where an episode ended."""
    marked, unpaid = _marked(rows), (rows["reward"] == 0) & ~rows.flag(*ENDS)
    none, ends = np.zeros(len(rows), bool), sample(marked)
    if len(ends) == 0 or unpaid[ends + 1].mean() < 0.5:
        return none
    if "next_obs" not in rows:
        # One may be its lane's last row.
        found = after(marked | (rows.flag(*ENDS) & ~edges(rows, "env"))) & unpaid
        return found if unpaid[ends + 1].all() and _resets_at(rows, motion, ends, 1) else none
    ended = rows.flag(*ENDS) if rows.flag(*ENDS).any() else rows["last"]
    found = after(ended & ~rows["broken"] & ~edges(rows, "env"))
    if "episode" in rows and distinct(rows["obs"], ~none):
        # Episodes of several lanes are numbered in turn, so that one's successor may be anywhere.
        found = after(rows["last"])
        found[found] = np.isin(keys(rows["obs"][found]), keys(rows["next_obs"][ended]))
    if found.sum() < 0.85 * marked.sum() or not unpaid[found].all():
        return none
    steps = sample(found & ~rows["broken"])
    if len(steps) == 0:
        return none
    # A long run that was only cut into episodes has neither jumps nor missing rewards there.
    jumps = stands_out(motion.surprise(steps), motion.usual) or _resets_at(rows, motion, steps - 1, 1)
    return found if jumps or unpaid[~found].mean() ** found.sum() < 1e-6 else none


def _without_placeholders(rows: Rows) -> Rows:
    """Where every timeout's next observation is zeros, or its own again, the true one was not kept."""
    flagged = rows.flag(*ENDS)
    ends = rows["last"] & ~rows.flag("terminated") & (flagged if flagged.any() else ~edges(rows, "env"))
    at = sample(ends & ~after(rows["last"], first=True))
    here, there, inner = rows["obs"][at], rows["next_obs"][at], sample(~rows["last"])
    if len(at) < 3 or whole(rows["obs"][inner]):
        return rows
    rests = ~any_across(rows["obs"][inner] != rows["next_obs"][inner])
    copied = np.array_equal(here, there) and not rests.any()
    if not (copied or (not there.any() and any_across(rows["next_obs"][inner] != 0).all())):
        return rows
    ends[-1] |= np.array_equal(rows["next_obs"][-1], rows["obs"][-1] * copied)
    rows.note(ends, f"next_obs is only {'a copy of obs' if copied else 'zeros'} at each end, and is not used")
    return rows.having(next_obs=np.where(ends[:, None], np.nan, rows["next_obs"]))


def _without_resets_as_next(rows: Rows, motion: Motion) -> Rows:
    """Where ends' next observations begin other episodes, the true ones are lost."""
    last = rows["last"] & ~edges(rows, "env") & ~np.isnan(rows["next_obs"][:, 0])
    fell = rows.flag("terminated")
    begins = last & ~rows["broken"]
    if "episode" in rows and begins.sum() < 0.5 * last.sum() and distinct(rows["obs"], ~last):
        begins[last] = np.isin(keys(rows["next_obs"][last]), keys(rows["obs"][after(rows["last"])]))
    lost = np.zeros(len(rows), bool)
    for ends in (last & fell, last & ~fell):
        at = sample(ends & begins)
        if len(at) < motion.enough or (ends & begins).sum() < 0.7 * ends.sum():
            continue
        here, there = rows["obs"][at], rows["next_obs"][at]
        moved = motion.surprise(at) if not rows["broken"][at].any() else None
        starts = np.ptp(there, axis=0)[motion.columns] / motion.spread
        narrow = len(at) >= 5 and not starts.any() and (here != there).any(axis=1).mean() > 0.5
        if moved is None or narrow or stands_out(moved, motion.usual) or _cut_off(motion, at):
            lost |= ends & begins
    rows.note(lost, "next_obs is the next episode's first, stored after the reset, and is not used")
    if not lost.any():
        rows.checks.append("No episode's final observation is the next one's first.")
        return rows
    following = np.where(lost[:, None], np.nan, rows["next_obs"])
    return rows.having(next_obs=following, broken=rows["broken"] | lost)


def _cut_off(motion: Motion, at: Array) -> bool:
    """Whether these steps land no nearer to the guess than each other's do, as steps in noise would."""
    chance = motion.surprise(at, np.roll(at, 1) + 1)
    return len(at) >= 20 and motion.surprise(at).mean() > 0.9 * chance.mean() > 1.1 * motion.usual


def _check_flags_meet_jumps(rows: Rows, motion: Motion) -> None:
    marked = _marked(rows) & ~after(rows["last"], first=True)
    ends = sample(marked)
    for offset, where, advice in (
        (-1, "before", "if it marks an episode's first row, give --column episode_start=NAME"),
        (1, "after", "if that row holds only a final observation, leave its reward blank"),
    ):
        if len(ends) >= 3 and _resets_at(rows, motion, ends, offset):
            problem = (
                f"the state is reset one row {where} each flag, not at it; {advice}; or give --as-logged"
            )
            rows.refuse(marked, problem)
    rows.checks.append("No reset lies a row away from its flag.")


def _running_on(rows: Rows, motion: Motion) -> Array:
    """Terminal flags after which the state moves on as usual, and is not reset."""
    edge, timed_out = edges(rows, "env"), rows.flag("truncated")
    goals = rows.flag("terminated", "done") & ~timed_out & ~edge
    repeated = goals & before(rows.flag("terminated", "done"))
    starts = after(edge | timed_out, first=True)
    if starts.sum() < 5:
        starts |= after(goals & ~repeated & after(repeated))
    homes, running = sample(starts), np.zeros(len(rows), bool)
    for kind in (repeated, goals & ~repeated):
        at = sample(kind & ~rows.flag("broken"))
        if len(at) < 3 or (kind & rows.flag("broken")).sum() > 0.5 * kind.sum():
            continue
        if _moves_on(motion, at, homes):
            running |= kind & ~rows.flag("broken")
    return running


def _moves_on(motion: Motion, at: Array, homes: Array) -> bool:
    """Whether these steps are ordinary, as steps to the start states `homes` would not be."""
    actual, chance = motion.surprise(at), motion.surprise(at, np.resize(homes, len(at)))
    reference = max(float(np.quantile(actual, 0.8)), motion.usual)
    unlike_resets = stands_out(chance, reference, min(len(at), len(homes)))
    return unlike_resets and not stands_out(actual, 2 * motion.usual)


def _check_time_limit(rows: Rows, motion: Motion, limit: int) -> None:
    """The ends that only the option has made, in a log that marks others."""
    marked, edge = rows.flag(*ENDS), edges(rows, "env")
    due = rows["last"] & ~marked & ~edge & ~rows.flag("broken") & _consecutive(rows)
    homes = sample(after(marked | edge, first=True))
    if due.sum() >= 3 and marked.sum() >= 3 and _moves_on(motion, sample(due), homes):
        rows.refuse(due, f"the state is not reset at --time-limit {limit}; correct that, or give --as-logged")
