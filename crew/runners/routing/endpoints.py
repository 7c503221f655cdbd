"""An API provider's address, key and headers, from its entry and the environment."""

import os
import re
from importlib.util import find_spec
from urllib.parse import urlsplit

from crew.config.mcp_servers import expanded
from crew.config.settings import McpServer, Provider
from crew.errors import Refused
from crew.runners.base import Route
from crew.runners.catalog import TYPES


def api_route(name: str, provider: Provider, model: str) -> Route:
    problem = None
    try:
        provider = _with_cloud(name, provider, model).model_copy(update={"headers": _headers(name, provider)})
    except Refused as error:
        problem = str(error)
    url, variable, keys = provider.base_url, provider.api_key_env, TYPES[str(provider.type)].keys
    at_azure = provider.type == "azure" and str(urlsplit(url or "").hostname).endswith(".azure.com")
    # A vendor's key goes to another address only if the user pointed that vendor's own entry there.
    if keys and not variable and (not url or at_azure or name == provider.type):
        variable = next((key for key in keys if os.environ.get(key, "").strip()), None if url else keys[0])
    if variable and not os.environ.get(variable, "").strip():
        problem = problem or f"{variable} is not set. Export it, or choose another model with --model."
    if provider.type == "ollama":
        url = _ollama_address(url or os.environ.get("OLLAMA_HOST") or "127.0.0.1")
    local = provider.type == "ollama" and urlsplit(url).hostname != "ollama.com" and not model.endswith("cloud")
    provider = provider.model_copy(update={"base_url": url, "api_key_env": variable})
    return Route(name, provider, model, provider.billing or ("local" if local else "api"), problem=problem)


def _headers(name: str, provider: Provider) -> dict[str, str]:
    headers = expanded(McpServer(headers=provider.headers), {}).headers if provider.headers else {}
    for key, value in headers.items():
        if not (re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", key, re.ASCII) and value.isascii() and value.isprintable()):
            raise Refused(f"Correct providers.{name}.headers.{key}: a header is one word, and one line of ASCII.")
    return headers


def _with_cloud(name: str, provider: Provider, model: str) -> Provider:
    given = os.environ.get
    match provider.type:
        case "azure":
            if not (url := provider.base_url or given("AZURE_OPENAI_ENDPOINT")):
                raise Refused(f"Set providers.{name}.base_url, such as https://NAME.openai.azure.com.")
            root = url.rstrip("/").removesuffix("/v1").removesuffix("/openai")
            return provider.model_copy(update={"base_url": f"{root}/openai/v1"})
        case "bedrock":
            if "claude" not in model.lower() and not model.startswith("arn:"):
                raise Refused("On Bedrock, crew runs only Claude. Name its id there, which holds anthropic.claude.")
            if not find_spec("boto3"):
                raise Refused("It needs the AWS SDK. Install crew with the extra: uv tool install '.[bedrock]'")
        case "vertex":
            project = provider.project or given("GOOGLE_CLOUD_PROJECT")
            if not project and "claude" in model.lower():
                raise Refused(f"Set providers.{name}.project, or export GOOGLE_CLOUD_PROJECT.")
            region = provider.region or given("GOOGLE_CLOUD_LOCATION") or "global"
            return provider.model_copy(update={"project": project, "region": region})
    return provider


def _ollama_address(host: str) -> str:
    """OLLAMA_HOST may leave out the scheme and the port."""
    host = host.strip().rstrip("/").removesuffix("/v1")
    if "://" not in host:
        host = f"http://{host}" if ":" in host.rpartition("]")[2] else f"http://{host}:11434"
    return f"{host}/v1"
