"""Which network addresses an agent may fetch from."""

from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address
_METADATA = [
    ip_network(network)
    for network in ("169.254.0.0/16", "fe80::/10", "168.63.129.16", "100.100.100.200", "192.0.0.192", "fd00:ec2::/32")
]
_CARRY_IPV4 = [ip_network(network) for network in ("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")]
_PRIVATE_ENDINGS = (".localhost", ".local", ".internal", ".lan", ".home.arpa", ".corp")


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for, if it does."""
    if isinstance(address, IPv4Address):
        return address
    if any(address in network for network in _CARRY_IPV4):
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.sixtofour or address


def _is_public(address: Address) -> bool:
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or site_local)


def _allows(entry: str, host: str, port: int, address: Address | None) -> bool:
    with suppress(ValueError):
        return address is not None and address in ip_network(entry, strict=False)
    entry, name = entry.rpartition("://")[2].rstrip("/"), f"[{host}]" if ":" in host else host
    return any(entry == text or fnmatchcase(text, entry) for text in (name, f"{name}:{port}"))


def is_listed(host: str, port: int, allowed: Sequence[str]) -> bool:
    """Whether `allowed` covers this host as it is written, with no lookup."""
    address = None
    with suppress(ValueError):
        address = ip_address(host)
    return any(_allows(entry, host, port, address) for entry in allowed)


def refusal(host: str, port: int, resolved: str | None, allowed: Sequence[str]) -> str | None:
    """Why `host` may not be reached at the address that it resolved to. None for that: only a proxy can resolve it."""
    host = host.lower().rstrip(".")
    address = _unwrapped(ip_address(resolved.partition("%")[0])) if resolved else None
    if address and any(address in network for network in _METADATA):
        # It hands out the machine's credentials, so no name, wildcard or network covers it.
        return None if str(address) in allowed else f"{host} is a link-local or cloud metadata address ({address})."
    public = _is_public(address) if address else "." in host and not host.endswith(_PRIVATE_ENDINGS)
    if public or any(_allows(entry, host, port, address) for entry in allowed):
        return None
    return f"{host} is a private address. The user can allow it under permissions.private_hosts in config."
