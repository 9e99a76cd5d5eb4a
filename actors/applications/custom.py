"""Users' own kinds of agent. The package offers `Application` as `gridtick.Agent`."""

from collections.abc import Sequence
from operator import index
from typing import Any, ClassVar

from msgspec import ValidationError

from gridtick.actors import metrics
from gridtick.actors.kernel.agent import Agent
from gridtick.actors.kernel.context import Context, Link
from gridtick.actors.kernel.records import Metric
from gridtick.models.errors import IllegalDecision
from gridtick.models.random import scalar_stream
from gridtick.models.units import NEVER, format_time
from gridtick.protocol.codec import Message, check_fields


class Application:
    """Annotated class attributes are its options. Make any state in `on_start`."""

    #: The types of message that it sends.
    messages: ClassVar[Sequence[type[Message]]] = ()

    def __init__(self, id: int, name: str, seed: int) -> None:
        self.id = id
        self.name = name
        self.seed = seed
        self.rng = scalar_stream(seed, name, "own")
        #: The agents that it has links to, by name.
        self.peers: dict[str, Link] = {}
        self.__context = Context(id, name, seed)  # private, so that users may use any name

    def on_start(self, now: int) -> None:
        """Runs at time 0."""

    def on_message(self, now: int, sender: str, message: Any) -> None:
        """Runs for each message that reaches it."""

    def on_timer(self, now: int, data: Any) -> None:
        """Runs when a time given to `wake` comes."""

    def send(self, to: str, message: Message) -> None:
        if to not in self.peers:
            linked = ", ".join(self.peers) or "nobody"
            raise IllegalDecision(f"it has no link to {to!r}; it is linked to {linked}")
        if type(message) not in self.messages:
            raise IllegalDecision(f"{type(message).__name__} is not among its `messages`")
        try:  # or the receiver would get the blame, when it decodes
            check_fields(message)
        except (TypeError, OverflowError, ValidationError) as error:
            raise IllegalDecision(f"{message!r} does not fit its fields: {error}") from None
        self.peers[to].send(message)

    def wake(self, at_ns: int, data: object = None) -> None:
        if at_ns < self.__context.now():
            raise IllegalDecision(f"it asked to wake in the past, at {format_time(int(at_ns))}")
        self.__context.set_timer(min(int(at_ns), NEVER), "wake", data)

    def log(self, event: str, **fields: object) -> None:
        self.__context.log(event, **fields)

    def count(self, name: str, amount: int = 1) -> None:
        """Adds to a whole number that the summary gives under `counts`."""
        self.__context.count(Metric(metrics.OWN, str(name), self.name), index(amount))

    def _as_agent(self) -> "ApplicationAgent":
        return ApplicationAgent(self.__context, self)


class ApplicationAgent(Agent):
    """Runs a user's application on links of its own."""

    def __init__(self, context: Context, application: Application) -> None:
        super().__init__(context)
        self.application = application
        self.names: dict[int, str] = {}  # of its peers

    def meet(self, peer: Agent, latency_ns: int) -> None:
        self.application.peers[peer.name] = self.context.connect(peer.id, "wire", latency_ns)
        self.names[peer.id] = peer.name

    def on_message(self, now: int, sender: int, message: Message) -> None:
        self.application.on_message(now, self.names[sender], message)

    def on_timer(self, now: int, tag: str, data: Any) -> None:
        if tag == "wake":
            self.application.on_timer(now, data)
        else:
            super().on_timer(now, tag, data)

    def start(self, now: int) -> None:
        self.application.on_start(now)
