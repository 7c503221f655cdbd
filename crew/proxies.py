"""The user's proxy variables, which every HTTP client reads for itself."""

import os

from crew.errors import Refused

SCHEMES = ("http", "https", "socks5", "socks5h")


def prepare_variables() -> None:
    """Call before making a client. Desktops write SOCKS 5 as socks://, which the clients do not know."""
    for name, value in list(os.environ.items()):
        scheme, found, rest = value.partition("://")
        if not found or name.lower() not in ("http_proxy", "https_proxy", "all_proxy"):
            continue
        if scheme.lower() == "socks":
            os.environ[name] = f"socks5://{rest}"
        elif scheme.lower() not in SCHEMES:
            raise Refused(f"{name} names a {scheme} proxy. Name one of {', '.join(SCHEMES)}, or unset it.")
