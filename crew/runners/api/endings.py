"""Whether a reply is whole, by the reason that its provider gives for ending it."""

from pydantic_ai import exceptions as errors
from pydantic_ai import messages as pai

from crew.runners.base import RunnerError
from crew.tools.core.calls import sanitize

_SYNONYMS: dict[str, pai.FinishReason] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_call", "tool_use"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
}
_BAD_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")


def _stated(response: pai.ModelResponse) -> str:
    details = response.provider_details or {}
    return str(details.get("finish_reason") or details.get("block_reason") or "")


def has_bad_call(response: pai.ModelResponse) -> bool:
    """Gemini keeps back a call that it cannot parse. The same request would get the same reply."""
    return _stated(response) in _BAD_CALLS


def require_whole(response: pai.ModelResponse) -> None:
    stated = _stated(response)
    response.finish_reason = response.finish_reason or _SYNONYMS.get(stated.lower())
    if response.state != "complete" or (response.finish_reason in (None, "error") and not has_bad_call(response)):
        reason = f", with the reason '{stated}'" if stated else ""
        raise errors.ModelConnectionError(str(response.model_name), f"The reply broke off{reason}.")


def refusal(response: pai.ModelResponse) -> RunnerError:
    said = (response.provider_details or {}).get("refusal") or response.text or _stated(response)
    return RunnerError("request", f"The model declined to answer. {sanitize(said)}".strip())
