"""HTTP with pip's certificates, proxy, passwords and retries."""

from __future__ import annotations

import os
import ssl
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

from ..._util.redaction import redact
from ...errors import BackpatchError
from .settings import PipSettings

T = TypeVar("T")
# unearth is built on httpx or on its successor, depending on its version.
_httpx: Any = sys.modules[PyPIClient.__mro__[1].__module__.partition(".")[0]]


class FetchError(BackpatchError):
    """An address did not give what was asked for."""

    def __init__(self, url: str, reason: str, *, status: int = 0, passing: bool = False) -> None:
        super().__init__(redact(f"{url.partition('#')[0]} : {reason}"))
        self.status = status
        self.passing = passing  # worth another try


class Connection:
    def __init__(self, settings: PipSettings) -> None:
        self.settings = settings
        proxy = settings.proxy
        if proxy and "://" not in proxy:
            proxy = f"http://{proxy}"
        try:
            self.client: Any = PyPIClient(
                trusted_hosts=settings.trusted_hosts,
                verify=_certificates(settings),
                timeout=settings.timeout,
                follow_redirects=True,
                proxy=proxy or None,
            )
        except (OSError, ValueError, ImportError, _httpx.InvalidURL) as error:
            problem = f"pip's certificate or proxy setting cannot be used: {error}"
            raise BackpatchError(redact(problem)) from None
        addresses = (*settings.index_urls, *settings.find_links)
        self.client.auth = MultiDomainBasicAuth(prompting=False, index_urls=addresses)

    def close(self) -> None:
        self.client.close()

    @contextmanager
    def open(self, url: str, headers: Mapping[str, str], method: str = "GET") -> Iterator[Any]:
        """A successful response, as a stream."""
        try:
            with self.client.stream(method, url, headers=headers) as response:
                if (status := response.status_code) >= 400:
                    reason = f"HTTP {status} {response.reason_phrase}"
                    if status in (401, 403):
                        reason += ". Check the password in pip's index-url, netrc or keyring"
                    passing = status >= 500 or status in (408, 429)
                    raise FetchError(url, reason, status=status, passing=passing)
                yield response
        except _httpx.InvalidURL:
            raise FetchError(url, "not a valid address") from None
        except _httpx.HTTPError as error:
            lasting = isinstance(error, (_httpx.TooManyRedirects, _httpx.UnsupportedProtocol))
            passing = not lasting and "CERTIFICATE_VERIFY_FAILED" not in str(error)
            raise FetchError(url, str(error) or type(error).__name__, passing=passing) from None

    def retrying(self, attempt: Callable[[], T]) -> T:
        for number in range(self.settings.retries):
            try:
                return attempt()
            except FetchError as error:
                if not error.passing:
                    raise
                print(f"Trying again: {error}", file=sys.stderr)
                time.sleep(min(0.1 * 2**number, 5))
        return attempt()

    def read(self, url: str, limit: int) -> bytes:
        """The whole body, if it has at most `limit` bytes."""

        def attempt() -> bytes:
            body = bytearray()
            with self.open(url, {}) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > limit:
                        raise FetchError(url, f"larger than the limit of {limit >> 20} MiB")
            return bytes(body)

        return self.retrying(attempt)


def _certificates(settings: PipSettings) -> ssl.SSLContext:
    context: ssl.SSLContext = _httpx.create_ssl_context()
    if settings.cert:
        if not os.path.exists(settings.cert):
            raise ValueError(f"{settings.cert} does not exist")
        place = "capath" if os.path.isdir(settings.cert) else "cafile"
        context.load_verify_locations(**{place: settings.cert})
    if settings.client_cert:
        context.load_cert_chain(settings.client_cert)
    return context
