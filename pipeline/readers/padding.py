"""Rows that only fill a buffer, told from real rows that happen to be all zeros."""

import numpy as np

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.readers.columns import ENDS, FLAGS, VECTORS
from shiftlab.pipeline.readers.motion import distinct, whole
from shiftlab.pipeline.readers.rows import (
    Rows,
    after,
    any_across,
    any_in,
    before,
    edges,
    lengths,
    sample,
    spread,
)

LEFT_OUT = "padding is left out"


def empty(rows: Rows, *also: str) -> Array:
    """Rows in which every number is zero or blank."""
    found = ~(np.abs(rows["obs"][:, 0]) > 0)
    for role in filter(rows.__contains__, ("reward", *FLAGS, *VECTORS, *also)):
        if len(at := np.flatnonzero(found)) and rows[role].dtype.kind in "biuf":
            cells = rows[role][at].reshape(len(at), -1)
            found[at] = ~any_across((cells != 0) & (cells == cells))
    return found


def _after_flags(rows: Rows) -> Array:
    """What follows each flag, if the rows are blocks of one length with one flag each and zeros after it."""
    ends = np.flatnonzero(rows.flag(*ENDS))
    size, spare = divmod(len(rows), max(len(ends), 1))
    if (
        len(ends) < 3
        or spare
        or (ends // size != np.arange(len(ends))).any()
        or (ends % size == size - 1).all()
    ):
        return np.zeros(len(rows), bool)
    beyond = (np.arange(size) > (ends % size)[:, None]).ravel()
    return np.asarray(beyond & empty(rows)[beyond].all())


def _filled(rows: Rows) -> Array:
    """After the last flag, rows whose states all hold one whole number that no real state has."""
    observations, fill = rows["obs"], rows["obs"][-1, 0]
    if (
        len(rows) < 3
        or not whole(observations[-1])
        or (observations[-3:] != fill).any()
        or not (ended := rows.flag(*ENDS)).any()
    ):
        return np.zeros(len(rows), bool)
    filled = ~any_across(observations != fill) & np.isin(rows["reward"], (0, fill))
    only_there = (filled == (np.arange(len(rows)) > np.flatnonzero(ended)[-1])).all()
    return np.asarray(filled & only_there & (not whole(observations[sample(~filled)])))


def without_padding(rows: Rows, within: str) -> Rows:
    """Without what fills up each "env", as the file has them, or each "episode", once they are in order."""
    if within == "env" and (padding := _after_flags(rows) | _filled(rows)).any():
        rows.note(padding, LEFT_OUT)
        return rows.without(padding)
    zero = empty(rows, *(("episode", "step") if within == "env" else ()))
    if not zero.any() or zero.all():
        return rows
    last, ended = edges(rows, within), rows.flag(*ENDS)
    runs = last | (zero != before(zero))
    sizes = spread(lengths(runs), runs)
    trailing, leading = zero & any_in(last, runs), zero & any_in(after(last, first=True), runs)
    # The origin is a state of the task if some other row is at it, or leads to it.
    at_origin = ~any_across(rows["obs"] != 0)
    foreign = not (at_origin & ~zero).any()
    if "next_obs" in rows:
        enters = ~zero & ~ended & ~any_across(rows["next_obs"] != 0)
        stays = any_in(after(enters), runs) | any_in(before(at_origin & ~zero), runs)
        contradicted = any_in(after(~zero & ~ended & ~enters & ~last), runs)
        certain = zero if foreign and not enters.any() else trailing & contradicted
    else:
        stays, certain = np.zeros_like(zero), np.zeros_like(zero)
        # A walk on whole numbers may well begin or end by resting at 0.
        if foreign and distinct(rows["obs"], ~zero) and not whole(rows["obs"][sample(~zero)]):
            ends = np.flatnonzero(zero & runs) + 1
            # Episodes padded to one length, and then laid end to end.
            regular = len(ends) > 2 and np.gcd.reduce(ends) > 2
            certain = zero if regular else trailing | (leading & (sizes > 1) & (within == "env"))
    padding = certain | (trailing & np.isnan(rows["obs"]).all(axis=1))
    if within == "env":
        longest = sizes[zero & ~trailing].max(initial=0)
        padding |= trailing & ~leading & ~stays & (sizes > 2 * longest + 2)
    rows.note(padding, LEFT_OUT)
    return rows.without(padding)
