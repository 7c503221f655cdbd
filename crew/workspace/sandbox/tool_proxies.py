"""The proxies that the user has set for npm or pip alone. A project's files have no say: an agent can write them."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

VARIABLES = {"npm": ("npm_config_proxy", "npm_config_https_proxy"), "pip": ("PIP_PROXY",)}
"""They overrule the tool's files."""
_SETTING = re.compile(r"""^[ \t]*((?:https[-_]|no)?proxy)[ \t]*[=:][ \t]*["']?([^"'\r\n]*)""", re.MULTILINE)


def _settings(files: Iterable[str], prefix: str) -> dict[str, str]:
    """Later files win, and variables win over files."""
    found: dict[str, str] = {}
    for file in files:
        with suppress(OSError), open(os.path.expanduser(file), encoding="utf-8-sig", errors="replace") as stream:
            found |= {key.replace("-", "_"): value for key, value in _SETTING.findall(stream.read())}
    for key in ("proxy", "https_proxy", "noproxy"):
        found[key] = os.environ.get(prefix + key) or os.environ.get((prefix + key).upper()) or found.get(key, "")
    values = {key: os.path.expandvars(value.strip()) for key, value in found.items()}
    return {key: value for key, value in values.items() if value not in ("", "false", "null")}


def by_tool() -> dict[str, dict[str, str]]:
    """For each tool that has one, the addresses under `http` and `https`, and the exceptions under `no`."""
    env = os.environ
    npmrc = env.get("npm_config_userconfig") or env.get("NPM_CONFIG_USERCONFIG") or "~/.npmrc"
    bases = ("/etc", "~/.pip", "~/Library/Application Support/pip", f"{env.get('XDG_CONFIG_HOME') or '~/.config'}/pip")
    pip = [*(f"{base}/pip.conf" for base in bases), env.get("PIP_CONFIG_FILE", "")]
    found = {}
    for tool, named in (("npm", _settings([npmrc], "npm_config_")), ("pip", _settings(pip, "pip_"))):
        if address := named.get("https_proxy") or named.get("proxy"):
            found[tool] = {"http": named.get("proxy", address), "https": address, "no": named.get("noproxy", "")}
    return found
