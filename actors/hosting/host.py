"""A host: one Ray actor that runs a kernel, in the windows that the clock opens."""

import os
import pickle
import sys
import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import ray

from gridtick.actors.hosting import usercode
from gridtick.actors.hosting.engine import freeze, rare_collections
from gridtick.actors.hosting.hosted import HostedKernel
from gridtick.actors.hosting.transport import Inbox, Keys, Outbox
from gridtick.actors.hosting.watch import ActorLocation, Doing
from gridtick.actors.kernel.loop import Kernel
from gridtick.actors.kernel.records import Records
from gridtick.actors.kernel.windows import Pacing, Windows
from gridtick.models.units import NEVER, US, format_time
from gridtick.protocol.frames import VERSION, Batch, Done, Open


class HostSetup(NamedTuple):
    """All that a host needs to start."""

    number: int
    modules: Sequence[usercode.Module]
    world: bytes
    hosts: dict[int, int]  # of the agents elsewhere that its own send to
    addresses: dict[int, str]  # of those hosts
    clock: str
    tracing: bool
    paces: bool  # it holds each TTI back to the wall clock, in place of the clock


class Served(NamedTuple):
    records: Records
    cpu_s: float
    saved: bytes | None
    saving_s: float
    pacing: Pacing | None


class Host:
    thread = 0  # the one that steps the kernel

    def listen(self, keys: Keys) -> ActorLocation:
        self.keys = keys
        self.inbox = Inbox(ray.util.get_node_ip_address(), keys)
        return ActorLocation(
            self.inbox.address, ray.get_runtime_context().get_node_id(), os.getpid()
        )

    @rare_collections()
    def load(self, share: HostSetup) -> int:
        """Returns the time of its first event."""
        for module in share.modules:
            usercode.install(module)
        self.number = share.number
        self.kernel = HostedKernel(pickle.loads(share.world), share.hosts, share.tracing)
        self.peers = {host: Outbox(address, self.keys) for host, address in share.addresses.items()}
        self.clock = Outbox(share.clock, self.keys)
        self.paced = Windows(self.kernel.now, (), NEVER, realtime=True) if share.paces else None
        self.sent: Counter[int] = Counter()
        self.received: dict[int, int] = {}
        return self.kernel.next_ns

    def doing(self) -> Doing:
        """A sign of life, from another thread."""
        if not self.thread:
            return Doing()
        frame = sys._current_frames().get(self.thread)
        while frame and frame.f_code is not Kernel.run.__code__:
            frame = frame.f_back
        agent = frame and frame.f_locals.get("receiver")
        if agent is None:
            return Doing(awaited=self.inbox.awaited)
        return Doing(f"{self.kernel.agents[agent].name} at {format_time(self.kernel.now)}")

    def serve(self, checkpoint: bool) -> Served:
        """Runs windows until the clock says to pause."""
        began_s = time.process_time()
        self.thread = threading.get_ident()
        with rare_collections():
            while True:
                window = self._await_window()
                self._run(window.end_ns)
                self._report()
                if window.pause:
                    break
        records = self.kernel.hand_over()
        stopped_s = time.monotonic()
        saved = freeze(self.kernel.world()) if checkpoint else None
        saving_s = time.monotonic() - stopped_s
        pacing = self.paced.pacing() if self.paced else None
        return Served(records, time.process_time() - began_s, saved, saving_s, pacing)

    def _run(self, end_ns: int) -> None:
        if self.paced is None:
            self.kernel.run(end_ns)
            return
        self.paced.stops = (end_ns,)
        while self.paced.now < end_ns:
            self.paced.epoch(lambda: self.kernel.next_ns, self.kernel.run)

    def _await_window(self) -> Open:
        window, received = None, self.received
        while window is None or any(received.get(h, 0) < n for h, n in window.awaited.items()):
            frame = self.inbox.receive()
            if isinstance(frame, Open):
                window = frame
            elif isinstance(frame, Batch):
                # One from the window now open may come early. Nothing in it is due before its end.
                received[frame.host] = frame.number
                self.kernel.accept(frame.envelopes)
                transport_ns = max(0, time.time_ns() - frame.wall_ns)
                self.kernel.records.samples["transport"][transport_ns // US * US] += 1
        return window

    def _report(self) -> None:
        earliest = {}
        for host, by_due in self.kernel.outboxes.items():
            if by_due:
                earliest[host] = min(by_due)
                envelopes = [envelope for envelopes in by_due.values() for envelope in envelopes]
                by_due.clear()
                self.sent[host] += 1
                batch = Batch(VERSION, self.number, self.sent[host], time.time_ns(), envelopes)
                self.peers[host].send(batch)
        self.clock.send(Done(VERSION, self.number, self.kernel.next_ns, earliest))

    def finish(self, end_ns: int) -> Records:
        self.kernel.close()
        return self.kernel.finish(end_ns)
