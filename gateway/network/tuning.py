"""Every reach into pynetdicom's internals. pyproject.toml pins the versions that these fit."""

import logging
import socket
import ssl
from contextlib import suppress
from socketserver import BaseServer
from typing import Any

from pynetdicom import _config
from pynetdicom.association import Association
from pynetdicom.transport import ThreadedAssociationServer

log = logging.getLogger(__name__)

MAX_PDU = 1 << 20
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


def stop_waiting_for_request(association: Association) -> None:
    """A peer that hangs up without a word, as a health check does, would keep its slot."""
    if association.requestor.primitive is None:
        association.dul.to_user_queue.put(None)  # type: ignore[arg-type]


def bytes_in_flight(association: Association) -> int:
    """Of the message that is being received."""
    message = association.dimse.message
    return (
        sum(part.tell() for part in (message.data_set, message.encoded_command_set) if part)
        if message
        else 0
    )


def hang_up(association: Association) -> None:
    """Safe from any thread, which `abort` is not."""
    wrapper: Any = association.dul.socket
    with suppress(OSError, AttributeError):  # it has closed already
        socket.socket.shutdown(wrapper.socket, socket.SHUT_RDWR)


class Server(ThreadedAssociationServer):
    """Shakes hands for TLS in each connection's thread, so one silent peer blocks no other."""

    request_queue_size = 128
    daemon_threads = True
    tls: ssl.SSLContext | None = None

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
