"""
Stands between a node's ranks and its daemon, and can keep back one order of a round. A test thereby
catches a round in the phase that it wants, with no switch in the product.
"""

import contextlib
import socket
import threading

from .cluster import SYSTEM_SOCKET

RELAY_SOCKET = "/run/ckptd/relay.sock"
# As numbered in proto/wire.proto and proto/round.proto.
ORDER_FIELD = 14
STEP_FIELD = 3
STEPS = ["", "prepare", "align", "stop", "bookmark", "fence", "drain", "quiesce", "capture", "save",
         "commit", "resume", "abort", "exit"]


def _take_varint(data):
    size = next(i for i, byte in enumerate(data, 1) if byte < 0x80)
    return sum((byte & 0x7F) << 7 * i for i, byte in enumerate(data[:size])), data[size:]


def _step_of(message):
    """Relies on fields being written in order, and on those up to the step being varints."""
    key, rest = _take_varint(message)
    if key >> 3 != ORDER_FIELD:
        return None
    _, rest = _take_varint(rest)
    while key >> 3 != STEP_FIELD:
        key, rest = _take_varint(rest)
        value, rest = _take_varint(rest)
    return STEPS[value]


class Relay:
    def __init__(self, cluster, node):
        self._daemon_path = str(cluster.path(SYSTEM_SOCKET, node))
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(cluster.path(RELAY_SOCKET, node)))
        self._listener.listen()
        self._wanted = None
        self._released = threading.Event()
        self._drops = False
        self.has_caught = False
        threading.Thread(target=self._accept, daemon=True).start()

    def catch(self, step):
        """Keeps back the next order of this step, and all that follows it, until release()."""
        self.has_caught = False
        self._released = threading.Event()
        self._wanted = step

    def release(self, drop=False):
        """With `drop` the order is lost, as if its daemon had died just before sending it."""
        self._wanted = None
        self._drops = drop
        self._released.set()

    def close(self):
        self.release()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                rank, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(rank,), daemon=True).start()

    def _serve(self, rank):
        with rank, socket.socket(socket.AF_UNIX) as daemon, contextlib.suppress(OSError):
            daemon.connect(self._daemon_path)
            threading.Thread(target=self._pass_up, args=(rank, daemon), daemon=True).start()
            try:
                self._pass_down(daemon, rank)
            finally:
                rank.shutdown(socket.SHUT_RDWR)

    def _pass_up(self, rank, daemon):
        with contextlib.suppress(OSError):
            while data := rank.recv(65536):
                daemon.sendall(data)
            daemon.shutdown(socket.SHUT_WR)

    def _pass_down(self, daemon, rank):
        with daemon.makefile("rb") as stream:
            while header := stream.read(4):
                message = stream.read(int.from_bytes(header, "big"))
                if self._wanted and _step_of(message) == self._wanted:
                    released, self._wanted, self.has_caught = self._released, None, True
                    released.wait()
                    if self._drops:
                        continue
                rank.sendall(header + message)
