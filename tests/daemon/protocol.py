"""ckptd's wire protocol, spoken by the tests themselves: as a tool, as ranks, and as a node."""

import hashlib
import os
import select
import socket
import struct
import subprocess

from google.protobuf import descriptor_pb2, message_factory
from nacl import bindings

from harness.build import SOURCE_DIR
from harness.process import TIMEOUT_S

SECOND = 10**9
HELLO = {"version": 1, "oldest_version": 1, "release": "test"}


def _load_types():
    command = ["protoc-c", "--include_imports", "--descriptor_set_out=/dev/stdout"]
    described = subprocess.check_output([*command, "proto/link.proto"], cwd=SOURCE_DIR)
    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(described).file)


TYPES = _load_types()
Message = TYPES["wire.Message"]
LinkHello = TYPES["wire.LinkHello"]
LinkMessage = TYPES["wire.LinkMessage"]


def word(message, field):
    """An enum's value as a plain word: JOB_STATE_RUNNING is "running"."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type
    name = values.values_by_number[getattr(message, field)].name
    return name.removeprefix("JOB_").split("_", 1)[1].lower()


def framed(payload):
    return struct.pack(">I", len(payload)) + payload


class Stream:
    def __init__(self, connection):
        self.socket = connection
        self.socket.settimeout(TIMEOUT_S)

    def close(self):
        self.socket.close()

    def fileno(self):
        return self.socket.fileno()

    def _read(self, size):
        data = b""
        while len(data) < size and (more := self.socket.recv(size - len(data))):
            data += more
        return data

    def read_frame(self):
        """None at the end of the connection."""
        try:
            header = self._read(4)
        except ConnectionResetError:
            return None
        return self._read(struct.unpack(">I", header)[0]) if header else None


class Client(Stream):
    def __init__(self, path):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(path))
        super().__init__(connection)

    def greet(self):
        self.hello = self.ask("hello", hello=HELLO)
        return self

    def send(self, **body):
        self.socket.sendall(framed(Message(**body).SerializeToString()))

    def receive(self):
        frame = self.read_frame()
        assert frame is not None, "the daemon closed the connection"
        return Message.FromString(frame)

    def expect(self, kind):
        message = self.receive()
        assert message.WhichOneof("body") == kind, message
        return getattr(message, kind)

    def ask(self, kind, **body):
        self.send(**body)
        return self.expect(kind)

    def expect_failure(self, problem):
        failure = self.expect("failure")
        assert word(failure, "problem") == problem, failure
        return failure.text

    def expect_rejection(self, problem):
        text = self.expect_failure(problem)
        assert self.read_frame() is None
        return text


class Rank:
    """An agent whose program does nothing. `reports` maps a step to what it answers there."""

    def __init__(self, client, number):
        self.client = client
        self.number = number
        self.orders = []
        self.reports = {}
        self.status = {}

    @property
    def steps(self):
        return [word(order, "step") for order in self.orders]

    def answer(self, order):
        step = word(order, "step")
        usual = {"prepare": {"snapshot": 7}, "stop": {"stopped": True},
                 "save": {"part": {"bytes": 100}}, "abort": None, "exit": None}
        report = self.reports.get(step, usual.get(step, {}))
        if report is not None:
            self.client.send(report={"round": order.round, "serial": order.serial, **report})

    def serve_one(self):
        """Returns the message if it is neither an order nor a query."""
        message = self.client.receive()
        if message.HasField("order"):
            self.orders.append(message.order)
            self.answer(message.order)
        elif message.HasField("query"):
            self.client.send(query_answer={"serial": message.query.serial, "status": self.status})
        else:
            return message
        return None

    def serve_until(self, step):
        while step not in self.steps:
            assert self.serve_one() is None

    def leave(self):
        self.client.send(leave={})
        self.client.close()


class FakeJob:
    """`placement` gives each rank's daemon. Only the ranks in `joining` register, if it is set."""

    def __init__(self, placement, joining=None, **description):
        self.placement = placement
        self.key = os.urandom(32)
        self.description = {"name": "fake", **description}
        self.ranks = {}
        for number in range(len(placement)) if joining is None else joining:
            self.join(number)

    def registration(self, number, **changes):
        return {
            "key": self.key,
            "rank": number,
            "ranks": len(self.placement),
            "host": self.placement[number].host,
            "several_nodes": len(set(self.placement)) > 1,
            "coordinator": self.placement[number] is self.placement[0],
            **self.description,
            **changes,
        }

    def join(self, number, **changes):
        client = self.placement[number].connect()
        answer = client.ask("registered", registration=self.registration(number, **changes))
        self.id = answer.job
        if answer.HasField("rendezvous"):
            self.description["rendezvous"] = answer.rendezvous
        self.ranks[number] = Rank(client, number)
        return self.ranks[number]

    def serve(self, tool, kind):
        """Plays the ranks until the tool has its answer."""
        ranks = {rank.client.fileno(): rank for rank in self.ranks.values()}
        watch = select.poll()
        for descriptor in *ranks, tool.fileno():
            watch.register(descriptor, select.POLLIN)
        while True:
            ready = watch.poll(TIMEOUT_S * 1000)
            assert ready, "nothing happens"
            for descriptor, _ in ready:
                if descriptor == tool.fileno():
                    return tool.expect(kind)
                assert ranks[descriptor].serve_one() is None

    def ask(self, kind, request, daemon=None, tool=None, **fields):
        tool = tool or (daemon or self.placement[0]).connect()
        tool.send(**{request: {"job": self.id, **fields}})
        return self.serve(tool, kind)

    def trigger(self, **fields):
        return self.ask("round_result", "trigger", **fields)

    def wait(self, until, daemon=None):
        tool = (daemon or self.placement[0]).connect()
        request = {"job": self.id, "until": f"JOB_STATE_{until.upper()}"}
        return tool.ask("job_list", wait=request).jobs[0]


class NodeLink(Stream):
    """A node's end of a link, written from docs/protocol.md and not from the daemon's code."""

    def greet(self, job, key=None, uid=None, hello=HELLO):
        uid = os.geteuid() if uid is None else uid
        own = LinkHello(hello=hello, nonce=os.urandom(32), uid=uid, job=job.id).SerializeToString()
        self.sent = [framed(own)]
        self.socket.sendall(framed(own))
        answer = self.read_frame()
        transcript = b"ckptd link keys" + framed(own) + framed(answer)
        keys = hashlib.blake2b(transcript, key=key or job.key).digest()
        self.out_key, self.in_key = keys[:32], keys[32:]
        self.received = 0
        return LinkHello.FromString(answer)

    def send(self, **body):
        nonce = struct.pack("<Q4x", len(self.sent) - 1)
        plain = LinkMessage(**body).SerializeToString()
        sealed = bindings.crypto_aead_chacha20poly1305_ietf_encrypt(plain, b"", nonce, self.out_key)
        self.sent.append(framed(sealed))
        self.socket.sendall(framed(sealed))

    def expect(self, kind):
        """Skips messages of other kinds."""
        while True:
            nonce = struct.pack("<Q4x", self.received)
            self.received += 1
            message = LinkMessage.FromString(bindings.crypto_aead_chacha20poly1305_ietf_decrypt(
                self.read_frame(), b"", nonce, self.in_key))
            if message.HasField(kind):
                return getattr(message, kind)

    def claim(self, *ranks):
        entries = [{"rank": rank, "presence": "PRESENCE_REGISTERED", "state": {"pmix": False}}
                   for rank in ranks]
        self.send(roster={"host": "by-hand", "entries": entries})

    def expect_end(self):
        while self.read_frame() is not None:
            pass
