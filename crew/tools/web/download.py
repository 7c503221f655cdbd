"""Getting one address from the web, with every hop checked."""

import asyncio
import socket
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass

import httpx2

import crew
from crew.proxies import prepare_variables
from crew.tools.core.base import ToolError
from crew.tools.web.addresses import refusal

TIMEOUT = 30
MAX_BYTES = 20 << 20
MAX_HOPS = 10
HEADERS = {
    "User-Agent": f"Mozilla/5.0 (compatible; crew/{crew.__version__})",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
}


@dataclass(frozen=True)
class Download:
    url: str
    """After redirects."""
    status: int
    kind: str
    charset: str | None
    data: bytes


async def download(address: str, allowed: Sequence[str]) -> Download:
    try:
        url = httpx2.URL(address if "://" in address else f"https://{address}")
        async with asyncio.timeout(TIMEOUT):
            for _ in range(MAX_HOPS):
                answer = await _hop(url, allowed)
                if isinstance(answer, Download):
                    return answer
                url = answer
    except TimeoutError:
        raise ToolError(f"{address} did not arrive within {TIMEOUT} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise ToolError(f"{address} could not be fetched: {error or type(error).__name__}") from None
    raise ToolError(f"{address} redirects more than {MAX_HOPS} times.")


async def _checked(url: httpx2.URL, allowed: Sequence[str], proxied: bool) -> list[str]:
    host, port = url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80)
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        if not proxied:
            raise ToolError(f"There is no host {host}, or no network.") from None
        found = []
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    for address in addresses or [""]:
        if why := refusal(host, port, address or None, allowed):
            raise ToolError(f"Not fetched: {why}")
    return addresses


async def _hop(url: httpx2.URL, allowed: Sequence[str]) -> Download | httpx2.URL:
    if url.scheme not in ("http", "https") or not url.host:
        raise ToolError(f"Not fetched: {url} is not an http or https address.")
    prepare_variables()
    proxies = {} if urllib.request.proxy_bypass(url.host) else urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    addresses = await _checked(url, allowed, bool(proxy))
    proxy = proxy if not proxy or "://" in proxy else f"http://{proxy}"
    transport = await asyncio.to_thread(httpx2.AsyncHTTPTransport, proxy=proxy)
    async with httpx2.AsyncClient(transport=transport, timeout=httpx2.Timeout(None, connect=10)) as client:
        # It connects to the address that was checked: asked again, the name could give another.
        *others, last = [url] if proxy else [url.copy_with(host=address) for address in addresses]
        for target in others:
            try:
                return await _get(client, url, target)
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                continue
        return await _get(client, url, last)


async def _get(client: httpx2.AsyncClient, url: httpx2.URL, target: httpx2.URL) -> Download | httpx2.URL:
    headers = HEADERS | {"Host": url.netloc.decode()}
    extensions = {"sni_hostname": url.raw_host.decode()}
    async with client.stream("GET", target, headers=headers, extensions=extensions) as response:
        if response.has_redirect_location:
            return url.join(response.headers["location"])
        data = bytearray()
        async for chunk in response.aiter_bytes():
            data += chunk
            if len(data) > MAX_BYTES:
                raise ToolError(f"{url} is over the limit of {MAX_BYTES >> 20} MB.")
        kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        return Download(str(url), response.status_code, kind, response.charset_encoding, bytes(data))
