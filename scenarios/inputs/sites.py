"""Reads a user's list of eNBs, small cells and devices."""

import re
from collections import Counter
from math import dist, fsum
from typing import NamedTuple

import numpy as np

from gridtick.models import random
from gridtick.models.errors import InputError
from gridtick.models.radio.channel import Stations
from gridtick.models.radio.positions import Point
from gridtick.protocol.messages import Carrier
from gridtick.scenarios.build import air
from gridtick.scenarios.build.layout import Place, check_names, generated_keys
from gridtick.scenarios.inputs.sheets import LATITUDES, LONGITUDES, Form, Sheet
from gridtick.scenarios.schema.checking import suggest, tidy
from gridtick.scenarios.schema.tables import MOST_DEVICES, MOST_DEVICES_PER_SITE, Radio

MOST_ENBS = 5_000
MOST_CELLS_PER_SITE = 500
CANDIDATES = 64  # the nearest base stations, of which a radio with no parent joins the strongest
FORM = Form(
    {
        "name": ("name", "id"),
        "kind": ("kind", "type", "group"),
        "parent": ("parent", "parent_name", "parent_id"),
        "x": ("x_m", "x"),
        "y": ("y_m", "y"),
        "latitude": LATITUDES,
        "longitude": LONGITUDES,
    },
    [{"name", "kind", "x", "y"}, {"name", "kind", "latitude", "longitude"}],
    ("x", "y", "latitude", "longitude"),
    "name, kind, and either x_m and y_m or latitude and longitude",
    largest_bytes=256 << 20,
    most_lines=1_100_000,  # a spreadsheet's every row
)
_EARTH_M = 6_371_000.0
_FARTHEST_M = 2e6  # from the middle, where the flat map stretches distances by 1.7%
_FAR_LINK_M = 1e5
_TAKEN = re.compile(r"mind|centre|(switch|controller|medium)-\d+")
_GENERATED = re.compile(r"(enb|sbs|device)-\d+")
_GUARD = re.compile(r"^'(?=[=+\-@])")  # what a run's layout.csv puts before a formula
_LISTED = 5


class _Row(NamedTuple):
    number: int
    place: Place
    parent: str


def read(radio: Radio, path: str, seed: int) -> tuple[list[Place], list[str]]:
    """The eNBs, and notes for the user."""
    check_names(radio)
    try:
        sites = _Sites(radio, Sheet(path, FORM), seed)
    except ValueError as error:
        raise InputError(f"radio.layout: {error}") from None
    return sites.enbs, sites.notes()


def _natural(row: _Row) -> tuple[str, str]:
    """Puts sbs-2 before sbs-10, which is also the order of a generated layout."""
    name = row.place.name.casefold()
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


