"""Draws a paper's figure as PDF and PNG, and writes its numbers as CSV."""

from collections.abc import Sequence
from pathlib import Path

from gridtick.figures import drawing
from gridtick.figures.charts import Chart
from gridtick.recording.files import write_csv
from gridtick.studies.papers.study import PaperFigure
from gridtick.studies.plotting import line_of, save, seeds_note

_MOST_TICKS = 8


def write_chart(figure: PaperFigure, controls: Sequence[str], folder: Path) -> None:
    means = figure.means
    write_csv(folder / f"{figure.stem}.csv", means.rename({"x": figure.x_label}))
    schemes = means["scheme"].unique(maintain_order=True)
    names = {scheme: f"{scheme} (control)" if scheme in controls else scheme for scheme in schemes}
    xs = means["x"].unique().sort().to_list()
    ticks = xs if len(xs) <= _MOST_TICKS else []
    charts = []
    for metric in means["metric"].unique(maintain_order=True):
        own = means.filter(metric=metric)
        lines = [
            line_of(name, number, own.filter(scheme=scheme))
            for number, (scheme, name) in enumerate(names.items())
        ]
        log = metric in [each.label for each in figure.log] and _wide(own["mean"].to_list())
        y_label = f"{metric}, log scale" if log else metric
        charts.append(Chart("", figure.x_label, y_label, lines, log_y=log, x_ticks=ticks))
    note = seeds_note([max(means["seeds"].drop_nulls())])
    save(drawing.panels(charts, f"{figure.title}\n{note}"), folder / figure.stem)


def _wide(means: Sequence[float]) -> bool:
    """A narrow range reads better on a linear scale."""
    least = min((mean for mean in means if mean > 0), default=0)
    return 0 < 4 * least < max(means)
