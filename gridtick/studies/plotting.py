"""Figures of means with their intervals, which stay legible in black and white."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

import polars as pl
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridtick.models.units import parse_time
from gridtick.recording.files import atomic

#: Okabe and Ito's colours, which people with any colour vision can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")
MARKERS = "osD^vP*X<>h"
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
#: Users' names are text, never mathematics.
STYLE: Any = {"text.parse_math": False, "font.size": 10, "axes.grid": True, "grid.alpha": 0.3}
_UNITS = {"_ms": "ms", "_mbps": "Mbit/s", "_bytes": "bytes", "_bits": "bits", "_s": "s", "_m": "m"}
_UNITS |= {"_us": "µs", "_db": "dB", "_dbm": "dBm", "_rate": "share", "_share": "share"}


def label_of(key: str) -> str:
    if key.endswith(("flows.rate", "service_rate")):
        return f"{key} (per second)"
    if ".within_ms." in key:
        return f"{key} (share)"
    units = [unit for part in key.split(".") for end, unit in _UNITS.items() if part.endswith(end)]
    return f"{key} ({units[-1]})" if units else key


def draw(
    axes: Axes, x: Sequence[float], rows: pl.DataFrame, style: int, joined: bool = True
) -> Any:
    """One series, from rows with `mean`, `low` and `high`. Returns its handle for a legend."""
    return axes.errorbar(
        x,
        rows["mean"],
        yerr=(rows["high"] - rows["mean"]).fill_null(0).abs(),
        color=COLOURS[style % len(COLOURS)],
        marker=MARKERS[style % len(MARKERS)],
        linestyle=DASHES[style % len(DASHES)] if joined else "none",
        markerfacecolor="none" if style % 2 else None,
        capsize=3,
    )


def save(figure: Figure, stem: Path) -> None:
    for kind in ("png", "pdf"):
        with atomic(stem.with_name(f"{stem.name}.{kind}")) as draft:
            figure.savefig(draft, format=kind, dpi=150)


def _scale(key: str, values: pl.Series) -> tuple[list[float], str] | None:
    """The values as numbers, and their axis's label, if they are numbers or times."""
    if values.dtype.is_numeric():
        return values.to_list(), label_of(key)
    try:
        return [parse_time(value) / 1e6 for value in values], f"{key} (ms)"
    except ValueError:
        return None


def plot_sweep(
    means: pl.DataFrame, keys: Sequence[str], metrics: Sequence[str], stem: Path
) -> None:
    """A panel for each metric. The first numeric key runs along x; the others make the series."""
    if not keys:
        means, keys = means.with_columns(scenario=pl.lit("as written")), ["scenario"]
    along = next((key for key in keys if _scale(key, means[key].unique())), keys[0])
    values = means[along].unique(maintain_order=True)
    scale = _scale(along, values)
    places = dict(zip(values, scale[0] if scale else range(len(values)), strict=True))
    rest = [key for key in keys if key != along]
    series = means.partition_by(rest, as_dict=True) if rest else {(): means}
    columns = min(len(metrics), 2)
    rows = -(-len(metrics) // columns)
    with rc_context(STYLE):
        figure = Figure(figsize=(1 + 4.6 * columns, 0.8 + 3.4 * rows), layout="constrained")
        handles = {}
        for number, metric in enumerate(metrics, 1):
            axes = figure.add_subplot(rows, columns, number)
            for style, (name, table) in enumerate(series.items()):
                own = table.filter(metric=metric)
                beside = 0 if scale else 0.5 * ((style + 0.5) / len(series) - 0.5)
                x = [places[value] + beside for value in own[along]]
                own = own.with_columns(x=pl.Series(x, dtype=pl.Float64)).sort("x")
                label = ", ".join(map(str, name))
                handles[label] = draw(axes, own["x"].to_list(), own, style, joined=bool(scale))
            if not scale:
                axes.set_xticks(range(len(values)), [fill(str(value), 14) for value in values])
                axes.set_xlim(-0.5, len(values) - 0.5)
            axes.set(xlabel=scale[1] if scale else along, ylabel=fill(label_of(metric), 40))
        if rest:
            figure.legend(
                list(handles.values()),
                list(handles),
                title=", ".join(rest),
                loc="outside lower center",
                ncols=min(len(handles), 2 * columns),
            )
        seeds = means.filter(pl.col("metric").is_in(metrics))["seeds"].to_list() or [1]
        count = " to ".join(map(str, sorted({min(seeds), max(seeds)})))
        note = f"Means of {count} seeds, with 95% intervals" if max(seeds) > 1 else "One seed"
        figure.suptitle(note, fontsize=10)
        save(figure, stem)
