"""The frame structure: when each carrier may send, and how long each step takes."""
# Compiled: see docs/compiled.md.

from typing import Final, final

from gridtick.models.units import MS, TTI_NS
from gridtick.protocol.radio import Carrier

LTE_PROCESSING_NS = 3 * MS  # with 1 ms in the air, the 4 ms of TS 36.213 section 8


@final
class TimeGrid:
    """Instants that are `period_ns` apart."""

    def __init__(self, period_ns: int, phase_ns: int) -> None:
        self.period_ns: Final[int] = period_ns
        self.phase_ns: Final[int] = phase_ns

    def next(self, time_ns: int) -> int:
        """The first at or after `time_ns`."""
        return time_ns + (self.phase_ns - time_ns) % self.period_ns

    def before(self, lead_ns: int) -> "TimeGrid":
        return TimeGrid(self.period_ns, self.phase_ns - lead_ns)


@final
class FrameStructure:
    def __init__(
        self,
        slot_ns: int,
        pattern: dict[Carrier, str],
        signal_ns: int,
        processing_ns: int,
        sr_period_ns: int,
        harq: bool,
    ) -> None:
        self.slot_ns: Final[int] = slot_ns
        #: For each carrier, its slots as they repeat: it may send in the one marked "x".
        self.pattern: Final[dict[Carrier, str]] = pattern
        #: What a control message takes over the air, unless [signaling] says otherwise.
        self.signal_ns: Final[int] = signal_ns
        #: On an uplink, at either end: from hearing something to acting on it.
        self.processing_ns: Final[int] = processing_ns
        #: Between a sender's one-bit requests; 0 if it may ask, in full, before each of its slots.
        self.sr_period_ns: Final[int] = sr_period_ns
        #: Whether uplink blocks have a size, and fail whole. Or else the code is rateless.
        self.harq: Final[bool] = harq

    def slots(self, carrier: Carrier) -> TimeGrid:
        """The starts of the slots in which that carrier may send."""
        pattern = self.pattern[carrier]
        return TimeGrid(len(pattern) * self.slot_ns, pattern.index("x") * self.slot_ns)

    def decisions(self, carrier: Carrier) -> TimeGrid:
        """When an uplink is scheduled: just in time for a grant to be used."""
        return self.slots(carrier).before(self.signal_ns + self.processing_ns)

    def occasions(self, carrier: Carrier, user: int) -> TimeGrid:
        """When that user of a cell may send a request."""
        if self.sr_period_ns:
            return TimeGrid(self.sr_period_ns, user * self.slot_ns)
        return self.decisions(carrier).before(self.signal_ns)


def paper_frame() -> FrameStructure:
    """The first paper's: the two tiers take turns, and nothing takes time to process."""
    pattern = {
        Carrier.ACCESS: ".x",
        Carrier.BACKHAUL: "x.",
        Carrier.DOWN_ACCESS: ".x",
        Carrier.DOWN_BACKHAUL: "x.",
    }
    return FrameStructure(TTI_NS, pattern, TTI_NS // 2, 0, 0, harq=False)


def lte_frame(sr_period_ns: int) -> FrameStructure:
    """LTE's uplink, with the first paper's downlink."""
    pattern = paper_frame().pattern | {Carrier.ACCESS: "x", Carrier.BACKHAUL: "x"}
    return FrameStructure(TTI_NS, pattern, TTI_NS, LTE_PROCESSING_NS, sr_period_ns, harq=True)
