"""What reaches an inbox of our own, on loopback, and what does not."""

import socket
from contextlib import suppress

import msgpack
import pytest
import zmq
from watching import PATIENCE_S
from zmq.utils.monitor import recv_monitor_message

from gridtick import RunError
from gridtick.actors.hosting import transport
from gridtick.actors.hosting.transport import Inbox, Outbox, new_keys
from gridtick.protocol.codec import encode
from gridtick.protocol.frames import VERSION, Batch, Done

KEYS = new_keys()
LIMIT = 10_000
GOOD, UNWANTED = Done(VERSION, 0, 1, {}), Done(VERSION, 0, 666, {})


@pytest.fixture
def inbox(monkeypatch):
    monkeypatch.setattr(transport, "LARGEST_FRAME", LIMIT)
    inbox = Inbox("127.0.0.1", KEYS)
    inbox.socket.set(zmq.RCVTIMEO, PATIENCE_S * 1000)
    with inbox.socket:
        yield inbox


def batch(size):
    """One that takes exactly this many bytes."""

    def holding(body):
        return Batch(VERSION, 0, 1, 0, [(0, 0, 0, 0, 0, 0, bytes(body))])

    return holding(size - (len(encode(holding(1000))) - 1000))


def send_until_hung_up_on(inbox, data, server_key):
    with zmq.Context.instance().socket(zmq.PUSH) as client:
        client.linger = 0
        if server_key:
            client.curve_serverkey = server_key
            client.curve_publickey, client.curve_secretkey = new_keys()
        with client.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            client.connect(inbox.address)
            with suppress(zmq.Again):  # it may have been turned away already
                client.send(data, zmq.NOBLOCK)
            assert monitor.poll(PATIENCE_S * 1000)
            assert recv_monitor_message(monitor)["event"] == zmq.EVENT_DISCONNECTED
            client.disable_monitor()


def assert_unchanged(inbox):
    outbox = Outbox(inbox.address, KEYS)
    with outbox.socket:
        outbox.send(GOOD)
        assert inbox.receive() == GOOD
    assert not inbox.socket.poll(0)


@pytest.mark.parametrize("key", [None, new_keys().public], ids=["no key", "another key"])
def test_a_client_without_the_key_changes_nothing(inbox, key):
    send_until_hung_up_on(inbox, encode(UNWANTED), key)
    assert_unchanged(inbox)


def test_a_client_that_does_not_speak_zeromq_changes_nothing(inbox):
    data = encode(UNWANTED)
    with socket.create_connection(("127.0.0.1", int(inbox.address.split(":")[-1]))) as client:
        client.settimeout(PATIENCE_S)
        client.sendall(b"\x01\x00" + bytes([len(data) + 1, 0]) + data)  # as ZeroMQ 2 framed it
        with suppress(ConnectionResetError):
            while client.recv(1024):
                pass
    assert_unchanged(inbox)


def test_a_malformed_frame_changes_nothing(inbox):
    tag = msgpack.unpackb(encode(GOOD))[0]
    frames = [
        b"",
        b"\xc1",
        encode(UNWANTED)[:-1],
        encode(UNWANTED) + b"\x00",
        encode(Done(VERSION + 1, 0, 666, {})),
        msgpack.packb(["unknown", VERSION]),
        msgpack.packb([tag, VERSION, "zero", 666, {}]),
        b"\x92\xa2\xff\xfe\x01",  # a tag that is not UTF-8
        b"\xdd\xff\xff\xff\xff",  # an array that claims 4 billion items
        b"\x96" + encode(UNWANTED)[1:] + b"\x91" * 9000,  # an extra field, nested deep
    ]
    outbox = Outbox(inbox.address, KEYS)
    with outbox.socket:
        for data in frames:
            outbox.socket.send(data)
            assert inbox.receive() is None, data
    assert_unchanged(inbox)


def test_an_oversized_frame_changes_nothing(inbox):
    send_until_hung_up_on(inbox, encode(batch(LIMIT + 1)), KEYS.public)
    assert_unchanged(inbox)


def test_a_host_sends_the_largest_frame_that_arrives_and_refuses_the_next(inbox):
    largest = batch(LIMIT - 33)  # CURVE adds a name of 8, a nonce of 8, a tag of 16 and a flag
    outbox = Outbox(inbox.address, KEYS)
    with outbox.socket:
        outbox.send(largest)
        assert inbox.receive() == largest
        with pytest.raises(RunError, match="past the limit"):
            outbox.send(batch(LIMIT - 32))
