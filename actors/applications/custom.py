"""The base of a user's own kind of agent, which the package offers as `gridtick.Agent`."""

from collections.abc import Sequence
from operator import index
from typing import Any, ClassVar

from msgspec import ValidationError

from gridtick.actors.kernel.agent import Agent, Link
from gridtick.models.errors import IllegalDecision
from gridtick.models.random import scalar_stream
from gridtick.models.units import format_time
from gridtick.protocol.codec import encode
from gridtick.protocol.messages import Message


class CustomAgent(Agent):
    """Annotated class attributes are its options. Make any state in `on_start`."""

    #: The types of message that it sends.
    messages: ClassVar[Sequence[type[Message]]] = ()

    def __init__(self, id: int, name: str, seed: int) -> None:
        super().__init__(id, name, seed)
        self.rng = scalar_stream(seed, name, "own")
        #: The agents that it has links to, by name.
        self.peers: dict[str, Link] = {}
        self._names: dict[int, str] = {}
        self.handlers["wake"] = self.on_timer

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
            self.kernel.decode(encode(message))
        except (TypeError, OverflowError, ValidationError) as error:
            raise IllegalDecision(f"{message!r} does not fit its fields: {error}") from None
        self.peers[to].send(message)

    def wake(self, at_ns: int, data: object = None) -> None:
        if at_ns < self.kernel.now:
            raise IllegalDecision(f"it asked to wake in the past, at {format_time(int(at_ns))}")
        self.set_timer(int(at_ns), "wake", data)

    def count(self, name: str, amount: int = 1) -> None:
        """Adds to a whole number that the summary gives under `counts`."""
        self.kernel.records.counts[f"own.{self.name}.{name}"] += index(amount)

    def meet(self, peer: "CustomAgent", latency_ns: int) -> None:
        self.peers[peer.name] = self.connect(peer.id, "wire", latency_ns)
        self._names[peer.id] = peer.name
        self.handlers |= dict.fromkeys(peer.messages, self._receive)

    def start(self, now: int, data: None) -> None:
        self.on_start(now)

    def _receive(self, now: int, sender: int, message: Message) -> None:
        self.on_message(now, self._names[sender], message)
