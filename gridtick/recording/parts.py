"""Splits each delay into named parts that sum to it exactly."""

from collections.abc import Sequence

import numpy as np

from gridtick.models.random import Ints


def split(
    stamps: Ints, counts: Ints, born_ns: Ints, delay_ns: Ints, parts: int, firm: Sequence[int]
) -> Ints:
    """[part, row], from the rows' stamps end to end. The last part is the time after the last.

    A stamp shared by a whole block can name a time before the packet reached that hop, and a
    request can be overtaken by a grant that was already on its way. So each stamp is clipped to
    lie after the firm stamp before it, and not after any stamp that follows it.
    """
    rows = len(counts)
    result = np.zeros(parts * rows, np.int64)
    row = np.arange(rows).repeat(counts)
    part = stamps & 0xFF
    # The rows' delays are laid end to end on one axis, so that one pass clips them all.
    stop = delay_ns.cumsum()
    start = (stop - delay_ns)[row]
    at = np.minimum(np.maximum((stamps >> 8) - born_ns[row], 0) + start, stop[row])
    is_firm = np.zeros(256, bool)
    is_firm[list(firm)] = True
    at = np.maximum(at, np.maximum.accumulate(at * is_firm[part]))
    at = np.minimum.accumulate(at[::-1])[::-1]
    spent = at - np.maximum(start, np.concatenate(([0], at[:-1])))
    np.add.at(result, part * rows + row, spent)
    table = result.reshape(parts, rows)
    table[-1] = delay_ns - table.sum(axis=0)
    return table
