"""How far each federate has got, from HELICS's `global_time_debugging` query."""

from collections.abc import Iterator

from msgspec import Struct, json

from gridtick.models.units import NEVER, SECOND
from gridtick.running.federating.clocks import Clock
from gridtick.running.federating.queries import Asker, Unfit, is_federate
from gridtick.scenarios.schema.helics import LONGEST_FEDERATION_NS


class _Attributes(Struct):
    name: str
    id: int


class _Request(Struct):
    state: str = ""


class _Dependency(Struct):
    connection: str = ""


class Standing(Struct):
    """Of a broker, a core or a federate."""

    attributes: _Attributes | None = None  # an error has none
    brokers: list["Standing"] = []
    cores: list["Standing"] = []
    federates: list["Standing"] = []
    federate_state: str = ""
    granted_mode: bool = True
    granted: float = 0.0
    exec: float = 0.0
    period: float = 0.0
    offset: float = 0.0
    last_send: _Request | None = None
    dependencies: list[_Dependency] = []
    dependents: list[int] = []

    def parts(self) -> Iterator["Standing"]:
        yield self
        for inner in (*self.brokers, *self.cores, *self.federates):
            yield from inner.parts()

    @property
    def waiting(self) -> bool:
        """For a time that it has asked for."""
        return self.federate_state == "executing" and not self.granted_mode

    @property
    def through_broker(self) -> bool:
        """It keeps in step with all that have a plain endpoint."""
        return any(x.connection == "parent" for x in self.dependencies)

    def clock(self) -> Clock:
        granted_ns, step_ns = _ns(self.granted), max(1, _ns(self.period))
        if not self.waiting:
            return Clock(granted_ns, granted_ns, 1)
        if self.last_send and "iterat" in self.last_send.state:  # it may have the same time again
            return Clock(_ns(self.exec), granted_ns, 1)
        if step_ns > 1 and self.granted < self.offset:
            return Clock(_ns(self.exec), _ns(self.offset), step_ns)
        return Clock(_ns(self.exec), granted_ns + step_ns, step_ns)


_decoder = json.Decoder(Standing)


def _ns(time_s: float) -> int:
    time_ns = max(0, round(time_s * SECOND))
    return time_ns if time_ns <= LONGEST_FEDERATION_NS else NEVER


def standings(asker: Asker, senders: list[str]) -> dict[str, Standing] | None:
    """Of those that could still send, or interrupt another. None if one of them did not answer."""
    found = {}
    for part in _decoder.decode(asker.in_order("global_time_debugging")).parts():
        if not part.attributes:
            return None
        name, state = part.attributes.name, part.federate_state
        if name in asker.own or not is_federate(name):
            continue
        if state == "error":
            raise Unfit(f"the federate {name} has failed")
        heeded = name in senders or any(id != part.attributes.id for id in part.dependents)
        if heeded and state in ("created", "initializing", "executing"):
            found[name] = part
    return found
