"""The sending end of an uplink under LTE's timing: one-bit requests and buffer reports."""

from gridtick.actors.radio.uplink import Uplink
from gridtick.models.radio import lte
from gridtick.models.radio.lte import PROCESSING_NS
from gridtick.models.units import TTI_NS
from gridtick.protocol.messages import Grant, Request


class LteUplink(Uplink):
    """Asks only when no grant is to be expected. Queue sizes ride with the data."""

    prepare_ns = PROCESSING_NS
    expecting = False  # it has asked, or reported a backlog, and awaits grants

    def stalled_ns(self) -> int:
        """When a block that has had no verdict must be past all its HARQ attempts."""
        return self.progress_ns + (lte.HARQ_ATTEMPTS + 1) * self.timing.patience_ns

    def next_request_ns(self, now: int) -> int:
        if self.expecting:
            return self.active_ns + self.timing.patience_ns
        if self.queue.tail > self.sent:
            return now
        due_ns = self.birth_ns
        if self.queue.packets and (stalled_ns := self.stalled_ns()) < due_ns:
            return stalled_ns
        return due_ns

    def ask(self, now: int) -> None:
        queue = self.queue
        self.rewind_if_stalled(now)
        if self.expecting and now >= self.active_ns + self.timing.patience_ns:
            self.expecting = False
        if queue.tail > self.sent and not self.expecting:
            self.expecting = True
            self.active_ns = now
            self.stamp_asked(now, now + self.request_link.latency_ns)
            self.request_link.send(Request(now // TTI_NS))

    def use(self, now: int, grant: Grant, stamps: bytes) -> bool:
        queue = self.queue
        if grant.resend_from >= 0:
            start = grant.resend_from
            if start < queue.settled:
                return False
            self.transmit(grant.tti, grant.groups, start, start + grant.block_bytes, stamps)
            return True
        self.rewind_if_stalled(now)
        start = self.sent
        if start == queue.tail:
            return False
        if start == queue.settled:
            self.progress_ns = now
        end = start + grant.block_bytes
        if end > queue.tail:
            end = queue.tail
        left = queue.tail - end
        self.transmit(grant.tti, grant.groups, start, end, stamps, left and lte.buffer_index(left))
        self.expecting = left > 0
        self.active_ns = now
        if left:
            self.stamp_asked(now, now + TTI_NS)
        self.plan(now)
        return True
