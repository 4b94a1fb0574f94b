"""Application entities and their servers."""

import logging
import socket
import ssl
import sys
import threading
from socketserver import BaseServer
from typing import Any

from pynetdicom import AE
from pynetdicom.events import EventHandlerType
from pynetdicom.transport import ThreadedAssociationServer

from gateway import __version__
from gateway.config.values import Tls
from gateway.errors import GatewayError
from gateway.network.tls import tls_context
from gateway.network.tuning import MAX_PDU

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
VERIFICATION = "1.2.840.10008.1.1"


def application_entity(ae_title: str, timeout: float) -> AE:
    entity = AE(ae_title)
    entity.implementation_version_name = f"AI_GATEWAY_{__version__}"[:16]
    entity.maximum_pdu_size = MAX_PDU
    entity.acse_timeout = entity.dimse_timeout = timeout
    entity.network_timeout = entity.connection_timeout = timeout
    return entity


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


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


def start_server(
    entity: AE, host: str, port: int, handlers: list[EventHandlerType], tls: Tls | None = None
) -> Server:
    """Serves C-ECHO and every storage class, from a thread of its own."""
    entity.add_supported_context(VERIFICATION)
    context = tls_context(tls, server=True) if tls else None
    try:
        server = entity.make_server((host, port), evt_handlers=handlers, server_class=Server)
    except OSError as error:
        raise GatewayError(
            f"Cannot listen on {host}:{port}: {error.strerror}. "
            "Change listener.host or listener.port, or stop what is using them."
        ) from error
    assert isinstance(server, Server)
    server.tls = context
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
