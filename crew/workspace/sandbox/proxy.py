"""An HTTP proxy on loopback: the only way from a sandbox to other hosts. It goes by names, and decrypts nothing."""

import asyncio
import base64
import hmac
import ipaddress
import os
import secrets
import sys
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from urllib.parse import SplitResult, unquote, urlsplit

from crew.workspace.sandbox import tool_proxies

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_LOCAL = "localhost,.localhost,127.0.0.1,0.0.0.0,::1"
_HOP_BY_HOP = (b"proxy-", b"connection:", b"keep-alive:")


def is_local(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback or host == "0.0.0.0"
    return host == "localhost"


def _parsed(address: str) -> SplitResult:
    return urlsplit(address if "://" in address else f"http://{address}")


def _port(url: SplitResult) -> int:
    return url.port or _PORTS.get(url.scheme, 80)


def closed_ports() -> list[int]:
    """Of the resolver and the user's own proxies. They lead anywhere, so they do not count as local services."""
    addresses = [os.environ[name] for name in os.environ if name.lower() in ("http_proxy", "https_proxy", "all_proxy")]
    addresses += [named[scheme] for named in tool_proxies.by_tool().values() for scheme in ("http", "https")]
    if sys.platform == "darwin":  # It has system settings for them.
        from urllib.request import getproxies

        addresses += [address for scheme, address in getproxies().items() if scheme != "no"]
    ports = {53}
    for address in addresses:
        with suppress(ValueError):
            ports |= {_port(_parsed(address))} if is_local(_parsed(address).hostname or "") else set()
    return sorted(ports)


def _users_proxy(tool: str, scheme: str, host: str, port: int) -> SplitResult | None:
    from urllib.request import getproxies, proxy_bypass

    own = tool_proxies.by_tool().get(tool, {})
    proxies = own or getproxies()
    address = proxies.get(scheme) or proxies.get("all")
    exceptions = [name.strip(" .") for name in own.get("no", "").lower().split(",")]
    direct = is_local(host) or proxy_bypass(f"{host}:{port}") or any(f".{host}".endswith(f".{n}") for n in exceptions)
    return _parsed(address) if address and not direct else None


def _basic(user: str, password: str) -> bytes:
    return b"Basic " + base64.b64encode(f"{user}:{password}".encode())


async def _socks(streams: Streams, proxy: SplitResult, host: str, port: int) -> None:
    async def exchange(message: bytes, length: int) -> bytes:
        streams[1].write(message)
        return await streams[0].readexactly(length)

    def counted(text: str | None) -> bytes:
        return bytes([len(data := unquote(text or "").encode())]) + data

    if (await exchange(b"\5\2\0\2", 2))[1] == 2:
        await exchange(b"\1" + counted(proxy.username) + counted(proxy.password), 2)
    reply = await exchange(b"\5\1\0\3" + counted(host) + port.to_bytes(2), 5)
    if reply[1]:
        raise OSError(f"your SOCKS proxy answered with error {reply[1]}")
    await streams[0].readexactly({1: 3, 4: 15}.get(reply[3], reply[4]) + 2)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(2**18):
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof():
            writer.write_eof()
    except OSError:
        writer.close()


def _reply(status: str, text: str = "", header: str = "") -> bytes:
    head = f"HTTP/1.1 {status}\r\n{header}Content-Length: {len(text.encode())}\r\nConnection: close\r\n\r\n"
    return (head + text).encode()


def _is_from(pids: Collection[int], address: tuple[str, int]) -> bool:
    import psutil

    for pid in pids:
        with suppress(psutil.Error):
            for process in reversed(psutil.Process(pid).children(recursive=True)):
                with suppress(psutil.Error):
                    if any(each.laddr[1:] == address[1:] for each in process.net_connections("tcp")):
                        return True
    return False


class Proxy:
    """Serves those who know its password, and the descendants of `owners`, since Java's tools send none."""

    def __init__(
        self,
        refusal: Callable[[str, int], Awaitable[str | None]],
        owners: Callable[[], Collection[int]] = tuple,
    ) -> None:
        self._refusal, self._owners, self._password = refusal, owners, secrets.token_hex(12)
        self._clients: set[asyncio.Task[None]] = set()
        self.reached: set[str] = set()

    async def start(self) -> "Proxy":
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, limit=2**18, backlog=512)
        return self

    async def close(self) -> None:
        self._server.close()
        for client in self._clients:
            client.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)

    def variables(self, base: dict[str, str]) -> dict[str, str]:
        port = self._server.sockets[0].getsockname()[1]
        env = without_proxies(base) | {"NODE_USE_ENV_PROXY": "1", "no_proxy": _LOCAL, "NO_PROXY": _LOCAL}
        names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY")
        env |= dict.fromkeys(names, f"http://crew:{self._password}@127.0.0.1:{port}")
        for tool in tool_proxies.by_tool():  # The login says whose proxy comes next.
            env |= dict.fromkeys(tool_proxies.VARIABLES[tool], f"http://{tool}:{self._password}@127.0.0.1:{port}")
            env |= {"npm_config_noproxy": _LOCAL} if tool == "npm" else {}
        java = " ".join(f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https"))
        java += " -Daether.connector.http.useSystemProperties=true"
        return env | {name: f"{env.get(name, '')} {java}".strip() for name in ("MAVEN_OPTS", "GRADLE_OPTS", "SBT_OPTS")}

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(client := asyncio.ensure_future(self._serve((reader, writer))))
        client.add_done_callback(self._clients.discard)

    async def _serve(self, client: Streams) -> None:
        try:
            with suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
                if answer := await self._answer(client):
                    client[1].write(answer)
        finally:
            client[1].close()

    async def _login(self, headers: list[bytes], client: Streams) -> str | None:
        """None for a stranger."""
        given = [line.partition(b":")[2].strip() for line in headers if line.lower().startswith(b"proxy-authorization")]
        if given:
            logins = ("crew", *tool_proxies.VARIABLES)
            return next((name for name in logins if hmac.compare_digest(given[0], _basic(name, self._password))), None)
        ours = await asyncio.to_thread(_is_from, self._owners(), client[1].get_extra_info("peername"))
        return "crew" if ours else None

    async def _answer(self, client: Streams) -> bytes:
        """Relays one request or tunnel, or returns why not."""
        first, *headers = (await client[0].readuntil(b"\r\n\r\n"))[:-4].split(b"\r\n")
        method, target, version = first.decode("ascii").split()
        tunnel = method == "CONNECT"
        url = urlsplit(f"https://{target}" if tunnel else target)
        host, port = (url.hostname or "").rstrip("."), _port(url)
        if not (login := await self._login(headers, client)):
            return _reply("407 Proxy Authentication Required", header='Proxy-Authenticate: Basic realm="crew"\r\n')
        if not host or not all(character.isalnum() or character in ".-_:" for character in host):
            return _reply("400 Bad Request")
        if refusal := await self._refusal(host, port):
            return _reply("403 Not in permissions.network", f"{refusal}\n")
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        upgrades = any(line.lower().startswith(b"upgrade:") for line in headers)
        headers = [line for line in headers if not line.lower().startswith(_HOP_BY_HOP)]
        headers += [] if tunnel else [b"Connection: upgrade, close" if upgrades else b"Connection: close"]
        try:
            server, proxy = await self._connect(login, url.scheme, host, port)
        except (OSError, EOFError) as error:
            return _reply("502 Bad Gateway", f"{authority} could not be reached: {error}\n")
        if proxy:
            path = authority if tunnel else f"{url.scheme}://{authority}{path}"
            credentials = _basic(unquote(proxy.username or ""), unquote(proxy.password or ""))
            headers += [b"Proxy-Authorization: " + credentials] if proxy.username else []
        if tunnel and not proxy:
            client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            server[1].write(b"\r\n".join([f"{method} {path} {version}".encode(), *headers, b"\r\n"]))
        self.reached.add(host)
        sending = asyncio.ensure_future(_copy(client[0], server[1]))
        try:
            await _copy(server[0], client[1])
        finally:
            sending.cancel()
            server[1].close()
        return b""

    async def _connect(self, login: str, scheme: str, host: str, port: int) -> tuple[Streams, SplitResult | None]:
        """A connection to the host, or else to the user's HTTP proxy, which is then returned too."""
        if not (proxy := await asyncio.to_thread(_users_proxy, login, scheme, host, port)):
            return await asyncio.open_connection(host, port, limit=2**18, happy_eyeballs_delay=0.25), None
        streams = await asyncio.open_connection(proxy.hostname, _port(proxy), ssl=proxy.scheme == "https" or None)
        if not proxy.scheme.startswith("socks"):
            return streams, proxy
        try:
            await _socks(streams, proxy, host, port)
        except BaseException:
            streams[1].close()
            raise
        return streams, None


def without_proxies(env: dict[str, str]) -> dict[str, str]:
    names = ("http_proxy", "https_proxy", "all_proxy", "ftp_proxy", "no_proxy", "noproxy", "pip_proxy", "config_proxy")
    return {name: value for name, value in env.items() if not name.lower().endswith(names)}
