"""From any reader's columns to transitions: order the rows, find the episodes, and check the result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shiftlab.offline.transitions import Array, Transitions
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers import checks
from shiftlab.pipeline.readers.columns import ENDS, FLAGS, ReadOptions, doubts
from shiftlab.pipeline.readers.ends import folded, repaired, with_ends
from shiftlab.pipeline.readers.motion import breaks
from shiftlab.pipeline.readers.order import chained, in_order, without_repeats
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
    shaped,
    spread,
)

UNKNOWN_AGE = 2**31


@dataclass(frozen=True)
class Log:
    """Usable transitions; and of the episodes logged from their start, every step's reward and age.

    `dropped` rows had no next state. `notes` has a line for each repair, and `checks` one for each
    test passed. `actions` says how they were logged, and is None where the log leaves that open.
    """

    transitions: Transitions
    starts: Array
    rewards: Array
    ages: Array
    dropped: int
    cut_short: int
    place: Callable[[int], str]
    names: Mapping[str, Sequence[str]]
    notes: Sequence[str]
    checks: Sequence[str]
    actions: str | None = "raw"


def link(rows: Rows, options: ReadOptions) -> Log:
    rows.notes.extend(doubts(rows.names, options.columns))
    rows = _with_whole_steps(in_order(shaped(rows), options), options)
    if "next_obs" in rows and not (options.as_logged or ("episode" in rows and "step" in rows)):
        rows = chained(without_repeats(rows))
    rows = repaired(with_ends(rows, options), options)
    if (options.late_rewards or options.late_actions) and "late" not in rows:
        rows = folded(_moved_up(rows, options.late_actions), rows["last"], ~rows["last"])
    if not options.as_logged:
        checks.check_values(rows)
        checks.check_actions(rows)
        if "next_obs" not in rows:
            checks.check_halves(rows)
            checks.check_rewards(rows)
        rows = checks.with_steps_checked(rows)
    return _log(rows, _ages(rows, options), options)


def _moved_up(rows: Rows, actions: bool) -> Rows:
    """With each reward, and perhaps each action, on the row before."""
    roles = ["reward", *(("action", "probability", "log_probability") if actions else ())]
    return rows.having(**{role: np.roll(rows[role], -1, axis=0) for role in roles if role in rows})


def _with_whole_steps(rows: Rows, options: ReadOptions) -> Rows:
    """Every row with all its values and with boolean flags; and `broken`, if next observations are stated."""
    if not np.isfinite(rows["obs"]).all():
        rows.refuse(~np.isfinite(rows["obs"]), "obs is blank, NaN or infinite")
    last = edges(rows, "episode", "env")
    blanks = {"action": np.isnan(rows["action"][:, 0]), "reward": np.isnan(rows["reward"])}
    blanks["action"][blanks["action"]] = np.isnan(rows["action"][blanks["action"]]).all(axis=1)
    if "episode" not in rows:
        last |= blanks["action"] | (blanks["reward"] & ~after(blanks["action"], first=True))
    if (blanks["reward"] == after(last, first=True)).all() and not last.all():
        rows.note(blanks["reward"], "first rewards are blank, so each reward was moved to the row before")
        both = np.array_equal(blanks["action"], blanks["reward"])
        rows.note(blanks["action"] & both, "so are first actions, which were moved too")
        rows = _moved_up(rows, both or options.late_actions).having(late=last)
        blanks |= {"reward": last, "action": last if both else blanks["action"]}
    elif options.late_rewards and blanks["action"].any():
        rows = rows.having(reward=np.where(last, np.nan, np.roll(rows["reward"], -1)), late=last)
        blanks["reward"] = last
    for role in filter(rows.__contains__, FLAGS):
        # A column with no "false" in it leaves those cells blank.
        if rows[role].dtype.kind == "f" and (rows[role] == 0).any():
            blanks[role] = np.isnan(rows[role])

    final = blanks["action"] & blanks["reward"]
    rows.refuse(final & ~last, "the action and reward are blank or NaN, and it is not its episode's last row")
    flagged = rows.flag(*ENDS)
    for blank in filter(np.any, blanks.values()):
        # A cell that is blank at one end only is a missing value.
        if "episode" in rows:
            habit = (blank & last).sum() >= max(last.sum() - 1, min(last.sum(), 2))
        else:
            habit = not (flagged & ~blank & ~before(blank)).any() and blank.sum() > 1
        final |= blank & last & habit & ~after(last, first=True)
    paid = final & (np.abs(rows["reward"]) > 0) if final.any() else final
    if paid.any() and np.ptp(rows["reward"][~blanks["reward"]]) > 0:
        rows.refuse(
            paid, "a final observation has a reward; if each is logged a row late, give --late-rewards"
        )
    if not np.isfinite(rows["action"]).all():
        rows.refuse(~final[:, None] & ~np.isfinite(rows["action"]), "action is blank, NaN or infinite")
    rows.refuse(~final & ~np.isfinite(rows["reward"]), "reward is blank, NaN or infinite")
    for role in filter(rows.__contains__, FLAGS):
        if (flag := rows[role]).dtype != bool:
            wrong = (flag != 0) & (flag != 1) & (flag == flag)
            rows.refuse(wrong | (blanks.get(role, wrong) & ~final), f"{role} must be true or false")
            rows = rows.having(**{role: flag == 1})
    if "next_obs" in rows and not np.isfinite(following := rows["next_obs"]).all():
        unstated = np.isnan(following).all(axis=1) & (last | flagged | before(final))
        rows.refuse(any_across(~np.isfinite(following)) & ~unstated, "next_obs is blank, NaN or infinite")
    if final.any():
        joined = ~last & (np.diff(rows["step"], append=0) == 1 if "step" in rows else True)
        return folded(rows.having(last=last), final, joined)
    return rows.having(broken=breaks(rows)) if "next_obs" in rows else rows


def _ages(rows: Rows, options: ReadOptions) -> Array:
    """Each row's steps since its episode began. An episode whose start is not logged has no 0."""
    last = rows["last"]
    firsts = np.flatnonzero(after(last, first=True))
    counted = _first_steps(rows, firsts, options) if "step" in rows else None
    if counted is not None:
        ages = (rows["step"] - spread(counted, last)).astype(np.int64)
    elif "step" in rows:
        ages = (rows["step"] - spread(rows["step"][firsts], last)).astype(np.int64)
    else:
        ages = positions(last)
    if counted is None and options.starts != "first-rows" and (headless := _headless(rows)).any():
        ages += UNKNOWN_AGE * any_in(headless, last)
    late = np.zeros(len(rows), bool)
    late[firsts] = ages[firsts] > 0
    rows.note(late, "its episode began before the log shows it, so this is no start state")
    return ages


