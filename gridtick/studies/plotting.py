"""A sweep's means with their intervals, as a figure."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from gridtick.figures import drawing
from gridtick.figures.charts import Chart, Line, colour
from gridtick.models.units import parse_time
from gridtick.recording.files import atomic

_UNITS = {"_ms": "ms", "_mbps": "Mbit/s", "_bytes": "bytes", "_bits": "bits", "_s": "s", "_m": "m"}
_UNITS |= {"_us": "µs", "_db": "dB", "_dbm": "dBm", "_rate": "share", "_share": "share"}


def label_of(key: str) -> str:
    if key.endswith(("flows.rate", "service_rate")):
        return f"{key} (per second)"
    if ".within_ms." in key:
        return f"{key} (share)"
    units = [unit for part in key.split(".") for end, unit in _UNITS.items() if part.endswith(end)]
    return f"{key} ({units[-1]})" if units else key


def line_of(name: str, number: int, rows: pl.DataFrame) -> Line:
    """A chart's `number`-th line, from rows with `x`, `mean` and `high`."""
    rows = rows.sort("x")
    errors = (rows["high"] - rows["mean"]).fill_null(0).abs()
    return Line(name, colour(number), rows["x"].to_list(), rows["mean"].to_list(), errors.to_list())


def seeds_note(seeds: Sequence[int]) -> str:
    if max(seeds, default=1) == 1:
        return "One seed"
    count = " to ".join(map(str, sorted({min(seeds), max(seeds)})))
    return f"Means of {count} seeds, with 95% intervals"


def save(figure: Figure, stem: Path) -> None:
    for kind in ("png", "pdf"):
        with atomic(stem.with_name(f"{stem.name}.{kind}")) as draft:
            draft.write_bytes(drawing.encode(figure, kind))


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
    x_label, categories = (scale[1], []) if scale else (along, [str(value) for value in values])
    charts = []
    for metric in metrics:
        lines = []
        for number, (name, table) in enumerate(series.items()):
            own = table.filter(metric=metric)
            beside = 0 if scale else 0.5 * ((number + 0.5) / len(series) - 0.5)
            x = pl.Series([float(places[value] + beside) for value in own[along]], dtype=pl.Float64)
            lines.append(line_of(", ".join(map(str, name)), number, own.with_columns(x=x)))
        charts.append(Chart("", x_label, label_of(metric), lines, categories=categories))
    seeds = means.filter(pl.col("metric").is_in(metrics))["seeds"].to_list()
    save(drawing.panels(charts, seeds_note(seeds), ", ".join(rest)), stem)
