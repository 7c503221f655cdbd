"""Reading a web page as Markdown."""

import asyncio
import importlib
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin, urlsplit

from crew.text import clip, fitting, mask
from crew.tools.core.base import Result, ToolError, tool
from crew.tools.core.context import Context
from crew.tools.files.content import is_binary
from crew.tools.files.media import kind_of, save_received
from crew.tools.web.addresses import is_listed

if TYPE_CHECKING:
    from crew.tools.web.download import Download

MAX_HTML_BYTES = 5 << 20
MAX_FREE_ADDRESS = 200
_NOISE = "title, script, style, noscript, template, svg, iframe, nav, body > footer, [aria-hidden=true], .headerlink"


@tool("none", rare=True, max_tokens=None, pages=10_000)
async def web_fetch(context: Context, url: str, offset: int = 0, *, room: int) -> Result:
    """Fetch a web page as Markdown, from character `offset`. It runs no JavaScript. Images and PDFs are saved."""
    url, pages = url.strip(), context.state.web_pages
    if offset <= 0 or url not in pages:
        await _permit(context, url)
        module = await asyncio.to_thread(importlib.import_module, "crew.tools.web.download")
        page: Download = await module.download(url, context.config.settings.permissions.private_hosts)
        if page.status < 400 and (kind_of(page.data) or is_binary(page.data)):
            return save_received(context, "download", page.data)
        text = mask(await asyncio.to_thread(_readable, page))
        if page.status >= 400:
            raise ToolError(f"{page.url} answered HTTP {page.status}.\n{clip(text, 500)}".strip())
        pages[url] = text if page.url == url else f"[From {page.url}]\n{text}"
    text, start = pages[url], max(offset, 0)
    if start and start >= len(text):
        raise ToolError(f"The page has only {len(text)} characters.")
    end = start + fitting(text[start:], max(room - 100, 100))
    onward = f"\n[Characters {start}-{end} of {len(text)}. Read on with offset={end}.]" if end < len(text) else ""
    return Result(text[start:end] + onward or "The page has no text. It may need JavaScript: use the browser.")


async def _permit(context: Context, url: str) -> None:
    """An address is all that this tool sends. One that is long, and no link that it was given, can carry a file."""
    permissions, sent = context.config.settings.permissions, url.partition("#")[0]
    is_off, is_link = permissions.network == "off", any(sent in page for page in context.state.web_pages.values())
    if not is_off and (len(sent.encode(errors="replace")) <= MAX_FREE_ADDRESS or is_link):
        return
    try:
        parts = urlsplit(sent if "://" in sent else f"https://{sent}")
        host, port = (parts.hostname or "").rstrip("."), parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError as error:
        raise ToolError(f"Not fetched: {error}") from None
    if not re.fullmatch(r"[\w.:-]+", host):
        raise ToolError("Not fetched: the address has no valid host.")
    if not is_listed(host, port, permissions.private_hosts) and not await context.shell.allows_host(host, port):
        why = "the network is off" if is_off else f"the address is over {MAX_FREE_ADDRESS} bytes long"
        raise ToolError(f"Not fetched: {why}. The user can add {host} to permissions.network.")


def _readable(page: "Download") -> str:
    if "html" in page.kind or (not page.kind and page.data.lstrip()[:1] == b"<"):
        if len(page.data) > MAX_HTML_BYTES:
            raise ToolError(f"{page.url} is over the limit of {MAX_HTML_BYTES >> 20} MB for HTML.")
        return _markdown(page)
    with suppress(LookupError):
        return page.data.decode(page.charset or "utf-8-sig", "replace")
    return page.data.decode("utf-8-sig", "replace")


def _language(block: Any) -> str:
    classes = (name for node in (block.code, block, block.parent) if node for name in node.get("class", ()))
    return next((name.removeprefix("language-") for name in classes if name.startswith("language-")), "")


def _markdown(page: "Download") -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    # Python's own parser does not know that HTML may leave out </li>, </td> and </p>.
    soup = BeautifulSoup(page.data, "lxml", from_encoding=page.charset, huge_tree=True)
    title = soup.title.get_text(strip=True) if soup.title else ""
    base = urljoin(page.url, str(found["href"])) if (found := soup.select_one("base[href]")) else page.url
    for node in soup.select(_NOISE):
        node.extract()
    mains = soup.select("main, [role=main]")
    content = mains[0] if len(mains) == 1 and mains[0].get_text(strip=True) else soup
    for node in content.select("a[href], img[src]"):
        key = "href" if node.name == "a" else "src"
        with suppress(ValueError):
            node[key] = "" if str(node[key]).startswith("data:") else urljoin(base, str(node[key]))
    plain: dict[str, Any] = {"escape_asterisks": False, "escape_underscores": False}
    converter = MarkdownConverter(heading_style="atx", bullets="-", code_language_callback=_language, **plain)
    try:
        text = converter.convert_soup(content)
    except RecursionError:
        text = content.get_text("\n", strip=True)
    text = re.sub(r"(?ms)(^```.*?^```)|\n{3,}", lambda found: found[1] or "\n\n", text).strip()
    return f"# {title}\n\n{text}" if title and text and not text.startswith("# ") else text
