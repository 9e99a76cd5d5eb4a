"""Reads one sender's packets from a pcap, pcapng or CSV file."""

import hashlib
import io
import ipaddress
import re
import struct
from array import array
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gridtick.models.random import Ints
from gridtick.models.traffic.arrivals import LARGEST_PACKET
from gridtick.models.units import LONGEST_NS, US
from gridtick.scenarios.inputs import packet_lists
from gridtick.scenarios.inputs.sheets import file_status

LARGEST_FILE = 16 << 30
_IPV4, _IPV6 = b"\x08\x00", b"\x86\xdd"
_VLAN = (b"\x81\x00", b"\x88\xa8")
_LISTED = 10
_TABLES = (".csv", ".tsv", ".txt")

#: Link type (tcpdump.org/linktypes.html): header bytes, and where in the header the EtherType
#: and the sender's MAC address are, if it has them.
_LINKS: dict[int, tuple[int, int | None, int | None]] = {
    0: (4, None, None),  # BSD loopback
    1: (14, 12, 6),  # Ethernet
    101: (0, None, None),  # raw IP
    108: (4, None, None),  # OpenBSD loopback
    113: (16, 14, 6),  # Linux cooked
    228: (0, None, None),  # IPv4
    229: (0, None, None),  # IPv6
    276: (20, 0, 12),  # Linux cooked, version 2
}

Sender = tuple[bytes, bytes]  # its MAC and IP addresses; either may be empty


class Recording(NamedTuple):
    times_ns: Ints  # from the file's first frame, ascending
    sizes: Ints


class _WholeReads(io.BufferedReader):
    """dpkt takes half a frame for a whole one, and would hide that the file has lost its end."""

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if size and 0 < len(data) < size:
            raise ValueError
        return data


@dataclass(frozen=True)
class _File:
    """Known by its content, since each point of a sweep is given a copy of its own."""

    digest: bytes
    is_table: bool
    path: str = field(compare=False)


def read(path: str, source: str | None) -> Recording:
    """Raises ValueError. A file is read once, however many devices replay it."""
    is_table = path.lower().endswith(_TABLES)
    try:
        status = file_status(path, packet_lists.FORM.largest_bytes if is_table else LARGEST_FILE)
        digest = _digest(path, status.st_size, status.st_mtime_ns)
        return _select(_File(digest, is_table, path), source)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None


@lru_cache(maxsize=1024)
def _digest(path: str, size: int, modified_ns: int) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@lru_cache(maxsize=256)
def _select(file: _File, source: str | None) -> Recording:
    senders = _senders(file)
    counts = Counter[str]()
    for (address, mac), recording in senders.items():
        counts[address or mac] += len(recording.sizes)
    if source is None:
        chosen = list(senders.values()) if len(set(map(_canonical, counts))) == 1 else []
    else:
        wanted = _canonical(source)
        chosen = [senders[pair] for pair in senders if wanted and wanted in map(_canonical, pair)]
    if not chosen and set(counts) == {""}:
        raise ValueError(f"{file.path} names no senders; leave `source` out")
    if not chosen:
        listed = ", ".join(
            f"{name or 'no address'} ({count} packets)"
            for name, count in counts.most_common(_LISTED)
        )
        more = f" and {len(counts) - _LISTED:,} more" * (len(counts) > _LISTED)
        problem = "has several senders" if source is None else f"has no sender {source!r}"
        raise ValueError(f"{file.path} {problem}; set `source` to one of {listed}{more}")
    times_ns = np.concatenate([each.times_ns for each in chosen])
    order = times_ns.argsort(kind="stable")
    return Recording(times_ns[order], np.concatenate([each.sizes for each in chosen])[order])


def _canonical(address: str) -> str:
    address = address.strip().casefold()
    with suppress(ValueError):
        return str(ipaddress.ip_address(address))
    digits = re.sub("[-:.]", "", address)
    return digits if re.fullmatch("[0-9a-f]{12}", digits) else address


@lru_cache(maxsize=16)
def _senders(file: _File) -> dict[tuple[str, str], Recording]:
    """By each sender's address and MAC address; either may be empty."""
    if file.is_table:
        return {sender: Recording(*own) for sender, own in packet_lists.read(file.path).items()}
    return {
        (str(ipaddress.ip_address(ip)) if ip else "", mac.hex(":")): own
        for (mac, ip), own in _frames(file.path).items()
    }


