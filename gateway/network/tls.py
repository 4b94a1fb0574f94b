"""DICOM over TLS."""

import ssl

from gateway.config import Tls
from gateway.errors import GatewayError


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
