"""Whether to accept an association."""

from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address

from gateway.config import Config


@dataclass(frozen=True)
class Refusal:
    why: str
    codes: tuple[int, int, int]
    """Result, source and reason of the A-ASSOCIATE-RJ."""


_UNKNOWN_CALLING, _UNKNOWN_CALLED, _BUSY = (1, 1, 3), (1, 1, 7), (2, 3, 2)


def refusal(config: Config, calling: str, called: str, host: str, others: int) -> Refusal | None:
    """`others` is the number of associations that are open already."""
    address = ip_address(host)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    callers = config.listener.callers
    listed = any(each.ae_title == calling and address in each.address for each in callers)
    if not (listed if callers else address.is_loopback):
        why = f'to admit it, add [[listener.callers]] ae_title = "{calling}", address = "{address}"'
        return Refusal(f"it is not a listed caller; {why}", _UNKNOWN_CALLING)
    if called not in config.called_ae_titles:
        return Refusal(
            f"it called {called}, and this is {config.listener.ae_title}", _UNKNOWN_CALLED
        )
    if others >= config.limits.max_associations:
        return Refusal(f"{others} associations are open (limits.max_associations)", _BUSY)
    return None