def _frames(path: str) -> dict[Sender, Recording]:
    import dpkt

    found: dict[Sender, tuple[array[float], array[int]]] = defaultdict(
        lambda: (array("d"), array("q"))
    )
    with _WholeReads(io.FileIO(path)) as file:
        try:
            reader = dpkt.pcap.UniversalReader(file)
        except (ValueError, dpkt.Error, struct.error):
            raise ValueError(
                f"{path} is not a pcap or pcapng capture; unpack it if it is compressed, "
                "or name it .csv if it is a table"
            ) from None
        if reader.datalink() not in _LINKS:
            raise ValueError(
                f"{path} has link type {reader.datalink()}; gridtick reads Ethernet, raw IP, "
                "loopback and Linux cooked captures"
            )
        link = _LINKS[reader.datalink()]
        if isinstance(reader, dpkt.pcapng.Reader) and _interfaces_differ(file, reader.idb):
            raise ValueError(
                f"{path} has interfaces that differ in link type or clock; "
                "export one interface's packets to a file of their own"
            )
        try:
            for time_s, frame in reader:
                if not frame:  # the file ends with this frame's header
                    raise ValueError
                sender, size = _inspect(frame, *link)
                times_s, sizes = found[sender]
                times_s.append(time_s)
                sizes.append(size)
        except (ValueError, dpkt.Error, struct.error):
            frames = sum(len(sizes) for _, sizes in found.values())
            raise ValueError(f"{path} is cut short or damaged after frame {frames}") from None
    if not found:
        raise ValueError(f"{path} holds no packets")
    first_s = min(min(times_s) for times_s, _ in found.values())
    if (max(max(times_s) for times_s, _ in found.values()) - first_s) * 1e9 > LONGEST_NS:
        raise ValueError(f"{path} spans more than the limit of 365 days")
    # dpkt's times are floats of seconds since 1970, which are good to a microsecond.
    return {
        sender: Recording(
            np.rint((np.array(times_s) - first_s) * 1e6).astype(np.int64) * US,
            np.array(sizes).clip(1, LARGEST_PACKET),
        )
        for sender, (times_s, sizes) in found.items()
    }


def _interfaces_differ(file: io.BufferedReader, first: Any) -> bool:
    """dpkt reads every frame as the first interface's. This looks at those declared next to it."""
    import dpkt

    def reading(block: Any) -> tuple[int, dict[int, bytes]]:
        clock = {9: b"\x06", 14: bytes(8)}  # if_tsresol and if_tsoffset, with their defaults
        return block.linktype, clock | {o.code: o.data for o in block.opts if o.code in clock}

    start, found = file.tell(), []
    with suppress(ValueError, dpkt.Error, struct.error):  # reading the frames reports damage
        while True:
            head = file.read(8)
            kind, length = struct.unpack(first.__hdr_fmt__[0] + "II", head)
            if kind != first.type:
                break
            found.append(reading(type(first)(head + file.read(length - 8))))
    file.seek(start)
    return any(each != reading(first) for each in found)


def _inspect(
    frame: bytes, start: int, type_at: int | None, mac_at: int | None
) -> tuple[Sender, int]:
    """Reads the few bytes needed: dpkt's dissectors would take ten times as long.

    dpkt does not give a frame's length on the wire, so IP's own length covers a short snapshot.
    """
    mac = b"" if mac_at is None else frame[mac_at : mac_at + 6]
    if type_at is None:
        kind = _IPV6 if frame[start : start + 1] >= b"\x60" else _IPV4
    else:
        kind = frame[type_at : type_at + 2]
        while kind in _VLAN:
            kind = frame[start + 2 : start + 4]
            start += 4
    if kind == _IPV4 and len(frame) >= start + 20:
        length = int.from_bytes(frame[start + 2 : start + 4])
        return (mac, frame[start + 12 : start + 16]), max(len(frame), start + length)
    if kind == _IPV6 and len(frame) >= start + 40:
        length = 40 + int.from_bytes(frame[start + 4 : start + 6])
        return (mac, frame[start + 8 : start + 24]), max(len(frame), start + length)
    return (mac, b""), len(frame)
