"""Models that Amazon Bedrock, Google's Vertex AI and Azure serve. Each SDK is imported when it is used."""

import httpx2
from pydantic_ai.models import Model

from crew.runners import catalog
from crew.runners.base import Route

_SIGN_IN = {
    "bedrock": "Run `aws sso login`, or export AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK.",
    "vertex": "Run `gcloud auth application-default login`, or export GOOGLE_APPLICATION_CREDENTIALS.",
}


def sign_in_remedy(route: Route) -> str:
    if variable := route.provider.api_key_env:
        return f"Check {variable}."
    return _SIGN_IN.get(str(route.provider.type), f"Name its key's variable in providers.{route.name}.api_key_env.")


def lacks_credentials(error: BaseException | None) -> bool:
    """The clouds' libraries raise errors of their own, before any request is sent."""
    if error is None:
        return False
    module, name = type(error).__module__, type(error).__name__
    if module in ("botocore.exceptions", "google.auth.exceptions"):
        return not any(word in name for word in ("Transport", "Connect", "Timeout", "Checksum"))
    return "Could not resolve AWS credentials" in str(error) or lacks_credentials(error.__cause__)


def connect(route: Route, http: httpx2.AsyncClient, no_key: str) -> Model:
    provider, name, key = route.provider, str(route.model), catalog.api_key(route) or None
    if provider.type == "azure":
        from pydantic_ai.models.openai import OpenAIResponsesModel
        from pydantic_ai.providers.azure import AzureProvider

        azure = AzureProvider(azure_endpoint=str(provider.base_url), api_key=key or no_key, http_client=http)
        return OpenAIResponsesModel(name, provider=azure)
    if catalog.wire(route) == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google_cloud import GoogleCloudProvider

        # With a project or a location, it would pass over the key.
        project, location = (None, None) if key else (provider.project, provider.region)
        google = GoogleCloudProvider(
            api_key=key, project=project, location=location, base_url=provider.base_url, http_client=http
        )
        return GoogleModel(name, provider=google)
    import anthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    sdk: anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex
    if provider.type == "bedrock":
        sdk = anthropic.AsyncAnthropicBedrock(
            api_key=key, aws_region=provider.region, base_url=provider.base_url, http_client=http, max_retries=0
        )
    else:
        sdk = anthropic.AsyncAnthropicVertex(
            access_token=key,
            project_id=str(provider.project),
            region=str(provider.region),
            base_url=provider.base_url,
            http_client=http,
            max_retries=0,
        )
    return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=sdk))
