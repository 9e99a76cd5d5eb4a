"""The policy file that holds what the `rl` balancer has learned."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated
from zlib import crc32

import msgpack
import msgspec

from gridtick.models.errors import InputError
from gridtick.models.sdn.training import Policy

KIND = "gridtick rl policy"
FORMAT = 1
LARGEST_FILE = 1 << 30
Count = Annotated[int, msgspec.Meta(ge=0)]


class _Stored(msgspec.Struct):
    controllers: Count
    queue_limit: Count
    visited: Count
    curve: list[tuple[int, float, float]]
    best: list[tuple[tuple[Count, ...], Annotated[tuple[Count, ...], msgspec.Meta(min_length=1)]]]
    crc32: int | None = None

    def checksum(self) -> int:
        fields = [self.controllers, self.queue_limit, self.visited, self.curve, self.best]
        return crc32(msgpack.packb(fields))

    def sound(self) -> bool:
        return self.crc32 in (None, self.checksum()) and all(
            len(state) == 1 + 2 * self.controllers and max(best) < self.controllers
            for state, best in self.best
        )


def write_policy(policy: Policy, path: Path) -> None:
    best = list(policy.best.items())
    stored = _Stored(policy.controllers, policy.queue_limit, policy.visited, policy.curve, best)
    stored.crc32 = stored.checksum()
    tree = {"kind": KIND, "format": FORMAT, **msgspec.structs.asdict(stored)}
    with TemporaryDirectory(dir=path.parent, prefix=".policy-") as scratch:
        draft = Path(scratch, "draft")
        draft.write_bytes(msgpack.packb(tree))
        draft.replace(path)


def read_policy(path: Path) -> Policy:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is past the limit of 1 GiB for a policy file")
        tree = msgpack.unpackb(path.read_bytes())
        if not isinstance(tree, dict) or tree.get("kind") != KIND:
            raise ValueError
        if tree.get("format") != FORMAT:
            raise InputError(
                f"{path} has format {tree.get('format')}; this gridtick reads {FORMAT}"
            )
        stored = msgspec.convert(tree, _Stored)
        if not stored.sound():
            raise ValueError
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, msgspec.ValidationError):
        raise InputError(f"{path} is not a gridtick policy file, or is damaged") from None
    best = dict(stored.best)
    return Policy(stored.controllers, stored.queue_limit, best, stored.visited, stored.curve)
