"""One HTTP request, with every way it can fail put into words."""

import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from urllib.parse import urlsplit

import httpcore
import httpx

from nsysup import __version__
from nsysup.errors import NsysupError
from nsysup.fetch.errors import OTHER_SOURCES_HINT, Interrupted, NotFound, Unreachable
from nsysup.settings import Settings
from nsysup.system.debug import debug
from nsysup.system.urls import redacted, split_credentials

# httpx has no option for it, and at 64 kB a read, its overhead is a tenth of an install.
httpcore.HTTP11Connection.READ_NUM_BYTES = 1 << 20

DEFAULT_TIMEOUT = 15.0
_BUSY = (408, 429, 500, 502, 503, 504)
_RUN_AGAIN = "Run the same command again; it resumes where it stopped."


class Http:
    """A connection pool, safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def close(self) -> None:
        if "_client" in self.__dict__:
            self._client.close()

    @cached_property
    def _client(self) -> httpx.Client:
        environ = self._settings.environ
        try:
            return httpx.Client(
                verify=_trust(environ.get("SSL_CERT_FILE") or None, environ.get("SSL_CERT_DIR") or None),
                follow_redirects=True,
                timeout=self._settings.seconds("NSYSUP_TIMEOUT", DEFAULT_TIMEOUT),
                headers={"User-Agent": f"nsysup/{__version__}", "Accept-Encoding": "identity"},
            )
        except (ValueError, ImportError, httpx.InvalidURL) as error:
            # The library's message would quote the proxy's password.
            hint = "Set HTTPS_PROXY, HTTP_PROXY and ALL_PROXY to http:// URLs, and check NO_PROXY."
            raise NsysupError("the proxy settings cannot be used", hint) from error

    @contextmanager
    def get(self, location: str, headers: Mapping[str, str]) -> Iterator[httpx.Response]:
        """Yield a streaming 200, 206 or 416 response. httpx drops credentials at a redirect off the host."""
        url, credentials = split_credentials(location)
        shown = redacted(location)
        if self._settings.offline:
            hint = "Unset it, set NSYSUP_MIRROR to a folder, or use `nsysup install --from FILE`."
            raise Unreachable(f"NSYSUP_OFFLINE is set, and {shown} is not in the cache", hint)
        try:
            with self._client.stream("GET", url, headers=headers, auth=credentials) as response:
                for answer in (*response.history, response):
                    debug("GET %s %s: %s", answer.url, headers.get("Range", "whole"), answer.status_code)
                _check_status(response, shown)
                yield response
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            debug("GET %s: %r", shown, error)
            raise _explain(error, shown) from error


@cache
def _trust(file: str | None, folder: str | None) -> ssl.SSLContext:
    """The system's certificates, which is where a company puts its own CA."""
    try:
        system = ssl.get_default_verify_paths()
        if file or folder or system.cafile or (system.capath and os.listdir(system.capath)):
            return ssl.create_default_context(cafile=file, capath=folder)
        return httpx.create_ssl_context()  # A slim image has none, so take certifi's.
    except OSError as error:
        hint = "Point SSL_CERT_FILE at a PEM file, or unset it."
        raise NsysupError(f"cannot load the certificates in {file or folder}: {error}", hint) from error


def _check_status(response: httpx.Response, url: str) -> None:
    status = response.status_code
    if status in (200, 206, 416):
        return
    answer = f"{url} answered {status} {response.reason_phrase}".rstrip()
    if status in (404, 410):
        raise NotFound(answer, "Check the URL.")
    if status in _BUSY:
        busy = Interrupted(answer, "The server is busy or failing. Try again later, or set NSYSUP_MIRROR.")
        asked = response.headers.get("Retry-After", "")
        busy.retry_after = float(asked) if asked.isdecimal() else 0
        raise busy
    if status == 407:
        raise NsysupError(answer, "Put your user and password in the proxy's URL (HTTPS_PROXY).")
    if status in (401, 403):
        raise NsysupError(answer, "Check the user and password in the URL, or ask whoever runs the proxy.")
    raise NsysupError(answer, "Check the URL and NSYSUP_MIRROR.")


def _explain(error: Exception, url: str) -> NsysupError:
    if isinstance(error, httpx.InvalidURL | httpx.UnsupportedProtocol | UnicodeError):
        return NsysupError(f"{url} is not a usable URL", "Give an http(s) or file URL, or a path.")
    host = urlsplit(url).netloc
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        reason = str(error).partition("verify failed: ")[2].partition(" (_ssl")[0]
        hint = "If your network has its own CA, point SSL_CERT_FILE at that CA's certificate."
        return NsysupError(f"the certificate of {host} is not trusted: {reason}", hint)
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        through = " through the proxy" if isinstance(error, httpx.ProxyError) else ""
        hint = "Check the network and HTTPS_PROXY, set NSYSUP_MIRROR, or use `nsysup install --from FILE`."
        message = f"cannot connect to {host}{through}: {str(error) or 'timed out'}"
        return Unreachable(message, f"{hint}\n{OTHER_SOURCES_HINT}")
    if isinstance(error, httpx.TooManyRedirects):
        return NsysupError(f"{url} redirects in a loop", "Check the URL and your proxy's sign-in.")
    if isinstance(error, httpx.TimeoutException):
        return Interrupted(f"the download of {url} stalled", _RUN_AGAIN)
    return cut_off(url)


def cut_off(url: str) -> Interrupted:
    return Interrupted(f"the download of {url} was cut off: the connection dropped", _RUN_AGAIN)
