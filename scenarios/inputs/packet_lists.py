"""Reads packets from a CSV file: Wireshark's export, or plain times and sizes."""

import re
from collections import defaultdict
from datetime import UTC, datetime

import numpy as np

from gridtick.models.random import Floats, Ints
from gridtick.models.traffic.arrivals import LARGEST_PACKET
from gridtick.models.units import LONGEST_NS, SECOND, US, parse_time
from gridtick.scenarios.inputs.sheets import Form, Sheet

_UNITS = ("s", "sec", "ms", "msec", "us", "μs", "ns", "min", "h")
_WORDS = {"seconds": "s", "milliseconds": "ms", "microseconds": "us"}
_TIMES = {
    f"{name}_{word}".rstrip("_"): unit
    for name in ("time", "timestamp", "t")
    for word, unit in ({unit: unit for unit in _UNITS} | _WORDS | {"": "s"}).items()
} | dict.fromkeys(("frame_time_relative", "frame_time_epoch", "seconds"), "s")
FORM = Form(
    {
        "time": list(_TIMES),
        "bytes": ("bytes", "length", "size", "size_bytes", "length_bytes", "len", "frame_len"),
        "source": (
            *("source", "sender", "src", "device"),
            *("source_ip", "source_address", "src_ip", "ip_src"),
        ),
        "mac": ("source_mac", "src_mac", "eth_src"),
        "number": ("no", "frame_number"),
    },
    [{"time", "bytes"}],
    ("time", "bytes"),
    "`time` (in seconds; or time_ms, time_us) and `bytes` (or Length)",
    largest_bytes=2 << 30,
    most_lines=10_000_000,
)
_SENDERS = {"source", "sender", "src", "device", "node", "host", "meter", "from"}
_WITH_UNIT = re.compile(rf"(.*\d)\s*({'|'.join(_UNITS)})", re.IGNORECASE)
_CLOCK = re.compile(r"(\d{1,2}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
_HALF_DAY_S = 43_200
_LATEST_S = 1e11  # since 1970, the year 5138; in milliseconds, 1973


def read(path: str) -> dict[tuple[str, str], tuple[Ints, Ints]]:
    """By source and MAC address: times, from the file's earliest, and sizes. Raises ValueError."""
    sheet = Sheet(path, FORM)
    _check_unread(sheet)
    times_s, sizes = _seconds(sheet), np.array(sheet.numbers("bytes", "b|bytes?", whole=True))
    for row in np.flatnonzero((sizes < 1) | (sizes > LARGEST_PACKET) | (sizes % 1 != 0)):
        raise sheet.bad("bytes", int(row), f"should be a whole number, 1 to {LARGEST_PACKET:,}")
    if np.ptp(times_s) > LONGEST_NS / SECOND:
        furthest = int(np.abs(times_s - np.median(times_s)).argmax())
        raise sheet.bad("time", furthest, "makes the file span more than the limit of 365 days")
    # Packets of one instant need an order that does not depend on the rows'.
    order = sizes.argsort(kind="stable")
    if "number" in sheet.cells:
        order = np.array(sheet.numbers("number", whole=True)).argsort(kind="stable")
        _check_not_gaps(sheet, times_s, order)
    times_ns = np.rint((times_s - times_s.min()) * 1e6).astype(np.int64) * US
    sources, macs = (sheet.cells.get(column) or [""] * len(sizes) for column in ("source", "mac"))
    rows = defaultdict(list)
    for row in order.tolist():
        rows[sources[row], macs[row]].append(row)
    return {sender: (times_ns[own], sizes[own].astype(np.int64)) for sender, own in rows.items()}


def _check_unread(sheet: Sheet) -> None:
    """Leaving these out would change what the other columns mean."""
    for name in sheet.unread:
        words = set(name.split("_"))
        if words & {"unit", "units"}:
            raise ValueError(
                f"{sheet.path}: the column {name!r} is not read; remove it, and put the unit in "
                "the time's heading, such as time_ms"
            )
        if words & _SENDERS and "port" not in words and not {"source", "mac"} & {*sheet.cells}:
            raise ValueError(
                f"{sheet.path}: head the column {name!r} `source` if it names the senders, or "
                "else remove it"
            )


def _seconds(sheet: Sheet) -> Floats:
    cells = sheet.cells["time"]
    if _CLOCK.fullmatch(cells[0]):
        return _times_of_day(sheet)
    if ":" in cells[0]:
        return np.array([_date_s(sheet, row) for row in range(len(cells))])
    scales = {unit: parse_time(f"1 {unit}") / SECOND for unit in _UNITS}
    scale, times_s = scales[_TIMES[sheet.headings["time"]]], []
    for row, text in enumerate(cells):
        if text[-1:].isalpha() and (match := _WITH_UNIT.fullmatch(text)):
            times_s.append(sheet.number("time", row, match[1]) * scales[match[2].casefold()])
        else:
            times_s.append(sheet.number("time", row, text) * scale)
    if min(times_s) > _LATEST_S:
        raise sheet.bad("time", 0, "is too large for seconds; head the column time_ms or time_us")
    if sheet.headings["time"] in ("time", "timestamp", "t"):
        bare = [not text[-1].isalpha() for text in cells]
        for row in range(len(cells)) if not all(bare) else ():
            if bare[row] and times_s[row]:
                raise sheet.bad("time", row, "has no unit, though other rows have; add one")
    return np.array(times_s)


def _date_s(sheet: Sheet, row: int) -> float:
    try:
        moment = datetime.fromisoformat(sheet.cells["time"][row])
    except ValueError:
        raise sheet.bad("time", row, "should be seconds, or like 2024-01-31 12:00:00.25") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _times_of_day(sheet: Sheet) -> Floats:
    found = []
    for row, text in enumerate(sheet.cells["time"]):
        if not (clock := _CLOCK.fullmatch(text)):
            raise sheet.bad("time", row, "should be a time of day, as the first row's is")
        found.append(3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3].replace(",", ".")))
    times_s = np.array(found)
    if np.diff(np.sort(times_s)).max(initial=0) > _HALF_DAY_S:
        raise sheet.bad("time", int(times_s.argmin()), "may be past midnight; add the dates")
    return times_s


def _check_not_gaps(sheet: Sheet, times_s: Floats, order: Ints) -> None:
    """Wireshark exports the column as it is shown, which can be the time since the last packet.

    Then about every other step goes back; in a real capture, few do.
    """
    back = np.flatnonzero(np.diff(times_s[order]) < 0)
    if len(back) > max(3, len(order) // 4):
        raise sheet.bad(
            "time",
            int(order[back[0] + 1]),
            f"is before the previous packet's, as {len(back):,} are; if these are gaps, choose "
            "View > Time Display Format > Seconds Since First Captured Packet, and export again",
        )
