"""Draws charts with matplotlib. It never uses pyplot, so it opens no window and keeps no figure."""

from collections.abc import Sequence
from io import BytesIO
from math import sqrt
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from gridtick.figures.charts import Chart, Line, Mark

#: Users' names are text, never mathematics.
STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 10,
    "axes.grid": True,
    "grid.alpha": 0.3,
}
# So that means stay apart in black and white.
_MARKERS = "osD^vP*X<>h"
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_LABEL_LETTERS = 20
_LETTER, _PIXEL = 1 / 70, 1 / 450  # as shares of the x axis
_UNDATED = {"pdf": {"CreationDate": None}}


def panels(charts: Sequence[Chart], title: str = "", legend_title: str = "") -> Figure:
    """A panel for each chart, two abreast, over one legend."""
    columns = min(len(charts), 2)
    rows = -(-len(charts) // columns)
    with rc_context(STYLE):
        figure = Figure(figsize=(2.2 + 4 * columns, 1.2 + 3.2 * rows), layout="constrained")
        handles: dict[str, Any] = {}
        for number, chart in enumerate(charts, 1):
            axes = figure.add_subplot(rows, columns, number)
            axes.set_title(chart.title, fontsize=10)
            handles |= zip((line.name for line in chart.lines), draw(axes, chart), strict=True)
        if any(handles):
            letters = 9 + max(map(len, handles))  # an entry's width, with its handle
            figure.legend(
                list(handles.values()),
                list(handles),
                title=legend_title,
                loc="outside lower center",
                ncols=max(1, min(len(handles), int(15 * figure.get_figwidth() / letters))),
                handlelength=3,
                columnspacing=1,
                fontsize=9,
            )
        figure.suptitle(title, fontsize=10)
    return figure


def encode(figure: Figure, kind: str) -> bytes:
    """As a "png" or a "pdf" file. The same figure gives the same bytes."""
    file = BytesIO()
    with rc_context(STYLE):  # ticks are made as they are drawn
        figure.savefig(file, format=kind, dpi=150, metadata=_UNDATED.get(kind))
    return file.getvalue()


def draw(axes: Axes, chart: Chart) -> list[Any]:
    """Returns each line's handle, for a legend. A line's or a mark's gid is "ROLE:NAME"."""
    handles = [
        _samples(axes, line) if line.errors is None else _means(axes, line, n, not chart.categories)
        for n, line in enumerate(chart.lines)
    ]
    axes.set(xlabel=chart.x_label, ylabel=fill(chart.y_label, 45))
    xs = [x for line in chart.lines for x in line.xs] + [m.stop or m.at for m in chart.marks]
    if chart.log_x:
        axes.set_xscale("log")
        axes.set_xlim(_log_ticks(axes.xaxis, xs))
    elif chart.from_zero:
        most = max(xs, default=0) or 1
        axes.set_xlim(-0.01 * most, 1.01 * most)  # room for a dot at either end
    if chart.log_y:
        axes.set_yscale("log")
        ends = [y + e for line in chart.lines for y, e in _with_errors(line) for e in (0, e)]
        axes.set_ylim(_log_ticks(axes.yaxis, ends))  # an interval can reach below zero
    elif chart.from_zero:
        axes.update_datalim([(0, 0)], updatex=False)
        axes.autoscale_view(scalex=False)
        axes.yaxis.set_major_formatter("{x:,.7g}")
    if chart.categories:
        axes.set_xticks(range(len(chart.categories)), [fill(x, 14) for x in chart.categories])
        axes.set_xlim(-0.5, len(chart.categories) - 0.5)
    elif chart.x_ticks:
        axes.set_xticks(chart.x_ticks)
    _marks(axes, chart.marks)
    return handles


def _marks(axes: Axes, marks: Sequence[Mark]) -> None:
    """One a pixel, and labels only where they have room: a script may have 10,000 events."""
    marks = sorted(marks, key=lambda mark: mark.at)
    points = np.array([(mark.at, 1) for mark in marks]).reshape(-1, 2)
    shares = (axes.get_xaxis_transform() - axes.transAxes).transform(points)[:, 0]
    seen, free = set(), {True: -1.0, False: -1.0}  # for lines, and for stretches
    for mark, share in zip(marks, shares, strict=True):
        if (key := (round(share / _PIXEL), mark.stop, mark.colour)) in seen:
            continue
        seen.add(key)
        line = mark.stop is None
        if mark.stop is None:
            axes.axvline(mark.at, color=mark.colour, ls="--", lw=0.9, gid=f"mark:{mark.title}")
        else:
            shade: dict[str, Any] = {"fc": "#0072b210", "ec": "#b9d3e3", "lw": 0.7}
            axes.axvspan(mark.at, mark.stop, gid=f"window:{mark.title}", **shade)
        label = mark.label[:_LABEL_LETTERS]
        start = min(share + (0 if line else _LETTER / 2), 1 - _LETTER * len(label))
        if start >= free[line]:
            free[line] = start + _LETTER * (len(label) + 1)
            axes.text(start, 1.02 if line else 0.95, label, transform=axes.transAxes, size="small")


def _with_errors(line: Line) -> list[tuple[float, float]]:
    pairs = zip(line.ys, line.errors or [0] * len(line.ys), strict=True)
    return [(y, error) for y, error in pairs if y is not None]


def _samples(axes: Axes, line: Line) -> Artist:
    ys = np.array(line.ys, float)
    gaps = np.pad(np.isnan(ys), 1, constant_values=True)
    alone = gaps[:-2] & ~gaps[1:-1] & gaps[2:]  # a line would not show these
    dots: dict[str, Any] = {"marker": "o", "markersize": 3, "markevery": alone}
    look: dict[str, Any] = {"color": line.colour, "linewidth": 1.3} | (dots if alone.any() else {})
    return axes.plot(line.xs, ys, gid=f"line:{line.name}", **look)[0]


def _means(axes: Axes, line: Line, number: int, joined: bool) -> Any:
    return axes.errorbar(
        line.xs,
        np.array(line.ys, float),
        yerr=line.errors,
        color=line.colour,
        marker=_MARKERS[number % len(_MARKERS)],
        linestyle=_DASHES[number % len(_DASHES)] if joined else "none",
        markerfacecolor="none" if number % 2 else None,
        capsize=3,
    )


def _log_ticks(axis: Axis, values: Sequence[float]) -> tuple[float, float]:
    """Ticks in plain numbers. Returns limits that hold the positive values, and two ticks."""
    positive = [value for value in values if value > 0] or [1.0]
    low, high = min(positive), max(positive)
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    axis.set_major_formatter("{x:,.7g}")
    axis.set_minor_locator(NullLocator())
    margin = max(1.4, sqrt(5.1 * low / high))
    return low / margin, high * margin
