"""Why each part of a delay was spent, and what each outcome means, in plain sentences."""

from typing import Any, NamedTuple

from gridtick.inspecting.facts import short_ms
from gridtick.models.radio.frame import LTE_PROCESSING_NS

_UPLINK = {
    "request_wait": "{sender} waited for its tier's next turn to ask for a grant.",
    "request": "{sender}'s request flew to {receiver}.",
    "schedule": "It waited for {receiver}'s scheduler ({scheduler}) to give it a grant that "
    "reached it. Other senders, older bytes, lost messages and failures all count here.",
    "grant": "The grant flew from {receiver} to {sender}.",
    "prepare": "{sender} waited for the subframe that the grant named.",
    "segments": "One block did not carry it: its last byte left this long after its first.",
    "harq": "{receiver} could not decode its block, so HARQ sent it again (8 ms a round, at "
    "LTE's own latencies).",
    "air": "Its last block crossed the air from {sender} to {receiver}, in one TTI.",
    "decode": "{receiver} decoded the block: LTE allows {processing}.",
    "reorder": "{receiver} held it until an earlier block had come, to keep the order.",
}
_LTE = _UPLINK | {
    "request_wait": "{sender} waited for a chance to report it: an SR occasion (every "
    "{sr_period}), or a buffer report on a block already granted.",
    "request": "{sender}'s SR or buffer report flew to {receiver}.",
    "schedule": "It waited for {receiver}'s scheduler ({scheduler}) to give it a grant that "
    "reached it. A report takes {processing} to process; other senders, older bytes, lost "
    "messages and failures take any more.",
    "prepare": "{sender} prepared the block: LTE allows {processing} from grant to subframe.",
}
_DOWNLINK = {
    "queue": "It queued at {sender} for a downlink subframe, and for its turn.",
    "segments": _UPLINK["segments"],
    "air": _UPLINK["air"],
}
_OTHER = {
    "backhaul_wire": "It crossed the wired backhaul to the eNB.",
    "core_wire": "It crossed the cables between eNB, switches and centre.",
    "core_rule_wait": "It was held at one or more switches that had no rule for its flow.",
    "downlink_wire": "It crossed the wired backhaul to the small cell.",
    "switch_retry": "Earlier attempts had no answer; {switch} asks again every {retry}.",
    "switch_to_mind": "The Packet-in flew from {switch} to the mind.",
    "mind_queue": "It queued at the mind, until the balancer ({balancer}) took it.",
    "poll": "The mind polled the controllers for their loads, and waited for the replies.",
    "mind_timeout": "It was sent to a controller that never answered. The mind checks after "
    "{timeout} of silence, and sends elsewhere when the check has no answer either.",
    "mind_to_controller": "It flew from the mind to {controller}.",
    "controller_queue": "It queued behind other Packet-ins at {controller}.",
    "service": "{controller} worked out the route.",
    "controller_to_mind": "The answer flew from {controller} to the mind.",
    "mind_to_switch": "The answer flew from the mind to {switch}.",
    "unfinished": "It had not finished its next step, at {agent}, when {ending}.",
}
OUTCOMES = {
    "queue_full": "the radio queue had no room",
    "harq_failed": "some of its bytes failed all four HARQ attempts",
    "link_down": "the link that it needed had failed",
    "agent_down": "the agent had failed",
    "lost": "the link lost it at random",
    "hold_full": "the switch already held all that it may of this flow (sdn.hold_packets)",
    "rejected": "the Packet-in found no room in the control plane, or waited too long at the mind",
    "evicted": "the Packet-in lost its place to a QoS message",
    "timed_out": "no attempt at the Packet-in was answered (sdn.switch_attempts)",
    "no_route": "there was nowhere to send it",
    "hop_limit": "it reached its 255th switch",
}


class RadioLink(NamedTuple):
    sender: str
    receiver: str


def why(
    part: str, scenario: dict[str, Any], row: dict[str, Any], hops: dict[str, RadioLink]
) -> str:
    """`row` is a packet or a Packet-in, and `hops` has its radio hops by their parts' prefix."""
    radio, sdn = scenario.get("radio", {}), scenario.get("sdn", {})
    if part in _OTHER:
        return _OTHER[part].format(
            switch=row.get("switch"),
            agent=row.get("agent", "the control plane"),
            controller=row.get("controller") or "a controller",
            ending="the run ended" if row["outcome"] == "in_flight" else "it was dropped",
            retry=sdn.get("switch_retry"),
            balancer=sdn.get("balancer"),
            timeout=sdn.get("controller_timeout"),
        )
    prefix = next(prefix for prefix in hops if part.startswith(prefix))
    uplink = _LTE if radio["timing"] == "lte" else _UPLINK
    sentences = _DOWNLINK if prefix.startswith("downlink") else uplink
    return sentences[part.removeprefix(prefix)].format(
        **hops[prefix]._asdict(),
        scheduler=radio["scheduler"],
        sr_period=radio["sr_period"],
        processing=short_ms(LTE_PROCESSING_NS),
    )
