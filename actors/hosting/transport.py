"""The ZeroMQ sockets between hosts and the clock.

Every socket uses CURVE, with keys made for the run and handed out through Ray. A client cannot
begin a handshake without the server's public key, which CURVE never sends, so that key is the
run's password. Nothing from a socket is unpickled.
"""

from typing import NamedTuple

import msgspec
import zmq

from gridtick.models.errors import RunError
from gridtick.protocol.codec import encode
from gridtick.protocol.frames import VERSION, HostFrame, decode_frame

LARGEST_FRAME = 256 << 20  # ZeroMQ hangs up on a peer that announces more
_CURVE_BYTES = 33  # what CURVE adds to a frame


class Keys(NamedTuple):
    public: bytes
    secret: bytes


def new_keys() -> Keys:
    return Keys(*zmq.curve_keypair())


class Inbox:
    def __init__(self, ip: str, keys: Keys) -> None:
        self.socket: zmq.SyncSocket = zmq.Context.instance().socket(zmq.PULL)
        self.socket.set(zmq.CURVE_SERVER, True)
        self.socket.set(zmq.CURVE_SECRETKEY, keys.secret)
        self.socket.set(zmq.MAXMSGSIZE, LARGEST_FRAME)
        self.socket.set(zmq.LINGER, 0)
        self.socket.set(zmq.IPV6, ":" in ip)
        host = f"tcp://[{ip}]" if ":" in ip else f"tcp://{ip}"
        self.socket.bind(f"{host}:*")
        self.address: str = self.socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self.taken = 0
        self.awaited: int | None = None  # while it waits for a frame, how many came before

    def receive(self) -> HostFrame | None:
        """None for anything that is not a frame of ours."""
        self.awaited = self.taken
        data = self.socket.recv()
        self.awaited, self.taken = None, self.taken + 1
        try:
            frame = decode_frame(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return None
        return frame if frame.version == VERSION else None


class Outbox:
    def __init__(self, address: str, keys: Keys) -> None:
        self.socket: zmq.SyncSocket = zmq.Context.instance().socket(zmq.PUSH)
        self.socket.set(zmq.CURVE_SERVERKEY, keys.public)
        own = new_keys()
        self.socket.set(zmq.CURVE_PUBLICKEY, own.public)
        self.socket.set(zmq.CURVE_SECRETKEY, own.secret)
        self.socket.set(zmq.LINGER, 0)
        self.socket.set(zmq.IPV6, "[" in address)
        self.socket.connect(address)

    def send(self, frame: HostFrame) -> None:
        data = encode(frame)
        if len(data) + _CURVE_BYTES > LARGEST_FRAME:
            raise RunError(
                f"one window's messages to another host take {len(data):,} bytes, past the limit "
                f"of {LARGEST_FRAME:,}; use fewer --workers"
            )
        self.socket.send(data)
