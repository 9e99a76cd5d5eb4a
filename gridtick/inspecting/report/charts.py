"""The geometry of line charts. Templates turn it into SVG, and escape all text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import ceil, floor, log10
from typing import NamedTuple

WIDTH, HEIGHT = 540, 280
LEFT, RIGHT, TOP, BOTTOM = 62, WIDTH - 16, 22, HEIGHT - 42
#: Okabe and Ito's colours, which colour-blind readers can tell apart, with a wine for the yellow.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#333333")
_LABEL_LETTERS = 20


class Line(NamedTuple):
    name: str
    colour: str
    xs: Sequence[float]
    ys: Sequence[float | None]


class Mark(NamedTuple):
    """A vertical line or, with `stop`, a shaded stretch."""

    at: float
    label: str
    title: str
    colour: str = "#555555"
    stop: float | None = None


@dataclass
class Chart:
    title: str
    x_label: str
    y_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    paths: list[tuple[str, str, str, str]] = field(default_factory=list)  # name, colour, line, dots
    marks: list[Mark] = field(default_factory=list)  # in pixels


class Axis:
    def __init__(self, low: float, high: float, start: int, stop: int, log: bool = False) -> None:
        self.start, self.stop, self.log = start, stop, log
        if log:
            powers = range(floor(log10(low)), ceil(log10(high)) + 2)
            steps = (1, 2, 5) if high < 1000 * low else (1,)
            ticks = [step * 10.0**power for power in (powers[0] - 1, *powers) for step in steps]
            low = max(tick for tick in ticks if tick < low)
            high = min(tick for tick in ticks if tick > high)
            self.values = [tick for tick in ticks if low <= tick <= high]
        else:
            step = round_up((high - low or abs(high) or 1) / 6)
            first = floor(low / step + 1e-9)
            last = max(first + 1, ceil(high / step - 1e-9))
            self.values = [n * step for n in range(first, last + 1)]
        self.low, self.high = self.values[0], self.values[-1]

    def __call__(self, value: float) -> float:
        value = max(value, self.low)
        if self.log:
            share = log10(value / self.low) / log10(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.stop - self.start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        return [(self(value), f"{value:,.7g}") for value in self.values]


def round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** floor(log10(value))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= value * (1 - 1e-9))


def _outlines(line: Line, x: Axis, y: Axis) -> tuple[str, str]:
    """The line, broken at each gap, and dots for the samples that stand alone."""
    joined: list[str] = []
    alone: list[str] = []
    points = zip(line.xs, line.ys, strict=True)
    for present, run in groupby(points, key=lambda point: point[1] is not None):
        if present:
            places = [f"{x(across)} {y(up or 0)}" for across, up in run]
            (joined if len(places) > 1 else alone).append("M" + "L".join(places) + "h0")
    return "".join(joined), "".join(alone)


def chart(
    title: str,
    x_label: str,
    y_label: str,
    lines: Sequence[Line],
    marks: Sequence[Mark] = (),
    log_x: bool = False,
) -> Chart | None:
    """None if there is nothing to draw."""
    lines = [line for line in lines if any(up is not None for up in line.ys)]
    if not lines:
        return None
    xs = [across for line in lines for across in line.xs] + [mark.at for mark in marks]
    ys = [up for line in lines for up in line.ys if up is not None]
    positive = [across for across in xs if across > 0] or [1.0]
    x = Axis(min(positive) if log_x else 0, max(positive), LEFT, RIGHT, log_x)
    y = Axis(min(0, *ys), max(0, *ys), BOTTOM, TOP)
    made = Chart(title, x_label, y_label, x.ticks(), y.ticks())
    made.paths = [(line.name, line.colour, *_outlines(line, x, y)) for line in lines]
    # One line a pixel, and labels only where they have room: a script may have 10,000 events.
    seen: set[tuple[float, float | None, str]] = set()
    free = {True: 0.0, False: 0.0}
    for mark in sorted(marks, key=lambda mark: mark.at):
        at, stop = x(mark.at), None if mark.stop is None else x(mark.stop)
        if (key := (round(at), stop, mark.colour)) not in seen:
            seen.add(key)
            label = mark.label[:_LABEL_LETTERS] if at >= free[stop is None] else ""
            if label:
                free[stop is None] = at + 6 * len(label) + 4
            made.marks.append(mark._replace(at=at, stop=stop, label=label))
    return made
