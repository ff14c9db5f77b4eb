"""What no repair can settle: steps and values that cannot be, beside their neighbours."""

import numpy as np
from scipy.special import bdtrc

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.readers.columns import ENDS
from shiftlab.pipeline.readers.motion import COLUMNS, Motion, keys, stands_out, tabular
from shiftlab.pipeline.readers.order import ORDER_ADVICE
from shiftlab.pipeline.readers.rows import (
    SAMPLE,
    Rows,
    after,
    before,
    edges,
    extremes,
    lengths,
    positions,
    sample,
    spread,
)

OVERRULE = "or give --as-logged if the task really is so"
SEARCHED = 100_000
LANES = 64
JUMP = 4
SHUFFLES, TELLING_ROWS = 20, 200


def check_values(rows: Rows) -> None:
    observations = rows["obs"]
    low, high = extremes(observations)
    some = observations[:: -(-len(rows) // 20_000)]
    bottom, middle, top = np.quantile(some, [0.01, 0.5, 0.99], axis=0)
    for column in np.flatnonzero(
        (top > bottom) & (np.fmax(high - middle, middle - low) > 300 * (top - bottom))
    ):
        away = np.abs(observations[:, column] - middle[column]) / (top - bottom)[column]
        wild = away > 10
        # A heavy tail fills the space between, and a real excursion passes through it.
        if away[wild].min() > 300:
            value = observations[wild.argmax(), column]
            usual = f"{bottom[column]:g} to {top[column]:g}"
            rows.refuse(wild, f"obs holds {value:g} where it is otherwise {usual}; correct it, {OVERRULE}")
    if observations.dtype == np.float32:
        size = np.fmax(np.abs(low), np.abs(high))
        for column in np.flatnonzero(size > 1e4):
            moves, gap = np.abs(np.diff(observations[:SEARCHED, column])), np.spacing(size[column])
            stuck = gap > 1 and (low == high).all()
            if stuck or (moves.any() and moves[moves > 0].min() <= gap and np.mean(moves <= gap) > 0.75):
                rows.refuse(
                    np.arange(len(rows)) == 0,
                    f"obs is near {size[column]:g}, where float32 has a precision of {gap:g}, and its steps "
                    f"were rounded away; log it as float64 or without the offset, {OVERRULE}",
                )
    rows.checks.append("No observation is far from all others, or rounded away.")


def check_halves(rows: Rows) -> None:
    """`obs1` and `obs2` may be two parts of an observation, or else the observation and the next."""
    names, (half, odd) = rows.names.get("obs", ()), divmod(rows["obs"].shape[1], 2)
    if [name[-1] for name in names] != ["1", "2"] or odd or half == 1 or len(at := sample(~rows["last"])) < 2:
        return
    second, following = rows["obs"][at, half:], rows["obs"][at + 1, :half]
    if (second == following).all(axis=1).mean() > 0.9 > (rows["obs"][at, :half] == second).all(axis=1).mean():
        rows.refuse(
            _at(rows, at[:1]),
            f"{names[1]} is the next row's {names[0]}; give --column obs={names[0]} "
            f"--column next_obs={names[1]}, {OVERRULE}",
        )


def check_rewards(rows: Rows) -> None:
    """A reward logged with the state that it led to leaves every first row without one."""
    firsts, unpaid = after(rows["last"], first=True), rows["reward"] == 0
    if firsts.sum() < 10 or firsts.all() or unpaid[firsts].mean() < 0.9 or unpaid[~firsts].mean() > 0.01:
        return
    # A column that always starts at one value could well explain it.
    starts, others = (np.ptp(rows["obs"][sample(each)], axis=0) for each in (firsts, ~firsts))
    if ((starts > 0) | (others == 0)).all():
        rows.refuse(
            firsts & unpaid,
            "only episodes' first rewards are 0, as when each is logged a row late, or a row is added at "
            f"each reset; give --late-rewards, {OVERRULE}",
        )


def check_actions(rows: Rows) -> None:
    """An action logged with the state that it led to explains the step before its row, and not its own."""
    at = sample(_with_room(rows, 2) & ~rows.flag("broken"))
    here, there = (rows["obs"][at + lag, :COLUMNS].astype(float) for lag in (0, 1))
    own, following = (rows["action"][at + lag, :COLUMNS] for lag in (0, 1))
    if len(at) < 20 * (here.shape[1] + own.shape[1] + 1):
        return
    alone, by_own, by_next = (_unexplained(there - here, here, *more) for more in ((), (own,), (following,)))
    late = (by_next < 0.3 * alone) & (by_own > 0.95 * alone) & (alone > 1e-3 * there.std(axis=0))
    # An action that is a function of its row's state reveals that state, without having caused it.
    if late.any() and (_unexplained(following, there) > 0.5 * following.std(axis=0)).all():
        rows.refuse(
            np.arange(len(rows)) == 0,
            "each step follows from the next row's action, and not from its own; give --late-actions if "
            f"rewards are a row late too, or else move the actions up, {OVERRULE}",
        )
    rows.checks.append("No step is explained by the next row's action instead of its own.")


def _unexplained(targets: Array, *inputs: Array) -> Array:
    """Each column's spread around its least squares fit."""
    given = np.column_stack(inputs).astype(float)
    given = (given - given.mean(axis=0)) / (given.std(axis=0) + 1e-12)
    return np.asarray((targets - given @ np.linalg.lstsq(given, targets, rcond=1e-6)[0]).std(axis=0))


def with_steps_checked(rows: Rows) -> Rows:
    """Refuses unmarked resets and disorder. The one seam of a ring buffer is cut."""
    last = rows["last"]
    stated = "next_obs" in rows
    single = "episode" not in rows or rows["episode"][0] == rows["episode"][-1]
    counted = "step" in rows and bool((np.diff(rows["step"]) < 0).any())
    if (not single and (stated or "step" in rows)) or counted or (stated and _ends_break(rows)):
        return rows
    motion = Motion(rows, ~last)
    if not motion.known:
        return rows
    if not stated and "step" not in rows:
        if single and "env" not in rows:
            _check_lanes(rows, motion)
        _check_order(rows, motion, single)
    if single:
        notes, rows = len(rows.notes), _check_resets(rows, motion)
        if len(rows.notes) == notes:
            rows.checks.append("No step looks like an unmarked reset.")
    return rows


def _ends_break(rows: Rows) -> bool:
    """Whether the log shows its resets in `next_obs`, so that any other jump there is the task's."""
    return bool((rows["broken"] & ~edges(rows, "env")).any())


def _check_lanes(rows: Rows, motion: Motion) -> None:
    """Interleaved environments: a row is much more like the one some rows on than like the next."""
    at = sample(np.arange(len(rows)) < len(rows) - min(LANES, len(rows) // 4), 500)
    here = motion.states(at)
    apart = [
        np.abs(motion.states(at + lag) - here).mean() for lag in range(1, min(LANES, len(rows) // 4) + 1)
    ]
    lanes = int(np.argmin(apart)) + 1
    sizes = lengths(rows["last"])
    # Episodes of one length are alike that many rows on.
    in_step = np.mean((sizes > 1) & (lanes % sizes == 0) & (sizes == np.median(sizes))) > 0.6
    if in_step or not 0 < apart[lanes - 1] < 0.8 * apart[0]:
        return
    flagged, room = rows.flag(*ENDS), np.arange(len(rows)) < len(rows) - lanes
    # A state that swings or cycles is like that too, but is then easier to guess from the row just before.
    other = Motion(rows, room & ~flagged, lanes)
    if other.known and other.left.mean() < 0.7 * motion.left.mean():
        rows.refuse(
            np.arange(len(rows)) == 0,
            f"each row is continued {lanes} rows on, as when environments are interleaved; "
            f"give --envs {lanes}, {OVERRULE}",
        )


def _check_swaps(rows: Rows, motion: Motion) -> None:
    """Two rows that changed places: each of three steps is ordinary once they change back."""
    room = np.flatnonzero(_with_room(rows, 3)[:SEARCHED])
    jumps = room[motion.surprise(room) > JUMP * motion.usual]
    back = np.max([motion.surprise(jumps + a, jumps + b) for a, b in ((0, 2), (2, 1), (1, 3))], axis=0)
    swapped = jumps[(back < 1.5 * motion.usual) & (motion.surprise(jumps + 2) > JUMP * motion.usual)]
    if len(swapped) > len(jumps) / 5:
        problem = f"it is out of order with the next row; {ORDER_ADVICE}, {OVERRULE}"
        rows.refuse(_at(rows, swapped + 1), problem)


def _with_room(rows: Rows, steps: int) -> Array:
    """Rows that have this many more in their episode."""
    near = rows["last"]
    for _ in range(steps - 1):
        near = near | before(near)
    return np.asarray(~near)


def _check_order(rows: Rows, motion: Motion, single: bool) -> None:
    independent, at = motion.left.min() >= 0.9, sample(_with_room(rows, 4))
    apart = [np.abs(motion.states(at + lag) - motion.states(at)).sum(axis=0) for lag in range(1, 5)]
    loose = independent or (len(at) >= 100 and (np.ptp(apart, axis=0) <= 0.15 * apart[0]).all())
    discrete = loose and tabular(rows["obs"])
    if not loose or (discrete and _states_follow(rows, single)):
        _check_swaps(rows, motion)
        return rows.checks.append("No rows look out of order.")
    # Such states are possible, but shuffling also leaves timeouts at random, and no greatest length.
    sizes = lengths(ended := rows.flag(*ENDS))
    limits = sizes[rows.flag("truncated")[ended]]
    scattered = len(limits) >= 5 and np.bincount(limits).max() < 0.3 * len(limits)
    uncapped = len(sizes) >= 10 and (sizes >= sizes.max() - 1).sum() <= max(2, len(sizes) / 50)
    finding = "rows are no more like the next than like later ones"
    if single and (scattered or (independent and uncapped)) and not (discrete and len(rows) < TELLING_ROWS):
        problem = f"{finding}, so they seem out of order; {ORDER_ADVICE}, {OVERRULE}"
        rows.refuse(np.arange(len(rows)) == 0, problem)
    return rows.notes.append(f"{finding}; if they are shuffled, the result is wrong: add a `step` column")


def _states_follow(rows: Rows, single: bool) -> bool:
    """Whether a discrete state says more of the next than it would in shuffled rows."""
    states, last = np.unique(keys(rows["obs"][:SAMPLE]), return_inverse=True)[1], rows["last"][:SAMPLE]
    # With ids, only each episode's rows can be out of order. Without, a flag moves with its row.
    groups, rng = 0 if single else rows["episode"][:SAMPLE], np.random.default_rng(0)

    def likelihood(order: Array) -> float:
        given = np.where(last[order] if single else last, -1, states[order])[:-1]
        pairs, alone = (
            np.unique(each, return_counts=True)[1] for each in (given * SAMPLE + states[order][1:], given)
        )
        return float(pairs @ np.log(pairs) - alone @ np.log(alone))

    chance = [likelihood(np.argsort(groups + rng.random(len(states)))) for _ in range(SHUFFLES)]
    return bool(likelihood(np.arange(len(states))) > np.mean(chance) + 4 * np.std(chance) + 1e-6)


def _check_resets(rows: Rows, motion: Motion) -> Rows:
    last, timed_out = rows["last"], rows.flag("truncated")
    sizes, suspect = lengths(last), ~last
    if timed_out.any():
        # An episode that ends within the time limit, or just at it, hides no reset.
        limit = np.bincount(sizes[timed_out[last]]).argmax()
        suspect = suspect & spread((sizes > limit) | ((sizes < limit) & timed_out[last]), last)
    at = np.flatnonzero(suspect)
    at = np.union1d(at[:SEARCHED], at[-SEARCHED:])
    surprises, ages = motion.surprise(at), positions(last)[at] + 1
    starts = sample(after(last, first=True))
    resets = _periodic(motion, at, surprises, ages, starts)
    advice = f"--time-limit {ages[at == resets[0]][0]}" if len(resets) else "--time-limit"
    jumps = at[surprises > JUMP * motion.usual]
    if not len(resets) and len(jumps) and "next_obs" not in rows:
        if timed_out.any() or (rows.flag(*ENDS).any() and any(map(rows.__contains__, ENDS[1:]))):
            return _with_seams_cut(rows, motion, at, surprises)
        away = np.linalg.norm(motion.states(jumps + 1) - motion.states(starts).mean(axis=0), axis=1)
        home = away < 0.5 * motion.distance(jumps, jumps + 1)
        if home.mean() > 0.5 and not motion.carries_on(jumps[home], starts):
            resets = jumps[home]
        regular = len(resets) > 1 and np.array_equal(at[ages % ages[at == resets[0]] == 0], resets)
        if len(resets) and not regular and any(map(rows.__contains__, ENDS)) and tabular(rows["obs"]):
            resets = _against_the_rules(rows, np.setdiff1d(at, jumps), resets)
    rows.refuse(
        _at(rows, resets),
        "the next row looks like a new episode, but no end or reset is marked; add `timeouts` or `episode`, "
        f"give the most steps that an episode can have with {advice}, {OVERRULE}",
    )
    return rows


def _against_the_rules(rows: Rows, ordinary: Array, jumps: Array) -> Array:
    """A discrete task may send its player home, as a cliff does. These jumps break a rule that it keeps."""
    moves, jumped = (keys(np.column_stack([rows["obs"][at], rows["action"][at]])) for at in (ordinary, jumps))
    outcomes = keys(
        np.column_stack([rows["obs"][ordinary], rows["action"][ordinary], rows["obs"][ordinary + 1]])
    )
    return np.asarray(jumps[np.isin(jumped, moves) & (len(np.unique(outcomes)) == len(np.unique(moves)))])


def _periodic(motion: Motion, at: Array, surprises: Array, ages: Array, starts: Array) -> Array:
    """The steps at every multiple of one age, if they are jumps: timeouts that nothing marks."""
    jumps = surprises > 2 * motion.usual
    steps, hits = np.bincount(ages, minlength=2), np.bincount(ages, jumps, minlength=2)
    periods = np.flatnonzero(hits[2:])[:5000] + 2
    # How far the jumps at a period's multiples exceed those expected.
    found, tried = (np.array([counts[each::each].sum() for each in periods]) for counts in (hits, steps))
    excess = (found - jumps.sum() / max(len(jumps), 1) * tried) / np.sqrt(tried)
    for period in periods[np.argsort(excess)[::-1][:10]]:
        due = ages % period == 0
        count, least = int(due.sum()), np.quantile(surprises[due], 0.25, method="higher")
        # Among so many periods, a task's own jumps could fall on one by chance.
        share = np.mean(surprises[~due] >= least) if count < len(due) else 1
        chance = bdtrc((surprises[due] >= least).sum() - 1, count, share) * ages.max()
        if (
            count >= max(motion.enough, 2)
            and chance < 1e-3
            and least > motion.usual
            and stands_out(surprises[due], motion.usual)
            and not motion.carries_on(at[due], starts)
        ):
            return np.asarray(at[due])
    return at[:0]


def _with_seams_cut(rows: Rows, motion: Motion, at: Array, surprises: Array) -> Rows:
    """Jumps beyond any in the episodes of a regular length, which must be where two were joined."""
    regular = sample(~rows["last"] & ~_at(rows, at), SEARCHED)
    if len(regular) < len(at):
        return rows
    seams = _at(rows, at[surprises > 2 * max(motion.surprise(regular).max(), JUMP * motion.usual)])
    rows.note(seams, "the state jumps in an episode of an odd length, as at a ring buffer's seam; it was cut")
    return rows.having(last=rows["last"] | seams, cut=rows.flag("cut") | seams)


def _at(rows: Rows, indices: Array) -> Array:
    flags = np.zeros(len(rows), bool)
    flags[indices] = True
    return flags
