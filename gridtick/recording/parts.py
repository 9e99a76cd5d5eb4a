"""Splits each delay into named parts that sum to it exactly."""

from collections.abc import Sequence

import numpy as np

from gridtick.models.random import Ints

_ROWS = 1000  # at a time, so that the work stays in the CPU's cache


def split(
    stamps: Ints, counts: Ints, born_ns: Ints, delay_ns: Ints, parts: int, firm: Sequence[int]
) -> dict[int, Ints]:
    """Each part that any row has, from their stamps end to end. The last is what follows them.

    A stamp shared by a whole block can name a time before the packet reached that hop, and a
    request can be overtaken by a grant that was already on its way. So each stamp is clipped to
    lie after the firm stamp before it, and not after any stamp that follows it.
    """
    used = np.flatnonzero(np.bincount(stamps & 0xFF, minlength=parts))
    table = np.zeros((len(used), len(counts)), np.int64)
    offsets, is_firm = np.zeros((2, parts), np.int64)
    offsets[used] = np.arange(len(used)) * len(counts)
    is_firm[list(firm)] = 1
    first = 0
    for start in range(0, len(counts), _ROWS):
        rows = slice(start, start + _ROWS)
        lengths = counts[rows]
        own = stamps[first : (first := first + int(lengths.sum()))]
        part = own & 0xFF
        spent = _spent(own >> 8, is_firm.take(part), lengths, born_ns[rows], delay_ns[rows])
        places = offsets.take(part) + np.arange(start, start + len(lengths)).repeat(lengths)
        np.add.at(table.reshape(-1), places, spent)
    return dict(zip(used.tolist(), table, strict=True)) | {parts - 1: delay_ns - table.sum(axis=0)}


def _spent(times_ns: Ints, firm: Ints, counts: Ints, born_ns: Ints, delay_ns: Ints) -> Ints:
    """The rows' delays are laid end to end on one axis, so that one pass clips them all."""
    stop = delay_ns.cumsum()
    start = (stop - delay_ns).repeat(counts)
    at = np.maximum(times_ns - (born_ns + delay_ns - stop).repeat(counts), start)
    at = np.minimum(at, stop.repeat(counts))
    at = np.maximum(at, np.maximum.accumulate(at * firm))
    at = np.minimum.accumulate(at[::-1])[::-1]
    start[1:] = np.maximum(start[1:], at[:-1])
    spent: Ints = at - start
    return spent
