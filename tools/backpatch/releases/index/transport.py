"""Each request's proxy and certificates, as pip chooses them."""

from __future__ import annotations

import os
import ssl
import sys
import threading
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass

from unearth.utils import parse_netloc

from ..._util.redaction import redact
from ...errors import BackpatchError
from .settings import PipSettings

if sys.version_info >= (3, 10):
    import httpx2 as httpx
else:
    import httpx

__all__ = ["PipTransport", "httpx"]


class PipTransport(httpx.BaseTransport):
    """A trusted host is spared the check of its certificate, and differs in nothing else."""

    def __init__(self, settings: PipSettings) -> None:
        self._settings = settings
        self._transports: dict[tuple[bool, str], httpx.HTTPTransport] = {}
        self._opening = threading.Lock()

    def is_trusted(self, url: httpx.URL) -> bool:
        port = url.port or {"http": 80, "https": 443}.get(url.scheme)
        trusted = map(parse_netloc, self._settings.trusted_hosts)
        return any(pair in ((url.host, None), (url.host, port)) for pair in trusted)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        with self._opening:
            try:
                unchecked = self.is_trusted(request.url) or request.url.scheme == "http"
                route = unchecked, self._proxy_for(request.url)
                if route not in self._transports:
                    self._transports[route] = self._open(*route)
            except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
                problem = f"pip's certificate, host or proxy setting cannot be used: {error}"
                raise BackpatchError(redact(problem)) from None
        return self._transports[route].handle_request(request)

    def close(self) -> None:
        for transport in self._transports.values():
            transport.close()

    def _proxy_for(self, url: httpx.URL) -> str:
        proxy = self._settings.proxy
        if not proxy and not (proxy_bypass(url.netloc.decode()) or _is_in_exempt_network(url.host)):
            proxies = getproxies()
            proxy = proxies.get(url.scheme) or proxies.get("all") or ""
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy

    def _open(self, unchecked: bool, proxy: str) -> httpx.HTTPTransport:
        route = httpx.Proxy(proxy) if proxy else None
        if route and route.url.scheme == "https":
            route.ssl_context = self._certificates(verify=True)
        return httpx.HTTPTransport(verify=self._certificates(verify=not unchecked), proxy=route)

    def _certificates(self, *, verify: bool) -> ssl.SSLContext:
        context, authority = httpx.create_ssl_context(verify), self._settings.cert
        for path in (authority, self._settings.client_cert):
            if path and not os.path.exists(path):
                raise ValueError(f"{path} does not exist")
        if authority and verify:
            place = "capath" if os.path.isdir(authority) else "cafile"
            context.load_verify_locations(**{place: authority})
        if self._settings.client_cert:
            context.load_cert_chain(self._settings.client_cert)
        return context


def _is_in_exempt_network(host: str) -> bool:
    """pip also takes networks such as 10.0.0.0/8 in no_proxy, which urllib does not."""
    for entry in getproxies().get("no", "").split(","):
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return True
    return False
