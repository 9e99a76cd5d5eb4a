"""Draws a chart as PDF and PNG, and writes its numbers as CSV."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from gridtick.recording.files import write_csv
from gridtick.studies.papers.study import PaperFigure
from gridtick.studies.plotting import STYLE, draw, save

_MOST_TICKS = 8


def write_chart(chart: PaperFigure, controls: Sequence[str], folder: Path) -> None:
    means = chart.means
    write_csv(folder / f"{chart.stem}.csv", means.rename({"x": chart.x_label}))
    metrics = means["metric"].unique(maintain_order=True).to_list()
    schemes = means["scheme"].unique(maintain_order=True).to_list()
    xs = means["x"].unique().sort().to_list()
    columns = min(len(metrics), 2)
    rows = -(-len(metrics) // columns)
    with rc_context(STYLE):
        figure = Figure(figsize=(3 + 3.2 * columns, 1.4 + 3.1 * rows), layout="constrained")
        handles = {}
        for number, metric in enumerate(metrics, 1):
            axes = figure.add_subplot(rows, columns, number)
            for style, scheme in enumerate(schemes):
                own = means.filter(metric=metric, scheme=scheme).sort("x")
                name = f"{scheme} (control)" if scheme in controls else scheme
                handles[name] = draw(axes, own["x"].to_list(), own, style)
            axes.set(xlabel=chart.x_label, ylabel=metric)
            if len(xs) <= _MOST_TICKS:
                axes.set_xticks(xs)
            if metric in [each.label for each in chart.log]:
                _logarithmic(axes, means.filter(metric=metric)["mean"].to_list())
        figure.legend(
            list(handles.values()),
            list(handles),
            loc="outside lower center",
            ncols=min(len(handles), 6 if columns > 1 else 3 if len(handles) > 4 else 2),
            handlelength=3,
            columnspacing=1,
            fontsize=9,
        )
        seeds = max(means["seeds"].drop_nulls())
        note = f"Means of {seeds} seeds, with 95% intervals" if seeds > 1 else "One seed"
        figure.suptitle(f"{chart.title}\n{note}", fontsize=10)
        save(figure, folder / chart.stem)


def _logarithmic(axes: Axes, means: Sequence[float]) -> None:
    least = min((mean for mean in means if mean > 0), default=0)
    if max(means) <= 4 * least or not least:  # a narrow range reads better as it is
        return
    axes.set_yscale("log")
    axes.set_ylim(bottom=least / 1.5)  # an interval can reach below zero
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set_ylabel(f"{axes.get_ylabel()}, log scale")
