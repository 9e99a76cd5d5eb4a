"""What the messages cost: by type, and for the radio as a whole."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from gridtick.actors.kernel.records import Records
from gridtick.recording.summary.distribution import Distribution
from gridtick.recording.summary.fates import Summary, share

_PAYLOAD = ("block", "downlink_block")
_RADIO_CONTROL = (
    "request",
    "csi",
    "grant",
    "feedback",
    "downlink_csi",
    "downlink_feedback",
    "standing_grant",
    "cell_report",
    "cell_decision",
)


class Signaling:
    def __init__(self, tags: Sequence[str]) -> None:
        self.tags = tags
        self.counts: Counter[str] = Counter()
        self.times: dict[str, Distribution] = defaultdict(Distribution)

    def add(self, records: Records) -> None:
        latencies: dict[str, Counter[int]] = defaultdict(Counter)
        for tally in records.tallies:
            self.counts[f"count.{tally.tag}"] += tally.messages
            self.counts[f"air_bits.{tally.tag}"] += tally.air_bits
            self.counts[f"wire_bytes.{tally.tag}"] += tally.wire_bytes
            if tally.latency_ns is not None:
                latencies[tally.tag][tally.latency_ns] += tally.messages
        self.counts.update(records.counts)
        for tag, counted in latencies.items():
            self.times[tag].add_counted(counted)
        for name in ("csi_age", "request_age"):
            self.times[name].add_counted(records.samples.get(name, {}))

    def by_type(self, zeros: bool) -> Summary:
        counts = self.counts
        return {
            tag: {
                **{
                    key: counts[f"{key}.{tag}"]
                    for key in ("count", "lost", "air_bits", "wire_bytes")
                },
                "latency_ms": self.times[tag].summary(),
            }
            for tag in self.tags
            if counts[f"count.{tag}"] or zeros
        }

    def radio(self) -> Summary:
        counts = self.counts
        control = sum(counts[f"air_bits.{tag}"] for tag in _RADIO_CONTROL)
        payload = sum(counts[f"air_bits.{tag}"] for tag in _PAYLOAD)
        unused = max(0, counts["grants.standing"] - counts["grants.standing_used"])
        wasted = {
            "empty": counts["grants.empty"] + unused,
            "late": counts["grants.late"],
            "lost": counts["lost.grant"],
        }
        return {
            "grants": {
                "issued": counts["grants.issued"],
                "harq": counts["grants.harq"],
                "wasted": sum(wasted.values()),
                **wasted,
                "wasted_share": share(sum(wasted.values()), counts["grants.issued"]),
            },
            "csi_age_ms": self.times["csi_age"].summary(),
            "request_age_ms": self.times["request_age"].summary(),
            "signaling_bits": control,
            "payload_bits": payload,
            "signaling_share": share(control, control + payload),
        }

    def balancer(self) -> Summary:
        prefix = "balancer."
        own = {
            key.removeprefix(prefix): n for key, n in self.counts.items() if key.startswith(prefix)
        }
        if "fallbacks" in own:
            return own | {"fallback_share": share(own["fallbacks"], own.get("decisions", 0))}
        return own

    def own_counts(self) -> Summary:
        """What users' agents counted, by agent."""
        counts: Summary = {}
        for key in sorted(key for key in self.counts if key.startswith("own.")):
            _, agent, name = key.split(".", 2)
            counts.setdefault(agent, {})[name] = self.counts[key]
        return counts

    def totals(self) -> list[tuple[str, int]]:
        """What the digest covers."""
        times = {f"time.{name}": each.total for name, each in self.times.items()}
        return sorted((name, total) for name, total in {**self.counts, **times}.items() if total)
