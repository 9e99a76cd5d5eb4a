"""Waits for Ray actors, and tells a dead or hung one from one that is merely slow.

Ray never reports a hung actor, and is slow to report a lost node. So whenever a wait drags on,
every actor is asked what it is doing, on a thread that its work does not hold up. Being
asked also makes it probe its connections, which shows a frame that was lost on the way.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import psutil
import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gridtick.actors.hosting.endpoint import ActorLocation, Doing
from gridtick.actors.hosting.transport import BROKE, FrameLost
from gridtick.models.errors import HostLost, RunError
from gridtick.protocol.frames import CLOCK

HEALTH = "health"  # the concurrency group that `doing` is called in
TURN_S = 2.0  # longer than most epochs, so that a healthy run is asked nothing
DEADLINE_S = 20.0  # for an actor to say what it is doing
LOOK_S = 10.0  # for its node to say whether a silent actor is computing
SLOW_S = 10.0  # at one emulated time, before the user is told of it
STUCK_S = 600.0  # at one emulated time, before the run fails
_COMPUTING_PERCENT = 5  # of a core; Ray's own threads take about 1


@dataclass
class _Pulse:
    question: Any = None
    silent_s: float = 0.0
    excused_s: float = 0.0  # of that silence, because it was seen computing
    answer: Doing | None = None
    same_s: float = 0.0


def _computing(pid: int) -> bool:
    """On a crowded machine it may get no CPU at all, but one of its threads is then ready to."""
    process = psutil.Process(pid)
    if process.cpu_percent(0.5) > _COMPUTING_PERCENT:
        return True
    return any(psutil.Process(t.id).status() == psutil.STATUS_RUNNING for t in process.threads())


class Watch:
    def __init__(self, actors: Sequence[Any], names: Sequence[str], say: Callable[[str], None]):
        """The clock comes last in both, so that `CLOCK` finds it."""
        self.actors = actors
        self.names = names
        self.say = say
        self.places: Sequence[ActorLocation] = ()  # once the actors have started

    def get(self, calls: dict[int, Any], starting_s: float = 0.0) -> list[Any]:
        """The results of a call to each of some actors, by number. It fails as soon as one does.

        An actor that is still starting cannot answer, and gets `starting_s` longer.
        """
        numbers = {call: number for number, call in calls.items()}
        results: dict[int, Any] = {}
        pulses: dict[int, _Pulse] = {}
        while numbers:
            began_s = time.monotonic()
            ready, _ = ray.wait(list(numbers), timeout=TURN_S)
            for call in ready:
                number = numbers.pop(call)
                results[number] = self._result(number, call)
            if not ready:
                # Counted in turns, so that a machine that was suspended does not wake to a loss.
                turn_s = min(time.monotonic() - began_s, 2 * TURN_S)
                for number in range(len(self.actors)):
                    pulse = pulses.setdefault(number, _Pulse())
                    self._ask(number, pulse, turn_s, DEADLINE_S + starting_s)
                if all(_starved(pulses[number]) for number in numbers.values()):
                    raise self._standstill(pulses)
        return [results[number] for number in calls]

    def call_roll(self) -> None:
        """Raises for any actor that is dead."""
        self.get({number: self._question(number) for number in range(len(self.actors))})

    def _result(self, number: int, call: Any) -> Any:
        try:
            result = ray.get(call)
        except RayTaskError as error:
            cause = error.cause
            raise (cause if isinstance(cause, RunError) else RunError(str(error))) from None
        except RayError as error:
            raise HostLost(f"{self.names[number]} died") from error
        if isinstance(result, FrameLost):
            raise self._explain(result)
        return result

    def _explain(self, loss: FrameLost) -> HostLost:
        """An actor's death breaks its connections too, and is then the better reason."""
        sender, receiver = self.names[loss.sender], self.names[loss.receiver]
        reason = f"the connection from {sender} to {receiver} {loss.what}"
        if loss.what != BROKE:
            return HostLost(reason)
        try:
            ray.get(self._question(loss.receiver), timeout=LOOK_S)
        except GetTimeoutError:
            return HostLost(reason)
        except RayError:
            return HostLost(f"{receiver} died")
        return HostLost(f"{reason}: both are alive, but no frame has passed since")

    def _standstill(self, pulses: dict[int, _Pulse]) -> HostLost:
        answers = [pulse.answer or Doing() for pulse in pulses.values()]
        cut = [
            f", and those from {self.names[sender]} to {self.names[receiver]} do not arrive"
            for sender in (*range(len(answers) - 1), CLOCK)
            for receiver, count in answers[sender].sent.items()
            if answers[receiver].received.get(sender, 0) < count
        ]
        return HostLost(
            f"the hosts and the clock are alive, but no frame has passed between them for "
            f"{2 * DEADLINE_S:g} s{cut[0] if cut else ''} "
            "(nodes must reach each other on any TCP port)"
        )

    def _question(self, number: int) -> Any:
        return self.actors[number].doing.options(concurrency_group=HEALTH).remote()

    def _ask(self, number: int, pulse: _Pulse, turn_s: float, deadline_s: float) -> None:
        if pulse.question is not None:
            pulse.silent_s += turn_s
            if not ray.wait([pulse.question], timeout=0)[0]:
                if pulse.silent_s - pulse.excused_s > deadline_s:
                    self._judge_silence(number, pulse, deadline_s)
                return
            answer = self._result(number, pulse.question)
            same = answer.got_no_further(pulse.answer)
            pulse.same_s = pulse.same_s + pulse.silent_s if same else 0.0
            pulse.answer, pulse.silent_s, pulse.excused_s = answer, 0.0, 0.0
            if answer.handler:
                self._bear_with(number, answer.handler, pulse.same_s)
        pulse.question = self._question(number)

    def _judge_silence(self, number: int, pulse: _Pulse, deadline_s: float) -> None:
        """Native code that keeps Python's lock silences a host, so its node looks from outside."""
        if self._is_computing(number):
            pulse.excused_s = pulse.silent_s
            self._bear_with(number, "native code, or short of CPU", pulse.silent_s)
        elif not ray.wait([pulse.question], timeout=0)[0]:
            raise HostLost(f"{self.names[number]} hung: no sign of life for {deadline_s:g} s")

    def _is_computing(self, number: int) -> bool:
        if not self.places:
            return False
        place = self.places[number]
        there = NodeAffinitySchedulingStrategy(place.node, soft=False)
        look = ray.remote(_computing).options(num_cpus=0, max_retries=0, scheduling_strategy=there)
        try:
            return ray.get(look.remote(place.pid), timeout=LOOK_S)
        except RayError:
            return False

    def _bear_with(self, number: int, what: str, for_s: float) -> None:
        name = self.names[number]
        if for_s > STUCK_S:
            raise RunError(f"{name} is stuck: it has been in {what} for {STUCK_S:g} s")
        if for_s > SLOW_S:
            self.say(f"Waiting for {name}, which is busy in {what}")


def _starved(pulse: _Pulse) -> bool:
    """Twice the deadline, so that an actor that has hung is named first."""
    return bool(pulse.answer and pulse.answer.waiting and pulse.same_s > 2 * DEADLINE_S)