def _first_steps(rows: Rows, firsts: Array, options: ReadOptions) -> Array | None:
    """The step at which each episode truly began, or None if `step` does not show it."""
    steps, last = rows["step"], rows["last"]
    begun, ended = steps[firsts], steps[last]
    lowest, turns = np.full(len(firsts), begun.min()), np.argsort(begun, kind="stable")
    if options.starts:
        return lowest if options.starts == "lowest-step" else None
    resumed = (
        np.isin(begun - 1, steps[last & rows.flag(*ENDS)]).mean() > 0.5 > np.mean(begun <= begun.min() + 1)
    )
    if resumed or (begun[turns[1:]] > ended[turns[:-1]]).all() or len(np.unique(begun)) == len(begun) > 2:
        # Steps that count through the whole log, or through each lane.
        return None
    from_one = begun == 1
    whole = (ended - begun + 1 == lengths(last)).all() and not rows.flag("cut").any()
    if begun.min() != 0 or not from_one.any() or not whole or (begun > 1).sum() > from_one.sum() / 4:
        return lowest
    # Episodes that run to one length show whether they lack a row, or only count differently.
    ones, zeros = ended[from_one], ended[begun == 0]
    marked = np.zeros(len(rows), bool)
    marked[firsts[from_one]] = True
    if ones.max() == zeros.max() + 1 and (zeros == zeros.max()).sum() > 1:
        rows.note(marked, "its episode counts steps from 1, and others from 0; both are start states")
        return np.asarray(from_one, float)
    if from_one.sum() > 1:
        rows.refuse(
            marked,
            "its episode begins at step 1, and others at step 0; give --starts first-rows if they only count "
            "differently, or --starts lowest-step if first rows are missing",
        )
    return lowest


