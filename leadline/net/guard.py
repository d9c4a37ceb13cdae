"""The guard on URLs that an API caller chose."""

import ipaddress
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import httpx

from leadline.errors import InputError

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_PROTOCOL_USE = ipaddress.ip_network("192.0.0.0/24")  # older Pythons call most of it global

Resolver = Callable[[str, int], Sequence[str]]
"""The addresses of a host and port; raises OSError when there are none."""


class BlockedError(InputError, httpx.TransportError):
    """The guard refused a URL. A handler of either bad input or network faults catches it."""


def resolve(host: str, port: int) -> list[str]:
    return list(dict.fromkeys(str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)))


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if address in _NAT64:
            return _is_public(str(ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)))
        if embedded := address.ipv4_mapped or address.sixtofour:
            return _is_public(str(embedded))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and address not in _PROTOCOL_USE


def _authority(host: str) -> str:
    return f"[{host}]" if ":" in host else host.rstrip(".")


@dataclass(frozen=True)
class Guard:
    """Lets through public addresses, and the private hosts (`host` or `host:port`) that the operator listed."""

    allowed_hosts: Sequence[str]
    resolver: Resolver = resolve

    def __post_init__(self) -> None:
        object.__setattr__(self, "allowed_hosts", tuple(host.strip().lower() for host in self.allowed_hosts))

    def check(self, url: str) -> None:
        """Refuse a URL early. The client checks again as it connects, since a name may change its address."""
        target = parse_url(url)
        host, port = target.raw_host.decode(), target.port or (443 if target.scheme == "https" else 80)
        if self._is_listed(host, port):
            return
        try:
            self.addresses(host, port)
        except (OSError, UnicodeError):
            raise self._refusal(host, port) from None

    def _is_listed(self, host: str, port: int) -> bool:
        return not {_authority(host), f"{_authority(host)}:{port}"}.isdisjoint(self.allowed_hosts)

    def addresses(self, host: str, port: int) -> Sequence[str]:
        """Return the addresses that may be connected to, or raise `BlockedError`."""
        try:
            addresses: Sequence[str] = [str(ipaddress.ip_address(host))]
        except ValueError:
            addresses = self.resolver(host, port)
        if not addresses or not (self._is_listed(host, port) or all(map(_is_public, addresses))):
            raise self._refusal(host, port)
        return addresses

    def _refusal(self, host: str, port: int) -> BlockedError:
        # One message for private and unknown names alike, so that a caller cannot map the network.
        return BlockedError(
            f"{host} does not have a public address; to allow it, "
            f"the operator adds {_authority(host)}:{port} to LEADLINE_OUTBOUND_HOSTS"
        )


def parse_url(url: str) -> httpx.URL:
    """Parse an HTTP(S) URL. The error never repeats it, as it may hold a secret."""
    with suppress(httpx.InvalidURL, ValueError):
        target = httpx.URL(url)
        has_host = target.host and b"%" not in target.raw_host
        if target.scheme in ("http", "https") and has_host and (target.port is None or 0 < target.port < 65536):
            return target
    raise InputError("this is not a usable URL; write http:// or https://, a host, and then any port and path")


def usable_url(url: str | None) -> str | None:
    """Check a URL that a user wrote, and return it without the spaces around it."""
    if url is not None:
        parse_url(url := url.strip())
    return url
