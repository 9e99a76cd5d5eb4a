"""Real controllers' troubles."""

from collections import Counter
from collections.abc import Sequence

from gridtick.actors.kernel.records import Records
from gridtick.protocol.openflow.codec import Type

_NOUNS = {Type.FLOW_MOD.value: "a Flow-mod", Type.PACKET_OUT.value: "a Packet-out"}
_MOST_LINES = 8


class Troubles:
    """Sums up the event log, since a wrong port or an unsupported rule must not pass unseen."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.counts: Counter[str] = Counter()

    def add(self, records: Sequence[Records]) -> None:
        for _, agent, event, fields in (line for each in records for line in each.log):
            if event == "openflow_failed":
                self.counts[f"{self.names[agent]} failed: {fields['reason']}"] += 1
            elif event == "openflow_ignored":
                self.counts[f"{self.names[agent]} left a Packet-in unanswered"] += 1
            elif event == "openflow_refused":
                kind = fields["message_type"]
                what = _NOUNS.get(kind, f"a message of type {kind}")
                self.counts[f"A switch answered {what} with the error {fields['error']}"] += 1

    def in_words(self) -> list[str]:
        return [
            f"{text} ({'once' if count == 1 else f'{count:,} times'})."
            for text, count in self.counts.most_common(_MOST_LINES)
        ]