def _headless(rows: Rows) -> Array:
    """First rows that follow no marked end, and are unlike those that do."""
    last, edge = rows["last"], edges(rows, "env")
    firsts = after(last, first=True)
    if "episode_start" in rows and rows["episode_start"].any():
        return np.asarray(firsts & ~rows["episode_start"])
    if "episode" in rows:
        broken = rows.flag("broken") & ~last
        doubtful = firsts & any_in(broken, last) if broken.any() else broken
    else:
        cut = rows.flag("cut")
        if (short := _short_of_the_limit(rows, after(cut | edge, first=True))).any() or not cut.any():
            return short | after(cut & ~edge)
        # A ring buffer's first row follows its last, which then has no flag.
        wraps = any_in(cut, edge) & any_in(edge & ~rows.flag(*ENDS), edge) & after(edge, first=True)
        if "next_obs" in rows:
            at = np.flatnonzero(after(edge, first=True))
            wraps[at] &= ~any_across(rows["obs"][at] != rows["next_obs"][edge])
        doubtful = (after(cut) & ~after(edge)) | wraps
        gaps = lengths(last)[cut[last]]
        # Timeouts would come at one length, and the ends of runs seldom.
        if len(gaps) > (firsts & ~doubtful).sum() >= 5 and np.bincount(gaps).max() < len(gaps) / 2:
            return np.asarray(doubtful)
    sure = rows["obs"][sample(firsts & ~doubtful)]
    if doubtful.any() and len(sure) >= (1 if rows.flag("truncated").any() else 5):
        margin, others = np.ptp(sure, axis=0) / 4, rows["obs"][sample(doubtful)]
        unlike = any_across((others < sure.min(axis=0) - margin) | (others > sure.max(axis=0) + margin))
        # All or none, as a choice among them would narrow the start states.
        if unlike.mean() > max(0.2, 2 * others.shape[1] / len(sure) * (len(others) > 2)):
            return doubtful
    rows.note(before(doubtful) & rows.flag("cut"), "the state is reset with no flag, so an episode ends here")
    return np.zeros_like(last)


def _short_of_the_limit(rows: Rows, unheralded: Array) -> Array:
    """Those of these first rows whose episodes time out sooner than all others do."""
    last = rows["last"]
    sizes, firsts = lengths(last), np.flatnonzero(after(last, first=True))
    timed = (rows.flag("truncated") & ~rows.flag("terminated") & ~edges(rows, "env"))[last]
    others, short = sizes[timed & ~unheralded[firsts]], np.zeros(len(rows), bool)
    if len(others) >= 3:
        limit = np.bincount(others).argmax()
        short[firsts] = timed & unheralded[firsts] & (sizes < limit) & (np.mean(others == limit) > 0.9)
    return short


def _note_falls_at_the_limit(rows: Rows, options: ReadOptions) -> None:
    """A `done` is often saved under the name of `terminated`. A task may also really end at one length."""
    last, sizes = rows["last"], lengths(rows["last"])
    ends = np.flatnonzero(last)[sizes == (longest := sizes.max())]
    if len(ends) < 5 or longest == 1 or not rows["terminated"][ends].all():
        return
    stated = options.time_limit == longest or options.episode_ends == "truncated"
    if stated or (rows["truncated"][ends].sum() >= 5 if "truncated" in rows else len(ends) >= len(sizes) - 1):
        rows.notes.append(
            f"all {len(ends):,} episodes of the greatest length, {longest:,}, are marked as terminated, and "
            f"read so; if they timed out, give --column done={rows.names['terminated'][0]}"
        )


