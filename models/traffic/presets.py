"""Traffic of common grid devices. docs/inputs.md gives each one's source and our assumptions."""

from math import exp, expm1
from typing import Annotated

import numpy as np
from pydantic import Field

from gridtick.models.traffic.arrivals import DRAW, Arrivals, Bytes, Periodic, Traffic
from gridtick.models.units import MS, SECOND, Period, Time

_UDP_HEADERS = 14 + 20 + 8  # Ethernet, IPv4 and UDP, as in a capture's frame lengths
#: SYNC, FRAMESIZE, IDCODE, SOC, FRACSEC; STAT; 16-bit FREQ and DFREQ; one digital word; CHK.
_DATA_FRAME = 14 + 2 + 4 + 2 + 2
_PHASOR = 8  # two 32-bit floats


class Synchrophasor(Traffic):
    """IEEE C37.118 data frames. PMUs keep one clock, so all report at the same instants."""

    rate: Annotated[int, Field(ge=1, le=1000)] = 50
    phasors: Annotated[int, Field(ge=1, le=1000)] = 3
    offset: Time = 0

    def draw(self, last_ns: int | None) -> Arrivals:
        after_ns = self.start_ns if last_ns is None else last_ns + 1
        first = max(0, -((self.offset - after_ns) * self.rate // SECOND))
        times = [self.offset + n * SECOND // self.rate for n in range(first, first + DRAW // 4)]
        return times, [_UDP_HEADERS + _DATA_FRAME + _PHASOR * self.phasors] * len(times)

    def packets_per_second(self) -> float:
        return self.rate


class Goose(Traffic):
    """IEC 61850 GOOSE: a frame at each change of state, repeated at gaps that double."""

    bytes: Bytes = 200
    min_time: Period = 4 * MS
    max_time: Period = SECOND
    event_gap: Period = 60 * SECOND

    def __init__(self, rng: np.random.Generator, start_ns: int) -> None:
        super().__init__(rng, start_ns)
        self.gap_ns = self.repeat_ns = self.event_ns = 0

    def draw(self, last_ns: int | None) -> Arrivals:
        if last_ns is None:
            self.gap_ns = self.max_time
            self.repeat_ns = self.start_ns + int(self.rng.integers(self.max_time))
            self.event_ns = self.start_ns + int(self.rng.exponential(self.event_gap))
        times = []
        for _ in range(DRAW // 4):
            times.append(min(self.event_ns, self.repeat_ns))
            if times[-1] == self.event_ns:
                self.event_ns += 1 + int(self.rng.exponential(self.event_gap))
                self.gap_ns = min(self.min_time, self.max_time)
            else:
                self.gap_ns = min(2 * self.gap_ns, self.max_time)
            self.repeat_ns = times[-1] + self.gap_ns
        return times, [self.bytes] * len(times)

    def packets_per_second(self) -> float:
        """A repeat is sent if no newer event has come by its time."""
        frames, age_ns, gap_ns = 0.0, 0, self.min_time
        while gap_ns < self.max_time:
            frames += exp(-age_ns / self.event_gap)
            age_ns, gap_ns = age_ns + gap_ns, 2 * gap_ns
        frames -= exp(-age_ns / self.event_gap) / expm1(-self.max_time / self.event_gap)
        return frames * SECOND / self.event_gap


class Meter(Periodic):
    """A three-phase IAMMETER's upload, by its maker's figures."""

    gap: Period = 60 * SECOND
    bytes: Bytes = 235 + 200  # the readings, and HTTP's overhead
