"""The histograms behind a summary's quantiles, which a sweep needs to pool its seeds' samples."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gridtick.models.random import Floats, Ints
from gridtick.recording.files import atomic


class Binned(dict[str, Any]):
    """A distribution's table in a summary, which still knows the histogram that it came from."""

    def __init__(self, figures: Mapping[str, Any], times: Floats, counts: Ints) -> None:
        super().__init__(figures)
        self.times = times  # in the figures' unit
        self.counts = counts


def _within(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Binned]]:
    for name, inner in table.items():
        if isinstance(inner, Binned):
            yield prefix + name, inner
        elif isinstance(inner, dict):
            yield from _within(inner, f"{prefix}{name}.")


def write_histograms(path: Path, summary: Mapping[str, Any]) -> None:
    """A row for each `time` that a distribution holds, with its dotted `key` and its `count`."""
    import polars as pl

    found = dict(_within(summary))
    places = np.repeat(np.arange(len(found)), [len(each.times) for each in found.values()])
    table = {
        "key": pl.Series(list(found), dtype=pl.String).gather(places),
        "time": np.concatenate([np.zeros(0), *(each.times for each in found.values())]),
        "count": np.concatenate([np.zeros(0, np.int64), *(each.counts for each in found.values())]),
    }
    with atomic(path) as draft:
        pl.DataFrame(table).write_parquet(draft)
