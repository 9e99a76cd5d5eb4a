"""A finished sweep's tables."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from gridtick.recording.files import write_csv
from gridtick.studies import intervals

POLICY_KEYS = ("radio.scheduler", "sdn.balancer", "radio.downlink_scheduler")
_COUNTED = (".drops.", ".parts_ms.", "signaling.")  # a summary leaves these out when they are 0


def cells(values: Sequence[Any]) -> list[Any]:
    """One key's values as cells of a column: numbers if all are, or else text."""
    if all(type(value) in (int, float) for value in values):
        return [float(value) for value in values] if float in map(type, values) else list(values)
    return [
        value
        if isinstance(value, str)
        else getattr(value, "__name__", None) or json.dumps(value, default=str)
        for value in values
    ]


def results_table(rows: Sequence[dict[str, Any]]) -> pl.DataFrame:
    table = pl.DataFrame(rows, infer_schema_length=None)
    zeros = [
        name
        for name, kind in table.schema.items()
        if kind.is_numeric() and "latency" not in name and any(part in name for part in _COUNTED)
    ]
    complete = pl.col("status") == "complete"
    return table.with_columns(
        pl.when(complete).then(pl.col(name).fill_null(0)).otherwise(pl.col(name)).alias(name)
        for name in zeros
    )


@dataclass
class SweepResult:
    folder: Path
    keys: list[str]  # those that were varied
    #: A row for each point and seed, with the summary's dotted keys as columns.
    results: pl.DataFrame
    ran: int  # the others were in the folder already
    metrics: Sequence[str] = ()  # those that were asked for
    notes: Sequence[str] = ()  # of all the runs, each once

    @property
    def failures(self) -> pl.DataFrame:
        return self.results.filter(~pl.col("ok")).select(*self.keys, "seed", "error")

    @cached_property
    def values(self) -> pl.DataFrame:
        """The keys, `seed`, `metric` and `value`: a row for each figure of each run."""
        index = [*self.keys, "seed"]
        figures = [
            name
            for name, kind in self.results.schema.items()
            if (kind.is_numeric() or name == "overloaded") and name not in (*index, "format")
        ]
        table = self.results.select(*index, *(pl.col(name).cast(pl.Float64) for name in figures))
        return table.unpivot(figures, index=index, variable_name="metric")

    @cached_property
    def means(self) -> pl.DataFrame:
        return intervals.estimates(self.values, [*self.keys, "metric"])

    @property
    def compared(self) -> str | None:
        """The key whose values are paired: a policy if one is varied, or else the first."""
        varied = [key for key in self.keys if self.results[key].n_unique() > 1]
        return next((key for key in POLICY_KEYS if key in varied), varied[0] if varied else None)

    @cached_property
    def differences(self) -> pl.DataFrame | None:
        key = self.compared
        others = [other for other in self.keys if other != key]
        if key is None or self.results[key].n_unique() > 20:  # the pairs grow with the square
            return None
        return intervals.differences(self.values, key, others)

    def headlines(self) -> list[str]:
        """Unless others were asked for: each group's mean delay, and the QoS class's wait."""
        if self.metrics:
            return list(self.metrics)
        measured = self.means["metric"].unique(maintain_order=True).to_list()
        delays = [m for m in measured if m.startswith("traffic.") and m.endswith(".delay_ms.mean")]
        control = ("control.qos.wait_ms.mean", "control.load_std")
        return delays[:4] + [metric for metric in control if metric in measured]

    def write(self) -> None:
        from gridtick.studies.plotting import plot_sweep

        for stale in ("means.csv", "differences.csv", "plot.png", "plot.pdf"):
            (self.folder / stale).unlink(missing_ok=True)
        write_csv(self.folder / "results.csv", self.results)
        if not (self.results["status"] == "complete").any():
            return
        write_csv(self.folder / "means.csv", self.means)
        if self.differences is not None:
            write_csv(self.folder / "differences.csv", self.differences)
        if metrics := self.headlines():
            plot_sweep(self.means, self.keys, metrics, self.folder / "plot")