def _terminations(rows: Rows, ages: Array, options: ReadOptions) -> Array:
    if "terminated" in rows:
        _note_falls_at_the_limit(rows, options)
        return rows["terminated"]
    unclear = (rows["done"] if "done" in rows else rows["last"]) & ~rows.flag("truncated")
    if "done" in rows and "truncated" in rows:
        return unclear
    if "done" not in rows and "episode_start" in rows:
        # No row follows to say that these episodes ended at all.
        unclear &= ~edges(rows, "env") | ("episode" in rows)
    if options.episode_ends == "truncated":
        return np.zeros_like(unclear)
    if options.time_limit:
        if (longest := lengths(rows["last"]).max()) > options.time_limit + 1:
            rows.refuse(
                unclear & (positions(rows["last"]) > options.time_limit),
                f"its episode is longer than --time-limit {options.time_limit}; one has {longest} steps",
            )
        return np.asarray(unclear & (ages + 1 < options.time_limit))
    if options.episode_ends is None:
        cause = "a lone `done` column does not say" if "done" in rows else "no `terminated` column says"
        rows.refuse(
            unclear,
            f"the kind of end is ambiguous: {cause} whether the episode terminated or was cut off. "
            "Settle it with --episode-ends terminated|truncated, or with "
            "--time-limit STEPS if there are both",
        )
    return np.asarray(unclear)


def _log_probabilities(rows: Rows) -> Array | None:
    if "log_probability" in rows:
        logs = rows["log_probability"]
    elif "probability" in rows:
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(rows["probability"])
    else:
        return None
    rows.note(~np.isfinite(logs), "the action's probability is blank or not above 0, and counts as unknown")
    return np.where(np.isfinite(logs), logs, np.nan).astype(np.float32)


def _log(rows: Rows, ages: Array, options: ReadOptions) -> Log:
    last, observations = rows["last"], rows["obs"]
    joined = ~last & (np.diff(ages, append=0) == 1)
    terminated = _terminations(rows, ages, options)
    stated = ~np.isnan(rows["next_obs"][:, 0]) if "next_obs" in rows else np.zeros_like(last)
    if not (joined | stated).any():
        rows.refuse(~last, "no row's step is followed by the next; `step` must count in ones")
    if "next_obs" in rows and not (rows["broken"] & joined).any():
        rows.checks.append("Within each episode, next_obs is the next row's obs.")
    # A terminal step needs no next state, and dropping it would hide every fall.
    usable = joined | stated | terminated
    if not usable.any():
        raise InputError("no row has a next state")
    sizes, place, firsts = lengths(last), rows.place, ages == 0
    kept = slice(None) if usable.all() else np.flatnonzero(usable)

    def usable_of(column: Array) -> Array:
        return column if isinstance(kept, slice) else column.take(kept, axis=0)

    if (stated | ~usable).all():
        following = usable_of(rows["next_obs"])
    else:
        following = observations.take(usable_of(np.arange(len(rows)) + joined), axis=0)
        if "next_obs" in rows:
            following[usable_of(stated)] = rows["next_obs"][stated]
    logs = _log_probabilities(rows)
    counted = slice(None) if firsts.sum() == len(sizes) else any_in(firsts, last)
    return Log(
        Transitions(
            usable_of(observations),
            usable_of(rows["action"]),
            usable_of(rows["reward"]),
            following,
            usable_of(terminated),
            usable_of(np.repeat(np.arange(len(sizes)), sizes)),
            np.zeros(0) if logs is None else usable_of(logs),
        ),
        starts=observations[firsts],
        rewards=rows["reward"][counted],
        ages=ages[counted],
        dropped=int((~usable).sum()),
        cut_short=int((last & ~terminated)[counted].sum()),
        place=place if isinstance(kept, slice) else lambda row: place(int(kept[row])),
        names=rows.names,
        notes=rows.notes,
        checks=rows.checks,
    )
