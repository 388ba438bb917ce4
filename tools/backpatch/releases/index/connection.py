"""HTTP with pip's passwords and retries."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

from unearth import Link
from unearth.auth import MultiDomainBasicAuth
from unearth.collector import is_secure_origin
from unearth.fetchers import PyPIClient

from ..._util.redaction import redact
from ..._util.words import Note, silent
from ...errors import BackpatchError
from .settings import PipSettings
from .transport import PipTransport, httpx

T = TypeVar("T")
_LONGEST_WAIT = 600  # seconds


class FetchError(BackpatchError):
    """An address did not give what was asked for. If the trouble is `retryable`, try again."""

    def __init__(
        self, url: str, reason: str, *, status: int = 0, retryable: bool = False, wait: float = 0
    ) -> None:
        super().__init__(redact(f"{url.partition('#')[0]} : {reason}"))
        self.status = status
        self.retryable = retryable
        self.wait = wait  # seconds, as the server asked


class Connection:
    def __init__(self, settings: PipSettings, note: Note = silent) -> None:
        """`note` hears of downloads and retries."""
        self.settings = settings
        self.note = note
        self._transport = PipTransport(settings)
        self.client: Any = PyPIClient(
            transport=self._transport, timeout=settings.timeout, follow_redirects=True
        )
        own = (url for urls in settings.project_indexes.values() for url in urls)
        addresses = (*settings.index_urls, *settings.find_links, *own)
        self.client.auth = MultiDomainBasicAuth(prompting=False, index_urls=addresses)

    def close(self) -> None:
        self.client.close()

    def is_secure(self, link: Link) -> bool:
        try:
            trusted = self._transport.is_trusted(httpx.URL(link.url))
            return trusted or is_secure_origin(self.client, link)
        except (httpx.InvalidURL, ValueError):
            raise FetchError(link.url, "this or a trusted-host is not a valid address") from None

    @contextmanager
    def open(
        self, url: str, headers: Mapping[str, str], method: str = "GET"
    ) -> Iterator[httpx.Response]:
        """A successful response, as a stream."""
        try:
            with self.client.stream(method, url, headers=headers) as response:
                if response.status_code >= 400:
                    raise _refusal(url, response)
                yield response
        except httpx.InvalidURL:
            raise FetchError(url, "not a valid address") from None
        except httpx.HTTPError as error:
            lasting = isinstance(error, (httpx.TooManyRedirects, httpx.UnsupportedProtocol))
            retryable = not lasting and "CERTIFICATE_VERIFY_FAILED" not in str(error)
            raise FetchError(url, str(error) or type(error).__name__, retryable=retryable) from None

    def retrying(self, attempt: Callable[[], T]) -> T:
        for number in range(self.settings.retries):
            try:
                return attempt()
            except FetchError as error:
                if not error.retryable:
                    raise
                self.note(f"Trying again: {error}")
                time.sleep(max(error.wait, min(0.1 * 2**number, 5)))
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


def _refusal(url: str, response: httpx.Response) -> FetchError:
    status, wait = response.status_code, _seconds(response.headers.get("Retry-After", ""))
    reason = f"HTTP {status} {response.reason_phrase}"
    if status in (401, 403):
        reason += ". Check the password in pip's index-url, netrc or keyring"
    elif wait:
        reason += f". It asks for a wait of {wait:.0f} s"
    retryable = (status >= 500 or status in (408, 429)) and wait <= _LONGEST_WAIT
    return FetchError(url, reason, status=status, retryable=retryable, wait=wait)


def _seconds(retry_after: str) -> float:
    if retry_after.strip().isdecimal():
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return max(mktime_tz(date) - time.time(), 0) if date and date[0] <= 9999 else 0