class _Sites:
    def __init__(self, radio: Radio, sheet: Sheet, seed: int) -> None:
        self.radio, self.sheet, self.seed = radio, sheet, seed
        if len(sheet.lines) > MOST_DEVICES + MOST_ENBS:
            raise ValueError(f"{sheet.path} is past the limit of {MOST_DEVICES:,} radios")
        self.named: dict[str, _Row] = {}
        self._read_rows()
        # Streams are keyed by name alone, so that one row does not disturb the others. A name
        # that the scenario would generate keeps that key, so that a run's layout.csv repeats it.
        if any(map(_GENERATED.fullmatch, self.named)):
            keys = generated_keys(radio, seed)
            for name in keys.keys() & self.named:
                self.named[name].place.key = keys[name]
        rows = sorted(self.named.values(), key=_natural)
        enbs = [row for row in rows if row.place.kind == "enb"]
        cells = [row for row in rows if row.place.kind == "sbs"]
        devices = [row for row in rows if row.place.kind in radio.devices]
        for tier, what in ((enbs, "kind enb"), (cells, "kind sbs"), (devices, "a device group")):
            if not tier:
                raise ValueError(
                    f"{sheet.path} has no row of {what}; "
                    "devices send to a small cell (sbs), and small cells to an enb"
                )
        if len(enbs) > MOST_ENBS:
            raise ValueError(f"{sheet.path} is past the limit of {MOST_ENBS:,} eNBs")
        for row in enbs:
            if row.parent:
                raise sheet.bad("parent", row.number, "should be empty: an enb has no parent")
        self.enbs = [row.place for row in enbs]
        self._attach(cells, self.enbs, Carrier.BACKHAUL)
        self._attach(devices, [row.place for row in cells], Carrier.ACCESS)
        for row in enbs:
            own = row.place.children
            count = sum(len(cell.children) for cell in own)
            if len(own) > MOST_CELLS_PER_SITE or count > MOST_DEVICES_PER_SITE:
                raise sheet.bad(
                    "name",
                    row.number,
                    f"has {len(own):,} small cells and {count:,} devices, past the limit of "
                    f"{MOST_CELLS_PER_SITE} and {MOST_DEVICES_PER_SITE:,} for a site",
                )

    def _read_rows(self) -> None:
        sheet, exact = self.sheet, ["enb", "sbs", *self.radio.devices]
        kinds = {kind.casefold(): kind for kind in exact} | {kind: kind for kind in exact}
        parents = sheet.cells.get("parent") or [""] * len(sheet.lines)
        columns = sheet.cells["name"], sheet.cells["kind"], parents, _points(sheet)
        for number, (name, given, parent, xy_m) in enumerate(zip(*columns, strict=True)):
            name, parent = tidy(_GUARD.sub("", name)), tidy(_GUARD.sub("", parent))
            folded = name.casefold()
            if not 0 < len(name) <= 80 or not name.isprintable():
                raise sheet.bad("name", number, "should have 1 to 80 printable characters")
            if _TAKEN.fullmatch(name):
                raise sheet.bad("name", number, "is kept for another agent; choose another")
            if folded in self.named:
                first = sheet.lines[self.named[folded].number]
                raise sheet.bad("name", number, f"is on line {first} too; rename or remove one")
            bare = _GUARD.sub("", given)
            kind = kinds.get(given) or kinds.get(bare) or kinds.get(bare.casefold())
            if kind is None:
                hint = suggest(given, exact)
                raise sheet.bad("kind", number, f"is not enb, sbs or in [radio.devices]{hint}")
            self.named[folded] = _Row(number, Place(name, kind, repr(folded), xy_m), parent)

    def _attach(self, rows: list[_Row], above: list[Place], carrier: Carrier) -> None:
        orphans = [row.place for row in rows if not row.parent]
        strongest = iter(self._strongest(orphans, above, carrier) if orphans else ())
        for row in rows:
            parent = self._parent(row, above) if row.parent else next(strongest)
            parent.children.append(row.place)

    def _parent(self, row: _Row, above: list[Place]) -> Place:
        found, kind = self.named.get(row.parent.casefold()), above[0].kind
        if found and found.place.kind == kind:
            return found.place
        if found:
            why = f"is of kind {found.place.kind}; name an {kind}, or leave it empty"
        else:
            why = f"is no row's name{suggest(row.parent, (place.name for place in above))}"
        raise self.sheet.bad("parent", row.number, why)

    def _strongest(self, orphans: list[Place], above: list[Place], carrier: Carrier) -> list[Place]:
        from scipy.spatial import KDTree

        senders, stations = self._stations(orphans), self._stations(above)
        budget, tree = air.budget(self.radio, carrier), KDTree(stations.xy_m)
        ranks = list(range(1, min(CANDIDATES, len(above)) + 1))
        best = np.empty(len(orphans), np.int64)
        # Neighbours go together, so that a batch has few candidates in all.
        order = np.argsort(tree.query(senders.xy_m)[1])
        for batch in np.array_split(order, len(order) // 64 + 1):
            near = np.asarray(tree.query(senders.xy_m[batch], ranks)[1], np.int64)
            pool = np.unique(near)
            snr_db = budget.snr_db(senders[batch], stations[pool])
            own = np.take_along_axis(snr_db, pool.searchsorted(near), axis=1)
            best[batch] = near[np.arange(len(batch)), own.argmax(axis=1)]
        return [above[number] for number in best]

    def _stations(self, places: list[Place]) -> Stations:
        return Stations(
            np.arange(len(places)),
            np.array([place.xy_m for place in places]),
            np.array([random.key(self.seed, place.key) for place in places], np.uint64),
        )

    def notes(self) -> list[str]:
        cells = [cell for enb in self.enbs for cell in enb.children]
        kinds = Counter(row.place.kind for row in self.named.values())
        over_the_air = cells + self.enbs * (self.radio.backhaul == "radio")
        findings = {
            "no `parent` column, and these were not read": (
                [] if "parent" in self.sheet.cells else self.sheet.unread
            ),
            "no device of these groups": [name for name in self.radio.devices if name not in kinds],
            "its own numbers, in place of `per_cell` or `count`, for these groups": [
                name
                for name, group in self.radio.devices.items()
                if name in kinds
                and (group.count or len(cells) * (group.per_cell or 0)) not in (0, kinds[name])
            ],
            "no small cell at these eNBs": [enb.name for enb in self.enbs if not enb.children],
            "no device in these small cells": [cell.name for cell in cells if not cell.children],
            f"these radios over {_FAR_LINK_M / 1000:g} km from their parents": [
                child.name
                for parent in over_the_air
                for child in parent.children
                if dist(parent.xy_m, child.xy_m) > _FAR_LINK_M
            ],
        }
        return [
            f"The layout has {what}: {', '.join(names[:_LISTED])}"
            + (f" and {len(names) - _LISTED:,} more." if names[_LISTED:] else ".")
            for what, names in findings.items()
            if names
        ]


def _within(sheet: Sheet, column: str, unit: str, limit: float) -> list[float]:
    values = sheet.numbers(column, unit)
    for row, value in enumerate(values):
        if abs(value) > limit:
            raise sheet.bad(column, row, f"should be from -{limit:,} to {limit:,}")
    return values


def _points(sheet: Sheet) -> list[Point]:
    in_metres, in_degrees = ({*pair} <= {*sheet.cells} for pair in ("xy", FORM.numeric[2:]))
    if in_degrees and not (in_metres and sheet.headings["x"] == "x_m"):
        return _projected(sheet)
    xs, ys = (_within(sheet, column, "m", 100_000_000) for column in "xy")
    if sheet.headings["x"] == "x" and max(map(abs, xs + ys)) <= 180:
        raise ValueError(
            f"{sheet.path}: x and y are all within ±180; head them longitude and latitude if "
            "they are degrees, or x_m and y_m if they are metres"
        )
    return list(zip(xs, ys, strict=True))


def _projected(sheet: Sheet) -> list[Point]:
    """Metres east and north of the middle, by the azimuthal equidistant projection of a sphere."""
    lat = np.radians(_within(sheet, "latitude", "°", 90))
    lon = np.radians(_within(sheet, "longitude", "°", 360))
    axes = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
    x, y, z = map(fsum, axes)  # exact, so the same in any order of rows
    lat0, turn = np.arctan2(z, np.hypot(x, y)), lon - np.arctan2(y, x)
    east = np.cos(lat) * np.sin(turn)
    north = np.cos(lat0) * np.sin(lat) - np.sin(lat0) * np.cos(lat) * np.cos(turn)
    up = np.sin(lat0) * np.sin(lat) + np.cos(lat0) * np.cos(lat) * np.cos(turn)
    away_m, bearing = _EARTH_M * np.arctan2(np.hypot(east, north), up), np.arctan2(east, north)
    if away_m[row := int(away_m.argmax())] > _FARTHEST_M:
        where = ", ".join(sheet.cells[column][row] for column in ("latitude", "longitude"))
        raise sheet.error(
            row,
            f"{where} is {away_m[row] / 1000:,.0f} km from the middle of the layout, past the "
            f"limit of {_FARTHEST_M / 1000:,.0f}; check its signs, and that latitude comes first",
        )
    xs, ys = ((away_m * part(bearing)).round(3).tolist() for part in (np.sin, np.cos))
    return list(zip(xs, ys, strict=True))
