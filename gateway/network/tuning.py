"""Every reach into pynetdicom's internals. pyproject.toml pins the versions that these fit."""

import logging
import select
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from socketserver import BaseServer
from typing import Any

import pynetdicom
from pynetdicom import _config, evt
from pynetdicom.association import Association
from pynetdicom.transport import ThreadedAssociationServer

log = logging.getLogger(__name__)

MAX_PDU = 1 << 20
_POLLING_SLEEP, _IDLE_SLEEP = 0.001, 0.05
_LONGEST_READ = 16 << 20  # some senders overshoot the PDU size that they agreed to

_config.LOG_HANDLER_LEVEL = "none"
_config.STORE_SEND_CHUNKED_DATASET = True  # a path is then sent as it is, without being parsed
_config.UNRESTRICTED_STORAGE_SERVICE = True
logging.getLogger("pynetdicom").setLevel(logging.CRITICAL)  # it logs peers' text unescaped


def tune(association: Association, timeout: float) -> None:
    """For a connection that has just opened."""
    wrapper: Any = association.dul.socket
    connection: socket.socket = wrapper.socket
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(timeout)  # or a peer that stalls within a PDU holds the thread for ever

    def read(count: int) -> bytearray:
        """In place of reads of 4 KB."""
        if count > _LONGEST_READ:
            raise OSError("the PDU is too long")
        buffer, filled = bytearray(count), 0
        with memoryview(buffer) as view:
            while filled < count and (received := connection.recv_into(view[filled:])):
                filled += received
        return buffer if filled == count else buffer[:filled]

    wrapper.recv = read
    _wake_on_work(association, connection)


class _Clock:
    """Stands in for `time` in the two reactors, so that their polling sleeps can end early."""

    @staticmethod
    def sleep(seconds: float) -> None:
        nap = getattr(threading.current_thread(), "nap", time.sleep)
        (nap if seconds == _POLLING_SLEEP else time.sleep)(seconds)


for _reactor in (pynetdicom.association, pynetdicom.dul):
    _reactor.time = _Clock  # type: ignore[attr-defined]


def _wake_on_work(association: Any, connection: socket.socket) -> None:
    """The association wakes for a whole message; the upper layer for bytes in, or bytes to send."""
    message_ready = threading.Event()
    button, bell = socket.socketpair()

    def stretched(seconds: float) -> float:
        """While it only waits to be sent something, polling would just compete for the GIL."""
        return _IDLE_SLEEP if association.is_acceptor and association.is_established else seconds

    def await_message(seconds: float) -> None:
        message_ready.wait(stretched(seconds))
        message_ready.clear()

    def ring() -> None:
        with suppress(OSError):
            button.send(b".", socket.MSG_DONTWAIT)

    def await_bytes(seconds: float) -> None:
        if isinstance(connection, ssl.SSLSocket) and connection.pending():
            return
        try:
            if bell in select.select([connection, bell], [], [], stretched(seconds))[0]:
                bell.recv(4096)
        except (OSError, ValueError):  # the connection has closed
            time.sleep(seconds)

    _after_put(association.dimse.msg_queue, message_ready.set)
    _after_put(association.dul.to_user_queue, message_ready.set)
    _after_put(association.dul.to_provider_queue, ring)
    association.nap, association.dul.nap = await_message, await_bytes
    association.bind(evt.EVT_CONN_CLOSE, lambda _: button.close())
    association.bind(evt.EVT_CONN_CLOSE, lambda _: bell.close())


def _after_put(queue: Any, wake: Callable[[], None]) -> None:
    put = queue.put

    def put_and_wake(item: object) -> None:
        put(item)
        wake()

    queue.put = put_and_wake


def stop_waiting_for_request(association: Association) -> None:
    """A peer that hangs up without a word, as a health check does, would keep its slot."""
    if association.requestor.primitive is None:
        association.dul.to_user_queue.put(None)  # type: ignore[arg-type]


def bytes_in_flight(association: Association) -> int:
    """Of the message that is being received."""
    if (message := association.dimse.message) is None:
        return 0
    return sum(part.tell() for part in (message.data_set, message.encoded_command_set) if part)


def hang_up(association: Association) -> None:
    """Safe from any thread, which `abort` is not."""
    wrapper: Any = association.dul.socket
    with suppress(OSError, AttributeError):  # it has closed already
        socket.socket.shutdown(wrapper.socket, socket.SHUT_RDWR)


class Server(ThreadedAssociationServer):
    """Shakes hands for TLS in each connection's thread, so one silent peer blocks no other."""

    request_queue_size = 128
    daemon_threads = True
    max_threads = sys.maxsize
    tls: ssl.SSLContext | None = None

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Bounds the threads that connections cost before they have said who they are."""
        if not (has_room := threading.active_count() < self.max_threads):
            log.warning("Refused %s: too many connections are open", client_address[0])
        return has_room

    def shutdown(self) -> None:
        """pynetdicom's own expects a server that `AE.start_server` made."""
        BaseServer.shutdown(self)
        self.server_close()

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        if self.tls:
            request.settimeout(self.ae.acse_timeout)
            try:
                request = self.tls.wrap_socket(request, server_side=True)
            except OSError as error:
                log.warning("Refused %s: the TLS handshake failed: %s", client_address[0], error)
                return
        super().process_request_thread(request, client_address)
