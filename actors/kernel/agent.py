"""An agent, and the links that it sends on."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gridtick.actors.kernel.records import LogLine, Outcome
from gridtick.models.errors import CausalityError
from gridtick.models.random import scalar_stream
from gridtick.models.units import format_time
from gridtick.protocol.codec import Envelope, encode
from gridtick.protocol.messages import Message

if TYPE_CHECKING:
    from random import Random

    from gridtick.actors.kernel.loop import Kernel


class Counter:
    """An agent's count of the messages that it has sent, which all its links share."""

    __slots__ = ("sent",)

    def __init__(self) -> None:
        self.sent = 0


class Agent:
    """A state machine with no I/O. It is told the time, and it sends messages and sets timers.

    `handlers` maps a message type to a method of (now, sender, message), and a timer's tag to a
    method of (now, data). All state is in attributes, which must survive pickling.
    """

    def __init__(self, id: int, name: str, seed: int) -> None:
        self.kernel: Kernel  # set by whichever kernel takes it up
        self.id = id
        self.name = name
        self.seed = seed
        self.counter = Counter()
        self.down = False
        self.links: list[Link] = []
        self.handlers: dict[type[Message] | str, Callable[..., None]] = {
            "start": self.start,
            "fail": self._fail,
            "restore": self._restore,
            "change_link": self._change_link,
            "note": self._note,
        }

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "kernel"}

    def start(self, now: int, data: None) -> None:
        """Runs at time 0."""

    def crash(self, now: int) -> None:
        """Loses whatever a failure loses. A failed agent is deaf and mute; its timers go on."""

    def links_changed(self) -> None:
        """The script has changed one of its own links."""

    def hand_over(self) -> None:
        """Writes to the records what it has gathered on its own."""

    def finish(self, now: int) -> None:
        """Records what it still holds as in flight, when the run ends."""

    def connect(self, receiver: int, kind: str, latency_ns: int) -> "Link":
        """Declares a link. The placement must know them all, so this comes before the run."""
        link = Link(self, receiver, kind, latency_ns)
        self.links.append(link)
        return link

    def set_timer(self, due_ns: int, tag: str, data: object = None) -> None:
        kernel = self.kernel
        if due_ns < kernel.now:
            raise CausalityError(f"timer {tag!r} was set for the past, {format_time(due_ns)}")
        kernel.timers[due_ns].append((self.id, tag, data, kernel.cause))

    def log(self, event: str, **fields: object) -> None:
        self.kernel.records.log.append(LogLine(self.kernel.now, self.id, event, fields))

    def _fail(self, now: int, data: None) -> None:
        if not self.down:
            self._set_down(True)
            self.crash(now)

    def _restore(self, now: int, data: None) -> None:
        self._set_down(False)

    def _set_down(self, down: bool) -> None:
        self.down = down
        (self.kernel.failed.add if down else self.kernel.failed.discard)(self.id)
        for link in self.links:
            link.change()

    def _change_link(self, now: int, data: tuple[int, dict[str, Any]]) -> None:
        self.links[data[0]].change(**data[1])
        self.links_changed()

    def _note(self, now: int, fields: dict[str, Any]) -> None:
        self.log("scripted", **fields)


class Link:
    """One direction between two agents, for one kind of message.

    `send` is the hottest path there is. It reads nothing from the agent, because CPython's
    attribute caches fail at a line that sees many classes.
    """

    __slots__ = (
        "agent",
        "air_bits",
        "counter",
        "cut",
        "jitter_ns",
        "kernel",
        "kind",
        "latency_ns",
        "least_ns",
        "loss",
        "queue",
        "receiver",
        "rng",
        "sender",
        "sizes",
    )
    kernel: "Kernel"
    queue: dict[int, list[Envelope]]
    sizes: dict[type[Message], list[int]] | None  # None while it can lose or jitter

    def __init__(self, agent: Agent, receiver: int, kind: str, latency_ns: int) -> None:
        self.agent = agent
        self.sender = agent.id
        self.counter = agent.counter
        self.receiver = receiver
        self.kind = kind
        self.latency_ns = max(1, latency_ns)
        self.least_ns = self.latency_ns  # over the whole script; the clock's windows rest on it
        self.jitter_ns = 0
        self.loss = 0.0
        self.cut = False
        self.air_bits: int | None = None  # None: the message type's own
        self.rng: Random | None = None

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        own = (name for name in self.__slots__ if name not in ("kernel", "queue", "sizes"))
        return None, {name: getattr(self, name) for name in own}

    @property
    def mean_ns(self) -> int:
        return self.latency_ns + (self.jitter_ns + 1) // 2

    def change(self, **settings: Any) -> None:
        for name, value in settings.items():
            setattr(self, name, value)
        if self.latency_ns < self.least_ns:
            raise CausalityError(
                f"the {self.kind} link's latency of {format_time(self.latency_ns)} is below "
                f"the {format_time(self.least_ns)} that it declared"
            )
        impaired = self.agent.down or self.cut or self.loss or self.jitter_ns
        self.sizes = None if impaired else self.kernel.tally(self.latency_ns, self.air_bits)

    def send(self, message: Message) -> None:
        sizes = self.sizes
        if sizes is None:
            return self._send_impaired(message)
        kernel, counter = self.kernel, self.counter
        body = encode(message)
        sizes[type(message)].append(len(body))
        counter.sent = number = counter.sent + 1
        now = kernel.now
        due = now + self.latency_ns
        self.queue[due].append((self.sender, number, self.receiver, due, now, kernel.cause, body))
        return None

    def _send_impaired(self, message: Message) -> None:
        agent = self.agent
        if agent.down:
            agent.kernel.drop_cargo(agent.id, message, Outcome.AGENT_DOWN)
            return
        kernel = agent.kernel
        if self.rng is None:
            self.rng = scalar_stream(agent.seed, agent.name, "link", agent.links.index(self))
        lost = self.rng.random() < self.loss
        latency_ns = self.latency_ns + int(self.rng.random() * self.jitter_ns)
        self.counter.sent += 1
        now, body = kernel.now, encode(message)
        due = now + latency_ns
        envelope = (agent.id, self.counter.sent, self.receiver, due, now, kernel.cause, body)
        if self.cut or lost:
            kernel.sizes[None, self.air_bits][type(message)].append(len(body))
            kernel.lose(
                agent.id, envelope, message, Outcome.LINK_DOWN if self.cut else Outcome.LOST
            )
        else:
            kernel.sizes[latency_ns, self.air_bits][type(message)].append(len(body))
            self.queue[due].append(envelope)
