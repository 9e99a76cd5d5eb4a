"""The receiving end of a downlink under LTE and NR."""
# Compiled: see docs/compiled.md.

from random import Random
from typing import Any, cast

from gridtick.actors import metrics
from gridtick.actors.kernel.context import Link
from gridtick.actors.radio.cellular.harq import SoftBuffer, log_attempt
from gridtick.actors.radio.cellular.rlc import RlcReceiver
from gridtick.actors.radio.downlink import DownlinkReceiver
from gridtick.actors.radio.stamping import ArrivalStamper
from gridtick.models.radio.frame import FrameStructure
from gridtick.models.radio.settings import MacSettings
from gridtick.models.random import scalar_stream
from gridtick.protocol.packets import Packet
from gridtick.protocol.radio import NOT_DECODED, DownlinkBlock, DownlinkFeedback, Header

_PAYLOAD = metrics.air_bits("downlink_block")


class HarqDownlinkReceiver(DownlinkReceiver):
    """It decodes a block, and answers in the uplink's next slot."""

    def __init__(
        self,
        feedback: Link,
        csi: Link,
        snr_db: float,
        stamper: ArrivalStamper,
        frame: FrameStructure,
        mac: MacSettings,
        idle: bool,
    ) -> None:
        super().__init__(feedback, csi, snr_db, stamper)
        self.frame = frame
        self.mac = mac
        self.starts_idle = idle
        self.rlc = RlcReceiver(feedback.context, stamper)
        self.soft: dict[int, SoftBuffer] = {}  # by block's number, oldest first
        self.report_ns = 0
        self._rng: Random | None = None

    def start(self) -> None:
        if not self.starts_idle:
            super().start()

    def on_block(self, now: int, block: DownlinkBlock) -> list[Packet]:
        self.context.set_timer(now + self.frame.device_decode_ns, "decode_downlink", block)
        return []

    def on_decode_time(self, now: int, block: DownlinkBlock) -> list[Packet]:
        context, header = self.context, cast(Header, block.header)
        arrived: list[Packet] = []
        if context.down:
            return arrived
        if self._rng is None:
            self._rng = scalar_stream(context.seed, context.name, "downlink errors")
        soft: SoftBuffer = self.soft.pop(header.number, SoftBuffer(block.tti))
        decoded = soft.decodes(block, block.sinr_db - header.needed_db, self._rng.random())
        if context.logging:
            sinr_db = block.sinr_db
            log_attempt(context, block, block.tti, soft.copies, sinr_db, header.needed_db, decoded)
        if decoded or header.final:
            self.rlc.take(now, header, block.packets, soft.first_tti, block.tti, decoded, arrived)
            context.count(_PAYLOAD, 8 * block.end * decoded)
        else:
            self.soft[header.number] = soft
            if len(self.soft) > self.mac.harq_processes:  # its last copy was never heard
                del self.soft[next(iter(self.soft))]
        self._answer(now, block, header.number if decoded else NOT_DECODED, arrived)
        return arrived

    def _answer(self, now: int, block: DownlinkBlock, verdict: int, done: list[Packet]) -> None:
        report = None
        if now >= self.report_ns:
            self.report_ns = now + self.mac.csi_period_ns
            report = self._report(block, done)
        answer, due_ns = (
            (DownlinkFeedback(block.tti, verdict, None), report),
            self.frame.up.next(now),
        )
        if due_ns == now:
            self.on_feedback_time(answer)
        else:
            self.context.set_timer(due_ns, "feedback", answer)

    def on_feedback_time(self, data: Any) -> None:
        feedback, report = data
        self.feedback.send(feedback)
        if report is not None:
            self.csi.send(report)
