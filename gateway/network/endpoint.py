"""Application entities and their TLS."""

import ssl
import threading

from pynetdicom import AE
from pynetdicom.events import EventHandlerType

from gateway import __version__
from gateway.config import Tls
from gateway.errors import GatewayError
from gateway.network.tuning import MAX_PDU, Server

VERIFICATION = "1.2.840.10008.1.1"


def application_entity(ae_title: str, timeout: float) -> AE:
    entity = AE(ae_title)
    entity.implementation_version_name = f"AI_GATEWAY_{__version__}"[:16]
    entity.maximum_pdu_size = MAX_PDU
    entity.acse_timeout = entity.dimse_timeout = timeout
    entity.network_timeout = entity.connection_timeout = timeout
    return entity


def tls_context(tls: Tls, *, server: bool) -> ssl.SSLContext:
    """TLS 1.2 or later. Both sides present a certificate, and a server's must name its host."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode = ssl.CERT_REQUIRED
    try:
        context.load_cert_chain(tls.certificate, tls.key, password="")
        context.load_verify_locations(tls.trusted)
    except OSError as error:
        raise GatewayError(
            f"tls: cannot load {tls.certificate}, {tls.key} and {tls.trusted}: {error}. "
            "Each must be a readable PEM file, and the key must have no passphrase."
        ) from error
    return context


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
